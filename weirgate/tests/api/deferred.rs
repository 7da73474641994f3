//! `Deferred`: one computation, many readers.

use std::future::pending;
use std::sync::Arc;
use std::thread;

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use weirgate::{Deferred, Rejected, TaskError, timeout};

use crate::support::{
    Gauge, Probe, current_thread, hold_forever, ms, multi_thread, on_both_runtimes, on_drop,
    on_paused_clock, until, waiting, without_hanging,
};
use crate::timeout::nest;

const LINKS: u32 = 20_000;

fn chain(source: Deferred<u32>) -> Deferred<u32> {
    (0..LINKS).fold(source, |last, link| match link % 2 {
        0 => last.map(|n| n + 1),
        _ => last.flat_map(|n| Deferred::lazy(async move { n + 1 })),
    })
}

#[test]
fn an_eager_value_starts_unread_and_a_lazy_one_at_its_first_get() {
    on_paused_clock(async {
        let (first, second) = (Probe::default(), Probe::default());
        let eager = Deferred::new(first.watch(async { 1 }));
        let lazy = Deferred::lazy(second.watch(async { 2 }));
        let sum = eager.zip(&lazy).map(|(a, b)| a + b);
        sleep(ms(10)).await;
        assert!(first.was_started() && !second.was_started());
        assert_eq!((sum.get().await, lazy.get().await), (Ok(3), Ok(2)));
    });
}

#[test]
fn readers_that_race_all_get_the_one_value() {
    on_both_runtimes!(async {
        for _ in 0..500 {
            let value = Deferred::lazy(async { Arc::new(7) });
            let readers = [(); 4].map(|()| {
                let value = value.clone();
                tokio::spawn(async move { value.get().await.unwrap() })
            });
            let mine = value.get().await.unwrap();
            for reader in readers {
                assert!(Arc::ptr_eq(&reader.await.unwrap(), &mine));
            }
        }
    });
}

#[test]
fn a_reader_that_leaves_or_stalls_does_not_hold_up_the_others() {
    on_paused_clock(async {
        let value = Deferred::lazy(async { sleep(ms(100)).await });
        assert!(timeout(ms(10), value.get()).await.is_err());
        let mut patient = waiting(value.get());
        assert!(patient.poll().is_pending());
        let _stalled = waiting(value.get());
        sleep(ms(100)).await;
        assert_eq!(patient.output(), Ok(()));
    });
}

#[test]
fn a_panic_reaches_every_reader_and_every_derived_value() {
    on_both_runtimes!(async {
        let value = Deferred::<u8>::new(async { panic!("no config") });
        let error = value.get().await.unwrap_err();
        assert!(matches!(&error, TaskError::Panicked(panic) if panic.message() == "no config"));
        let never = Deferred::new(pending::<u8>());
        for derived in [
            value.clone(),
            value.map(|_| unreachable!()),
            value.flat_map(|_| unreachable!()),
            value.zip(&never).map(|(a, _)| a),
            never.zip(&value).map(|(a, _)| a),
        ] {
            assert_eq!(derived.get().await, Err(error.clone()));
        }
    });
}

#[test]
fn zip_runs_two_lazy_sources_together() {
    on_paused_clock(async {
        let start = Instant::now();
        let slow = || Deferred::lazy(async { sleep(ms(100)).await });
        assert_eq!(slow().zip(&slow()).get().await, Ok(((), ())));
        assert_eq!(start.elapsed(), ms(100));
    });
}

#[test]
fn the_work_lives_until_its_last_clone_or_derived_value_goes() {
    on_paused_clock(async {
        let probe = Probe::default();
        let value = Deferred::new(probe.watch(pending::<()>()));
        let derived = value.clone().map(|()| ());
        drop(value);
        sleep(ms(10)).await;
        assert!(!probe.was_dropped());
        drop(derived);
        until(|| probe.was_dropped()).await;
    });
}

#[test]
fn close_ends_running_and_unstarted_work_and_keeps_a_finished_value() {
    on_both_runtimes!(async {
        let alive = Gauge::default();
        let running = Deferred::new(nest(&alive, 5));
        until(|| alive.now() == 5).await;
        running.clone().close();
        assert_eq!(running.get().await, Err(TaskError::Aborted));
        assert_eq!(alive.now(), 0);

        let probe = Probe::default();
        let lazy = Deferred::lazy(probe.watch(async {}));
        lazy.close();
        assert!(probe.was_dropped() && !probe.was_started());
        assert_eq!(lazy.get().await, Err(Rejected::Closed.into()));

        let done = Deferred::new(async { 7 });
        done.get().await.unwrap();
        done.close();
        assert_eq!(done.get().await, Ok(7));
    });
}

#[test]
fn work_may_close_its_own_deferred_as_it_is_dropped() {
    on_both_runtimes!(async {
        for create in [Deferred::new, Deferred::lazy] {
            let (give, mut take) = oneshot::channel::<Deferred<()>>();
            let value = create(hold_forever(on_drop(move || {
                take.try_recv().unwrap().close();
            })));
            give.send(value.clone()).unwrap();
            value.close();
            assert!(!matches!(value.get().await, Err(TaskError::Panicked(_))));
        }
    });
}

#[test]
fn blocking_get_serves_plain_threads() {
    on_both_runtimes!(async {
        let value = Deferred::lazy(async { 7 });
        let (tell, told) = oneshot::channel();
        let derived = value.clone();
        thread::spawn(move || tell.send(derived.map(|n| n + 1).blocking_get()));
        assert_eq!(told.await, Ok(Ok(8)));
        let read = spawn_blocking(move || value.blocking_get());
        assert_eq!(read.await.unwrap(), Ok(7));
    });
}

#[tokio::test]
#[should_panic = "Cannot block the current thread"]
async fn blocking_get_panics_in_async_code() {
    _ = Deferred::new(async {}).blocking_get();
}

#[test]
fn a_runtime_that_shuts_down_fails_its_values_and_hangs_no_reader() {
    without_hanging("deferred", || {
        for runtime in [current_thread(), multi_thread()] {
            let (eager, lazy) = runtime.block_on(async {
                let eager = chain(Deferred::new(pending()));
                (eager, Deferred::lazy(async {}))
            });
            drop(runtime);
            assert_eq!(eager.blocking_get(), Err(TaskError::Aborted));
            assert_eq!(lazy.blocking_get(), Err(TaskError::Aborted));
        }
    });
}

#[test]
fn a_long_chain_gives_its_value() {
    on_both_runtimes!(async {
        assert_eq!(chain(Deferred::new(async { 0 })).get().await, Ok(LINKS));
        assert_eq!(chain(Deferred::lazy(async { 0 })).get().await, Ok(LINKS));
    });
}

#[test]
fn a_long_chain_is_dropped_without_overflowing_the_stack() {
    on_both_runtimes!(async {
        for create in [Deferred::new, Deferred::lazy] {
            let probe = Probe::default();
            let last = chain(create(probe.watch(pending())));
            timeout(ms(60_000), async { drop(last) }).await.unwrap();
            assert!(probe.was_dropped());
        }
    });
}

#[test]
fn a_loop_over_a_finished_value_yields_to_its_neighbours() {
    on_paused_clock(async {
        let value = Deferred::new(async {});
        value.get().await.unwrap();
        let neighbour = tokio::spawn(async {});
        while !neighbour.is_finished() {
            value.get().await.unwrap();
        }
    });
}
