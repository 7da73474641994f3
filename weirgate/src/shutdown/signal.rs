//! Starts a shutdown on a signal, and hurries it on a second.

use std::io;
use std::pin::pin;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

#[cfg(unix)]
use super::exit_on_signal::Claim;
use super::unless::unless;
use super::{Report, Shutdown};

impl Shutdown {
    /// Waits for SIGINT or SIGTERM (on Windows, Ctrl-C or Ctrl-Break), then does what
    /// [`run`](Self::run) does. It also starts when the [token](Self::token) fires.
    ///
    /// A second signal skips the waits: the lame duck ends, the current step is cut, limiters get
    /// no grace, and each remaining closer gets 250 ms.
    ///
    /// Signals are caught from this call on, even before the future is polled. Tokio never removes
    /// a handler, so these signals do not kill the process afterwards either, unless you have
    /// called `exit_on_signal`.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime with I/O and timers, or if the system refuses the handlers.
    ///
    /// # Cancel safety
    ///
    /// A shutdown that has begun goes on, but nothing listens for signals any more.
    #[track_caller]
    pub fn run_on_signal(&self) -> impl Future<Output = Report> + Send + use<> {
        let mut signals = Signals::listen().expect("cannot listen for shutdown signals");
        let shutdown = self.clone();
        async move {
            let shared = &shutdown.shared;
            let listen = async {
                signals.next().await;
                shared.stopping.cancel();
                signals.next().await;
                shared.hurry.cancel();
            };
            let mut run = pin!(async {
                shared.stopping.cancelled().await;
                shutdown.run().await
            });
            match unless(listen, run.as_mut()).await {
                Some(report) => report,
                None => run.await,
            }
        }
    }
}

#[cfg(unix)]
struct Signals(Signal, Signal, Claim);
#[cfg(windows)]
struct Signals(CtrlC, CtrlBreak);

impl Signals {
    #[cfg(unix)]
    fn listen() -> io::Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self(interrupt, terminate, Claim::new()))
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    async fn next(&mut self) {
        unless(self.0.recv(), self.1.recv()).await;
    }
}
