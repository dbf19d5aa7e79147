//! WAIT FOR QUEUE.

use fedgate_api::{Error, Result, SqlState};
use fedgate_catalog::{Id, Queue, Subscription};

use crate::Replication;
use crate::standing::{Condition, Standing};

impl Replication {
    /// The queue may be one that is not committed yet.
    pub fn is_stopped(&self, queue: &Queue) -> bool {
        queue.is_stopped || self.queues.lock().get(&queue.id).is_some_and(|standing| standing.failure(queue).is_some())
    }

    /// Returns once the target has all that the source has now: for all subscriptions, or `only` for one.
    pub async fn wait(&self, queue: Id, only: Option<Id>) -> Result<()> {
        let mut catalogs = self.shared.catalog.subscribe();
        let first = catalogs.borrow().clone();
        let standing = self.standing(first.queue_by_id(queue)?)?;
        let (mut views, mut statuses) = (standing.capture.view.subscribe(), standing.status.subscribe());
        let (mut round, mut goal) = (standing.capture.ask(), None);
        loop {
            let (catalog, view) = (catalogs.borrow_and_update().clone(), views.borrow_and_update().clone());
            let status = statuses.borrow_and_update().clone();
            let (queue, slot) = (catalog.queue_by_id(queue)?, view.epoch.as_ref().map(|epoch| &epoch.slot));
            require_running(queue, &standing)?;
            let awaited =
                Vec::from_iter(catalog.subscriptions_of(queue.id).filter(|own| only.is_none_or(|id| id == own.id)));
            if awaited.is_empty() {
                return Ok(());
            } else if let Some(fault) = view.fault.as_ref().filter(|fault| !fault.state.is_passing()) {
                return Err(fault.clone().about(format_args!("queue \"{}\" gets no changes", queue.name)));
            }
            match &goal {
                None if view.answered >= round => goal = Some((slot.cloned(), view.head)),
                Some((own, _)) if own.as_ref() != slot => (round, goal) = (standing.capture.ask(), None),
                _ => {}
            }
            let (is_current, is_surveyed) = (status.version >= first.version, status.answered >= round);
            let mut is_done = is_current && is_surveyed;
            for subscription in awaited.into_iter().filter(|_| is_current) {
                match status.subscriptions.get(&subscription.id) {
                    Some(Condition::Active) => {}
                    Some(Condition::Stale(error)) => return Err(halted(subscription, "stale", error)),
                    Some(Condition::Stopped(error)) => return Err(halted(subscription, "stopped", error)),
                    Some(Condition::Unfit(error)) if is_surveyed || view.fault.is_some() => {
                        return Err(halted(subscription, "stopped", error));
                    }
                    _ => is_done = false,
                }
            }
            if is_done
                && goal
                    .as_ref()
                    .is_some_and(|(slot, head)| slot.as_ref() == Some(&status.slot) && status.reached >= *head)
            {
                return Ok(());
            }
            tokio::select! {
                _ = catalogs.changed() => {}
                _ = views.changed() => {}
                _ = statuses.changed() => {}
            }
        }
    }
}

pub fn require_running(queue: &Queue, standing: &Standing) -> Result<()> {
    let name = &queue.name;
    match standing.failure(queue) {
        Some(error) => Err(reason(
            format!("queue \"{name}\""),
            "stopped",
            &error,
            format!("Mend the cause, and run START QUEUE {name}."),
        )),
        None if queue.is_stopped => {
            Err(Error::new(SqlState::WRONG_STATE, format!("queue \"{name}\" is stopped by STOP QUEUE"))
                .with_hint(format!("Run START QUEUE {name}.")))
        }
        None => Ok(()),
    }
}

fn halted(subscription: &Subscription, state: &str, error: &Error) -> Error {
    let name = &subscription.name;
    reason(
        format!("subscription \"{name}\""),
        state,
        error,
        format!("Mend the cause, and run REFRESH SUBSCRIPTION {name}."),
    )
}

fn reason(subject: String, state: &str, error: &Error, mend: String) -> Error {
    let own = Error::new(SqlState::WRONG_STATE, format!("{subject} is {state}: {}", error.message));
    error.detail.iter().fold(own, Error::with_detail).with_hint(error.hint.clone().unwrap_or(mend))
}
