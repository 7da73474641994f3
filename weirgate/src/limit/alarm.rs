//! The one timer of a limiter whose waiters are held by a rate or a pause.
//!
//! It serves the queue at the time that the admission gives, so only those who are due are woken. It
//! is a task, and so follows Tokio's clock. With no runtime, or once that has gone, it is a thread.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Weak;
use std::task::{Poll, Waker, ready};
use std::thread;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::shared::Shared;
use super::state::{Effect, Effects};
use crate::clock::Timer;
use crate::sync::register;
use crate::task::Parker;

/// The part that is under the limiter's lock.
#[derive(Default)]
pub(super) struct Alarm {
    is_running: bool,
    /// Counts the timers. One that is not the newest ends.
    number: u64,
    due: Option<Instant>,
    waker: Option<Waker>,
}

impl Alarm {
    /// It runs from the first time that is due until the queue is empty.
    #[inline]
    pub(super) fn set(&mut self, due: Option<Instant>, has_waiters: bool, effects: &mut Effects) {
        let is_sooner = due.is_some_and(|due| self.due.is_none_or(|known| due < known));
        if is_sooner && !std::mem::replace(&mut self.is_running, true) {
            self.number += 1;
            effects.others.push(Effect::StartAlarm(self.number));
        } else if (is_sooner || !has_waiters)
            && let Some(waker) = self.waker.take()
        {
            effects.others.push(Effect::Wake(waker));
        }
        // The next waiter may be on another runtime, and this one idle.
        (self.due, self.is_running) = (due, self.is_running && has_waiters);
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.is_running
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }
}

/// Goes on as a thread if it is dropped before its end.
struct Running(Option<Weak<Shared>>, u64);

pub(super) fn start(shared: Weak<Shared>, number: u64) {
    let mut running = Running(Some(shared), number);
    let Ok(runtime) = Handle::try_current() else {
        return drop(running);
    };
    runtime.spawn(async move {
        let mut timer = pin!(Timer::default());
        poll_fn(|cx| {
            while let Some(due) = running.serve(cx.waker()) {
                ready!(timer.as_mut().poll_until(due, cx));
                ready!(crate::budget::poll_step(cx));
            }
            Poll::Ready(())
        })
        .await;
    });
}

impl Running {
    /// Gives the time to do so again, if there is one. `None` at the end.
    fn serve(&mut self, waker: &Waker) -> Option<Option<Instant>> {
        let shared = self.0.as_ref()?.upgrade();
        let due = shared.and_then(|shared| {
            shared.edit(|_, _| ());
            let mut state = shared.lock();
            let alarm = &mut state.alarm;
            let is_current = alarm.is_running && alarm.number == self.1;
            let _stale = is_current.then(|| register(&mut alarm.waker, waker));
            let due = is_current.then_some(alarm.due);
            drop(state);
            due
        });
        self.0.take_if(|_| due.is_none());
        due
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        let number = self.1;
        let run = move || {
            let (mut running, waker) = (Self(Some(shared), number), Parker::waker());
            while let Some(due) = running.serve(&waker) {
                Parker::park(due);
            }
        };
        // Without it, the watchdog's checks still serve the queue, a little late.
        if let Err(error) = thread::Builder::new()
            .name("weirgate-rate".to_owned())
            .spawn(run)
        {
            tracing::error!(%error, "a limiter's timer has no thread");
        }
    }
}
