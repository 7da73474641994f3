//! Allocation counts. They need their own global allocator, and so their own binary.
#![cfg(not(weirgate_loom))]

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use allocation_counter::measure;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, yield_now};
use weirgate::{Limiter, Rejected, TaskGroup, context, timeout};

/// The counts are per thread, so everything has to run on this one.
fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

/// The allocations of `tasks` tasks that each repeat `call`, once they are warm. Only their polls
/// are counted, which leaves out what the runtime allocates for itself.
fn allocations_once_warm(
    limiter: &Limiter,
    tasks: usize,
    call: impl AsyncFn(&Limiter) + Copy + 'static,
) -> u64 {
    let (calls, allocations) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let set = LocalSet::new();
    for _ in 0..tasks {
        let (limiter, calls, allocations) = (limiter.clone(), calls.clone(), allocations.clone());
        set.spawn_local(async move {
            let mut repeat = pin!(async {
                while calls.replace(calls.get() + 1) < 10_000 {
                    call(&limiter).await;
                }
            });
            poll_fn(|cx| {
                let (is_warm, mut poll) = (calls.get() > 1_000, Poll::Pending);
                let counted = measure(|| poll = repeat.as_mut().poll(cx));
                if is_warm {
                    allocations.update(|total| total + counted.count_total);
                }
                poll
            })
            .await
        });
    }
    runtime().block_on(set);
    assert_eq!(calls.get(), 10_000 + tasks, "a call panicked");
    allocations.get()
}

#[test]
fn a_warm_call_allocates_nothing() {
    let allocations = allocations_once_warm(&Limiter::new(8, 64), 1, async |limiter| {
        limiter.run(yield_now()).await.unwrap();
        limiter
            .try_run(async { Err::<(), _>(()) })
            .await
            .unwrap()
            .unwrap_err();
        drop(limiter.acquire().await.unwrap());
    });
    assert_eq!(allocations, 0);
}

#[test]
fn a_refusal_allocates_nothing() {
    let limiter = Limiter::new(1, 0);
    let _permit = limiter.try_acquire().unwrap();
    let allocations = allocations_once_warm(&limiter, 1, async |limiter| {
        assert_eq!(limiter.run(async {}).await, Err(Rejected::Full));
        yield_now().await;
    });
    assert_eq!(allocations, 0);
}

#[test]
fn a_warm_run_allocates_nothing_when_it_has_to_wait() {
    let timed = Limiter::builder(8, 64).max_wait(Duration::from_secs(3_600));
    for limiter in [Limiter::new(8, 64), timed.build()] {
        let allocations = allocations_once_warm(&limiter, 64, async |limiter| {
            limiter.run(yield_now()).await.unwrap();
        });
        assert_eq!(allocations, 0);
    }
}

#[test]
fn memory_follows_use_and_not_the_bounds() {
    let bytes = |bound| measure(|| drop(Limiter::new(bound, bound))).bytes_total;
    // The first makes room in the list for dumps.
    bytes(1);
    assert_eq!(bytes(usize::MAX), bytes(1));
}

#[test]
fn jobs_that_have_ended_or_left_the_queue_hold_no_memory() {
    let runtime = runtime();
    let limiter = Limiter::builder(1, 1)
        .max_wait(Duration::from_secs(3_600))
        .build();
    let peak_bytes = |rounds| {
        let work = async {
            for _ in 0..rounds {
                limiter.submit(yield_now()).detach();
                drop(limiter.submit(async {}));
                limiter.submit(async {}).await.unwrap();
            }
        };
        measure(|| runtime.block_on(work)).bytes_max
    };
    peak_bytes(1_000);
    let (few, many) = (peak_bytes(1_000), peak_bytes(10_000));
    assert!(many <= 2 * few, "{few} bytes grew to {many}");
}

#[test]
fn context_that_is_not_used_allocates_nothing() {
    let allocations = allocations_once_warm(&Limiter::new(8, 64), 1, async |limiter| {
        assert_eq!(context::get::<u8>(), None);
        assert!(context::deadline().is_none() && !context::is_cancelled());
        let work = timeout(Duration::from_secs(3_600), limiter.run(yield_now()));
        work.await.unwrap().unwrap();
    });
    assert_eq!(allocations, 0);

    let limiter = Limiter::new(1, 1_000);
    let _permit = limiter.try_acquire().unwrap();
    let runtime = runtime();
    let _entered = runtime.enter();
    let jobs = measure(|| (0..1_000).for_each(|_| limiter.submit(async {}).detach()));
    // Two for each job (its future and its outcome), and a few as the queue grows.
    assert!(jobs.count_total < 2_050, "{}", jobs.count_total);
}

