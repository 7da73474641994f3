//! The batches of a `map_cpu` that wait or are done, and the pool jobs that map them.
//!
//! 1. A stream has at most one job for each of the pool's threads, running or waiting. Items stay
//!    here until a job maps them, so a stream cannot flood the pool's queue.
//! 2. While a batch waits there is a job. If the pool drops the last one, the batches are refused.
//! 3. A job soon ends and submits the next, so the pool's other users get a thread, and the work
//!    goes on without the consumer.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use super::batch::Batch;
use crate::context::Context;
use crate::error::{Panic, Rejected};
use crate::pool::Pool;
use crate::sync::{AtomicBool, Mutex, MutexGuard, Ordering, register, wake};
use crate::task::Task;
use crate::watch::Site;

/// How many batches a job maps before it goes to the back of the pool's queue: about 1 ms of work.
const BATCHES_PER_JOB: usize = 10;

/// What became of consecutive items.
pub(super) enum Outcome<R> {
    Mapped(Vec<R>),
    Refused(Rejected, usize),
}

struct Shared<T, R> {
    pool: Pool,
    site: Site,
    threads: usize,
    is_stopped: AtomicBool,
    state: Mutex<State<T, R>>,
}

struct State<T, R> {
    // Both by the index of the first item.
    waiting: BTreeMap<u64, Batch<T>>,
    done: BTreeMap<u64, Outcome<R>>,
    batch_size: usize,
    jobs: usize,
    /// The handles of the jobs, and of some that have finished.
    tasks: Vec<Task<()>>,
    /// The index that the consumer needs next.
    awaited: u64,
    consumer: Option<Waker>,
    panic: Option<Panic>,
}

/// The consumer's side. Dropping it cancels the work.
pub(super) struct BatchQueue<T, R> {
    shared: Arc<Shared<T, R>>,
    /// As of the last `collect`.
    pub(super) batch_size: usize,
    resumed: Option<Panic>,
}

impl<T, R> BatchQueue<T, R> {
    #[track_caller]
    pub(super) fn new(pool: &Pool) -> Self {
        let state = State {
            waiting: BTreeMap::new(),
            done: BTreeMap::new(),
            batch_size: 1,
            jobs: 0,
            tasks: Vec::new(),
            awaited: 0,
            consumer: None,
            panic: None,
        };
        let shared = Shared {
            pool: pool.clone(),
            site: Location::caller(),
            threads: pool.stats().limit,
            is_stopped: AtomicBool::new(false),
            state: Mutex::new(state),
        };
        Self {
            shared: Arc::new(shared),
            batch_size: 1,
            resumed: None,
        }
    }

    pub(super) fn threads(&self) -> usize {
        self.shared.threads
    }

    /// Queues the items from index `first` on, with the current context.
    pub(super) fn push<F>(&self, first: u64, items: VecDeque<T>, f: &F)
    where
        F: FnOnce(T) -> R + Clone + Send + 'static,
        T: Send + 'static,
        R: Send + 'static,
    {
        if self.shared.pool.is_closed() {
            let refused = Outcome::Refused(Rejected::Closed, items.len());
            self.shared.state.lock().done.insert(first, refused);
            return;
        }
        let batch = Batch {
            first,
            items,
            context: Arc::new(Context::current()),
        };
        let mut state = self.shared.state.lock();
        state.waiting.insert(first, batch);
        BatchJob::add(&self.shared, state, f);
    }

    /// Takes the outcome that starts at `index`. If it is not there, it will wake `consumer`.
    ///
    /// # Panics
    ///
    /// Resumes the panic of an item, and does so again on every later call.
    pub(super) fn collect(&mut self, index: u64, consumer: Option<&Waker>) -> Option<Outcome<R>> {
        let mut state = self.shared.state.lock();
        if let Some(panic) = self.resumed.clone().or_else(|| state.panic.take()) {
            drop(state);
            self.resumed = Some(panic.clone());
            self.stop();
            panic.resume();
        }
        self.batch_size = state.batch_size;
        state.awaited = index;
        let outcome = state.done.remove(&index);
        let consumer = consumer.filter(|_| outcome.is_none());
        let _stale = consumer.map(|consumer| register(&mut state.consumer, consumer));
        drop(state);
        outcome
    }

    fn stop(&self) {
        let mut state = self.shared.state.lock();
        self.shared.is_stopped.store(true, Ordering::Relaxed);
        let _unwanted = (
            mem::take(&mut state.tasks),
            mem::take(&mut state.waiting),
            mem::take(&mut state.done),
            state.consumer.take(),
        );
        drop(state);
    }
}

impl<T, R> Drop for BatchQueue<T, R> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<T, R> State<T, R> {
    /// Whether a job that has mapped `batches` should leave the rest to a new job.
    fn should_requeue(&self, batches: usize) -> bool {
        // An item that fills a batch alone may take any time, so others wait for only one.
        !self.waiting.is_empty() && (batches >= BATCHES_PER_JOB || self.batch_size == 1)
    }

