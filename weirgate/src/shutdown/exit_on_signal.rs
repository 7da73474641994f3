//! Runs the exit closers on a signal, and then lets the signal end the process.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once};
use std::{io, process, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::at_exit::run_hooks;

/// How many [`Claim`]s exist.
static CLAIMS: AtomicUsize = AtomicUsize::new(0);

/// Set within the signal handler, and cleared as a claim ends. Without it, a shutdown that finished
/// before our thread woke would have its own signal taken for a new one.
static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes SIGINT and SIGTERM run the [`at_exit`](super::at_exit) closers, and then kill the process
/// as they would have. A second signal kills it at once. Unix only.
///
/// It needs no runtime, and calling it again does nothing. Other threads go on while the closers
/// run, and no destructor runs.
///
/// While a [`run_on_signal`](super::Shutdown::run_on_signal) future is waiting or running, the
/// signals are left to it. So with both, a signal during start-up or after the shutdown still ends
/// the process. Any other handler, such as `tokio::signal::ctrl_c`, is not waited for.
///
/// ```
/// use weirgate::shutdown::{at_exit, exit_on_signal};
///
/// at_exit("cursor", || eprint!("\x1b[?25h"));
/// exit_on_signal();
/// ```
///
/// # Panics
///
/// If the system refuses the handlers or a thread.
pub fn exit_on_signal() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| install().expect("cannot listen for exit signals"));
}

/// Keeps [`exit_on_signal`] from acting, as a shutdown is listening.
pub(super) struct Claim(());

impl Claim {
    pub(super) fn new() -> Self {
        CLAIMS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        SIGNALLED.store(false, SeqCst);
        CLAIMS.fetch_sub(1, SeqCst);
    }
}

fn install() -> io::Result<()> {
    // Handlers run in the order in which they were added, so the flag is set before the thread wakes.
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, Arc::clone(&SIGNALLED))?;
    }
    let signals = Signals::new([SIGINT, SIGTERM])?;
    signal_thread().spawn(|| watch(signals))?;
    Ok(())
}

fn watch(mut signals: Signals) {
    let mut signals = signals.forever();
    let is_ours = |_: &c_int| CLAIMS.load(SeqCst) == 0 && SIGNALLED.load(SeqCst);
    let Some(first) = signals.find(is_ours) else {
        return;
    };
    let close_and_die = move || {
        let _holds_other_exits = run_hooks();
        die_of(first)
    };
    if signal_thread().spawn(close_and_die).is_err() {
        close_and_die();
    }
    if let Some(second) = signals.next() {
        die_of(second);
    }
}

fn signal_thread() -> thread::Builder {
    thread::Builder::new().name("weirgate-signal".into())
}

fn die_of(signal: c_int) {
    // The first process of a container cannot be killed by its own signal. It exits with the code
    // that a shell would show.
    if process::id() != 1 {
        let _ = low_level::emulate_default_handler(signal);
    }
    low_level::exit(128 + signal)
}
