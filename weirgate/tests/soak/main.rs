//! Every feature at once, under random cancellation, panics and resizing.
//!
//! `WEIRGATE_SOAK` sets the pieces of work to run, and `WEIRGATE_SEED` the seed. This is a binary of
//! its own because it counts the whole process's threads and memory.

#![cfg(not(weirgate_loom))]

mod moves;
mod world;

use std::alloc::System;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use cap::Cap;
use fastrand::Rng;
use futures::StreamExt;
use tokio::runtime::{Builder, Runtime};
use weirgate::{Shutdown, Stats, Task, TaskError, TaskGroup};

use world::{PERIOD, STARTS_A_PERIOD, World};

#[global_allocator]
static MEMORY: Cap<System> = Cap::new(System, usize::MAX);

const ACTORS: usize = 12;
/// The scale of every other pair of rounds.
const WIDE: usize = 16;
const PIECES_PER_ROUND: u64 = 20_000;
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn mixed_work_ends_once_within_its_bounds_and_leaves_nothing_behind() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let seed = setting("WEIRGATE_SEED").unwrap_or_else(|| fastrand::u64(..));
    let wanted = setting("WEIRGATE_SOAK").unwrap_or(240_000);
    println!("WEIRGATE_SEED={seed}");

    let mut rng = Rng::with_seed(seed);
    let (mut pieces, mut rounds) = (0, 0);
    let (threads, mut memory_when_warm) = (thread_count(), None);
    warm_the_registry();
    while pieces < wanted {
        let (done, round_ended) = mpsc::channel();
        let rng = rng.fork();
        let thread = std::thread::spawn(move || done.send(round(rounds, rng)));
        pieces += dump_until(&round_ended);
        thread.join().unwrap().unwrap();
        eventually("no thread is left", || thread_count() == threads);

        rounds += 1;
        if rounds >= 4 {
            let warm = *memory_when_warm.get_or_insert(MEMORY.allocated());
            let now = MEMORY.allocated();
            assert!(now <= warm + 16 * 1024, "memory grew from {warm} to {now}");
        }
    }
    let (warm, now) = (memory_when_warm.unwrap_or(0), MEMORY.allocated());
    println!("{pieces} pieces of work in {rounds} rounds; bytes in use went from {warm} to {now}");
}

/// The dump's registry has 32 shards, which new threads take in turn and which keep a little room.
/// Left cold, they would pass for a leak over the first rounds.
fn warm_the_registry() {
    for _ in 0..32 {
        let fill = || drop(Vec::from_iter((0..1_024).map(|_| TaskGroup::new())));
        std::thread::spawn(fill).join().unwrap();
    }
}

/// Takes dumps from outside the round, until that gives its result.
fn dump_until(round_ended: &mpsc::Receiver<u64>) -> u64 {
    let start = Instant::now();
    loop {
        match round_ended.recv_timeout(Duration::from_millis(20)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                let dump = weirgate::dump().to_string();
                assert!(start.elapsed() < PATIENCE, "the round hangs:\n{dump}");
            }
            ended => return ended.expect("the round does not fail"),
        }
    }
}

/// Runs one runtime's life, and gives the pieces of work that it saw.
fn round(number: u64, mut rng: Rng) -> u64 {
    let runtime = runtime(number.is_multiple_of(2));
    let world = Arc::new(World::new(if number % 4 < 2 { 1 } else { WIDE }));
    let (shutdown, began) = (Shutdown::new(), Instant::now());
    shutdown.register("pool", world.pool.clone()).unwrap();
    shutdown.register("limiter", world.limiter.clone()).unwrap();
    shutdown
        .register("quotas", world.with_quotas.clone())
        .unwrap();
    shutdown.register("actors", world.group.clone()).unwrap();

    let (heard, actors) = runtime.block_on(async {
        let heard = tokio::spawn(world.subject.subscribe().count());
        let actors: Vec<Task<()>> = (0..ACTORS)
            .map(|_| world.group.spawn(moves::act(world.clone(), rng.fork())))
            .collect();
        while world.made.load(SeqCst) < PIECES_PER_ROUND && !actors.iter().any(Task::is_finished) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        (heard, actors)
    });

    // In one round of three, the runtime goes away under the work and another one cleans up.
    let is_orderly = number % 3 != 2;
    let runtime = if is_orderly {
        runtime
    } else {
        drop(runtime);
        self::runtime(false)
    };
    runtime.block_on(async {
        shutdown.run().await;
        for actor in actors {
            match actor.await {
                Ok(()) => {}
                Err(TaskError::Aborted) if !is_orderly => {}
                Err(error) => panic!("an actor failed: {error}"),
            }
        }
        world.subject.complete();
        if is_orderly {
            assert_eq!(heard.await.unwrap() as u64, world.subject.stats().emitted);
        }
        let (metrics, start) = (runtime.metrics(), Instant::now());
        while metrics.num_alive_tasks() > 0 {
            assert!(start.elapsed() < PATIENCE / 2, "a task is left");
            tokio::task::yield_now().await;
        }
    });

    assert_eq!(*world.violations.lock().unwrap(), [""; 0]);
    assert_eq!(world.made.load(SeqCst), world.dropped.load(SeqCst));
    assert_all_counted(world.limiter.stats(), world.offered_to_limiter.load(SeqCst));
    assert_all_counted(world.pool.stats(), world.offered_to_pool.load(SeqCst));
    let stats = world.with_quotas.stats();
    assert_all_counted(stats, world.offered_to_quotas.load(SeqCst));
    let periods = began.elapsed().div_duration_f64(PERIOD) as u64 + 1;
    assert!(stats.totals.completed + stats.totals.failed <= periods * STARTS_A_PERIOD);
    world.made.load(SeqCst)
}

fn assert_all_counted(stats: Stats, offered: u64) {
    let t = stats.totals;
    let ran = t.completed + t.failed + t.panicked + t.aborted;
    let never_ran =
        t.full + t.closed + t.cancelled + t.timed_out + t.withdrawn + t.throttled + t.open;
    assert_eq!(
        (stats.active, stats.queued, ran + never_ran),
        (0, 0, offered),
        "{stats:?}"
    );
}

fn runtime(is_multi_thread: bool) -> Runtime {
    let mut builder = match is_multi_thread {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    builder.worker_threads(2).enable_all().build().unwrap()
}

/// `None` where the system does not say.
fn thread_count() -> Option<usize> {
    std::fs::read_dir("/proc/self/task")
        .ok()
        .map(Iterator::count)
}

fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "{what}");
        std::thread::yield_now();
    }
}
