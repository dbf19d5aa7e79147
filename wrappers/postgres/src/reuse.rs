//! What a session keeps between relayed statements, so that a look-up costs its source one Bind and one Execute.
//!
//! Nothing is kept behind a pooler, where the next statement may meet another backend. Whatever a request was to
//! establish counts only once that request has succeeded, since it may be cancelled or dropped at any point.

use fedgate_api::{Answer, RelayRequest, RelaySink, Result, Reuse};
use hashlink::LruCache;

use crate::connection::PostgresConnection;
use crate::relay::{Seen, forward};
use crate::wire::{DATA_ROW, ROW_DESCRIPTION};

/// Each takes some tens of kB at the source.
const MOST_STATEMENTS: usize = 100;

pub struct Kept {
    settings: Settings,
    /// By their text.
    statements: LruCache<String, Statement>,
    /// Whether the last request relied on one of them.
    was_prepared: bool,
}

/// Those of the session, as opposed to a transaction's.
#[derive(PartialEq)]
enum Settings {
    /// The remote user's.
    Own,
    /// Those for reading, in this time zone.
    Reading(String),
    /// They may be for reading, but a view's function or a failure may have changed them.
    Doubtful,
}

struct Statement {
    name: String,
    types: Vec<u32>,
    /// Its constants have been read in this one.
    time_zone: String,
    is_prepared: bool,
}

impl Default for Kept {
    fn default() -> Self {
        Self { settings: Settings::Own, statements: LruCache::new(MOST_STATEMENTS), was_prepared: false }
    }
}

impl Kept {
    /// Before a read that may run code of the source's users.
    pub fn distrust(&mut self) {
        if self.settings != Settings::Own {
            self.settings = Settings::Doubtful;
        }
    }

    /// The statements that give the session back the settings which a write does not make for itself. They are a
    /// transaction of their own, as the next takes its mode when it starts. [`Self::restored`] must follow.
    pub fn restoring(&mut self) -> &'static str {
        self.distrust();
        match self.settings {
            Settings::Own => "",
            _ => "BEGIN; RESET search_path; RESET default_transaction_read_only; COMMIT;",
        }
    }

    pub fn restored(&mut self) {
        self.settings = Settings::Own;
    }

    fn is_set_for(&self, time_zone: &str) -> bool {
        matches!(&self.settings, Settings::Reading(zone) if zone == time_zone)
    }

    /// `reported` says that the source has told of a changed setting.
    fn succeeded(&mut self, relayed: &RelayRequest, reported: bool) {
        if !self.is_set_for(&relayed.time_zone) {
            self.settings = Settings::Reading(relayed.time_zone.clone());
        } else if reported {
            self.distrust();
        }
        if let Some((_, latest)) = self.statements.iter_mut().next_back().filter(|_| relayed.reuse == Reuse::Plan) {
            latest.is_prepared = true;
        }
    }

    /// The name for a statement, and whether the source has it. A new one takes the name of the one that it displaces,
    /// so no failure can leave more than [`MOST_STATEMENTS`] at the source.
    fn claim(&mut self, RelayRequest { sql, parameters, time_zone, .. }: &RelayRequest) -> (String, bool) {
        let types = || parameters.iter().map(|parameter| parameter.oid);
        let unprepared =
            |name| Statement { name, types: types().collect(), time_zone: time_zone.clone(), is_prepared: false };
        if let Some(known) = self.statements.get_mut(sql) {
            if known.time_zone != *time_zone || !types().eq(known.types.iter().copied()) {
                *known = unprepared(known.name.clone());
            }
            return (known.name.clone(), std::mem::take(&mut known.is_prepared));
        }
        let count = self.statements.len();
        let displaced = (count == MOST_STATEMENTS).then(|| self.statements.remove_lru()).flatten();
        let name = displaced.map_or_else(|| format!("fedgate{count}"), |(_, old)| old.name);
        self.statements.insert(sql.clone(), unprepared(name.clone()));
        (name, false)
    }
}

impl PostgresConnection {
    pub(crate) fn may_reuse(&self, relayed: &RelayRequest) -> bool {
        relayed.reuse != Reuse::Nothing && self.isolation.is_none() && self.pid.is_some()
    }

    /// Takes up the request that [`Self::run_briefly`] has left, if there is one.
    pub(crate) async fn run_reusing(&mut self, relayed: &RelayRequest, events: &RelaySink) -> Result<()> {
        loop {
            if !self.wire.is_busy() {
                self.send_reusing(relayed)?;
            }
            let mut seen = Seen::default();
            match forward(&mut self.wire, events, false, &mut seen).await {
                // The table may have changed since, so that the statement needs other types.
                Err(error) if self.kept.was_prepared && !seen.answered && error.state.is_about_the_statement() => {
                    continue;
                }
                outcome => outcome?,
            }
            if !self.wire.is_busy() {
                self.kept.succeeded(relayed, seen.reported_a_setting);
            }
            return Ok(());
        }
    }

    pub(crate) async fn run_briefly(&mut self, relayed: &RelayRequest) -> Option<Answer> {
        self.send_reusing(relayed).ok()?;
        while !self.wire.has_message() {
            self.wire.exchange().await.ok()?;
        }
        self.wire.has_plain_answer().then_some(())?;
        let mut answer = None;
        while let Some(message) = self.wire.next().await.ok()? {
            if message.tag == ROW_DESCRIPTION {
                answer = message.columns().map(|columns| Answer { columns, rows: self.wire.buffered_rows(DATA_ROW) });
            }
        }
        self.kept.succeeded(relayed, false);
        answer
    }

    fn send_reusing(&mut self, relayed: &RelayRequest) -> Result<()> {
        let RelayRequest { sql, parameters, result_formats, time_zone, reuse, .. } = relayed;
        self.wire.monitor.running(sql);
        let settings = (!self.kept.is_set_for(time_zone)).then(|| Self::lasting_read_settings(time_zone));
        if settings.is_some() {
            self.kept.settings = Settings::Doubtful;
        }
        let named = (*reuse == Reuse::Plan).then(|| self.kept.claim(relayed));
        let (name, was_prepared) = named.unwrap_or_default();
        self.kept.was_prepared = was_prepared;
        self.wire.request(|request| {
            settings.iter().try_for_each(|settings| request.command(settings))?;
            if !was_prepared {
                request.prepare(&name, sql, parameters)?;
            }
            request.bind_prepared("", &name, parameters, result_formats)?;
            request.execute("")
        })
    }
}
