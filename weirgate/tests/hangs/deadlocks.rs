use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, poll, stream};
use tokio::runtime::{Builder, Handle};
use tokio::task::yield_now;
use tokio::{join, select};
use weirgate::{Deferred, FlowExt, Limiter, Pool, Rejected, TaskError, TaskGroup};
use weirgate::{fan_out, scope, timeout};

use crate::events::{ends, events, named, on_both_flavours, site, sleep};

type Nested = Result<(), Rejected>;
type Way = (&'static str, fn(Limiter) -> BoxFuture<'static, Nested>);

async fn inner(limiter: Limiter) -> Nested {
    limiter.run(async {}).await
}

fn refusal(error: TaskError) -> Rejected {
    match error {
        TaskError::Rejected(reason) => reason,
        other => panic!("{other}"),
    }
}

macro_rules! ways {
    ($limiter:ident: $($name:literal => $body:expr,)*) => {
        [$(($name, (|$limiter| async move { $body }.boxed()) as fn(Limiter) -> BoxFuture<'static, Nested>)),*]
    };
}

/// Holds the one slot of a limiter with `run` and with `submit`, and nests in each way.
async fn assert_each_way_gives(ways: &[Way], expected: Nested) {
    let both = ways.iter().map(async |(name, way)| {
        let (a, b) = (Limiter::new(1, 64), Limiter::new(1, 64));
        let (ran, job) = join!(a.run(way(a.clone())), b.submit(way(b.clone())));
        assert_eq!((ran, job), (Ok(expected), Ok(expected)), "{name}");
    });
    join_all(both).await;
}

#[test]
fn of_two_runs_that_nest_the_newer_is_refused_after_a_second_and_the_other_ends() {
    on_both_flavours(async || {
        let (limiter, began) = (Limiter::new(2, 10), Instant::now());
        let outer = |delay| limiter.run(sleep(delay).then(|()| limiter.run(async {})));
        let results = join!(outer(10), outer(300));
        assert_eq!(results, (Ok(Ok(())), Ok(Err(Rejected::Deadlock))));
        assert!(began.elapsed() > Duration::from_millis(1_250));
        assert_eq!(limiter.stats().totals.deadlock, 1);
    });
}

#[tokio::test]
async fn limiters_entered_in_opposite_orders_give_one_event_with_both_sites() {
    let (a, b) = (named("opposite a", 1, 8), named("opposite b", 1, 8));
    let (a_then_b, first) = (a.run(yield_now().then(|()| b.run(async {}))), line!());
    let (b_then_a, second) = (b.run(yield_now().then(|()| a.run(async {}))), line!());
    let (x, y) = ends(async { join!(a_then_b, b_then_a) }).await;
    assert_eq!(
        [x, y]
            .iter()
            .filter(|it| **it == Ok(Err(Rejected::Deadlock)))
            .count(),
        1
    );
    assert!([x, y].contains(&Ok(Ok(()))));
    let [event] = &events("ERROR", "opposite a")[..] else {
        panic!("not one event")
    };
    assert!(
        event.contains(&site(first)) && event.contains(&site(second)),
        "{event}"
    );
    assert!(
        event.contains("opposite b") && !event.contains("src/"),
        "{event}"
    );
}

#[test]
fn a_deadlock_is_found_through_all_that_the_library_can_see() {
    let ways = ways! { l:
        "acquire" => l.acquire().await.map(drop),
        "a weight and a key" => l.request().weight(3).key(7).run(async {}).await,
        "max_wait" => l.request().max_wait(Duration::from_secs(60)).run(async {}).await,
        "submit" => l.submit(async {}).await.map_err(refusal),
        "timeout" => timeout(Duration::from_secs(60), inner(l)).await.unwrap(),
        "join" => join_all([inner(l.clone()), inner(l.clone()), inner(l)]).await[0],
        "a sibling that ends" => join!(inner(l), sleep(300)).0,
        "another limiter" => Limiter::new(1, 0).run(inner(l)).await.unwrap(),
        "another's job" => Limiter::new(1, 0).submit(inner(l)).await.unwrap(),
        "a group's task" => TaskGroup::new().spawn(inner(l)).await.unwrap(),
        "deferred" => Deferred::new(inner(l)).await.unwrap(),
        "fork" => scope(async |s| s.fork(inner(l)).map(Ok).await).await,
        "spawn" => scope(async |s| { s.spawn(inner(l)); Ok(()) }).await,
        "a limited scope" => scope(async |s| {
            for _ in 0..4 {
                s.ready().await;
                s.spawn(inner(l.clone()));
                s.fork(inner(l.clone()));
            }
            Ok(())
        }).limit(2).await,
        "fan_out" => fan_out(0..200, 50, |_| inner(l.clone())).try_collect().await.map(drop),
        "map" => stream::iter([l.clone(), l]).map_concurrent(4, inner).next().await.unwrap(),
        "a pool job" => Pool::blocking(1, 0).run(move || l.blocking_acquire().map(drop)).await.unwrap(),
    };
    on_both_flavours(async || assert_each_way_gives(&ways, Err(Rejected::Deadlock)).await);
}

#[test]
fn a_holder_that_can_go_on_is_never_refused() {
    let ways = ways! { l:
        "a race with work" => select! { it = inner(l) => it, () = sleep(2_500) => Ok(()) },
        "tokio's timeout" => tokio::time::timeout(Duration::from_millis(2_500), inner(l)).await.unwrap_or(Ok(())),
        "a wait that is set aside" => {
            let mut wait = pin!(inner(l));
            assert!(poll!(&mut wait).is_pending());
            sleep(2_500).await;
            wait.now_or_never().unwrap_or(Ok(()))
        },
        "a job that is not awaited" => {
            let mut job = l.submit(async {});
            assert!(poll!(&mut job).is_pending());
            sleep(2_500).await;
            if job.is_finished() { job.await.map_err(refusal) } else { Ok(()) }
        },
        "a detached job" => {
            l.submit(async {}).detach();
            sleep(2_500).await;
            if l.stats().queued == 1 { Ok(()) } else { Err(Rejected::Deadlock) }
        },
        "a progress tick" => {
            let mut wait = pin!(inner(l));
            for _ in 0..10 {
                if let Ok(result) = timeout(Duration::from_millis(250), &mut wait).await {
                    return result;
                }
            }
            Ok(())
        },
        "a sibling that ends the scope" => scope(async |s| {
            s.spawn(inner(l).map(Err::<(), _>));
            s.fork(sleep(2_500).map(|()| Err::<(), _>(Ok(()))));
            Ok(())
        }).await.unwrap_err(),
        "an unordered race" => {
            let both = [inner(l).boxed(), sleep(2_500).map(Ok).boxed()];
            stream::iter(both).buffer_unordered(2).next().await.unwrap()
        },
    };
    on_both_flavours(async || assert_each_way_gives(&ways, Ok(())).await);
}

#[test]
fn nesting_is_not_refused_while_another_holder_works_or_is_a_permit() {
    on_both_flavours(async || {
        let (a, b) = (Limiter::new(2, 10), Limiter::new(2, 10));
        let permit = b.try_acquire().unwrap();
        let release = sleep(3_000).map(|()| drop(permit));
        let results = join!(
            a.run(sleep(3_000)),
            a.run(inner(a.clone())),
            b.run(inner(b.clone())),
            release
        );
        assert_eq!(results, (Ok(()), Ok(Ok(())), Ok(Ok(())), ()));
    });
}

#[test]
fn work_that_only_waits_for_a_deadlock_further_on_is_not_refused() {
    on_both_flavours(async || {
        let (near, far) = (Limiter::new(1, 8), Limiter::new(1, 8));
        let cycle = far.run(inner(far.clone()));
        let bystander = near.run(sleep(100).then(|()| inner(far.clone())));
        let results = join!(biased; cycle, bystander, inner(near.clone()));
        assert_eq!(results, (Ok(Err(Rejected::Deadlock)), Ok(Ok(())), Ok(())));
    });
}

#[test]
fn a_pool_job_that_blocks_on_its_own_pool_is_refused() {
    on_both_flavours(async || {
        let pool = Pool::blocking(1, 8);
        let again = pool.clone();
        let nested = pool.run(move || Handle::current().block_on(again.run(|| ())));
        assert_eq!(nested.await, Ok(Err(Rejected::Deadlock.into())));
    });
}

#[test]
fn a_pool_job_that_has_stopped_waiting_is_not_refused() {
    on_both_flavours(async || {
        let pool = Pool::blocking(1, 8);
        let again = pool.clone();
        let outer = pool.run(move || {
            let mut job = again.submit(|| ());
            assert!((&mut job).now_or_never().is_none());
            std::thread::sleep(Duration::from_millis(2_500));
            Some(job)
        });
        assert_eq!(outer.await.unwrap().unwrap().await, Ok(()));
    });
}

#[test]
fn a_deadlock_is_broken_with_no_timer_and_leaves_a_paused_clock_alone() {
    let limiter = Limiter::new(1, 1);
    let nest = || limiter.run(inner(limiter.clone()));
    let untimed = Builder::new_current_thread().build().unwrap();
    assert_eq!(untimed.block_on(nest()), Ok(Err(Rejected::Deadlock)));

    let paused = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    paused.unwrap().block_on(async {
        let began = tokio::time::Instant::now();
        assert_eq!(nest().await, Ok(Err(Rejected::Deadlock)));
        assert_eq!(began.elapsed(), Duration::ZERO);
    });
}
