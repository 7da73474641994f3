//! The watchdog against work that does not answer, or that only looks stuck.

use std::thread;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, poll, stream};
use tokio::select;
use weirgate::{FlowExt, Limiter, Pool, Rejected};

use crate::events::{ends, sleep};

#[tokio::test]
async fn holders_that_never_answer_do_not_keep_the_watchdog_from_other_limiters() {
    let silent = Vec::from_iter((0..4).map(|_| Limiter::new(1, 1)));
    let mut unpolled = Vec::new();
    for limiter in &silent {
        let mut holder = Box::pin(limiter.run(limiter.run(async {})));
        assert!(poll!(&mut holder).is_pending());
        unpolled.push(holder);
    }
    sleep(1_500).await;

    let limiter = Limiter::new(1, 1);
    let nested = ends(limiter.run(limiter.run(async {}))).await;
    assert_eq!(nested, Ok(Err(Rejected::Deadlock)));
}

#[tokio::test]
async fn a_pool_job_that_only_looks_whether_its_job_is_done_is_not_refused() {
    let pool = Pool::blocking(1, 8);
    let again = pool.clone();
    let outer = pool.run(move || {
        let (mut job, began) = (again.submit(|| ()), Instant::now());
        while began.elapsed() < Duration::from_millis(2_500) {
            assert_eq!((&mut job).now_or_never(), None);
            thread::sleep(Duration::from_millis(10));
        }
        Some(job)
    });
    assert_eq!(outer.await.unwrap().unwrap().await, Ok(()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_whose_map_is_between_two_items_is_not_refused() {
    let (limiter, began) = (Limiter::new(1, 1), Instant::now());
    let items = (0..).take_while(|_| began.elapsed() < Duration::from_secs(4));
    let work = stream::iter(items)
        .map_concurrent(1, |_| async { thread::sleep(Duration::from_millis(3)) })
        .for_each(|()| async { thread::sleep(Duration::from_millis(1)) });
    let race = async {
        select! { it = limiter.run(async {}) => it, () = work => Ok(()) }
    };
    assert_eq!(limiter.run(race).await, Ok(Ok(())));
}
