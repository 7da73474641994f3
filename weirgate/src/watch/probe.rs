//! Asking live work what it waits for.
//!
//! The watchdog wakes the work, which polls its future once with a new waker. Each future that stays
//! pending has to keep a clone of that. Ours take the [real waker](with_real_waker) instead, and
//! [note](note) what they need. So if no clone is left, those needs are all that can wake the work.
//!
//! 1. One piece of work is asked at a time. All that it polls meanwhile is part of its answer.
//! 2. A set of futures with a waker for each polls all of them, each with a [new waker](Probe).
//! 3. A pool job is never polled again, so its waker cannot be replaced. Its answer is what it polls
//!    on its thread after its last wait is woken.
//!
//! The statics are std's under loom too, where nothing asks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::activity::Activity;
use super::row::Site;
use super::stamp::Stamp;
use crate::queue::Ticket;
use crate::sync::{lock, per_thread, wake};

/// How long a wait has to last, or to be able to, before it can be part of a deadlock.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(1);
/// Work that takes longer to answer is busy, or is not being polled.
const TIME_TO_ANSWER: Duration = Duration::from_millis(100);
/// Nothing tells when a pool job has polled all that it waits for.
const TIME_TO_GO_ON: Duration = Duration::from_millis(5);

/// What a pending future of ours waits for.
#[derive(Clone)]
pub(crate) enum Need {
    /// A slot of this limiter.
    Slot(Weak<dyn Any + Send + Sync>, Waiting),
    /// Other work, and what has that polled. A pool job has no waker.
    Work(Activity, Option<Waker>),
    /// Something that may come at any time.
    Unknown,
}

/// A wait in a queue. The newest is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Waiting {
    pub(crate) since: Stamp,
    pub(crate) ticket: Ticket,
    pub(crate) site: Site,
}

struct Answer {
    /// Counts the questions, so that a late answer is not taken for the next.
    number: u64,
    needs: Vec<Need>,
    is_given: bool,
}

static ASKED: AtomicU64 = AtomicU64::new(Activity::NONE.0);
static ANSWER: Mutex<Answer> = Mutex::new(Answer {
    number: 0,
    needs: Vec::new(),
    is_given: false,
});
static ANSWERED: Condvar = Condvar::new();
/// The waker of the last wait of each pool job that has had one.
static BLOCKED: Mutex<BTreeMap<u64, Waker>> = Mutex::new(BTreeMap::new());

struct Local {
    /// Whether either of the next two is set.
    is_involved: Cell<bool>,
    waker: RefCell<Option<Arc<ProbeWaker>>>,
    pool_job: Cell<Option<Activity>>,
    notes: Cell<u32>,
}

per_thread! {
    // Empty whenever a thread ends, so it needs no destructor.
    static LOCAL: ManuallyDrop<Local> = ManuallyDrop::new(Local {
        is_involved: Cell::new(false),
        waker: RefCell::new(None),
        pool_job: Cell::new(None),
        notes: Cell::new(0),
    });
}

impl Local {
    fn replace(&self, waker: Option<Arc<ProbeWaker>>) -> Option<Arc<ProbeWaker>> {
        self.is_involved
            .set(waker.is_some() || self.pool_job.get().is_some());
        self.waker.replace(waker)
    }

    /// The number of the question that this thread is answering.
    fn question(&self) -> Option<u64> {
        if let Some(waker) = &*self.waker.borrow() {
            return Some(waker.question);
        }
        let job = self.pool_job.get()?;
        is_asked(job).then(|| lock(&ANSWER).number)
    }
}

#[inline(always)]
fn local<R>(f: impl FnOnce(&Local) -> R) -> R {
    // Unlike `with`, this is always inlined.
    LOCAL
        .try_with(|local| f(local))
        .expect("it has no destructor")
}

#[inline(always)]
fn is_asked(work: Activity) -> bool {
    ASKED.load(Ordering::Relaxed) == work.0
}

fn add_to_answer(question: u64, needs: impl IntoIterator<Item = Need>, is_given: bool) {
    let mut needs = Vec::from_iter(needs);
    let mut answer = lock(&ANSWER);
    if answer.number == question {
        answer.needs.append(&mut needs);
        answer.is_given |= is_given;
        ANSWERED.notify_all();
    }
}

