//! Makes committed transactions of the log's events.

use async_trait::async_trait;
use fedgate_api::{Error, Followed, Gap, LogEvent, LogStream, Result, Slot, SqlState};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use mysql_async::Opts;

use super::charsets::Charsets;
use super::dump::{Dump, Tap};
use super::event::{Placed, kind};
use super::position::{FILE, file_start};
use super::settings;
use super::shape::Rows;
use super::statement::{Meaning, Statement};
use super::tables::Tables;
use super::transaction::{Output, Prepared, Transaction};
use crate::read::Reading;
use crate::wire::Wire;

const BATCH_BYTES: usize = 256 << 10;
/// Of an event's header: a reader that does not know it may pass over it.
const IGNORABLE: u16 = 0x80;
/// Of MariaDB's GTID.
const STANDALONE: u8 = 1;
const PREPARED_XA: u8 = 64;

/// It keeps the future of a read that is dropped.
pub struct Feed(BoxStream<'static, Result<Vec<LogEvent>>>);

struct Reader {
    tap: Tap,
    dump: Dump,
    /// Of the transactions before this, only the prepared ones matter.
    from: u64,
    /// All that have been prepared since this are known.
    earliest: u64,
    prepared: Prepared,
    open: Option<Transaction>,
    out: Output,
    /// Whether it has given a transaction of the current file, and whether that ends with a shutdown.
    is_anchored: bool,
    has_stopped: bool,
    /// What the head of the next file is to report.
    missed: Option<Gap>,
    is_durable: bool,
    tables: Tables,
    charsets: Charsets,
    reading: Reading,
}

impl Feed {
    pub async fn new(
        mut wire: Wire,
        options: &Opts,
        slot: &Slot,
        from: u64,
        followed: Followed,
        reading: Reading,
    ) -> Result<Self> {
        let tap = Tap::new(&mut wire, options, crc32fast::hash(slot.name.as_bytes())).await?;
        let tables = Tables::new(followed, wire.rows("SELECT @@lower_case_table_names > 0").await? == [["1"]]);
        let is_durable = settings::is_durable(&mut wire).await?;
        let (charsets, dump) = (Charsets::read(&mut wire).await?, tap.open(from).await?);
        let (prepared, open, out, is_anchored, has_stopped, missed) = Default::default();
        let reader = Reader {
            tap,
            dump,
            from,
            earliest: from,
            prepared,
            open,
            out,
            is_anchored,
            has_stopped,
            missed,
            is_durable,
            tables,
            charsets,
            reading,
        };
        Ok(Self(stream::unfold(reader, |mut own| async { Some((own.batch().await, own)) }).boxed()))
    }
}

#[async_trait]
impl LogStream for Feed {
    async fn read(&mut self) -> Result<Vec<LogEvent>> {
        self.0.next().await.unwrap_or_else(|| Err(Error::internal("the log has ended")))
    }

    async fn confirm(&mut self, _position: u64) -> Result<()> {
        Ok(())
    }
}

impl Reader {
    /// It ends with any statement, so that a survey can come between that and the rows after it.
    async fn batch(&mut self) -> Result<Vec<LogEvent>> {
        loop {
            let placed = match self.out.events.is_empty() {
                true => self.dump.next().await?,
                false if let Some(placed) = self.dump.next().now_or_never() => placed?,
                false => break,
            };
            let before = self.out.events.len();
            self.take(&placed).await?;
            let hints = |event: &LogEvent| matches!(event, LogEvent::Columns(..) | LogEvent::Gap(..));
            if self.out.bytes >= BATCH_BYTES || self.out.events[before..].iter().any(hints) {
                break;
            }
        }
        self.out.bytes = 0;
        Ok(std::mem::take(&mut self.out.events))
    }

    async fn take(&mut self, placed: &Placed) -> Result<()> {
        let (data, kind, end) = (placed.event.data(), placed.kind, placed.end);
        self.open.iter_mut().filter(|_| kind != kind::ROTATE).for_each(|transaction| transaction.sign(placed));
        let is_understood = match kind {
            kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID => self.begin(placed, STANDALONE),
            kind::MARIADB_GTID => data.get(12).and_then(|flags| self.begin(placed, *flags)),
            kind::PREVIOUS_GTIDS | kind::MARIADB_GTID_LIST => self.begin(placed, STANDALONE).and_then(|()| {
                let gap = self.missed.take().map(|gap| self.tables.gap(gap));
                self.end_statement(gap, end)
            }),
            kind::INCIDENT => {
                self.begin(placed, STANDALONE);
                self.end_statement(Some(self.tables.gap(Gap::Incident)), end)
            }
            kind::ROTATE => {
                self.rotate(placed);
                Some(())
            }
            kind::XID => self.commit(end),
            kind::XA_PREPARE => data.first().and_then(|in_one_phase| self.prepare(*in_one_phase != 0, end)),
            kind::LOAD => self.end_statement(Some(self.tables.gap(Gap::Statement)), end),
            kind::QUERY | kind::COMPRESSED_QUERY => match Statement::read(placed, &self.charsets) {
                Some(Meaning::XaCommit(xid)) if !self.prepared.has(&xid) && self.look_back().await? => Some(()),
                meaning => meaning.and_then(|meaning| self.follow(meaning, end)),
            },
            kind::TABLE_MAP => self.tables.map(data, &self.charsets),
            _ if kind == kind::PARTIAL_UPDATE || kind::ROWS.contains(&kind) => self.rows(kind, data),
            _ if kind::IDLE.contains(&kind) || placed.event.header().flags_raw() & IGNORABLE != 0 => {
                self.has_stopped |= kind == kind::STOP;
                self.out.events.extend((self.is_anchored && self.open.is_none()).then_some(LogEvent::Progress(end)));
                Some(())
            }
            _ => None,
        };
        is_understood.ok_or_else(|| {
            let what = format!("an event of type {kind} that is not understood");
            self.tap.stopped(SqlState::NOT_SUPPORTED, placed.start, &what)
        })
    }

    /// A file ends with a rotation of its own or a shutdown, or else with a crash, and maybe with half a transaction.
    fn rotate(&mut self, Placed { event, start, end, .. }: &Placed) {
        if let Some(transaction) = &mut self.open {
            transaction.roll_back();
            self.commit(*start);
        }
        let has_crashed = end > start && event.header().log_pos() == 0 && !self.has_stopped;
        let missed = (*end > file_start(*start) + FILE).then_some(Gap::Incident);
        self.missed = self.missed.or(missed).or((has_crashed && !self.is_durable).then_some(Gap::Crash));
        (self.is_anchored, self.has_stopped) = (false, false);
    }

    fn begin(&mut self, placed: &Placed, flags: u8) -> Option<()> {
        self.open.is_none().then_some(())?;
        self.tables.renew();
        self.open = Some(Transaction::new(placed, flags & STANDALONE != 0, flags & PREPARED_XA != 0));
        Some(())
    }

    fn commit(&mut self, end: u64) -> Option<()> {
        let transaction = self.open.take()?;
        if transaction.stamp.position >= self.from {
            transaction.commit(end, &mut self.out);
            self.is_anchored = true;
        }
        Some(())
    }

    /// Its changes are those of the transaction that commits it, if one does.
    fn prepare(&mut self, in_one_phase: bool, end: u64) -> Option<()> {
        if !in_one_phase {
            self.prepared.keep(self.open.as_mut()?)?;
        }
        self.commit(end)
    }

    /// For a transaction that was prepared before the stream began: starts again from the file before this one, unless
    /// that has been read. Returns whether it does.
    async fn look_back(&mut self) -> Result<bool> {
        let Some(commit) = self.open.as_ref().map(|own| own.stamp.position) else { return Ok(false) };
        let wanted = file_start(commit).saturating_sub(FILE);
        if commit < self.from || self.earliest <= wanted || self.tables.is_empty() {
            return Ok(false);
        }
        let start = self.tap.ends().await?.into_iter().map(file_start).find(|start| *start >= wanted);
        let Some(start) = start.filter(|start| *start < self.earliest) else { return Ok(false) };
        self.dump = self.tap.open(start).await?;
        (self.from, self.earliest, self.open, self.is_anchored) = (commit, start, None, false);
        Ok(true)
    }

    fn follow(&mut self, meaning: Meaning, end: u64) -> Option<()> {
        let transaction = self.open.as_mut()?;
        let mut event = None;
        match meaning {
            Meaning::Begin => transaction.is_single = false,
            Meaning::Commit => return self.commit(end),
            Meaning::Rollback => {
                transaction.roll_back();
                return self.commit(end);
            }
            Meaning::Savepoint(name) => transaction.save(name),
            Meaning::RollbackTo(name) => transaction.roll_back_to(&name),
            Meaning::XaStart => (transaction.is_single, transaction.is_xa) = (false, true),
            Meaning::XaEnd(xid) => transaction.xid = Some(xid),
            Meaning::XaCommit(xid) => match self.prepared.take(&xid) {
                Some(held) => transaction.held = held,
                None => event = Some(self.tables.gap(Gap::Outcome)),
            },
            Meaning::XaRollback(xid) => drop(self.prepared.take(&xid)),
            Meaning::Nothing => {}
            // One hint brings a survey of all.
            Meaning::Redefine(name) => {
                event = self.tables.named(&[name]).pop().map(|part| LogEvent::Columns(part, [].into()));
            }
            Meaning::Truncate(name) => event = Some(LogEvent::Truncate(self.tables.named(&[name]))),
            Meaning::Reload(names, gap) => event = Some(LogEvent::Gap(self.tables.named(&names), gap)),
            Meaning::DropDatabase(name) => event = Some(LogEvent::Gap(self.tables.within(&name), Gap::Replaced)),
            // Triggers, views and functions can take it to any table.
            Meaning::Unknown => event = Some(self.tables.gap(Gap::Statement)),
        }
        self.end_statement(event, end)
    }

    fn end_statement(&mut self, event: Option<LogEvent>, end: u64) -> Option<()> {
        let transaction = self.open.as_mut()?;
        event.into_iter().for_each(|event| transaction.note(event));
        if transaction.is_single { self.commit(end) } else { Some(()) }
    }

    fn rows(&mut self, kind: u8, data: &[u8]) -> Option<()> {
        let (transaction, rows) = (self.open.as_mut().filter(|own| !own.is_single)?, Rows::read(kind, data)?);
        if rows.is_empty() || (transaction.stamp.position < self.from && !transaction.is_xa) {
            return Some(());
        }
        for shape in self.tables.shapes(rows.number)? {
            match shape.changes(&rows, &self.reading)? {
                Ok(changes) => changes.into_iter().for_each(|change| transaction.change(shape, change, &mut self.out)),
                Err(gap) => transaction.note(LogEvent::Gap(vec![shape.part], gap)),
            }
        }
        Some(())
    }
}
