//! Whether a client keeps a body moving.

use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirgate::{Admit, Stats};

use super::error::Cut;
use crate::lock;

/// A client that moves this many bytes starts afresh.
const ENOUGH: usize = 1024;

/// The time spent waiting for a client, in one direction, since it last moved enough.
#[derive(Default)]
pub(super) struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    waiting_since: Option<Instant>,
    waited: Duration,
    moved: usize,
    was_polled: bool,
    /// Whoever is reading the request's body.
    reader: Option<Waker>,
    cut: Option<Cut>,
}

impl State {
    fn stop_waiting(&mut self) {
        self.was_polled = true;
        if let Some(since) = self.waiting_since.take() {
            self.waited += since.elapsed();
        }
    }
}

impl Progress {
    pub(super) fn start_waiting(&self) {
        lock(&self.0).waiting_since.get_or_insert_with(Instant::now);
    }

    /// For a body that its server has not asked for, perhaps because the client has no room.
    pub(super) fn wait_for_first_poll(&self) {
        let mut state = lock(&self.0);
        if !state.was_polled {
            state.waiting_since = Some(Instant::now());
        }
    }

    pub(super) fn stop_waiting(&self) {
        lock(&self.0).stop_waiting();
    }

    pub(super) fn add(&self, bytes: usize) {
        let mut state = lock(&self.0);
        state.moved = state.moved.saturating_add(bytes);
        if state.moved >= ENOUGH {
            (state.waiting_since, state.waited, state.moved) = (None, Duration::ZERO, 0);
        }
        state.stop_waiting();
    }

    /// The client owes nothing more for now.
    pub(super) fn reset(&self) {
        self.add(ENOUGH);
    }

    /// A waker that ends the wait and wakes `reader`, which may be busy with something else by
    /// then. Fails after [`cut`](Self::cut).
    pub(super) fn waker_for(self: &Arc<Self>, reader: &Waker) -> Result<Waker, Cut> {
        let mut state = lock(&self.0);
        state.reader = Some(reader.clone());
        state.cut.map_or_else(|| Ok(self.clone().into()), Err)
    }

    /// Fails the request's body, which may have moved to another task than the handler's.
    pub(super) fn cut(self: &Arc<Self>, cut: Cut) {
        lock(&self.0).cut = Some(cut);
        self.wake_by_ref();
    }

    /// Ends the wait of a reader that has lost interest. Any other polls again at once.
    fn wake_reader(self: &Arc<Self>) {
        if lock(&self.0).reader.is_some() {
            self.wake_by_ref();
        }
    }

    fn waited(&self) -> Duration {
        let state = lock(&self.0);
        state.waited
            + state
                .waiting_since
                .map_or(Duration::ZERO, |it| it.elapsed())
    }
}

impl Wake for Progress {
    fn wake(self: Arc<Self>) {
        let mut state = lock(&self.0);
        state.stop_waiting();
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}

/// Resolves once the wait on either side is past `timeout` and still grows, while others wait for `limiter` or are refused.
pub(super) async fn stalled(
    limiter: &impl Admit,
    timeout: Duration,
    sides: &[Option<&Arc<Progress>>],
) {
    let sides = || sides.iter().flatten();
    let waited = || sides().map(|it| it.waited()).max().unwrap_or_default();
    let refused =
        |stats: Stats| stats.totals.full + stats.totals.timed_out + stats.totals.withdrawn;
    let interval = (timeout / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
    loop {
        let left = timeout.saturating_sub(waited());
        if left > interval {
            sleep(left - interval).await;
            continue;
        }
        sides().for_each(|side| side.wake_reader());
        let (before, earlier) = (refused(limiter.stats()), waited());
        sleep(interval).await;
        let (stats, now) = (limiter.stats(), waited());
        if now >= timeout && now > earlier && (stats.queued > 0 || refused(stats) > before) {
            return;
        }
    }
}
