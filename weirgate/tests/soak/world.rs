//! What the actors share, and the counts by which they are checked.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use weirgate::{Breaker, Limiter, Pool, Rate, Subject, TaskGroup};

pub const HIGHEST_LIMIT: usize = 6;
pub const QUEUE: usize = 8;
const THREADS: usize = 2;
pub const KEYS: usize = 4;
const KEY_LIMIT: usize = 2;
/// Brief, so that quotas hold work back often and not for long.
pub const PERIOD: Duration = Duration::from_millis(1);
pub const STARTS_A_PERIOD: u64 = 8;

pub struct World {
    /// Multiplies limits, queues and the work of a move. Only above 1 are there bursts and long queues.
    pub scale: usize,
    pub limiter: Limiter,
    pub with_quotas: Limiter,
    pub pool: Pool,
    pub group: TaskGroup,
    pub subject: Subject<u64>,
    pub in_limiter: Bound,
    pub in_key: [Bound; KEYS],
    pub in_pool: Bound,
    pub made: AtomicU64,
    pub dropped: AtomicU64,
    pub offered_to_limiter: AtomicU64,
    pub offered_to_quotas: AtomicU64,
    pub offered_to_pool: AtomicU64,
    /// Kept here, since a panic would pass for one of the deliberate ones.
    pub violations: Mutex<Vec<&'static str>>,
}

impl World {
    pub fn new(scale: usize) -> Self {
        Self {
            scale,
            limiter: Limiter::new(HIGHEST_LIMIT * scale, QUEUE * scale),
            with_quotas: Limiter::builder(HIGHEST_LIMIT, QUEUE * scale)
                .rate(Rate::new(STARTS_A_PERIOD, PERIOD))
                .key_limit(KEY_LIMIT)
                .key_rate(Rate::new(STARTS_A_PERIOD / 2, PERIOD))
                .breaker(Breaker::new().failures(0.5, 8).open_for(PERIOD))
                .build(),
            pool: Pool::blocking(THREADS, QUEUE),
            group: TaskGroup::new(),
            subject: Subject::publish(QUEUE),
            in_limiter: Bound::new(HIGHEST_LIMIT * scale),
            in_key: [(); KEYS].map(|()| Bound::new(KEY_LIMIT)),
            in_pool: Bound::new(THREADS),
            made: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            offered_to_limiter: AtomicU64::new(0),
            offered_to_quotas: AtomicU64::new(0),
            offered_to_pool: AtomicU64::new(0),
            violations: Mutex::default(),
        }
    }

    pub fn check(&self, holds: bool, violation: &'static str) {
        if !holds {
            self.violations.lock().unwrap().push(violation);
        }
    }
}

/// Counts what is inside something that has a limit.
#[derive(Clone)]
pub struct Bound {
    pub limit: usize,
    inside: Arc<AtomicUsize>,
}

pub struct Inside(Arc<AtomicUsize>);

impl Bound {
    pub fn new(limit: usize) -> Self {
        let inside = Arc::default();
        Self { limit, inside }
    }

    pub fn enter(&self, world: &World) -> Inside {
        world.check(
            self.inside.fetch_add(1, SeqCst) < self.limit,
            "a limit was passed",
        );
        Inside(self.inside.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.inside.load(SeqCst) == 0
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// One piece of work, counted when it is made and when it is dropped.
pub struct Piece {
    world: Arc<World>,
    luck: u16,
}

impl Piece {
    pub fn new(world: &Arc<World>, rng: &mut Rng) -> Self {
        world.made.fetch_add(1, SeqCst);
        Self {
            world: world.clone(),
            luck: rng.u16(..4096),
        }
    }

    pub async fn run(self, bound: Bound) {
        let _inside = bound.enter(&self.world);
        match self.luck {
            0 => tokio::time::sleep(Duration::from_millis(1)).await,
            1..2048 => tokio::task::yield_now().await,
            _ => {}
        }
        self.maybe_panic();
    }

    pub fn block(self) {
        let _inside = self.world.in_pool.enter(&self.world);
        self.maybe_panic();
    }

    fn maybe_panic(&self) {
        if self.luck % 256 == 1 {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new("on purpose"));
        }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.world.dropped.fetch_add(1, SeqCst);
    }
}
