//! Which slot a capture reads, and what becomes of it.
//!
//! A slot's name is in the journal before the slot is at the source, and until it is gone there. So no crash leaves one
//! that nobody knows of.

use std::collections::BTreeMap;
use std::sync::Arc;

use fedgate_api::{Log, Result, Slot, Stamp, failpoint};
use fedgate_catalog::Id;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{Capture, Epoch, Tables};
use crate::journal::{Note, failed};
use crate::trail::{Mark, Trail};

/// By the id of the server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub slot: Slot,
    /// For when the catalog no longer has them.
    pub server_name: String,
    pub user: Id,
    pub succession: Option<Succession>,
    /// The slot that a switchover has made. It counts once the server is found to have it.
    pub next: Option<(Slot, Succession)>,
    pub tables: Arc<Tables>,
    /// Whether the slot is only a name, which leaves nothing at the source.
    #[serde(default)]
    pub is_nominal: bool,
}

/// That a slot carries on from another with no change between them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Succession {
    pub old_slot: String,
    /// By queue, the position in the old one at which it had all changes.
    pub drained: BTreeMap<Id, u64>,
    /// In the new one.
    pub start: u64,
}

/// A slot that is still to be removed from its source, by its name.
#[derive(Serialize, Deserialize)]
pub struct Dropped {
    pub server: Id,
    pub server_name: String,
    pub user: Id,
    pub slot: Slot,
}

impl Note for Stored {
    const KIND: &str = "source";
}

impl Note for Dropped {
    const KIND: &str = "dropped";
}

impl Stored {
    /// One that shares its publication.
    pub fn another_slot(&self) -> Slot {
        Slot { name: new_name(), ..self.slot.clone() }
    }
}

/// For an event about a slot that is no longer read.
pub fn leftover(slot: &str) -> String {
    format!(
        "If an earlier address of the server still has the old slot, run there: SELECT \
         pg_drop_replication_slot('{slot}')."
    )
}

fn new_name() -> String {
    format!("fedgate_{}", crate::token())
}

impl Capture {
    /// Shows the trail that is on the disk, so that queues can go on while the source is down.
    pub(super) fn recover(&self) -> Result<Option<Stored>> {
        let Some(stored) = self.shared.journal.get::<Stored>(self.server)? else { return Ok(None) };
        if self.trail_of(&stored).is_none()
            && let Some(trail) = block_in_place(|| Trail::open(&self.dir().join(&stored.slot.name)))?
        {
            self.show(&stored, Some(trail));
        }
        Ok(Some(stored))
    }

    /// Returns a slot that the source has, a trail that reaches to where that can be read from, and that position.
    pub(super) async fn attach(
        &self,
        log: &mut dyn Log,
        stored: Option<Stored>,
        user: Id,
    ) -> Result<(Stored, Arc<Trail>, u64)> {
        log.check(false).await?;
        let (is_first, server_name) = (stored.is_none(), self.server_name());
        let is_nominal = !log.has_slots();
        let first = || {
            let name = new_name();
            let (server_name, succession, next, tables) = Default::default();
            let slot = Slot { publication: name.clone(), name };
            Stored { slot, server_name, user, succession, next, tables, is_nominal }
        };
        let mut stored = Stored { server_name, user, ..stored.unwrap_or_else(first) };
        if let Some((slot, succession)) = stored.next.take() {
            if log.find(&slot, 0, Stamp::default()).await?.is_some() {
                (stored.slot, stored.succession) = (slot, Some(succession));
            } else {
                let message =
                    format!("A switchover was not completed. Its successor may still have the slot {}.", slot.name);
                self.record("fault", &message);
            }
            self.save(&stored)?;
        }
        let trail = self.trail_of(&stored);
        let Mark { position: end, last, .. } = trail.as_ref().map(|trail| *trail.end.borrow()).unwrap_or_default();
        let floor = match (log.find(&stored.slot, end, last).await?, trail) {
            (Some(confirmed), Some(trail)) if confirmed <= end => return Ok((stored, trail, confirmed)),
            (Some(confirmed), trail) => {
                if trail.is_some() {
                    self.record(
                        "fault",
                        "The trail has lost its end. Queues that had not got past it will be refreshed.",
                    );
                }
                confirmed
            }
            (None, trail) => {
                if !is_first {
                    self.renew(log, &mut stored, trail.is_some()).await?;
                }
                log.check(true).await?;
                self.save(&stored)?;
                let floor = log.create(&stored.slot).await?;
                failpoint("slot_created");
                floor
            }
        };
        let trail = block_in_place(|| Trail::create(&self.dir().join(&stored.slot.name), floor))?;
        self.show(&stored, Some(trail.clone()));
        self.sweep(&stored).map(|()| (stored, trail, floor))
    }