#[test]
fn a_groups_memory_stays_flat_over_many_detached_children() {
    let (runtime, group) = (runtime(), TaskGroup::new());
    let peak_bytes = |children| {
        let work = async {
            for _ in 0..children {
                group.spawn(yield_now()).detach();
                yield_now().await;
            }
        };
        measure(|| runtime.block_on(work)).bytes_max
    };
    let (few, many) = (peak_bytes(1_000), peak_bytes(100_000));
    assert!(many <= 2 * few, "{few} bytes grew to {many}");
    assert!(group.stats().totals.completed > 100_000);
}

#[test]
fn a_body_that_starts_children_without_end_stays_in_flat_memory() {
    let runtime = runtime();
    for (limit, spawns) in [(None, false), (Some(16), false), (Some(16), true)] {
        let peak_bytes = |children| {
            let mut work = weirgate::scope(async |s| {
                for _ in 0..children {
                    s.ready().await;
                    let child = async {
                        yield_now().await;
                        Ok::<_, ()>(())
                    };
                    drop(if spawns {
                        s.spawn(child)
                    } else {
                        s.fork(child)
                    });
                }
                Ok(())
            });
            if let Some(limit) = limit {
                work = work.limit(limit);
            }
            measure(|| runtime.block_on(work).unwrap()).bytes_max
        };
        let (few, many) = (peak_bytes(10_000), peak_bytes(100_000));
        assert!(many <= 2 * few, "{few} bytes grew to {many}");
    }
}

