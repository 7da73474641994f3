//! A fan-out as part of its task: panics, cancellation, context, wakers and yielding.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;
use std::thread;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::Notify;
use tokio::task::{coop, yield_now};
use tracing::Instrument;
use weirgate::{FlowExt, TaskGroup, context, fan_out, timeout};

use crate::fan_out_forms::*;
use crate::support::*;

pub async fn panic_of(future: impl Future) -> String {
    let Err(payload) = AssertUnwindSafe(future).catch_unwind().await else {
        panic!("there was no panic");
    };
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.unwrap_or_else(|| *payload.downcast().unwrap())
}

/// Never ends, and has a task beneath it whose drop is slow enough for an owner to overtake.
async fn parent_of_a_task(alive: Gauge) -> Numbered {
    let group = TaskGroup::new();
    let slow_to_drop = (on_drop(|| thread::sleep(ms(2))), alive.enter());
    group.spawn(hold_forever(slow_to_drop)).await.unwrap();
    unreachable!()
}

/// Three items that never end, and then one that does `last`.
fn three_then(form: Form, alive: &Gauge, last: fn() -> Numbered) -> impl Future + use<> {
    let alive = alive.clone();
    form.limit(4).map(0.., move |n| {
        let alive = alive.clone();
        async move {
            if n != 3 {
                return parent_of_a_task(alive).await;
            }
            until(|| alive.now() == 3).await;
            last()
        }
    })
}

#[test]
fn nothing_beneath_it_is_alive_when_it_fails() {
    each(FALLIBLE, async |form| {
        let alive = Gauge::default();
        three_then(form, &alive, || Err(3)).await;
        assert_eq!((alive.peak(), alive.now()), (3, 0));
    });
}

#[test]
fn a_panic_overtakes_earlier_items_and_leaves_nothing_alive() {
    each(ALL, async |form| {
        let alive = Gauge::default();
        let mut work = three_then(form, &alive, || panic!("boom"))
            .map(drop)
            .boxed();
        if SPAWNED.contains(&form) {
            // A stream is no owner.
            work = timeout(ms(60_000), work).map(drop).boxed();
        }
        assert_eq!((panic_of(work).await, alive.now()), ("boom".into(), 0));
    });
}

#[test]
fn a_panic_in_the_input_the_closure_a_drop_or_the_consumer_reaches_the_caller() {
    each(ALL, async |form| {
        let plan = form.limit(4);
        let fuse = |n| assert!(n != 9, "boom");
        let input = (0..).inspect(move |n| fuse(*n));
        assert_eq!(panic_of(plan.map(input, async |n| Ok(n))).await, "boom");

        let f = move |n| (fuse(n), async move { Ok(n) }).1;
        assert_eq!(panic_of(plan.map(0..10, f)).await, "boom");

        let f = move |n| {
            let bomb = on_drop(move || fuse(n));
            std::future::poll_fn(move |_| (&bomb, Poll::Ready(Ok(n))).1)
        };
        assert_eq!(panic_of(plan.map(0..10, f)).await, "boom");

        if WITH_CONSUMER.contains(&form) {
            let consume = move |n| async move { fuse(n) };
            let work = plan.run(stream::iter(0..), async |n| Ok(n), consume);
            assert_eq!(panic_of(work).await, "boom");
        }
    });
}

#[test]
fn a_drop_cancels_the_items_and_the_enclosing_owner_waits() {
    each(ALL, async |form| {
        let alive = Gauge::default();
        let gauge = alive.clone();
        let work = form
            .limit(4)
            .map(0.., move |_| parent_of_a_task(gauge.clone()));
        let owner = timeout(ms(60_000), async {
            tokio::select! {
                _ = work => unreachable!(),
                () = until(|| alive.now() == 4) => {}
            }
        });
        assert_eq!((owner.await, alive.now()), (Ok(()), 0));
    });
}

#[test]
fn a_task_that_an_item_drops_is_gone_when_it_succeeds() {
    each(IN_TASK, async |form| {
        let alive = Gauge::default();
        let gauge = alive.clone();
        let results = form.limit(2).map(0..4, move |n| {
            assert!(parent_of_a_task(gauge.clone()).now_or_never().is_none());
            async move { Ok(n) }
        });
        assert_eq!((results.await, alive.now()), (in_order(4), 0));
    });
}

#[test]
fn context_follows_into_the_closure_and_its_future() {
    each_paused(ALL, async |form| {
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
        let span = tracing::info_span!("request");
        let deadline = tokio::time::Instant::now() + ms(500);
        let expected = (Some(7_u8), Some(deadline), span.id());
        assert!(span.id().is_some());
        let seen = || {
            (
                context::get(),
                context::deadline(),
                tracing::Span::current().id(),
            )
        };
        let results = form.limit(2).map(0..6, move |n| {
            assert_eq!(seen(), expected);
            let expected = expected.clone();
            taking(10, n).inspect(move |_| assert_eq!(seen(), expected))
        });
        let results = context::with_value(7_u8, timeout(ms(500), results)).instrument(span);
        assert_eq!(results.await, Ok(in_order(6)));
        assert_eq!(seen(), (None, None, None));
    });
}

#[test]
fn items_see_the_cancel_signal() {
    each(ALL, async |form| {
        let group = TaskGroup::new();
        let f = async |n| (context::cancelled().await, Ok(n)).1;
        let task = group.spawn(form.limit(2).map(0..4, f));
        yield_now().await;
        group.shutdown(ms(60_000)).await;
        assert_eq!(task.await, Ok(in_order(4)));
    });
}

