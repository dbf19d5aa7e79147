//! The messages that have been read ahead of the one being served.
//!
//! One task fills and empties it, and polls the filling first. So, unlike a channel, it need not wake that task for each
//! message, which would also rouse another thread.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use super::codec::Incoming;

const READ_AHEAD: usize = 8;

#[derive(Default)]
pub struct Inbox(Mutex<State>);

#[derive(Default)]
struct State {
    messages: VecDeque<Incoming>,
    /// Set while the filling waits for room.
    blocked: Option<Waker>,
}

impl Inbox {
    /// Returns whether there is room for another.
    pub fn push(&self, message: Incoming) -> bool {
        let mut state = self.0.lock();
        state.messages.push_back(message);
        state.messages.len() < READ_AHEAD
    }

    pub async fn room(&self) {
        poll_fn(|context| {
            let mut state = self.0.lock();
            state.blocked = (state.messages.len() >= READ_AHEAD).then(|| context.waker().clone());
            if state.blocked.is_some() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    pub async fn next(&self) -> Incoming {
        poll_fn(|_| {
            let mut state = self.0.lock();
            state.blocked.take().into_iter().for_each(Waker::wake);
            state.messages.pop_front().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
