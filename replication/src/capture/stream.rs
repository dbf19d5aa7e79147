//! Takes the slot's transactions to the trail, and confirms to the source what has been synced there.

use std::sync::Arc;
use std::time::Duration;

use fedgate_api::{Error, LogEvent, Pool, Result, Slot, SqlState, Stamp, failpoint};
use tokio::time::{Instant, timeout_at};

use super::Capture;
use super::survey::Surveys;
use crate::trail::{Mark, Trail, Writer};

/// Transactions that follow a sync within this time share the next.
const GROUP_TIME: Duration = Duration::from_millis(5);
/// How often an idle source hears how far its log has been read.
const IDLE_TIME: Duration = Duration::from_secs(1);
const SEGMENT_BYTES: u64 = 16 << 20;

impl Capture {
    pub(super) async fn read(
        &self,
        pool: &Pool,
        slot: &Slot,
        trail: &Arc<Trail>,
        confirmed: u64,
        surveys: &Surveys,
    ) -> Result<()> {
        let mut writer = Writer::new(trail, SEGMENT_BYTES.min(self.shared.settings.trail_limit / 4))?;
        let mut overlap = Overlap::new(writer.mark(), confirmed);
        let from = writer.mark().last.position.max(confirmed);
        let mut stream = pool.log_stream(slot, from, &surveys.followed.subscribe()).await?;
        // A fault that is in the log itself is over only once the stream has got further, or has everything.
        let is_in_log = |fault: &Error| matches!(fault.state, SqlState::NOT_SUPPORTED | SqlState::DATA_CORRUPTED);
        self.view.send_modify(|view| drop(view.fault.take_if(|fault| !is_in_log(fault))));
        let (mut synced, mut transaction) = (Instant::now(), Stamp::default());
        loop {
            let deadline = |writer: &Writer| {
                synced + if writer.mark().last == trail.end.borrow().last { IDLE_TIME } else { GROUP_TIME }
            };
            for event in timeout_at(deadline(&writer), stream.read()).await.unwrap_or(Ok(Vec::new()))? {
                match (&event, overlap.is_new(&event)) {
                    (_, None) => {
                        drop(stream);
                        pool.log().await?.remove(slot, true).await?;
                        let message = "the source has been turned back to an earlier state";
                        return Err(Error::new(SqlState::OBJECT_IN_USE, message));
                    }
                    (LogEvent::Begin(stamp), Some(true)) => transaction = *stamp,
                    (LogEvent::Columns(..) | LogEvent::Gap(..), Some(true)) => surveys.catch_up(&transaction).await?,
                    (LogEvent::Columns(..), _) | (_, Some(true)) => {}
                    (_, Some(false)) => continue,
                }
                writer.push(&event)?;
            }
            if Instant::now() >= deadline(&writer) {
                if writer.mark() != *trail.end.borrow() {
                    self.view.send_if_modified(|view| view.fault.take().is_some());
                    writer.sync()?;
                    failpoint("trail_synced");
                }
                stream.confirm(if overlap.is_proven() { writer.mark().position } else { 0 }).await?;
                self.trim(trail)?;
                synced = Instant::now();
            }
        }
    }
}

/// The stream starts at the trail's last transaction. A source that has been restored from a backup gives itself away
/// there: it lacks that transaction, or has others where the trail has none.
struct Overlap {
    end: Mark,
    /// Whether the last transaction has yet to come again.
    awaits_last: bool,
    is_repeating: bool,
    /// How far the stream has come.
    reached: u64,
}

impl Overlap {
    fn new(end: Mark, confirmed: u64) -> Self {
        let awaits_last = end.last.position > 0 && confirmed <= end.last.position;
        Self { end, awaits_last, is_repeating: false, reached: 0 }
    }

    /// `None` if the source's history is not the trail's.
    fn is_new(&mut self, event: &LogEvent) -> Option<bool> {
        match event {
            LogEvent::Begin(stamp) if *stamp == self.end.last => (self.awaits_last, self.is_repeating) = (false, true),
            LogEvent::Begin(stamp) if self.awaits_last || stamp.position < self.end.position => return None,
            LogEvent::Begin(_) => self.is_repeating = false,
            LogEvent::Progress(position) if self.awaits_last && *position > self.end.last.position => return None,
            LogEvent::Progress(position) => (self.reached, self.is_repeating) = (self.reached.max(*position), false),
            LogEvent::Commit(position) => self.reached = self.reached.max(*position),
            _ => {}
        }
        Some(!self.is_repeating)
    }

    /// Until then a confirmation could let the source forget the evidence.
    fn is_proven(&self) -> bool {
        self.reached >= self.end.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_trails_own_history_passes() {
        let stamp = |position, id| Stamp { position, id, time: 1 };
        let begin = |position, id| LogEvent::Begin(stamp(position, id));
        let verdicts = |confirmed, events: &[LogEvent]| {
            let mut overlap = Overlap::new(Mark { position: 80, changed: 60, last: stamp(50, 7) }, confirmed);
            Vec::from_iter(events.iter().map(|event| overlap.is_new(event)))
        };
        let again = [LogEvent::Progress(50), begin(50, 7), LogEvent::Commit(60), begin(80, 8)];
        assert_eq!(verdicts(10, &again), [Some(true), Some(false), Some(false), Some(true)]);
        assert_eq!(verdicts(60, &[begin(90, 8)]), [Some(true)]);
        for (confirmed, event) in
            [(10, begin(50, 9)), (10, begin(90, 8)), (10, LogEvent::Progress(51)), (60, begin(70, 8))]
        {
            assert_eq!(verdicts(confirmed, &[event]), [None]);
        }
    }
}
