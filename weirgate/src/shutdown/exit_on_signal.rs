//! Runs the exit closers on a signal, and then lets the signal end the process.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once};
use std::{io, process, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use super::at_exit::run_hooks;

/// The latest signal that has not been looked at, or 0. The signal handler itself sets it.
static ARRIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

static STATE: Mutex<State> = Mutex::new(State {
    claims: 0,
    unclaimed: None,
});

struct State {
    claims: usize,
    /// A signal that came while there was no claim.
    unclaimed: Option<c_int>,
}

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
        state().claims += 1;
        Self(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        state().claims -= 1;
    }
}

/// Locks the state, and first decides whose the latest signal is. So that depends on the claims when
/// it came, however late our thread wakes: a quick shutdown may be over by then.
fn state() -> MutexGuard<'static, State> {
    let mut state = crate::sync::lock(&STATE);
    let signal = ARRIVED.swap(0, SeqCst);
    if signal != 0 && state.claims == 0 {
        state.unclaimed = Some(signal as c_int);
    }
    state
}

fn install() -> io::Result<()> {
    // Handlers run in the order in which they were added, so this is set before the thread wakes.
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, Arc::clone(&ARRIVED), signal as usize)?;
    }
    let signals = Signals::new([SIGINT, SIGTERM])?;
    signal_thread().spawn(|| watch(signals))?;
    Ok(())
}

fn watch(mut signals: Signals) {
    let first = next_unclaimed(&mut signals);
    let close_and_die = move || {
        let _holds_other_exits = run_hooks();
        die_of(first)
    };
    if signal_thread().spawn(close_and_die).is_err() {
        close_and_die();
    }
    die_of(next_unclaimed(&mut signals));
}

fn next_unclaimed(signals: &mut Signals) -> c_int {
    loop {
        if let Some(signal) = state().unclaimed.take() {
            return signal;
        }
        signals.wait().for_each(drop);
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
