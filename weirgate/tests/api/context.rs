//! What follows work, what it sheds, and that nothing stays behind.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Once, mpsc};
use std::task::Poll;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::Instant;
use tracing::{Instrument, Span, info_span};
use weirgate::context::{self, with_value};
use weirgate::{Deferred, Limiter, Pool, TaskGroup, timeout, timeout_at};

use crate::support::{by_hand, ms, on_both_runtimes, on_drop, until, waiting};

#[derive(Debug, Clone, Copy, PartialEq)]
struct RequestId(u64);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Seen {
    span: Option<&'static str>,
    id: Option<RequestId>,
    has_deadline: bool,
    is_cancelled: bool,
}

const WHOLE: Seen = Seen {
    span: Some("request"),
    id: Some(RequestId(7)),
    has_deadline: true,
    is_cancelled: true,
};

const SPAN_AND_VALUES: Seen = Seen {
    has_deadline: false,
    is_cancelled: false,
    ..WHOLE
};

fn look() -> Seen {
    Seen {
        span: Span::current().metadata().map(|span| span.name()),
        id: context::get(),
        has_deadline: context::deadline().is_some(),
        is_cancelled: context::is_cancelled(),
    }
}

async fn look_later() -> Seen {
    yield_now().await;
    look()
}

/// Runs `work` with a span, a value, a deadline and a signal that has fired.
async fn in_request<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    static SUBSCRIBER: Once = Once::new();
    SUBSCRIBER.call_once(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    });
    let request = with_value(RequestId(7), timeout(ms(60_000), work));
    let group = TaskGroup::new();
    let task = group.spawn(async {
        context::cancelled().await;
        request.instrument(info_span!("request")).await
    });
    group.shutdown(ms(60_000)).await;
    task.await.unwrap().unwrap()
}

#[test]
fn the_whole_context_follows_submitted_work_at_any_depth() {
    on_both_runtimes!(in_request(async {
        let limiter = Limiter::new(2, 0);
        assert_eq!(limiter.run(look_later()).await, Ok(WHOLE));
        assert_eq!(limiter.submit(look_later()).await, Ok(WHOLE));
        let inner = limiter.clone();
        let nested = limiter.submit(async move { inner.submit(look_later()).await });
        assert_eq!(nested.await, Ok(Ok(WHOLE)));
    }));
}

#[test]
fn the_whole_context_follows_a_pool_job_and_is_gone_from_its_thread_afterwards() {
    on_both_runtimes!(async {
        for pool in crate::pool::pools(8) {
            let user = pool.clone();
            let seen = in_request(async move {
                let seen = user.run(look).await;
                user.run(|| panic!("in context")).await.unwrap_err();
                seen
            });
            assert_eq!(seen.await, Ok(WHOLE));
            for _ in 0..20 {
                assert_eq!(pool.run(look).await, Ok(Seen::default()));
            }
        }
    });
}

#[test]
fn a_reused_task_gives_each_job_its_own_context() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 8);
        let permit = limiter.try_acquire().unwrap();
        let user = limiter.clone();
        let (first,) = in_request(async move { (user.submit(look_later()),) }).await;
        let second = limiter.submit(look_later());
        drop(permit);
        // Its timeout has returned by now.
        let has_deadline = false;
        assert_eq!(
            first.await,
            Ok(Seen {
                has_deadline,
                ..WHOLE
            })
        );
        assert_eq!(second.await, Ok(Seen::default()));
    });
}

#[test]
fn work_that_is_dropped_in_the_queue_has_its_own_context_and_not_the_droppers() {
    on_both_runtimes!(async {
        let limiter = Limiter::new(1, 8);
        let _permit = limiter.try_acquire().unwrap();
        let (tell, seen) = oneshot::channel();
        let guard = on_drop(|| tell.send(look().id).unwrap());
        let task = limiter.submit(async { drop(guard) });
        with_value(RequestId(1), async { drop(task) }).await;
        assert_eq!(seen.await, Ok(None));
    });
}

