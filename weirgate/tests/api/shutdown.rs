//! `Shutdown` within one process. Signals and exits are in `tests/process.rs`.

use std::future::pending;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use weirgate::shutdown::{Report, Resource, StepOutcome};
use weirgate::{Close, CloseError, Drained, Limiter, Rejected, Shutdown, TaskError};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn push(&self, event: &'static str) {
        self.0.lock().unwrap().push(event);
    }

    fn events(&self) -> Vec<&'static str> {
        self.0.lock().unwrap().clone()
    }

    fn on_drop(&self, event: &'static str) -> OnDrop<impl FnMut() + use<>> {
        let log = self.clone();
        OnDrop(move || log.push(event))
    }

    /// Adds a step that logs its name and then awaits `rest`.
    fn step(
        &self,
        shutdown: &Shutdown,
        name: &'static str,
        rest: impl Future<Output = ()> + Send + 'static,
    ) {
        let log = self.clone();
        let close = move || {
            log.push(name);
            rest
        };
        shutdown.on_close(name, close).unwrap();
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

struct Client(Log, &'static str);

impl Close for Client {
    async fn close(&self) -> Result<(), CloseError> {
        self.0.push(self.1);
        Ok(())
    }
}

fn outcomes(report: &Report) -> Vec<String> {
    let steps = report.steps().iter();
    steps
        .map(|step| format!("{} {}", step.name, step.outcome))
        .collect()
}

fn both_flavours() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.worker_threads(1).enable_all().build().unwrap())
}

async fn close_four_with_a_hang_and_a_panic(shutdown: Shutdown) {
    let log = Log::default();
    log.step(&shutdown, "A", async {});
    log.step(&shutdown, "B", async { panic!("boom") });
    log.step(&shutdown, "C", pending());
    log.step(&shutdown, "D", async {});

    let callers = [shutdown.clone(), shutdown].map(|s| tokio::spawn(async move { s.run().await }));
    for caller in callers {
        let report = caller.await.unwrap();
        assert_eq!(
            outcomes(&report),
            ["D closed", "C timed out", "B panicked: boom", "A closed"]
        );
        assert!(!report.is_clean());
    }
    assert_eq!(log.events(), ["D", "C", "B", "A"]);
}