/// All that can wake `work`, if that is certain. Only the watchdog calls this.
pub(crate) fn ask(work: Activity, waker: Option<&Waker>) -> Option<Vec<Need>> {
    let last_wait = || lock(&BLOCKED).get(&work.0).cloned();
    let (is_pool_job, waker) = (waker.is_none(), waker.cloned().or_else(last_wait)?);
    ASKED.store(work.0, Ordering::SeqCst);
    wake(Some(waker));
    let waited = ANSWERED.wait_timeout_while(lock(&ANSWER), TIME_TO_ANSWER, |it| !it.is_given);
    drop(waited);
    if is_pool_job {
        std::thread::sleep(TIME_TO_GO_ON);
    }
    let mut answer = lock(&ANSWER);
    ASKED.store(Activity::NONE.0, Ordering::SeqCst);
    answer.number += 1;
    let is_given = std::mem::take(&mut answer.is_given);
    let needs = std::mem::take(&mut answer.needs);
    drop(answer);
    let is_certain = !needs.is_empty() && !needs.iter().any(|it| matches!(it, Need::Unknown));
    (is_given && is_certain).then_some(needs)
}

struct ProbeWaker {
    question: u64,
    real: Waker,
    was_woken: AtomicBool,
}

impl Wake for ProbeWaker {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.real.wake_by_ref();
    }
}

impl ProbeWaker {
    fn is_in(self: &Arc<Self>, cx: &Context<'_>) -> bool {
        cx.waker().data() == Arc::as_ptr(self).cast()
    }
}

/// One poll with a new waker. Dropping it says whether anything unknown can wake that.
struct Probe {
    waker: Waker,
    outer: Option<Arc<ProbeWaker>>,
    is_whole_answer: bool,
    is_pending: bool,
}

impl Probe {
    #[cold]
    fn of_work(work: Activity, real: &Waker) -> Option<Box<Self>> {
        let answer = lock(&ANSWER);
        let question = is_asked(work).then_some(answer.number)?;
        ASKED.store(Activity::NONE.0, Ordering::SeqCst);
        drop(answer);
        Some(Self::start(question, real, true))
    }

    fn start(question: u64, real: &Waker, is_whole_answer: bool) -> Box<Self> {
        let waker = Arc::new(ProbeWaker {
            question,
            real: real.clone(),
            was_woken: AtomicBool::new(false),
        });
        Box::new(Self {
            outer: local(|local| local.replace(Some(waker.clone()))),
            waker: waker.into(),
            is_whole_answer,
            is_pending: false,
        })
    }
}

impl Drop for Probe {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let own = local(|local| local.replace(self.outer.take())).expect("set at the start");
        // Counted first, as a wake sets the flag and then drops its clone.
        let is_kept = Arc::strong_count(&own) > 2;
        std::sync::atomic::fence(Ordering::SeqCst);
        let may_go_on = is_kept || own.was_woken.load(Ordering::SeqCst) || !self.is_pending;
        add_to_answer(
            own.question,
            may_go_on.then_some(Need::Unknown),
            self.is_whole_answer,
        );
    }
}

/// Polls the future of `work`, and answers if that has been asked.
#[inline(always)]
pub(crate) fn poll_work<T>(
    work: Activity,
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    let probe = is_asked(work)
        .then(|| Probe::of_work(work, cx.waker()))
        .flatten();
    let waker = probe.as_ref().map_or(cx.waker(), |probe| &probe.waker);
    let polled = work.enter(|| poll(&mut Context::from_waker(waker)));
    if let Some(mut probe) = probe {
        probe.is_pending = polled.is_pending();
    }
    polled
}

/// One poll of a future that has a waker of its own, while its set [is answering](is_answering).
pub(crate) struct Part {
    probe: Box<Probe>,
    real: Waker,
}

impl Part {
    /// Puts a new waker in place of `waker`.
    #[cold]
    pub(crate) fn begin(waker: &mut Waker) -> Option<Self> {
        let probe = Probe::start(local(Local::question)?, waker, false);
        let real = std::mem::replace(waker, probe.waker.clone());
        Some(Self { probe, real })
    }