#[test]
fn the_newest_waker_is_woken_by_an_item_and_by_the_input() {
    each(ALL, async |form| {
        let (sender, input) = futures::channel::mpsc::unbounded();
        let gate = Arc::new(Notify::new());
        let opened = gate.clone();
        let f = move |n| opened.clone().notified_owned().map(move |()| Ok(n));
        let mut work = waiting(form.limit(1).run(input, f, async |_| {}));
        assert!(work.poll().is_pending());
        sender.unbounded_send(0).unwrap();
        assert!(work.is_woken());
        drop(sender);

        assert!(work.poll().is_pending() && work.poll().is_pending());
        assert!(!work.is_woken());
        gate.notify_one();
        loop {
            yield_now().await;
            if work.is_woken()
                && let Poll::Ready(results) = work.poll()
            {
                break assert_eq!(results, in_order(1));
            }
        }
    });
}

#[test]
fn an_item_is_polled_only_when_it_was_woken() {
    each(ALL, async |form| {
        let polls = Gauge::default();
        let (gauge, done) = (polls.clone(), Arc::new(Notify::new()));
        let (input_done, item_done) = (done.clone(), done);
        let input = (0..1_000).inspect(move |n| {
            if *n == 999 {
                input_done.notify_one();
            }
        });
        let results = form.limit(4).unordered().map(input, move |n| {
            let (gauge, mut counted) = (gauge.clone(), Vec::new());
            let mut done = Box::pin(item_done.clone().notified_owned());
            async move {
                let wait = std::future::poll_fn(|cx| {
                    counted.push(gauge.enter());
                    done.poll_unpin(cx)
                });
                if n == 0 {
                    wait.await
                } else {
                    yield_now().await
                }
                Ok(n)
            }
        });
        assert_eq!(results.await.unwrap().len(), 1_000);
        // A slot may also get one stale wake from an earlier use.
        assert!(polls.peak() <= 3, "{}", polls.peak());
    });
}

/// Hangs on one thread unless `work` yields.
async fn lets_a_neighbour_run(work: impl Future) {
    tokio::select! {
        biased;
        ran = tokio::spawn(async {}) => ran.unwrap(),
        _ = work => unreachable!(),
    }
}

#[test]
fn endless_ready_work_yields_to_its_neighbours() {
    each(ALL, async |form| {
        for limit in [1, 16, 100] {
            let mut work = form.limit(limit).map(0.., async |n| Ok(n));
            for _ in 0..3 {
                lets_a_neighbour_run(&mut work).await;
            }
        }
        lets_a_neighbour_run(form.limit(usize::MAX).map(0.., |_| pending())).await;
    });
}

#[test]
fn a_loop_of_short_fan_outs_yields_to_its_neighbours() {
    on_both_runtimes!(lets_a_neighbour_run(async {
        loop {
            fan_out(0..3, 3, async |n| n).collect().await;
        }
    }));
}

/// Uses up the task's budget at every poll, as a loop over a channel that is never empty does.
async fn hog<T>() -> T {
    loop {
        coop::consume_budget().await;
    }
}

/// Fails after steps that each need budget.
async fn fail_slowly(n: usize) -> Numbered {
    for _ in 0..3 {
        yield_now().await;
        coop::consume_budget().await;
    }
    Err(n)
}

#[test]
fn busy_items_and_a_busy_consumer_starve_nothing() {
    each(FALLIBLE, async |form| {
        let input = stream::iter(0..).then(|n| coop::consume_budget().map(move |()| n));
        let f = async |n| match n {
            0 => Ok(n),
            1 | 2 => hog().await,
            _ => fail_slowly(n).await,
        };
        assert_eq!(form.limit(3).run(input, f, |_| hog()).await, Err(3));
    });
}

#[test]
fn endless_ready_items_do_not_starve_one_that_waits() {
    each(FALLIBLE, async |form| {
        let f = async |n| if n == 0 { fail_slowly(n).await } else { Ok(n) };
        assert_eq!(form.limit(4).unordered().map(0.., f).await, Err(0));
    });
}

#[test]
fn a_busy_input_does_not_starve_the_items() {
    each(&[FALLIBLE, SPAWNED].concat(), async |form| {
        // Like a filter that lets nothing more through from a full channel.
        let input = stream::iter([0]).chain(stream::once(hog()));
        assert_eq!(
            form.limit(4).run(input, fail_slowly, async |_| {}).await,
            Err(0)
        );
    });
}

#[test]
fn fan_outs_nest_deeper_than_a_task_has_budget() {
    fn nest(depth: usize, is_spawned: bool) -> BoxFuture<'static, usize> {
        let inner = move |_| nest(depth - 1, is_spawned);
        match (depth, is_spawned) {
            (0, _) => fail_slowly(0).map(Result::unwrap_err).boxed(),
            (_, false) => fan_out([()], 2, inner).collect().map(|n| n[0] + 1).boxed(),
            (_, true) => {
                let inner = stream::iter([()]).map_concurrent(2, inner);
                inner.fold(1, async |sum, n| sum + n).boxed()
            }
        }
    }
    on_both_runtimes!(async {
        assert_eq!((nest(200, false).await, nest(200, true).await), (200, 200));
    });
}

#[test]
fn fan_out_needs_no_runtime_and_no_send() {
    let shared = std::rc::Rc::new(10);
    let sums = fan_out(1..=3, 2, async |n| *shared + n).collect();
    assert_eq!(futures::executor::block_on(sums), [11, 12, 13]);
}
