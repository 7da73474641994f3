//! What the tests of every module share.

use std::future::Future;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Runs an async block as a task on each runtime flavour in turn, and fails if it hangs.
macro_rules! on_both_runtimes {
    ($body:expr) => {{
        use $crate::support::{current_thread, multi_thread, run_guarded};
        let body = || $body;
        run_guarded("current-thread", current_thread, body());
        run_guarded("multi-thread", multi_thread, body());
    }};
}
pub(crate) use on_both_runtimes;

/// Runs an async block as a task on the paused clock, and fails if it hangs.
pub fn on_paused_clock(body: impl Future<Output = ()> + Send + 'static) {
    let paused = || {
        Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap()
    };
    run_guarded("paused", paused, body);
}

pub fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn multi_thread() -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
}

pub fn run_guarded(
    name: &str,
    runtime: fn() -> Runtime,
    body: impl Future<Output = ()> + Send + 'static,
) {
    without_hanging(name, move || {
        let runtime = runtime();
        if let Err(error) = runtime.block_on(runtime.spawn(body)) {
            runtime.shutdown_background();
            resume_unwind(error.into_panic());
        }
    });
}

/// Watches `body` from another thread, as a timer cannot end a deadlock or a loop that never yields.
pub fn without_hanging(name: &str, body: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        let _alive = alive;
        body();
    });
    let waited = ended.recv_timeout(Duration::from_secs(20));
    assert!(waited != Err(RecvTimeoutError::Timeout), "hung ({name})");
    if thread.unwrap().join().is_err() {
        panic!("failed ({name})");
    }
}

pub const fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

/// Yields until `condition` holds. The paused clock stands still meanwhile.
pub async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        tokio::task::yield_now().await;
    }
}

/// Calls its closure when dropped.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

pub fn on_drop(f: impl FnOnce() + Send + Sync + 'static) -> OnDrop {
    OnDrop(Some(Box::new(f)))
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Work that owns `value` from now on, and never ends.
pub async fn hold_forever<T>(value: T) {
    let _held = value;
    std::future::pending().await
}

/// Tells whether the work that it watches was started, and whether it was dropped.
#[derive(Clone, Default)]
pub struct Probe {
    started: Arc<AtomicBool>,
    dropped: Arc<AtomicBool>,
}

impl Probe {
    pub fn watch<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let Self { started, dropped } = self.clone();
        let guard = on_drop(move || dropped.store(true, SeqCst));
        async move {
            let _guard = guard;
            started.store(true, SeqCst);
            work.await
        }
    }

    pub fn was_started(&self) -> bool {
        self.started.load(SeqCst)
    }

    pub fn was_dropped(&self) -> bool {
        self.dropped.load(SeqCst)
    }
}

/// Counts the guards that are alive, and the most that ever were.
#[derive(Clone, Default)]
pub struct Gauge {
    now: Arc<AtomicUsize>,
    peak: Arc<AtomicUsize>,
}

impl Gauge {
    pub fn enter(&self) -> OnDrop {
        let now = self.now.clone();
        self.peak.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        on_drop(move || _ = now.fetch_sub(1, SeqCst))
    }

    pub fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

/// A future that the test polls, with a new waker each time.
pub struct ByHand<F> {
    // Unconstrained, so that `Pending` never means that Tokio's budget is spent.
    future: Pin<Box<tokio::task::Unconstrained<F>>>,
    woken: Arc<Woken>,
}

pub fn by_hand<F: IntoFuture>(future: F) -> ByHand<F::IntoFuture> {
    ByHand {
        future: Box::pin(tokio::task::unconstrained(future.into_future())),
        woken: Arc::default(),
    }
}

/// Polls `future` once, and asserts that it has to wait.
#[track_caller]
pub fn waiting<F: IntoFuture>(future: F) -> ByHand<F::IntoFuture> {
    let mut future = by_hand(future);
    assert!(future.poll().is_pending(), "the future did not wait");
    future
}

impl<F: Future> ByHand<F> {
    pub fn poll(&mut self) -> Poll<F::Output> {
        self.woken = Arc::default();
        let waker = Waker::from(self.woken.clone());
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }

    /// Whether the waker of the latest poll has been woken.
    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// Asserts that the future has been woken and is ready.
    #[track_caller]
    pub fn output(mut self) -> F::Output {
        assert!(self.is_woken(), "the future was not woken");
        match self.poll() {
            Poll::Ready(output) => output,
            Poll::Pending => panic!("the future is not ready"),
        }
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}
