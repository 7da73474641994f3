//! The one thread that looks at long waits. It ends when there are none.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, dispatcher};

use crate::error::Panic;
use crate::sync::lock;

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

/// `None` while there is no thread.
static WATCHDOG: Mutex<Option<Sender<Watch>>> = Mutex::new(None);

/// Has `watched` checked soon, and then for as long as it asks. Hold no lock.
#[cold]
pub(crate) fn watch(watched: Weak<dyn Watched>) {
    // Loom's locks work only on its own threads, so a model plays the watchdog itself.
    if cfg!(weirgate_loom) {
        return;
    }
    let watch = Watch {
        watched,
        subscriber: dispatcher::get_default(Dispatch::clone),
        runtime: Handle::try_current().ok(),
    };
    let mut watchdog = lock(&WATCHDOG);
    if watchdog.is_none() {
        let (sender, watches) = channel();
        let thread = thread::Builder::new().name("weirgate-watch".to_owned());
        if let Err(error) = thread.spawn(move || run(&watches)) {
            drop(watchdog);
            return tracing::error!(%error, "the watchdog has no thread, so a hang may go unnoticed");
        }
        *watchdog = Some(sender);
    }
    _ = watchdog.as_ref().map(|sender| sender.send(watch));
}

fn run(watches: &Receiver<Watch>) {
    let mut due = BTreeMap::<(Instant, u64), Watch>::new();
    for number in 0.. {
        let first = due.first_key_value().map(|(&(first, _), _)| first);
        // New watches are taken in first, as slow checks can leave one due at all times.
        let new = match first.map(|first| first.saturating_duration_since(Instant::now())) {
            Some(wait) => watches.recv_timeout(wait).ok(),
            None => {
                let mut watchdog = lock(&WATCHDOG);
                let Ok(watch) = watches.try_recv() else {
                    *watchdog = None;
                    return;
                };
                Some(watch)
            }
        };
        if let Some(watch) = new {
            due.insert((Instant::now(), number), watch);
        } else if let Some((_, watch)) = due.pop_first()
            && let Some(delay) = watch.check()
        {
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
        let checked = Panic::catch(|| match self.subscriber.is::<NoSubscriber>() {
            // One may have been installed since, and tracing would cache that nobody listens.
            true => check(),
            false => dispatcher::with_default(&self.subscriber, check),
        });
        checked.unwrap_or(Some(Duration::from_secs(1)))
    }
}
