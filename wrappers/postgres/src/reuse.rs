//! What a session keeps between relayed statements, so that a look-up costs its source one Bind and one Execute.
//!
//! Nothing is kept behind a pooler, where the next statement may meet another backend. Whatever a request was to
//! establish counts only once that request has succeeded, since it may be cancelled or dropped at any point.

use fedgate_api::{Answer, RelayRequest, RelaySink, Result, ResultColumn, Reuse, Rows};
use hashlink::LruCache;

use crate::connection::PostgresConnection;
use crate::relay::{Seen, forward};
use crate::settings::{lasting_read_settings, own_settings};
use crate::wire::{BIND_COMPLETE, DATA_ROW, ROW_DESCRIPTION};

/// Each takes some tens of kB at the source.
const MOST_STATEMENTS: usize = 100;

pub struct Kept {
    settings: Settings,
    /// By their text.
    statements: LruCache<String, Statement>,
    /// Those of the last request's statement, if that was prepared already.
    columns: Option<Vec<ResultColumn>>,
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
    /// Known once it is prepared. The source refuses to run it if they would be others.
    columns: Option<Vec<ResultColumn>>,
}

impl Default for Kept {
    fn default() -> Self {
        Self { settings: Settings::Own, statements: LruCache::new(MOST_STATEMENTS), columns: None }
    }
}

impl Kept {
    /// Before a read that may run code of the source's users.
    pub fn distrust(&mut self) {
        if self.settings != Settings::Own {
            self.settings = Settings::Doubtful;
        }
    }

    /// The statements that give the session its own settings back before a write. [`Self::restored`] must follow.
    pub fn restoring(&mut self) -> String {
        self.distrust();
        if self.settings == Settings::Own { String::new() } else { own_settings() }
    }

    pub fn restored(&mut self) {
        self.settings = Settings::Own;
    }

    fn is_set_for(&self, time_zone: &str) -> bool {
        matches!(&self.settings, Settings::Reading(zone) if zone == time_zone)
    }

    /// `reported` says that the source has told of a changed setting.
    fn succeeded(&mut self, relayed: &RelayRequest, columns: Option<Vec<ResultColumn>>, reported: bool) {
        if !self.is_set_for(&relayed.time_zone) {
            self.settings = Settings::Reading(relayed.time_zone.clone());
        } else if reported {
            self.distrust();
        }
        if let Some((_, latest)) = self.statements.iter_mut().next_back().filter(|_| relayed.reuse == Reuse::Plan) {
            latest.columns = columns;
        }
    }

    /// The name for a statement, and its columns if the source has it. A new one takes the name of the one that it
    /// displaces, so no failure can leave more than [`MOST_STATEMENTS`] at the source.
    fn claim(
        &mut self,
        RelayRequest { sql, parameters, time_zone, .. }: &RelayRequest,
    ) -> (String, Option<Vec<ResultColumn>>) {
        let types = || parameters.iter().map(|parameter| parameter.oid);
        let unprepared =
            |name| Statement { name, types: types().collect(), time_zone: time_zone.clone(), columns: None };
        if let Some(known) = self.statements.get_mut(sql) {
            if known.time_zone != *time_zone || !types().eq(known.types.iter().copied()) {
                *known = unprepared(known.name.clone());
            }
            return (known.name.clone(), known.columns.take());
        }
        let count = self.statements.len();
        let displaced = (count == MOST_STATEMENTS).then(|| self.statements.remove_lru()).flatten();
        let name = displaced.map_or_else(|| format!("fedgate{count}"), |(_, old)| old.name);
        self.statements.insert(sql.clone(), unprepared(name.clone()));
        (name, None)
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
            let was_prepared = self.kept.columns.is_some();
            let mut seen = Seen::expecting(self.kept.columns.take());
            match forward(&mut self.wire, events, false, &mut seen).await {
                // The table may have changed since, so that the statement needs other types.
                Err(error) if was_prepared && !seen.answered && error.state.is_about_the_statement() => continue,
                outcome => outcome?,
            }
            if !self.wire.is_busy() {
                self.kept.succeeded(relayed, seen.columns, seen.reported_a_setting);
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
        let (mut columns, mut rows) = (self.kept.columns.take(), Rows::default());
        while let Some(message) = self.wire.next().await.ok()? {
            if message.tag == ROW_DESCRIPTION {
                columns = message.columns();
            }
            // The last rows are the statement's. Any before them are the settings'.
            if matches!(message.tag, BIND_COMPLETE | ROW_DESCRIPTION) {
                rows = self.wire.buffered_rows(DATA_ROW);
            }
        }
        self.kept.succeeded(relayed, columns.clone(), false);
        Some(Answer { columns: columns?, rows })
    }

    fn send_reusing(&mut self, relayed: &RelayRequest) -> Result<()> {
        let RelayRequest { sql, parameters, result_formats, time_zone, reuse, .. } = relayed;
        self.wire.monitor.running(sql);
        let settings = (!self.kept.is_set_for(time_zone)).then(|| lasting_read_settings(time_zone));
        if settings.is_some() {
            self.kept.settings = Settings::Doubtful;
        }
        let named = (*reuse == Reuse::Plan).then(|| self.kept.claim(relayed));
        let (name, columns) = named.unwrap_or_default();
        // After the settings, only a description would show where its own answer starts.
        self.kept.columns = columns.filter(|_| settings.is_none());
        self.wire.request(|request| {
            if self.kept.columns.is_some() {
                request.bind_prepared("", &name, parameters, result_formats)?;
                return request.run("");
            }
            settings.iter().try_for_each(|settings| request.command(settings))?;
            request.prepare(&name, sql, parameters)?;
            request.bind_prepared("", &name, parameters, result_formats)?;
            request.execute("")
        })
    }
}