#[test]
fn background_work_keeps_the_span_and_values_only() {
    on_both_runtimes!(in_request(async {
        let group = TaskGroup::new();
        assert_eq!(group.spawn(look_later()).await, Ok(SPAN_AND_VALUES));
        let eager = Deferred::new(look_later());
        assert_eq!(eager.get().await, Ok(SPAN_AND_VALUES));
        assert_eq!(eager.map(|_| look()).get().await, Ok(SPAN_AND_VALUES));
        assert_eq!(look(), WHOLE);
    }));
}

#[test]
fn a_lazy_deferred_has_the_context_of_its_creator_and_not_of_its_reader() {
    on_both_runtimes!(async {
        let inside = in_request(async { Deferred::lazy(look_later()) }).await;
        assert_eq!(inside.get().await, Ok(SPAN_AND_VALUES));
        let outside = Deferred::lazy(look_later());
        let seen = in_request(async move { outside.get().await });
        assert_eq!(seen.await, Ok(Seen::default()));
    });
}

#[test]
fn detaching_frees_a_task_and_what_it_has_started_from_the_deadline_and_signal() {
    on_both_runtimes!(in_request(async {
        let limiter = Limiter::new(2, 0);
        let (inner, (go, wait), (tell, seen)) =
            (limiter.clone(), oneshot::channel(), oneshot::channel());
        let task = limiter.submit(async move {
            let child = inner.submit(async { wait.await.map(|()| look()) });
            tell.send((child.await.unwrap().unwrap(), look())).unwrap();
        });
        until(|| limiter.stats().active == 2).await;
        task.detach();
        go.send(()).unwrap();
        assert_eq!(seen.await, Ok((SPAN_AND_VALUES, SPAN_AND_VALUES)));
    }));
}

#[test]
fn a_detached_pool_job_keeps_the_span_and_values_only() {
    on_both_runtimes!(in_request(async {
        let ((go, wait), (tell, seen)) = (mpsc::channel(), oneshot::channel());
        let job = move || tell.send(wait.recv().map(|()| look()));
        Pool::blocking(1, 0).submit(job).detach();
        go.send(()).unwrap();
        assert_eq!(seen.await, Ok(Ok(SPAN_AND_VALUES)));
    }));
}

#[test]
fn a_task_that_is_detached_while_it_awaits_the_signal_no_longer_hears_it() {
    on_both_runtimes!(async {
        let (group, limiter) = (TaskGroup::new(), Limiter::new(1, 0));
        let (user, (started, start)) = (limiter.clone(), oneshot::channel());
        let parent = group.spawn(async move {
            let task = user.submit(async {
                let mut cancelled = waiting(context::cancelled());
                let (go, wait) = oneshot::channel::<()>();
                let (tell, heard) = oneshot::channel();
                started.send((go, heard)).unwrap();
                _ = wait.await;
                tell.send(cancelled.poll().is_ready()).unwrap();
            });
            let channels = start.await.unwrap();
            task.detach();
            channels
        });
        let (go, heard) = parent.await.unwrap();
        group.shutdown(ms(0)).await;
        drop(go);
        assert_eq!(heard.await, Ok(false));
    });
}

#[test]
fn a_bare_spawn_keeps_nothing() {
    on_both_runtimes!(in_request(async {
        assert_eq!(tokio::spawn(look_later()).await.unwrap(), Seen::default());
    }));
}

#[test]
fn an_inner_value_hides_an_outer_one_of_its_type_only() {
    let both = || (context::get::<RequestId>(), context::get::<&str>());
    let inner = async {
        let hidden = with_value(RequestId(2), async { both() }).await;
        assert_eq!(hidden, (Some(RequestId(2)), Some("tenant")));
        assert_eq!(both(), (Some(RequestId(1)), Some("tenant")));
    };
    let outer = with_value("tenant", with_value(RequestId(1), inner));
    assert!(by_hand(outer).poll().is_ready());
    assert_eq!(both(), (None, None));
}

