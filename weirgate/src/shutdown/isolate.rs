//! Polls a future on a thread of its own, so that one which blocks can be left behind.
//!
//! A task would not do: it would stall a current-thread runtime, and can stall the timers of any
//! other. Nor would `spawn_blocking`: its pool may be full, and dropping a runtime waits for it.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Notify, oneshot};

/// How long one poll may take before a paused clock treats it as blocked and moves on.
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// Runs `future` to its end on a new thread, within the current runtime. If this is dropped, the
/// thread drops `future` as soon as it can.
pub(super) async fn on_own_thread(
    future: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let runtime = Handle::current();
    let woken = Arc::new(Woken(Notify::new()));
    let waker = Waker::from(Arc::clone(&woken));
    let (ask, requests) = mpsc::channel::<oneshot::Sender<()>>();

    let poll_on_request = move || {
        let _within = runtime.enter();
        let mut future = pin!(future);
        for still_pending in &requests {
            // `block_on` gives the poll a task's budget, so a loop over ready work still yields.
            let poll = async { future.as_mut().poll(&mut Context::from_waker(&waker)) };
            if runtime.block_on(poll).is_ready() {
                break;
            }
            let _ = still_pending.send(());
        }
    };
    thread::Builder::new()
        .name("weirgate-close".into())
        .spawn(poll_on_request)?;

    loop {
        let hold = hold_paused_clock();
        let (reply, still_pending) = oneshot::channel();
        if ask.send(reply).is_err() || still_pending.await.is_err() {
            return Ok(());
        }
        drop(hold);
        woken.0.notified().await;
    }
}

/// Keeps a paused clock still until the result is dropped.
///
/// The runtime looks idle while another thread polls, and would jump to the step's time limit. It
/// does not jump while a blocking task exists. Only a current-thread runtime can be paused.
fn hold_paused_clock() -> Option<mpsc::Sender<()>> {
    (Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread).then(|| {
        let (hold, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv_timeout(LONGEST_POLL));
        hold
    })
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