/// Wakes itself once. Tokio's `yield_now` would have the runtime allocate for a list of wakers.
async fn pause(n: usize) -> usize {
    let mut pauses = n % 3;
    poll_fn(|cx| {
        if pauses == 0 {
            return Poll::Ready(n);
        }
        pauses -= 1;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[test]
fn a_warm_fan_out_allocates_nothing_per_item() {
    let runtime = runtime();
    let allocations = |items| {
        let work = async {
            let fanned = || weirgate::fan_out(0..items, 16, pause);
            assert_eq!(fanned().collect().await.len(), items);
            fanned().for_each(async |n| _ = pause(n).await).await;
            fanned().unordered().fold(0, |_, n| pause(n)).await;
        };
        measure(|| runtime.block_on(work)).count_total
    };
    // Both are long enough to yield, which has the runtime allocate for a list of wakers.
    allocations(10_000);
    assert_eq!(allocations(100_000), allocations(10_000));
}

#[test]
fn concurrent_maps_stay_in_flat_memory() {
    use futures::{StreamExt, stream};
    use weirgate::FlowExt;

    fn assert_flat(work: impl AsyncFn(usize)) {
        let runtime = runtime();
        let peak_bytes = |items| measure(|| runtime.block_on(work(items))).bytes_max;
        let (few, many) = (peak_bytes(3_000), peak_bytes(30_000));
        assert!(many <= 2 * few, "{few} bytes grew to {many}");
    }
    let input = |items| stream::iter(0..items);
    let slowly = async |_| yield_now().await;
    assert_flat(async |n| input(n).fan_out(16, pause).for_each(slowly).await);
    assert_flat(async |n| {
        input(n)
            .fan_out(16, pause)
            .unordered()
            .for_each(slowly)
            .await
    });
    assert_flat(async |n| input(n).map_concurrent(16, pause).for_each(slowly).await);
    assert_flat(async |n| {
        input(n)
            .map_per_key(16, |n| *n, pause)
            .for_each(slowly)
            .await
    });
    assert_flat(async |n| {
        input(n)
            .map_per_key(16, |_| (), pause)
            .for_each(slowly)
            .await
    });
}

#[test]
fn a_warm_emit_and_its_reads_allocate_nothing() {
    use futures::StreamExt;
    use futures::future::join3;
    use weirgate::{Subject, Subscription};

    let builder = || Subject::<u64>::builder(4);
    let aged = || builder().replay(3).max_age(Duration::from_secs(3600));
    for builder in [
        builder(),
        builder().initial(0),
        aged(),
        builder().lossy(),
        aged().lossy(),
    ] {
        let (subject, runtime) = (builder.build(), runtime());
        let (mut first, mut second) = (subject.subscribe(), subject.subscribe());
        // The producer waits for room, or the readers lag; and both readers wait for values.
        let read =
            async |reader: &mut Subscription<u64>| while reader.next().await != Some(Ok(999)) {};
        let mut round = async || {
            let emit = async {
                for value in 0..1000 {
                    subject.emit(value).await.unwrap();
                }
            };
            let mut all = pin!(join3(read(&mut first), read(&mut second), emit));
            let mut allocations = 0;
            poll_fn(|cx| {
                let mut poll = Poll::Pending;
                allocations += measure(|| poll = all.as_mut().poll(cx)).count_total;
                poll.map(|_| allocations)
            })
            .await
        };
        runtime.block_on(async {
            round().await;
            assert_eq!(round().await, 0);
        });
    }
}

#[test]
fn a_child_that_selects_over_its_siblings_again_and_again_stays_in_flat_memory() {
    let runtime = runtime();
    for spawns in [false, true] {
        let peak_bytes =
            |rounds| {
                let work =
                    weirgate::scope(async |s| {
                        let inner = s.clone();
                        s.fork(async move {
                    let never = std::future::pending::<Result<(), ()>>;
                    let start = |_| if spawns { inner.spawn(never()) } else { inner.fork(never()) };
                    let mut siblings: Vec<_> = (0..20).map(start).collect();
                    for _ in 0..rounds {
                        tokio::select! {
                            _ = futures::future::select_all(&mut siblings) => unreachable!(),
                            () = yield_now() => {}
                        }
                    }
                    Err::<(), _>(())
                });
                        Ok(())
                    });
                measure(|| runtime.block_on(work.limit(2)).unwrap_err()).bytes_max
            };
        let (few, many) = (peak_bytes(100), peak_bytes(10_000));
        assert!(many <= 2 * few, "{few} bytes grew to {many}");
    }
}

#[test]
fn memory_comes_back_after_a_burst_of_tasks() {
    const BURST: usize = 30_000;
    const MOST_KEPT: i64 = 256 * 1024;
    let runtime = runtime();
    // Tokio's run queue keeps the room that it has grown to.
    runtime.block_on(async {
        let tasks: Vec<_> = (0..BURST).map(|_| tokio::spawn(async {})).collect();
        futures::future::try_join_all(tasks).await.unwrap();
    });
    let kept = |burst: &dyn Fn(), idle: Pin<&mut dyn Future<Output = ()>>| {
        let work = async {
            (0..BURST).for_each(|_| burst());
            idle.await;
        };
        measure(|| runtime.block_on(work)).bytes_current
    };

    let group = TaskGroup::new();
    let bytes = kept(&|| group.spawn(async {}).detach(), pin!(group.idle()));
    assert!(bytes < MOST_KEPT, "a group kept {bytes} bytes");
    for limiter in [Limiter::new(1, BURST), Limiter::new(BURST, 0)] {
        let bytes = kept(&|| limiter.submit(async {}).detach(), pin!(limiter.idle()));
        assert!(bytes < MOST_KEPT, "{limiter:?} kept {bytes} bytes");
    }
}

#[test]
fn a_map_gives_back_the_memory_of_a_backlog() {
    use futures::{StreamExt, stream};
    use weirgate::FlowExt;

    const BACKLOG: usize = 100_000;
    // One key, so that all wait in one lane, and then a key each, behind one slow item.
    for keys in [1, BACKLOG] {
        let runtime = runtime();
        let work = async |n| {
            if n == 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
                for _ in 0..BACKLOG / 10 {
                    yield_now().await;
                }
            }
        };
        let input = stream::iter(0..BACKLOG).chain(stream::pending());
        let map = input.map_per_key(64, |n| n % keys, work).window(BACKLOG);
        let mut map = map.window_by(BACKLOG, |_| 1);
        let counted = measure(|| _ = runtime.block_on(map.by_ref().take(BACKLOG).count()));
        assert!(counted.bytes_max > 1_000_000, "{counted:?}");
        assert!(counted.bytes_current < 500_000, "{counted:?}");
    }
}
