//! The state that a limiter's clones share, and the one way to change it.
//!
//! An edit closes the fast path first, so the state is exact while it is locked. Afterwards it
//! serves the queue, and publishes what callers can use without the lock.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::fast_permits::FastPermits;
use super::grants::{GrantCells, SharedTerms};
use super::revocation::Revocation;
use super::state::{Effect, Effects, State, Timing};
use super::stats::{Event, Stats};
use super::terms::Terms;
use crate::clock;
use crate::error::{Panic, Rejected};
use crate::owner::Ending;
use crate::sync::{AtomicU8, AtomicU64, Gap, Mutex, MutexGuard, Ordering, wake};
use crate::task::{Hold, QueuedJob};
use crate::watch::{Kind, Listing, Site, watch};

/// What the last edit left for a newcomer.
#[derive(Clone, Copy)]
pub(super) enum Pressure {
    Unknown,
    /// No slot is free.
    Busy,
    /// No place in the queue is free either.
    Full,
}

// Under contention the lock's cache line passes between cores, and the fast path's is only read.
#[repr(C, align(64))]
pub(super) struct Shared {
    state: Mutex<State>,
    _gap: Gap,
    pub(super) grants: GrantCells,
    _gap_after_grants: Gap,
    fast: FastPermits,
    pressure: AtomicU8,
    /// Refusals that were made on `pressure` alone.
    shed: AtomicU64,
    /// Fires when the state [has news](State::has_news).
    pub(super) changed: Notify,
    pub(super) revocation: Revocation,
    pub(super) me: Weak<Self>,
    /// A limiter or a pool.
    pub(super) kind: Kind,
    pub(super) site: Site,
    _listing: Listing,
    pub(super) name: Option<String>,
    pub(super) max_wait: Option<Duration>,
    /// Only an adaptive limit tells its calls apart.
    next_id: Option<AtomicU64>,
    #[cfg(feature = "metrics")]
    meter: Option<Box<super::meter::Meter>>,
}

impl Shared {
    pub(super) fn new(
        state: State,
        name: Option<String>,
        max_wait: Option<Duration>,
        kind: Kind,
        site: Site,
    ) -> Arc<Self> {
        let (none, first) = (Stats::default(), state.admission.stats());
        let shared = Arc::new_cyclic(|me: &Weak<Self>| Self {
            me: me.clone(),
            kind,
            site,
            _listing: Listing::new(me.clone()),
            _gap: Gap::default(),
            grants: GrantCells::new(),
            _gap_after_grants: Gap::default(),
            fast: FastPermits::new(),
            pressure: AtomicU8::new(Pressure::Unknown as u8),
            next_id: state.admission.is_adaptive().then(|| AtomicU64::new(1)),
            state: Mutex::new(state),
            shed: AtomicU64::new(0),
            changed: Notify::new(),
            revocation: Revocation::default(),
            #[cfg(feature = "metrics")]
            meter: name
                .as_deref()
                .map(|name| super::meter::Meter::new(name, kind))
                .map(Box::new),
            name,
            max_wait,
        });
        shared.report(|| Event::Changed(&none, &first));
        shared
    }

    /// A copy to keep with the work, unless it would be served as plain work is.
    #[inline(always)]
    pub(super) fn keep(&self, terms: &Terms) -> SharedTerms {
        let is_plain = !terms.needs_fairness()
            && !terms.is_returning
            && !terms.waits_for_room
            && self.next_id.is_none();
        (!is_plain).then(|| self.copy(terms))
    }

    #[inline(never)]
    fn copy(&self, terms: &Terms) -> Arc<Terms> {
        let id = self
            .next_id
            .as_ref()
            .map_or(0, |it| it.fetch_add(1, Ordering::Relaxed));
        Arc::new(Terms { id, ..*terms })
    }

