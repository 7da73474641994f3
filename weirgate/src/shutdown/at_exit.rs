//! The process-wide net: synchronous closers that run as the process exits.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, Once, mpsc};
use std::thread;
use std::time::Duration;

use super::budget::nonzero_time;
use super::table::one_line;
use super::{CloseError, CloseResult, StepOutcome};
use crate::Panic;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long to wait for standard error, which may be locked or a full pipe.
const PRINT_TIMEOUT: Duration = Duration::from_secs(1);

static HOOKS: Mutex<Hooks> = Mutex::new(Hooks {
    next_id: 0,
    by_id: BTreeMap::new(),
    id_by_identity: BTreeMap::new(),
});

struct Hooks {
    next_id: u64,
    by_id: BTreeMap<u64, Hook>,
    id_by_identity: BTreeMap<usize, u64>,
}

struct Hook {
    name: String,
    identity: Option<usize>,
    timeout: Duration,
    close: Box<dyn FnOnce() -> Result<(), CloseError> + Send>,
}

/// Runs `close` when the process exits: on return from `main`, a panic in `main`, or
/// [`std::process::exit`]. It returns `()` or a `Result`.
///
/// Closers run newest first, each on a fresh thread, outside any runtime, for at most 5 s. One that
/// fails, panics or hangs is named on standard error and the next still runs. None runs on an
/// abort, or on a signal that kills the process, though `exit_on_signal` adds SIGINT and SIGTERM.
/// On Windows, `process::exit` skips them too.
///
/// ```
/// let lock = std::env::temp_dir().join(format!("my-service-{}.lock", std::process::id()));
/// std::fs::File::create_new(&lock)?;
/// weirgate::shutdown::at_exit("lock file", move || std::fs::remove_file(lock));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Panics
///
/// If the C library has no room for one more exit handler.
#[doc(alias = "ShutdownQueue")]
pub fn at_exit<R: CloseResult>(
    name: impl Into<String>,
    close: impl FnOnce() -> R + Send + 'static,
) -> ExitHook {
    add(Hook::new(name.into(), None, close))
}

/// [`at_exit`] for a shared object. If it is registered twice, only the first closer runs, in its
/// place, and both handles stand for that closer.
///
/// # Panics
///
/// As [`at_exit`].
pub fn at_exit_shared<T: ?Sized + Send + Sync + 'static, R: CloseResult>(
    name: impl Into<String>,
    object: Arc<T>,
    close: impl FnOnce(&T) -> R + Send + 'static,
) -> ExitHook {
    let identity = Some(Arc::as_ptr(&object).addr());
    add(Hook::new(name.into(), identity, move || close(&object)))
}

/// A closer that waits for the exit. Dropping this handle leaves it in place.
#[derive(Debug)]
pub struct ExitHook {
    id: u64,
}

impl ExitHook {
    /// Gives the closer `timeout` in place of 5 s. `Duration::MAX` means no limit.
    ///
    /// # Panics
    ///
    /// If `timeout` is zero.
    #[track_caller]
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout = nonzero_time("timeout", timeout);
        if let Some(hook) = hooks().by_id.get_mut(&self.id) {
            hook.timeout = timeout;
        }
        self
    }

    /// Drops the closer without running it. False if it has started or was already withdrawn.
    pub fn withdraw(self) -> bool {
        let hook = hooks().remove(self.id);
        hook.is_some()
    }
}

impl Hook {
    fn new<R: CloseResult>(
        name: String,
        identity: Option<usize>,
        close: impl FnOnce() -> R + Send + 'static,
    ) -> Self {
        Self {
            name,
            identity,
            timeout: DEFAULT_TIMEOUT,
            close: Box::new(|| close().into_result()),
        }
    }
}

impl Hooks {
    fn remove(&mut self, id: u64) -> Option<Hook> {
        let hook = self.by_id.remove(&id)?;
        if let Some(identity) = hook.identity {
            self.id_by_identity.remove(&identity);
        }
        Some(hook)
    }
}

fn hooks() -> MutexGuard<'static, Hooks> {
    crate::sync::lock(&HOOKS)
}

// A hook that is not kept drops after the guard, as parameters outlive locals.
fn add(hook: Hook) -> ExitHook {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| assert!(atexit(on_exit) == 0, "cannot add an exit handler"));

    let mut hooks = hooks();
    let new_id = hooks.next_id;
    let id = match hook.identity {
        Some(identity) => *hooks.id_by_identity.entry(identity).or_insert(new_id),
        None => new_id,
    };
    if id == new_id {
        hooks.next_id += 1;
        hooks.by_id.insert(id, hook);
    }
    ExitHook { id }
}

// SAFETY: this is the signature in the C standard, and any safe function is a valid argument.
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

extern "C" fn on_exit() {
    drop(run_hooks());
}

/// Runs the closers. An exit on another thread waits until the guard is dropped, so it can neither
/// cut a closer short nor run the next one out of turn.
///
/// An exiting thread's thread-locals are gone and a panic there would abort, so everything that
/// touches user code happens on other threads.
pub(super) fn run_hooks() -> MutexGuard<'static, ()> {
    static RUNNING: Mutex<()> = Mutex::new(());
    let running = crate::sync::lock(&RUNNING);
    while let Some(hook) = take_newest() {
        let outcome = on_fresh_thread(hook.timeout, hook.close);
        if !matches!(outcome, StepOutcome::Closed) {
            // No caller is left to tell, and a log's writer has usually been dropped.
            on_fresh_thread(PRINT_TIMEOUT, move || {
                let fault = format!("exit closer {:?} {outcome}", hook.name);
                eprintln!("weirgate: {}", one_line(&fault));
                Ok(())
            });
        }
    }
    running
}

fn take_newest() -> Option<Hook> {
    let mut hooks = hooks();
    let newest = *hooks.by_id.keys().next_back()?;
    hooks.remove(newest)
}

fn on_fresh_thread(
    timeout: Duration,
    close: impl FnOnce() -> Result<(), CloseError> + Send + 'static,
) -> StepOutcome {
    let (tell, outcome) = mpsc::channel();
    let thread = thread::Builder::new().name("weirgate-exit".into());
    let spawned = thread.spawn(move || {
        let _ = tell.send(match Panic::catch(close) {
            Ok(result) => StepOutcome::of(result),
            Err(panic) => StepOutcome::Panicked(panic),
        });
    });
    match spawned {
        Ok(_) => outcome
            .recv_timeout(timeout)
            .unwrap_or(StepOutcome::TimedOut),
        Err(error) => StepOutcome::of(Err(error.into())),
    }
}