#[tokio::test(start_paused = true)]
async fn steps_close_once_newest_first_and_both_callers_hear_of_both_faults() {
    let start = Instant::now();
    close_four_with_a_hang_and_a_panic(Shutdown::new()).await;
    assert_eq!(start.elapsed(), ms(10_000));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn steps_close_once_newest_first_on_many_threads() {
    close_four_with_a_hang_and_a_panic(Shutdown::builder().step_timeout(ms(500)).build()).await;
}

#[tokio::test(start_paused = true)]
async fn the_token_fires_before_the_first_step() {
    let shutdown = Shutdown::new();
    let token = shutdown.token();
    assert!(!token.is_cancelled());
    shutdown
        .on_close("check", async move || assert!(token.is_cancelled()))
        .unwrap();
    assert_eq!(outcomes(&shutdown.run().await), ["check closed"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_registered_twice_closes_once_in_its_first_place() {
    let (shutdown, log) = (Shutdown::new(), Log::default());
    let client = Arc::new(Client(log.clone(), "client"));
    let limiter = Limiter::new(1, 1);
    shutdown.register("client", client.clone()).unwrap();
    shutdown.register("limiter", limiter.clone()).unwrap();
    shutdown
        .register("other", Arc::new(Client(log.clone(), "other")))
        .unwrap();
    shutdown
        .register("other limiter", Limiter::new(1, 1))
        .unwrap();
    shutdown.register("limiter again", limiter).unwrap();
    shutdown.register("client again", client).unwrap();

    assert_eq!(
        outcomes(&shutdown.run().await),
        [
            "other limiter closed",
            "other closed",
            "limiter closed",
            "client closed"
        ]
    );
    assert_eq!(log.events(), ["other", "client"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_keeps_its_type_and_a_panic_outside_the_future_is_caught() {
    let shutdown = Shutdown::new();
    let full = || std::io::Error::other("disk full");
    shutdown
        .on_close("error", async move || Err::<(), _>(full()))
        .unwrap();
    shutdown
        .on_close("call", || -> std::future::Ready<()> { panic!("early") })
        .unwrap();
    Log::default().step(&shutdown, "drop", async {
        let _bomb = OnDrop(|| panic!("late"));
        pending().await
    });

    let report = shutdown.run().await;
    assert_eq!(
        outcomes(&report),
        [
            "drop panicked: late",
            "call panicked: early",
            "error failed: disk full"
        ]
    );
    let outcome = &report.steps()[2].outcome;
    assert!(matches!(outcome, StepOutcome::Failed(error) if error.is::<std::io::Error>()));
}

#[tokio::test(start_paused = true)]
async fn time_is_kept_back_for_the_last_step_however_many_hang() {
    for hanging in [3, 20] {
        let (shutdown, log) = (Shutdown::new(), Log::default());
        log.step(&shutdown, "last", async { sleep(ms(300)).await });
        for _ in 0..hanging {
            log.step(&shutdown, "hangs", pending());
        }
        let start = Instant::now();
        let report = shutdown.run().await;
        assert!(start.elapsed() <= ms(25_000), "{report}");
        assert_eq!(report.steps()[0].elapsed, ms(10_000), "{report}");
        assert!(report.steps()[hanging].is_clean(), "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_duration_means_no_limit() {
    let builder = Shutdown::builder().timeout(Duration::MAX);
    let shutdown = builder.step_timeout(Duration::MAX).build();
    let limiter = Limiter::new(1, 0);
    let day = ms(86_400_000);
    limiter.submit(sleep(day)).detach();
    Log::default().step(&shutdown, "slow", async move { sleep(day).await });
    shutdown.register("limiter", limiter).unwrap();

    let report = shutdown.run().await;
    assert!(report.is_clean(), "{report}");
    assert_eq!(report.elapsed(), day * 2);
}

#[test]
#[should_panic(expected = "`step_timeout`")]
fn a_zero_step_timeout_panics_and_names_the_argument() {
    let _ = Shutdown::builder().step_timeout(Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn late_registration_is_an_error_even_from_a_closer() {
    let shutdown = Shutdown::new();
    let inner = shutdown.clone();
    shutdown
        .on_close("outer", async move || inner.on_close("inner", async || {}))
        .unwrap();
    let expected = ["outer failed: cannot register \"inner\": the shutdown has begun"];
    assert_eq!(outcomes(&shutdown.run().await), expected);

    assert!(shutdown.register("late", Limiter::new(1, 1)).is_err());
    assert_eq!(outcomes(&shutdown.run().await), expected);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_goes_on_when_its_only_caller_is_cancelled() {
    let (shutdown, log) = (Shutdown::new(), Log::default());
    log.step(&shutdown, "second", async {});
    log.step(&shutdown, "first", async { sleep(ms(100)).await });

    assert!(timeout(ms(50), shutdown.run()).await.is_err());
    sleep(ms(100)).await;
    assert_eq!(log.events(), ["first", "second"]);
    assert_eq!(
        outcomes(&shutdown.run().await),
        ["first closed", "second closed"]
    );
}

#[test]
fn a_closer_that_blocks_its_thread_holds_up_neither_the_rest_nor_the_runtime() {
    for runtime in both_flavours() {
        let shutdown = Shutdown::builder().step_timeout(ms(500)).build();
        let log = Log::default();
        let (_release, blocked) = mpsc::channel::<()>();
        log.step(&shutdown, "next", async { sleep(ms(1)).await });
        log.step(
            &shutdown,
            "blocks",
            async move { blocked.recv().unwrap_or(()) },
        );

        let report = runtime.block_on(shutdown.run());
        assert_eq!(outcomes(&report), ["blocks timed out", "next closed"]);
        drop(runtime);
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_waits_for_a_closer_that_is_busy() {
    let shutdown = Shutdown::new();
    Log::default().step(&shutdown, "busy", async {
        for _ in 0..3 {
            std::thread::sleep(ms(5));
            sleep(ms(100)).await;
        }
    });
    let report = shutdown.run().await;
    assert!(report.is_clean(), "{report}");
    assert_eq!(report.elapsed(), ms(300));
}

#[test]
fn another_runtime_goes_on_when_the_first_one_stops() {
    for (first, second) in both_flavours().into_iter().zip(both_flavours()) {
        let (shutdown, log) = (Shutdown::new(), Log::default());
        let (started, has_started) = oneshot::channel();
        log.step(&shutdown, "next", async { sleep(ms(1)).await });
        log.step(&shutdown, "hangs", async {
            started.send(()).unwrap();
            pending().await
        });
        first.block_on(async {
            assert!(shutdown.run().now_or_never().is_none());
            has_started.await.unwrap();
        });

        let mut waiting = Box::pin(shutdown.run());
        assert!(second.block_on(async { (&mut waiting).now_or_never().is_none() }));
        drop(first);
        assert_eq!(
            outcomes(&second.block_on(waiting)),
            ["hangs interrupted", "next closed"]
        );
        assert_eq!(log.events(), ["hangs", "next"]);
    }
}

#[test]
fn a_runtime_that_has_stopped_gives_a_report_of_what_did_not_run() {
    for runtime in both_flavours() {
        let shutdown = Shutdown::new();
        Log::default().step(&shutdown, "cache", async {});
        let handle = runtime.handle().clone();
        drop(runtime);
        assert_eq!(
            outcomes(&handle.block_on(shutdown.run())),
            ["cache not run"]
        );
    }
}

#[test]
fn work_cancelled_beneath_a_step_is_gone_before_the_next_step() {
    for runtime in both_flavours() {
        let (shutdown, log) = (Shutdown::new(), Log::default());
        let dropped = log.on_drop("work dropped");
        log.step(&shutdown, "dependency", async {});
        log.step(&shutdown, "user", async {
            let (started, has_started) = oneshot::channel();
            let _task = Limiter::new(1, 0).submit(async move {
                let _slow = (OnDrop(|| std::thread::sleep(ms(50))), dropped);
                started.send(()).unwrap();
                pending::<()>().await;
            });
            has_started.await.unwrap();
        });
        assert!(runtime.block_on(shutdown.run()).is_clean());
        assert_eq!(log.events(), ["user", "work dropped", "dependency"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_closer_that_timed_out_is_dropped_before_the_next_step() {
    let (shutdown, log) = (Shutdown::new(), Log::default());
    let dropped = log.on_drop("closer dropped");
    log.step(&shutdown, "dependency", async {});
    log.step(&shutdown, "user", async move {
        let _slow = (OnDrop(|| std::thread::sleep(ms(20))), dropped);
        pending().await
    });
    shutdown.run().await;
    assert_eq!(log.events(), ["user", "closer dropped", "dependency"]);
}

#[tokio::test(start_paused = true)]
async fn a_limiter_out_of_grace_is_reported_and_its_work_ends_before_its_dependency_closes() {
    let (shutdown, log) = (Shutdown::new(), Log::default());
    let limiter = Limiter::new(3, 2);
    log.step(&shutdown, "database", async {});
    shutdown.register("requests", limiter.clone()).unwrap();

    let _permit = limiter.try_acquire().unwrap();
    let dropped = log.on_drop("stream dropped");
    let stream = limiter.submit(async move {
        let _dropped = dropped;
        pending::<()>().await;
    });
    let request = limiter.submit(sleep(ms(6_000)));
    let queued = limiter.submit(async {});

    let report = shutdown.run().await;
    assert_eq!(outcomes(&report), ["requests closed", "database closed"]);
    assert!(!report.is_clean());
    let Drained {
        finished,
        cancelled,
        aborted,
        abandoned,
        ..
    } = report.steps()[0].drained.unwrap();
    assert_eq!((finished, cancelled, aborted, abandoned), (1, 1, 1, 1));
    assert_eq!(log.events(), ["stream dropped", "database"]);
    assert_eq!(request.await, Ok(()));
    assert_eq!(stream.await, Err(TaskError::Aborted));
    assert_eq!(queued.await, Err(TaskError::Rejected(Rejected::Cancelled)));
}

#[tokio::test(start_paused = true)]
async fn a_limiter_that_is_cut_counts_what_happened_before_the_cut() {
    // Cut while it serves the queue, after it cancelled the queue, and after its grace.
    for cut_at in [200, 700, 1_050] {
        let limiter = Limiter::new(2, 2);
        // A holder that watches for revocation is waited for a little past the grace.
        let permit = limiter.try_acquire().unwrap();
        let mut revoked = Box::pin(permit.revoked());
        assert!((&mut revoked).now_or_never().is_none());
        limiter.submit(sleep(ms(100))).detach();
        let _tasks = [(); 2].map(|()| limiter.submit(pending::<()>()));

        let cut = CancellationToken::new();
        let (drained, ()) = tokio::join!(limiter.wind_down(ms(1_000), &cut), async {
            sleep(ms(cut_at)).await;
            cut.cancel();
        });
        let drained = drained.unwrap().unwrap();
        let Drained {
            finished,
            cancelled,
            aborted,
            abandoned,
            ..
        } = drained;
        assert_eq!(
            (finished, cancelled, aborted, abandoned),
            (1, 1, 1, 1),
            "{cut_at}"
        );
        assert!((ms(cut_at)..=ms(cut_at + 100)).contains(&drained.drain_time));
    }
}

/// A resource from another crate, which ignores its grace.
struct Workers<const IS_PRODUCER: bool>(Arc<Duration>);

impl<const IS_PRODUCER: bool> Resource for Workers<IS_PRODUCER> {
    const IS_PRODUCER: bool = IS_PRODUCER;

    fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    async fn wind_down(
        &self,
        _grace: Duration,
        cut: &CancellationToken,
    ) -> Result<Option<Drained>, CloseError> {
        let mut drained = Drained::default();
        if cut.run_until_cancelled(sleep(*self.0)).await.is_some() {
            (drained.finished, drained.drain_time, drained.cancel_time) = (7, ms(1_200), ms(50));
        } else {
            drained.aborted = 2;
        }
        Ok(Some(drained))
    }
}

#[tokio::test(start_paused = true)]
async fn the_table_times_the_phases_apart_and_keeps_each_step_on_one_line() {
    let shutdown = Shutdown::new();
    shutdown
        .on_close("the\ncache", async || Err::<(), _>("disk\nfull"))
        .unwrap();
    shutdown
        .register("stuck", Workers::<false>(Arc::new(ms(60_000))))
        .unwrap();
    shutdown
        .register("requests", Workers::<false>(Arc::new(ms(1_300))))
        .unwrap();
    shutdown
        .register("listener", Workers::<true>(Arc::new(ms(20))))
        .unwrap();

    let table = "\
step       outcome    producer stop   drain  queue cancel    close  detail
listener   closed            0.020s       -             -        -  7 finished
requests   closed                 -  1.200s        0.050s   0.050s  7 finished
stuck      timed out              -  0.000s        0.000s  10.000s  2 aborted
the cache  failed                 -       -             -   0.000s  disk full
total      not clean         0.020s  1.200s        0.050s  10.050s  11.320s in all";
    assert_eq!(shutdown.run().await.to_string(), table);
}