    /// For a source whose settings are wrong. Once they are mended, nothing would tell what its log has missed.
    pub(super) async fn give_up_if_lost(&self, log: &mut dyn Log) -> Result<()> {
        let Some(mut stored) = self.recover()?.filter(|own| own.is_nominal) else { return Ok(()) };
        let Some(end) = self.trail_of(&stored).map(|trail| *trail.end.borrow()) else { return Ok(()) };
        match log.find(&stored.slot, end.position, end.last).await {
            Ok(None) => self.renew(log, &mut stored, true).await,
            _ => Ok(()),
        }
    }

    async fn renew(&self, log: &mut dyn Log, stored: &mut Stored, was_read: bool) -> Result<()> {
        log.remove(&stored.slot, true).await?;
        if was_read && stored.is_nominal {
            let message = "The source has purged, reset or bypassed its log, or has been turned back or replaced.";
            self.record("fault", message);
        } else if was_read {
            let message = format!(
                "The slot is lost, or the source has been turned back, so a new one is made. {}",
                leftover(&stored.slot.name)
            );
            self.record("fault", &message);
        }
        (stored.slot, stored.succession) = (stored.another_slot(), None);
        self.save(stored).map(|()| self.show(stored, None))
    }

    pub(super) fn save(&self, stored: &Stored) -> Result<()> {
        self.shared.journal.put(self.server, stored)
    }

    fn trail_of(&self, stored: &Stored) -> Option<Arc<Trail>> {
        self.view
            .borrow()
            .epoch
            .as_ref()
            .filter(|epoch| epoch.slot == stored.slot.name)
            .map(|epoch| epoch.trail.clone())
    }

    fn show(&self, stored: &Stored, trail: Option<Arc<Trail>>) {
        let epoch =
            trail.map(|trail| Epoch { slot: stored.slot.name.clone(), trail, succession: stored.succession.clone() });
        self.view.send_modify(|view| (view.epoch, view.tables) = (epoch.map(Arc::new), stored.tables.clone()));
    }

    /// Removes the trails of earlier slots.
    fn sweep(&self, stored: &Stored) -> Result<()> {
        let removing = || {
            std::fs::read_dir(self.dir())?.try_for_each(|entry| match entry? {
                own if own.file_name() == *stored.slot.name => Ok(()),
                other => std::fs::remove_dir_all(other.path()),
            })
        };
        block_in_place(removing).map_err(|cause| failed(&self.dir(), cause))
    }

    /// For a capture that has ended for good. Its slot becomes [`Dropped`].
    pub fn retire(&self) -> Result<()> {
        self.view.send_modify(|view| *view = super::View { answered: view.answered, ..Default::default() });
        let journal = &self.shared.journal;
        let Some(Stored { slot, server_name, user, is_nominal, .. }) = journal.get(self.server)? else { return Ok(()) };
        if !is_nominal {
            journal.put(slot.name.clone(), &Dropped { server: self.server, server_name, user, slot })?;
        }
        if self.dir().exists() {
            block_in_place(|| std::fs::remove_dir_all(self.dir())).map_err(|cause| failed(&self.dir(), cause))?;
        }
        journal.remove::<Stored>(self.server)
    }
}
