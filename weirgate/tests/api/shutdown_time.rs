//! How a `Shutdown` spends its time: the lame duck, what is kept back, and a step's own time.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep, timeout};
use weirgate::shutdown::Report;
use weirgate::{Limiter, Shutdown};

use crate::support::{current_thread, ms, multi_thread, on_both_runtimes, waiting};

const fn secs(n: u64) -> Duration {
    Duration::from_secs(n)
}

fn with_lame_duck(lame_duck: Duration) -> Shutdown {
    let builder = Shutdown::builder().timeout(Duration::MAX);
    builder.lame_duck(lame_duck).build()
}

fn hangs(shutdown: &Shutdown, own_time: Option<Duration>) {
    let added = match own_time {
        Some(timeout) => shutdown.on_close_with_timeout("hangs", timeout, pending::<()>),
        None => shutdown.on_close("hangs", pending::<()>),
    };
    added.unwrap();
}

fn with_only_a_total() -> Shutdown {
    Shutdown::builder().step_timeout(secs(25)).build()
}

fn times(report: &Report) -> Vec<Duration> {
    report.steps().iter().map(|step| step.elapsed).collect()
}

#[test]
fn during_the_lame_duck_only_is_stopping_changes_and_the_token_ends_it() {
    on_both_runtimes!(async {
        let (shutdown, requests) = (with_lame_duck(Duration::MAX), Limiter::new(1, 0));
        shutdown.register("requests", requests.clone()).unwrap();
        assert!(!shutdown.is_stopping());

        assert!(shutdown.run().now_or_never().is_none());
        assert!(shutdown.is_stopping());
        sleep(ms(20)).await;
        assert!(!shutdown.token().is_cancelled());
        assert_eq!(requests.run(async {}).await, Ok(()));
        shutdown.on_close("opened late", async || {}).unwrap();

        shutdown.token().cancel();
        let report = shutdown.run().await;
        let names: Vec<_> = report.steps().iter().map(|step| &step.name).collect();
        assert_eq!(names, ["opened late", "requests"]);
        assert!(report.is_clean(), "{report}");
    });
}

#[tokio::test(start_paused = true)]
async fn the_lame_duck_passes_once_whoever_calls_run_or_gives_up() {
    let (shutdown, start) = (with_lame_duck(secs(5)), Instant::now());
    shutdown.on_close("cache", || sleep(secs(1))).unwrap();
    for _ in 0..2 {
        assert!(timeout(secs(2), shutdown.run()).await.is_err());
    }
    shutdown.token().cancelled().await;
    assert_eq!(start.elapsed(), secs(5));
    assert!(shutdown.on_close("too late", async || {}).is_err());

    let report = shutdown.run().await;
    assert_eq!(start.elapsed(), secs(6));
    assert_eq!((report.lame_duck(), report.elapsed()), (secs(5), secs(6)));
    let total = "6.000s in all, with 5.000s of lame duck";
    assert!(report.to_string().ends_with(total), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_token_that_was_cancelled_first_skips_the_lame_duck() {
    let (shutdown, start) = (with_lame_duck(secs(5)), Instant::now());
    shutdown.token().cancel();
    assert!(shutdown.is_stopping());
    assert_eq!(shutdown.run().await.lame_duck(), Duration::ZERO);
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[test]
fn with_no_lame_duck_the_first_poll_fires_the_token() {
    on_both_runtimes!(async {
        let shutdown = Shutdown::new();
        let _ = shutdown.run().now_or_never();
        assert!(shutdown.is_stopping() && shutdown.token().is_cancelled());
    });
}

#[test]
fn another_runtime_waits_out_only_the_rest_of_the_lame_duck() {
    let paused = || {
        let mut builder = Builder::new_current_thread();
        builder.enable_all().start_paused(true).build().unwrap()
    };
    let shutdown = with_lame_duck(secs(500));
    paused().block_on(async {
        let _run = waiting(shutdown.run());
        sleep(secs(1)).await;
    });
    paused().block_on(async {
        sleep(secs(300)).await;
        assert!(!shutdown.token().is_cancelled());
        timeout(secs(201), shutdown.run()).await.unwrap();
    });
}

#[test]
fn the_token_has_fired_when_run_returns_on_a_runtime_that_has_stopped() {
    for runtime in [current_thread, multi_thread] {
        let (shutdown, stopped) = (with_lame_duck(secs(5)), runtime().handle().clone());
        stopped.block_on(shutdown.run());
        assert!(shutdown.token().is_cancelled());
    }
}

#[test]
#[should_panic(expected = "`lame_duck` (25s) must be less than `timeout` (25s)")]
fn a_lame_duck_that_leaves_no_time_for_the_steps_panics() {
    Shutdown::builder().lame_duck(secs(25)).build();
}

#[tokio::test(start_paused = true)]
async fn the_total_holds_and_every_step_gets_time_whatever_hangs() {
    let own_times = [None, Some(ms(50)), Some(secs(8)), Some(Duration::MAX)];
    for (lame_duck, steps) in [(0, 3), (0, 30), (5, 4), (20, 9)] {
        for shift in 0..own_times.len() {
            let shutdown = Shutdown::builder().lame_duck(secs(lame_duck)).build();
            for own in own_times.iter().cycle().skip(shift).take(steps) {
                hangs(&shutdown, *own);
            }
            let start = Instant::now();
            let report = shutdown.run().await;
            // Tokio's timer rounds each wait up to a millisecond.
            assert!(start.elapsed() <= secs(25) + ms(steps as u64), "{report}");
            assert!(
                times(&report).iter().all(|&time| time >= ms(50)),
                "{report}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn idle_steps_do_not_take_the_time_of_a_slow_request() {
    let (shutdown, requests) = (with_only_a_total(), Limiter::new(1, 0));
    for _ in 0..7 {
        shutdown.on_close("idle", async || {}).unwrap();
    }
    shutdown.register("requests", requests.clone()).unwrap();
    let request = requests.submit(sleep(secs(15)));
    let report = shutdown.run().await;
    assert_eq!(request.await, Ok(()), "{report}");
}

#[tokio::test(start_paused = true)]
async fn a_steps_own_time_may_be_longer_or_shorter_and_is_for_it_alone() {
    let shutdown = Shutdown::builder().timeout(secs(100)).build();
    for own in [Some(secs(2)), None, Some(secs(30))] {
        hangs(&shutdown, own);
    }
    assert_eq!(times(&shutdown.run().await), [30, 10, 2].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_steps_own_time_is_kept_back_up_to_half_of_the_total() {
    for (own, left_for_the_first) in [(secs(8), ms(16_600)), (Duration::MAX, ms(12_300))] {
        let shutdown = with_only_a_total();
        let flush = shutdown.on_close_with_timeout("flush", own, || sleep(ms(7_999)));
        flush.unwrap();
        shutdown.on_close("hangs", pending::<()>).unwrap();
        let report = shutdown.run().await;
        assert_eq!(times(&report), [left_for_the_first, ms(7_999)]);
    }
}

#[tokio::test(start_paused = true)]
async fn both_registrations_of_one_object_stand_for_its_step() {
    let (shutdown, requests) = (Shutdown::new(), Limiter::new(1, 0));
    shutdown.register("requests", requests.clone()).unwrap();
    shutdown.on_close("hangs", pending::<()>).unwrap();
    let again = shutdown.register_with_timeout("again", secs(14), requests.clone());
    again.unwrap();
    let request = requests.submit(sleep(secs(22)));

    let report = shutdown.run().await;
    assert_eq!(request.await, Ok(()), "{report}");
}
