//! Changes to queues and subscriptions, all of which take a superuser.

use std::sync::Arc;

use fedgate_api::{Error, Result, SqlState, TableName};

use super::{Draft, Existing, OptionEdit};
use crate::objects::Object;
use crate::snapshot::Key;
use crate::{Id, Queue, Snapshot, Subscription};

#[derive(Clone)]
pub enum ReplicationChange {
    CreateQueue {
        queue: Queue,
        options: Vec<OptionEdit>,
        existing: Existing,
    },
    CreateSubscription {
        subscription: Subscription,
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
                let own = self.subscription_with(subscription, options)?;
                self.create(id, existing, |id| Object::Subscription(Arc::new(Subscription { id, ..own.clone() })))?;
                self.snapshot.check_neighbours(self.snapshot.subscription(&own.name)?)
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
                let own = self.subscription_with(Subscription::clone(self.snapshot.subscription(&name)?), options)?;
                self.snapshot.check_neighbours(&own).and_then(|()| self.put(Object::Subscription(Arc::new(own))))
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
        Ok(Subscription {
            options: self.edited(&key, own.options, edits, |own| own.validate(Subscription::OPTIONS))?,
            ..own
        })
    }
}

/// A table, and the options that say which database it is in. Several servers may lead there.
type Place<'a> = ([Option<&'a str>; 4], &'a TableName);

impl Subscription {
    pub(crate) fn uses(&self) -> impl Iterator<Item = Id> + use<> {
        [self.queue, self.nickname].into_iter().chain(self.target_nickname)
    }
}

impl Snapshot {
    /// Its source and its target.
    fn places<'a>(&'a self, subscription: &'a Subscription) -> Result<[Place<'a>; 2]> {
        let (queue, tables) = (self.queue_by_id(subscription.queue)?, &subscription.tables);
        let address = |server| {
            self.server_by_id(server).map(|own| ["HOST", "PORT", "DBNAME", "PATH"].map(|name| own.options.get(name)))
        };
        Ok([(address(queue.source)?, &tables.source), (address(queue.target)?, &tables.target)])
    }

    /// Fails if a refresh could remove the rows of another subscription, or if changes would come back to their table.
    fn check_neighbours(&self, own: &Subscription) -> Result<()> {
        let [source, target] = self.places(own)?;
        let others = self.subscriptions().filter(|other| other.id != own.id);
        let others = others.map(|other| Ok((other, self.places(other)?))).collect::<Result<Vec<_>>>()?;
        for (other, _) in others.iter().filter(|(_, [_, into])| *into == target) {
            let mend = match (own.owns(), other.owns()) {
                (Some(_), Some(_)) => continue,
                (None, _) => format!("Give {} the option OWNS 'condition'.", own.name),
                (_, None) => format!("First run ALTER SUBSCRIPTION {} OPTIONS (ADD OWNS 'condition').", other.name),
            };
            let message = format!(
                "subscriptions \"{}\" and \"{}\" share a target table, so each needs OWNS",
                own.name, other.name
            );
            return Err(Error::new(SqlState::INVALID_DEFINITION, message)
                .with_detail("A refresh of one would remove the rows of the other.")
                .with_hint(mend));
        }
        let (mut reached, mut next) = (vec![target], 0);
        while let Some(place) = reached.get(next).copied() {
            if place == source {
                return Err(Error::unsupported("a subscription whose changes come back to its source table")
                    .with_hint("Replicate each table in one direction."));
            }
            let onward = others.iter().filter(|(_, [from, into])| *from == place && !reached.contains(into));
            reached.extend(Vec::from_iter(onward.map(|(_, [_, into])| *into)));
            next += 1;
        }
        Ok(())
    }
}