#[test]
fn a_value_joins_the_values_of_whoever_polls_its_work() {
    let read = || (context::get::<u8>(), context::get::<u16>());
    let seen = std::cell::Cell::new((None, None));
    let mut work = Box::pin(with_value(
        1_u8,
        poll_fn(|_| {
            seen.set(read());
            Poll::<()>::Pending
        }),
    ));
    for outer in [2_u16, 3] {
        waiting(with_value(outer, &mut work));
        assert_eq!(seen.get(), (Some(1), Some(outer)));
        waiting(with_value(9_u8, with_value(outer, &mut work)));
        assert_eq!(seen.get(), (Some(1), Some(outer)));
    }
    waiting(&mut work);
    assert_eq!(seen.get(), (Some(1), None));
}

#[test]
fn the_clone_of_a_value_may_read_and_set_the_context() {
    struct Sum(u8);
    impl Clone for Sum {
        fn clone(&self) -> Self {
            let read = || context::get::<u8>().unwrap();
            let inner = with_value(10_u8, async { read() }).now_or_never();
            Self(self.0 + read() + inner.unwrap())
        }
    }
    let sum = with_value(Sum(100), async { context::get::<Sum>().unwrap().0 });
    assert_eq!(with_value(1_u8, sum).now_or_never(), Some(111));
}

#[tokio::test]
async fn a_line_of_tasks_frees_the_values_that_it_has_hidden() {
    struct Baton(Option<weirgate::Task<Baton>>, usize);
    fn pass(limiter: Limiter, token: Arc<()>, left: u32) -> Baton {
        let (next, copies) = (limiter.clone(), Arc::strong_count(&token));
        let values = (token.clone(), [token.clone()]);
        let rest = async move { pass(next, token, left - 1) };
        let submit = async { (left > 0).then(|| limiter.submit(rest)) };
        let submit = with_value(values.0, with_value(values.1, submit));
        Baton(submit.now_or_never().unwrap(), copies)
    }
    let mut baton = pass(Limiter::new(usize::MAX, 0), Arc::new(()), 100);
    while let Some(task) = baton.0 {
        baton = task.await.unwrap();
        assert_eq!(baton.1, 3, "the argument, and one value of each type");
    }
}

#[tokio::test]
async fn context_is_gone_between_polls_and_after_a_panic() {
    let _pending = waiting(with_value(RequestId(7), timeout(ms(10), pending::<()>())));
    assert_eq!(look(), Seen::default());

    let work = with_value(RequestId(7), timeout(ms(10), async { panic!("inside") }));
    let work = std::panic::AssertUnwindSafe(work);
    assert!(work.catch_unwind().await.is_err());
    assert_eq!(look(), Seen::default());
}

#[test]
fn a_value_is_there_while_its_work_is_dropped() {
    let (tell, seen) = mpsc::channel();
    let guard = on_drop(move || tell.send(context::get()).unwrap());
    drop(waiting(with_value(
        7_u8,
        crate::support::hold_forever(guard),
    )));
    assert_eq!(seen.recv(), Ok(Some(7_u8)));
}

#[test]
fn a_long_relay_of_tasks_under_one_deadline_does_not_overflow_the_stack() {
    struct Baton(Option<weirgate::Task<Baton>>);
    fn pass(limiter: Limiter, left: u32) -> Baton {
        let next = limiter.clone();
        Baton((left > 0).then(|| limiter.submit(async move { pass(next, left - 1) })))
    }
    on_both_runtimes!(async {
        let relay = async {
            let mut baton = pass(Limiter::new(usize::MAX, 0), 30_000);
            while let Some(task) = baton.0 {
                baton = task.await.unwrap();
            }
        };
        let deadline = Instant::now() + ms(60_000);
        timeout_at(deadline, relay).await.unwrap();
    });
}