    /// The state as it is, with the fast path left open. For all but the admission's accounts.
    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Looks at the exact state. It serves nobody, so it is safe on a thread with no runtime.
    pub(super) fn inspect<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.lock();
        self.close_fast_path(&mut state);
        let result = f(&mut state);
        state.admission.forget_time();
        self.publish(&mut state);
        result
    }

    /// Changes the state, then serves the queue.
    #[inline]
    pub(super) fn edit<R>(&self, f: impl FnOnce(&mut State, &mut Effects) -> R) -> R {
        self.edit_and_spawn(f, |_| ())
    }

    /// As `edit`. If `f` gives true, `first` runs outside the lock before anyone is told.
    pub(super) fn edit_then(
        &self,
        first: impl FnOnce(),
        f: impl FnOnce(&mut State, &mut Effects) -> bool,
    ) -> bool {
        self.edit_and_spawn(f, |is_done| {
            if *is_done {
                Panic::contain(first);
            }
        })
    }

    #[inline(always)]
    fn edit_and_spawn<R>(
        &self,
        f: impl FnOnce(&mut State, &mut Effects) -> R,
        unlocked: impl FnOnce(&R),
    ) -> R {
        let mut effects = Effects::default();
        let result = self.edit_but_for_spawn(&mut effects, f, unlocked);
        if let Some(job) = effects.job {
            job.spawn();
        }
        result
    }

    /// As `edit`, and gives the last job that is to start, instead of spawning it.
    #[inline]
    pub(super) fn edit_and_hand_over(&self, f: impl FnOnce(&mut State)) -> Option<QueuedJob> {
        let mut effects = Effects::default();
        self.edit_but_for_spawn(&mut effects, |state, _| f(state), |()| ());
        effects.job
    }

    #[inline(always)]
    fn close_fast_path(&self, state: &mut State) {
        if let Some(slots) = state.fast_slots {
            state.fast_slots = None;
            let used = self.fast.close(slots);
            state
                .admission
                .catch_up(used.started, used.completed, used.failed);
        }
    }

    #[inline(always)]
    fn edit_but_for_spawn<R>(
        &self,
        effects: &mut Effects,
        f: impl FnOnce(&mut State, &mut Effects) -> R,
        unlocked: impl FnOnce(&R),
    ) -> R {
        let mut state = self.lock();
        self.close_fast_path(&mut state);
        let was_active = state.admission.active;
        let mut change = None;
        if self.is_metered() {
            change = Some([state.admission.stats(); 2]);
        }

        let result = f(&mut state, effects);
        let has_released = state.admission.active < was_active;
        self.serve(&mut state, effects);
        state.admission.forget_time();
        state.set_alarm(effects);

        let has_news = state.has_news(has_released);
        if let Some([_, after]) = &mut change {
            *after = state.admission.stats();
        }
        let starts_watch = !state.watch.is_on && state.admission.held_up != state.watch.held_up.0;
        if starts_watch {
            state.watch.is_on = true;
        }
        self.publish(&mut state);
        drop(state);

        unlocked(&result);
        if starts_watch {
            watch(self.me.clone());
        }
        if let Some([before, after]) = &change {
            self.report(|| Event::Changed(before, after));
        }
        wake(effects.waker.take());
        if let Some(timing) = effects.waited.take() {
            self.report_wait(&timing);
        }
        if !effects.others.is_empty() {
            self.apply(&mut effects.others);
        }
        if has_news {
            self.changed.notify_waiters();
        }
        result
    }

    /// A caller sees its grant without the lock, and must not then be refused on the old pressure.
    #[inline(always)]
    pub(super) fn serve(&self, state: &mut State, effects: &mut Effects) {
        state.serve(&self.grants, effects, |state| self.publish_pressure(state));
    }

    #[inline]
    fn publish_pressure(&self, state: &State) {
        let admission = &state.admission;
        // The first refusal starts the watch.
        let may_shed = state.watch.is_on && !admission.minds_refusals();
        let is_busy = admission.active >= admission.limit && may_shed;
        let pressure = match (is_busy, admission.is_full()) {
            (true, true) => Pressure::Full,
            (true, false) => Pressure::Busy,
            (false, _) => Pressure::Unknown,
        };
        if self.pressure.load(Ordering::Relaxed) != pressure as u8 {
            self.pressure.store(pressure as u8, Ordering::Release);
        }
    }

    #[inline]
    fn publish(&self, state: &mut State) {
        self.publish_pressure(state);
        // A release on the fast path would not tell those who watch.
        let spare = state.admission.spare_slots();
        if spare > 0 && !state.has_idlers {
            state.fast_slots = Some(self.fast.open(spare, state.admission.is_rated()));
        }
    }

    fn report_wait(&self, timing: &Timing) {
        self.report(|| Event::Waited(timing.since.map_or(Duration::ZERO, |it| it.elapsed())));
    }

    fn apply(&self, effects: &mut Vec<Effect>) {
        for effect in effects.drain(..) {
            match effect {
                Effect::Wake(waker) => wake(Some(waker)),
                Effect::Spawn(job) => job.spawn(),
                Effect::Refuse(submission, reason) => submission.job.refuse(reason),
                Effect::Waited(timing) => self.report_wait(&timing),
                Effect::StartAlarm(number) => super::alarm::start(self.me.clone(), number),
                Effect::Drop(nodes) => drop(nodes),
            }
        }
    }

    /// Takes a slot for plain work without the lock, and says how much work has ended that way.
    #[inline]
    pub(super) fn take_fast(&self) -> Option<u64> {
        let ended = self.fast.take(false)?;
        self.report(|| Event::StartedFast);
        Some(ended)
    }

    /// As `take_fast`, if the quotas let plain work start now.
    #[inline(never)]
    pub(super) fn take_rated(&self, hold: &mut Hold) -> Option<u64> {
        if !self.fast.is_rated() {
            return None;
        }
        let ended = self
            .lock()
            .admission
            .quotas()
            .start_if(hold, || self.fast.take(true))?;
        self.report(|| Event::StartedFast);
        Some(ended)
    }

    /// Frees the slot of plain work without the lock. False if it needs an edit.
    #[inline]
    pub(super) fn release_fast(&self, ending: Ending, hold: &Hold) -> bool {
        let is_released = self.fast.release(ending);
        if is_released {
            self.report(|| Event::EndedFast(ending, hold.since().map(|it| it.elapsed())));
        }
        is_released
    }

    /// Refuses a newcomer without the lock, if the pressure is known to be at least `at`.
    #[inline]
    pub(super) fn shed(&self, at: Pressure) -> Result<(), Rejected> {
        if self.pressure.load(Ordering::Acquire) < at as u8 {
            return Ok(());
        }
        self.shed.fetch_add(1, Ordering::Relaxed);
        self.report(|| Event::Shed);
        Err(Rejected::Full)
    }

    pub(super) fn shed_count(&self) -> u64 {
        self.shed.load(Ordering::Relaxed)
    }

    /// The end of a wait that starts now, and may have a limit of its own.
    #[inline]
    pub(super) fn due(&self, max_wait: Option<Duration>) -> Option<Instant> {
        clock::after(max_wait.or(self.max_wait)?)
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.edit(|state, _| state.admission.stats());
        stats.totals.full += self.shed_count();
        stats
    }
}

#[cfg(feature = "metrics")]
impl Shared {
    #[inline]
    pub(super) fn is_metered(&self) -> bool {
        self.meter.is_some()
    }

    /// Call outside the lock, as a recorder is user code.
    #[inline]
    pub(super) fn report<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        if let Some(meter) = &self.meter {
            record(meter, event);
        }
    }
}

/// Out of line, for limiters with no name. There is a copy for each kind of event.
#[cfg(feature = "metrics")]
#[inline(never)]
fn record<'a>(meter: &super::meter::Meter, event: impl FnOnce() -> Event<'a>) {
    meter.record(event());
}

#[cfg(not(feature = "metrics"))]
impl Shared {
    pub(super) fn is_metered(&self) -> bool {
        false
    }

    pub(super) fn report<'a>(&self, _event: impl FnOnce() -> Event<'a>) {}
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.is_metered() {
            let (mut last, none) = (Stats::default(), Stats::default());
            let stats = self.state.get_mut().admission.stats();
            (last.limit, last.breaker_open) = (stats.limit, stats.breaker_open);
            self.report(|| Event::Changed(&last, &none));
        }
    }
}