    #[cold]
    pub(crate) fn end(mut self, waker: &mut Waker, is_pending: bool) {
        (*waker, self.probe.is_pending) = (self.real, is_pending);
    }
}

/// Kept while this thread runs the closure of a pool job.
pub(crate) struct PoolJob {
    notes: u32,
}

impl PoolJob {
    pub(crate) fn enter(job: Activity) -> Self {
        local(|local| {
            local.pool_job.set(Some(job));
            local.is_involved.set(true);
        });
        let notes = count_of_notes();
        Self { notes }
    }
}

impl Drop for PoolJob {
    fn drop(&mut self) {
        local(|local| local.is_involved.set(false));
        let job = local(|local| local.pool_job.take());
        if let Some(job) = job.filter(|_| count_of_notes() != self.notes) {
            let _waker = lock(&BLOCKED).remove(&job.0);
        }
    }
}

/// Whether the running poll is part of an answer.
#[inline]
pub(crate) fn is_answering() -> bool {
    local(|local| local.is_involved.get() && local.question().is_some())
}

/// Runs `f`, which keeps its waker only to learn of what is then [noted](note).
#[inline(always)]
pub(crate) fn with_real_waker<R>(cx: &mut Context<'_>, f: impl FnOnce(&mut Context<'_>) -> R) -> R {
    with_real_waker_if(|| true, cx, f)
}

/// Runs `f`, which waits for a timeout at `due`. One that is far off is no way out of a deadlock.
#[inline(always)]
pub(crate) fn with_timeout<R>(
    due: Option<Instant>,
    cx: &mut Context<'_>,
    f: impl FnOnce(&mut Context<'_>) -> R,
) -> R {
    with_real_waker_if(|| is_far_off(due), cx, f)
}

pub(crate) fn is_far_off(due: Option<Instant>) -> bool {
    due.is_none_or(|due| due.saturating_duration_since(Instant::now()) > LONG_WAIT)
}

#[inline(always)]
fn with_real_waker_if<R>(
    is_ours: impl FnOnce() -> bool,
    cx: &mut Context<'_>,
    f: impl FnOnce(&mut Context<'_>) -> R,
) -> R {
    let is_involved = local(|local| local.is_involved.get());
    let probe = is_involved
        .then(|| probe_in(cx).filter(|_| is_ours()))
        .flatten();
    f(&mut Context::from_waker(
        probe.as_ref().map_or(cx.waker(), |it| &it.real),
    ))
}

#[cold]
fn probe_in(cx: &Context<'_>) -> Option<Arc<ProbeWaker>> {
    local(|local| local.waker.borrow().clone()).filter(|probe| probe.is_in(cx))
}

/// Says what a future of ours that is pending waits for. Hold no lock.
#[inline(always)]
pub(crate) fn note<N: IntoIterator<Item = Need>>(cx: &Context<'_>, needs: impl FnOnce() -> N) {
    let is_involved = local(|local| {
        local.notes.set(local.notes.get().wrapping_add(1));
        local.is_involved.get()
    });
    if is_involved && let Some((question, is_pool_job)) = question_about(cx) {
        add_to_answer(question, needs(), is_pool_job);
    }
}

#[cold]
fn question_about(cx: &Context<'_>) -> Option<(u64, bool)> {
    let (probe, job) = local(|local| (local.waker.borrow().clone(), local.pool_job.get()));
    if let Some(job) = job.filter(|_| probe.is_none()) {
        // A waker with no data wakes nobody, so the job is only taking a look.
        if cx.waker().data().is_null() {
            return None;
        }
        let waker = cx.waker().clone();
        let _stale = lock(&BLOCKED).insert(job.0, waker);
    }
    let is_heard = probe.as_ref().is_none_or(|probe| probe.is_in(cx));
    let is_pool_job = job.is_some_and(is_asked);
    Some((local(Local::question).filter(|_| is_heard)?, is_pool_job))
}

/// Changes with each note on this thread. Work that has never made one need not be asked.
#[inline(always)]
pub(crate) fn count_of_notes() -> u32 {
    local(|local| local.notes.get())
}
