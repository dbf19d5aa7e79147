//! Changes to queues and subscriptions, all of which take a superuser.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState};

use super::{Draft, Existing, OptionEdit};
use crate::objects::Object;
use crate::snapshot::Key;
use crate::{ConflictAction, Id, Queue, Subscription, TargetType};

#[derive(Clone)]
pub enum ReplicationChange {
    CreateQueue {
        queue: Queue,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateSubscription {
        subscription: Box<Subscription>,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    AlterQueue {
        name: String,
        options: Vec<OptionEdit>,
    },
    AlterSubscription {
        name: String,
        options: Vec<OptionEdit>,
    },
    /// STOP QUEUE or START QUEUE. A missing name is ALL.
    Run {
        name: Option<String>,
        stops: bool,
    },
    Refresh(String),
}

impl Draft {
    pub(super) fn change_replication(&mut self, change: ReplicationChange, id: Id) -> Result<()> {
        self.require_superuser("to change a queue or a subscription")?;
        match change {
            ReplicationChange::CreateQueue { queue, options, existing } => {
                self.require_present([queue.source, queue.target], &queue.name)?;
                let queue = self.queue_with(queue, options)?;
                self.create(id, existing, |id| Object::Queue(Arc::new(Queue { id, ..queue.clone() })))
            }
            ReplicationChange::CreateSubscription { subscription, options, existing } => {
                self.require_present(subscription.uses(), &subscription.name)?;
                let own = self.subscription_with(*subscription, options)?;
                self.create(id, existing, |id| Object::Subscription(Arc::new(Subscription { id, ..own.clone() })))?;
                self.regroup((!own.is_restored).then_some(&own.name))
            }
            ReplicationChange::AlterQueue { name, options } => {
                let old = self.snapshot.queue(&name)?.clone();
                let new = self.queue_with(Queue::clone(&old), options)?;
                if new.options.get(Queue::POSITION_SCHEMA) != old.options.get(Queue::POSITION_SCHEMA) {
                    return Err(Error::unsupported("moving a queue's position").with_hint("Create a new queue."));
                }
                self.put(Object::Queue(Arc::new(new)))
            }
            ReplicationChange::AlterSubscription { name, options } => {
                let old = self.snapshot.subscription(&name)?.clone();
                let new = self.subscription_with(Subscription::clone(&old), options)?;
                if (new.target_type(), new.is_versioned()) != (old.target_type(), old.is_versioned()) {
                    return Err(Error::unsupported("changing TARGET_TYPE, or CONFLICT_ACTION to or from 'LATEST',")
                        .with_hint("Drop the subscription, and create it anew."));
                }
                self.put(Object::Subscription(Arc::new(new))).and_then(|()| self.regroup(Some(&name)))
            }
            ReplicationChange::Run { name, stops } => {
                let named = name.map(|name| self.snapshot.queue(&name).map(|queue| vec![queue.id])).transpose()?;
                let queues = named.unwrap_or_else(|| self.snapshot.queues().map(|queue| queue.id).collect());
                queues.into_iter().try_for_each(|queue| self.run_queue(queue, Some(stops)))
            }
            ReplicationChange::Refresh(name) => {
                let mut own = Subscription::clone(self.snapshot.subscription(&name)?);
                own.refreshes += 1;
                self.run_queue(own.queue, None).and_then(|()| self.put(Object::Subscription(Arc::new(own))))
            }
        }
    }

    fn run_queue(&mut self, id: Id, stops: Option<bool>) -> Result<()> {
        let mut queue = Queue::clone(self.snapshot.queue_by_id(id)?);
        queue.is_stopped = stops.unwrap_or(queue.is_stopped);
        queue.starts += u32::from(!queue.is_stopped);
        self.put(Object::Queue(Arc::new(queue)))
    }

    fn queue_with(&self, queue: Queue, edits: Vec<OptionEdit>) -> Result<Queue> {
        let options =
            self.edited(&Key::Queue(queue.name.clone()), queue.options, edits, |own| own.validate(Queue::OPTIONS));
        Ok(Queue { options: options?, ..queue })
    }

    fn subscription_with(&self, own: Subscription, edits: Vec<OptionEdit>) -> Result<Subscription> {
        let key = Key::Subscription(own.name.clone());
        let options = self.edited(&key, own.options, edits, |own| own.validate(Subscription::OPTIONS))?;
        let own = Subscription { options, ..own };
        let (is_handed, is_versioned) = (own.target_type() != TargetType::Table, own.is_versioned());
        let (first, second) = match () {
            () if is_handed && own.conflict_action() != ConflictAction::Stop => ("this TARGET_TYPE", "CONFLICT_ACTION"),
            () if is_handed && own.owns().is_some() => ("this TARGET_TYPE", "OWNS"),
            () if is_handed && own.keeps_detached() => ("this TARGET_TYPE", "DETACH_ACTION 'KEEP'"),
            () if is_versioned && own.owns().is_some() => ("CONFLICT_ACTION 'LATEST'", "OWNS"),
            () if is_versioned && own.tables.computation.is_some() => {
                ("CONFLICT_ACTION 'LATEST'", "a filter or an expression")
            }
            () => return Ok(own),
        };
        Err(Error::new(SqlState::INVALID_OPTION_VALUE, format!("{first} does not go with {second}"))
            .with_hint("Leave one of them out."))
    }
}

impl Subscription {
    pub(crate) fn uses(&self) -> impl Iterator<Item = Id> + use<> {
        [self.queue, self.nickname].into_iter().chain(self.target_nickname)
    }
}
