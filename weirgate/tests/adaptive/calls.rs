//! The builder, `set_limit`, and the other ways into a limiter.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use weirgate::Limiter;

use crate::latency::assert_settled;
use crate::world::{Load, World};

#[test]
#[should_panic = "the `adaptive` range 0..=50 must start at 1 or more"]
fn a_range_from_zero_panics() {
    let _ = Limiter::builder(20, 0).adaptive(0..=50);
}

#[test]
#[should_panic = "the `adaptive` range 50..=5 must contain the starting limit, 20"]
fn a_backward_range_panics() {
    let _ = Limiter::builder(20, 0).adaptive(RangeInclusive::new(50, 5));
}

#[test]
#[should_panic = "the `adaptive` range 1..=10 must contain the starting limit, 20"]
fn a_range_without_the_starting_limit_panics() {
    let _ = Limiter::builder(20, 0).adaptive(1..=10);
}

#[test]
fn set_limit_keeps_to_the_range() {
    let limiter = Limiter::builder(20, 0).adaptive(5..=50).build();
    for (asked, got) in [(30, 30), (1, 5), (usize::MAX, 50)] {
        limiter.set_limit(asked);
        drop(limiter.try_acquire().unwrap());
        assert_eq!(limiter.stats().limit, got);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_goes_on_adapting_after_set_limit() {
    let mut world = World::new(8, 10, Load::Clients(200));
    for limit in [1, 150] {
        world.run(20).await;
        world.limiter.set_limit(limit);
        world.run(30).await;
        assert_settled(&mut world, 20).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_failures_cuts_the_limit_once() {
    let limiter = Limiter::builder(40, 0).adaptive(1..=500).build();
    let fail = || async {
        sleep(Duration::from_secs(1)).await;
        Err::<(), ()>(())
    };
    join_all((0..40).map(|_| limiter.try_run(fail()))).await;
    assert_eq!(limiter.stats().limit, 20);
}

#[tokio::test(start_paused = true)]
async fn submitted_work_raises_the_limit() {
    let limiter = Limiter::builder(2, 5000).adaptive(1..=30).build();
    let work = || async { sleep(Duration::from_millis(50)).await };
    let mut tasks: Vec<_> = (0..5000).map(|_| limiter.submit(work())).collect();
    let mut highest = 0;
    for task in &mut tasks {
        task.await.unwrap();
        highest = highest.max(limiter.stats().active);
    }
    assert_eq!(highest, 30);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_slot_comes_back_when_threads_share_the_limiter() {
    let limiter = Limiter::builder(4, 2000).adaptive(1..=usize::MAX).build();
    let tasks = (0..2000).map(|_| limiter.submit(tokio::task::yield_now()));
    assert!(join_all(tasks).await.iter().all(Result::is_ok));
    limiter.idle().await;
    assert_eq!(limiter.stats().totals.completed, 2000);
}
