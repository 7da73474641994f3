//! The one thread that looks at long waits. It sleeps while there are none.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{LazyLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tracing::{Dispatch, dispatcher};

use crate::error::Panic;

/// Something that callers wait for.
pub(crate) trait Watched: Send + Sync {
    /// Looks for trouble. Gives the time until the next look, or `None` until the next [`watch`].
    fn check(&self) -> Option<Duration>;
}

struct Watch {
    watched: Weak<dyn Watched>,
    /// The subscriber and the runtime of the caller who had to wait.
    subscriber: Dispatch,
    runtime: Option<Handle>,
}

static WATCHDOG: LazyLock<Sender<Watch>> = LazyLock::new(|| {
    let (sender, watches) = channel();
    let thread = thread::Builder::new().name("weirgate-watch".to_owned());
    if let Err(error) = thread.spawn(move || run(&watches)) {
        tracing::error!(%error, "the watchdog has no thread, so hangs will go unnoticed");
    }
    sender
});

/// Has `watched` checked now, and then for as long as it asks. Hold no lock.
#[cold]
pub(crate) fn watch(watched: Weak<dyn Watched>) {
    // Loom's locks work only on its own threads, so a model plays the watchdog itself.
    if cfg!(not(weirgate_loom)) {
        _ = WATCHDOG.send(Watch {
            watched,
            subscriber: dispatcher::get_default(Dispatch::clone),
            runtime: Handle::try_current().ok(),
        });
    }
}

fn run(watches: &Receiver<Watch>) {
    let mut due = BTreeMap::<(Instant, u64), Watch>::new();
    for number in 0.. {
        let wait = due
            .first_key_value()
            .map(|it| it.0.0.saturating_duration_since(Instant::now()));
        let watch = match wait.unwrap_or(Duration::MAX) {
            Duration::ZERO => due.pop_first().expect("one is due").1,
            wait => match watches.recv_timeout(wait) {
                Ok(watch) => watch,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            },
        };
        if let Some(delay) = watch.check() {
            due.insert((Instant::now() + delay, number), watch);
        }
    }
}

impl Watch {
    fn check(&self) -> Option<Duration> {
        // A check may serve a queue, which reads the runtime's clock.
        let _runtime = self.runtime.as_ref().map(Handle::enter);
        let check = || self.watched.upgrade()?.check();
        // A subscriber is user code, and one that panics must not end the watch.
        let checked = Panic::catch(|| dispatcher::with_default(&self.subscriber, check));
        checked.unwrap_or(Some(Duration::from_secs(1)))
    }
}