    /// Stores an outcome, and returns the consumer if it waits for this one.
    fn store(&mut self, first: u64, outcome: Outcome<R>) -> Option<Waker> {
        self.done.insert(first, outcome);
        self.consumer.take_if(|_| first == self.awaited)
    }
}

impl<T, R> Drop for State<T, R> {
    fn drop(&mut self) {
        // The stream was dropped before it saw this.
        if let Some(panic) = &self.panic {
            panic.log();
        }
    }
}

/// A pool job that maps one batch after another. It counts in `jobs` until it finds none.
struct BatchJob<T, R> {
    shared: Arc<Shared<T, R>>,
    is_counted: bool,
}

impl<T: Send + 'static, R: Send + 'static> BatchJob<T, R> {
    /// Unlocks `state`, and starts another job if there is a thread for it.
    fn add<F>(shared: &Arc<Shared<T, R>>, mut state: MutexGuard<'_, State<T, R>>, f: &F)
    where
        F: FnOnce(T) -> R + Clone + Send + 'static,
    {
        if state.jobs < shared.threads {
            state.jobs += 1;
            drop(state);
            let (shared, is_counted) = (shared.clone(), true);
            Self { shared, is_counted }.submit(f.clone());
        }
    }

    fn submit<F>(self, f: F)
    where
        F: FnOnce(T) -> R + Clone + Send + 'static,
    {
        let shared = self.shared.clone();
        let task = shared
            .pool
            .submit_when_room(shared.site, move || self.run(f));
        let mut state = shared.state.lock();
        state.tasks.push(task);
        let _unwanted = if shared.is_stopped.load(Ordering::Relaxed) {
            mem::take(&mut state.tasks)
        } else if state.tasks.len() / 2 > state.jobs {
            let finished = state.tasks.extract_if(.., |task| task.is_finished());
            finished.collect()
        } else {
            Vec::new()
        };
        drop(state);
    }

    fn run<F>(mut self, f: F)
    where
        F: FnOnce(T) -> R + Clone + Send + 'static,
    {
        let worked = Panic::catch(|| {
            let mut batches = 0;
            while let Some(batch) = self.take(&f) {
                self.map(batch, &f);
                if self.shared.pool.is_closed() {
                    break;
                }
                batches += 1;
                if self.shared.state.lock().should_requeue(batches) {
                    return true;
                }
            }
            false
        });
        match worked {
            Ok(true) => self.submit(f),
            Ok(false) => {}
            Err(panic) => self.fail(panic),
        }
    }

    /// Takes the earliest items that wait. If there are none, the job is over.
    fn take<F>(&mut self, f: &F) -> Option<Batch<T>>
    where
        F: FnOnce(T) -> R + Clone + Send + 'static,
    {
        let mut state = self.shared.state.lock();
        let is_stopped = self.shared.is_stopped.load(Ordering::Relaxed);
        let Some((_, mut batch)) = (!is_stopped).then(|| state.waiting.pop_first()).flatten()
        else {
            state.jobs -= 1;
            self.is_counted = false;
            return None;
        };
        if batch.items.len() < 2 * state.batch_size {
            return Some(batch);
        }
        // Items have become slower since this batch was made.
        let front = batch.split_to(state.batch_size);
        state.waiting.insert(batch.first, batch);
        Self::add(&self.shared, state, f);
        Some(front)
    }

    fn map<F: FnOnce(T) -> R + Clone>(&self, mut batch: Batch<T>, f: &F) {
        let first = batch.first;
        let (results, sample) = batch.map(f, &self.shared.is_stopped);
        let mut state = self.shared.state.lock();
        if self.shared.is_stopped.load(Ordering::Relaxed) {
            return drop(state);
        }
        state.batch_size = sample.resize::<T, R>(state.batch_size);
        if !batch.items.is_empty() {
            state.waiting.insert(batch.first, batch);
        }
        let consumer = state.store(first, Outcome::Mapped(results));
        drop(state);
        wake(consumer);
    }

    #[cold]
    fn fail(&self, panic: Panic) {
        let mut state = self.shared.state.lock();
        if self.shared.is_stopped.swap(true, Ordering::Relaxed) {
            drop(state);
            return panic.log();
        }
        state.panic = Some(panic);
        let consumer = state.consumer.take();
        drop(state);
        wake(consumer);
    }
}

impl<T, R> Drop for BatchJob<T, R> {
    fn drop(&mut self) {
        if !self.is_counted {
            return;
        }
        let mut state = self.shared.state.lock();
        state.jobs -= 1;
        if state.jobs > 0 {
            return;
        }
        let stranded = mem::take(&mut state.waiting);
        let mut consumer = None;
        for (&first, batch) in &stranded {
            let refused = Outcome::Refused(Rejected::Cancelled, batch.items.len());
            consumer = state.store(first, refused).or(consumer);
        }
        drop(state);
        wake(consumer);
    }
}
