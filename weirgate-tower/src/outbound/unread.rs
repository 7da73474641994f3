//! The permit of a response, which it loses if nobody reads it.
//!
//! A caller may keep a response while it awaits another call, as `join!` does. That call could
//! otherwise wait for ever for the slot of the first.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use weirgate::Limiter;

use crate::held::Held;
use crate::lock;

const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct WhileRead {
    state: Arc<Mutex<State>>,
    watcher: Option<JoinHandle<()>>,
}

struct State {
    /// `None` during a poll, and once it is lost.
    held: Option<Held<Limiter>>,
    /// Whether the reader waits for the server.
    is_awaited: bool,
    was_read: bool,
}

impl WhileRead {
    pub(super) fn new(held: Held<Limiter>) -> Self {
        let state = Arc::new(Mutex::new(State {
            held: Some(held),
            is_awaited: false,
            was_read: false,
        }));
        let runtime = Handle::try_current().ok();
        let watcher = runtime.map(|runtime| runtime.spawn(watch(Arc::downgrade(&state))));
        Self { state, watcher }
    }

    /// Takes the permit for one poll.
    pub(super) fn take(&self) -> Option<Held<Limiter>> {
        lock(&self.state).held.take()
    }

    pub(super) fn put_back(&self, held: Held<Limiter>, is_awaited: bool) {
        *lock(&self.state) = State {
            held: Some(held),
            is_awaited,
            was_read: true,
        };
    }
}

impl Drop for WhileRead {
    fn drop(&mut self) {
        self.watcher.iter().for_each(JoinHandle::abort);
        drop(self.take());
    }
}

async fn watch(state: Weak<Mutex<State>>) {
    loop {
        tokio::time::sleep(PATIENCE).await;
        let Some(state) = state.upgrade() else { return };
        let mut state = lock(&state);
        let is_read = std::mem::take(&mut state.was_read) || state.is_awaited;
        let unread = state.held.take_if(|_| !is_read);
        drop(state);
        if unread.is_some() {
            return;
        }
    }
}
