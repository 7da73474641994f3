//! The tests share the process's recorder, so each has names of its own.

use std::future::pending;
use std::sync::LazyLock;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::time::sleep;
use weirgate::{Limiter, Shutdown, TaskGroup};

use crate::support::{ms, multi_thread, on_paused_clock, run_guarded, waiting};

static PROMETHEUS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

fn named(name: &str, limit: usize, queue: usize) -> Limiter {
    LazyLock::force(&PROMETHEUS);
    Limiter::builder(limit, queue).name(name).build()
}

#[track_caller]
fn assert_scraped(expected: &str) {
    let page = PROMETHEUS.render();
    for line in expected.lines().map(str::trim) {
        let line = format!("weirgate_{line}");
        assert!(page.lines().any(|l| l == line), "no {line} in\n{page}");
    }
}

#[test]
fn levels_and_waits_are_reported_as_they_change() {
    on_paused_clock(async {
        let limiter = named("levels", 3, 4);
        let held = limiter.request().weight(3).acquire().await.unwrap();
        let next = waiting(limiter.acquire());
        assert_scraped(
            r#"limit{limiter="levels"} 3
            active{limiter="levels"} 3
            queued{limiter="levels"} 1"#,
        );
        sleep(ms(250)).await;
        drop(held);
        let _next = next.output();
        assert_scraped(
            r#"active{limiter="levels"} 1
            queued{limiter="levels"} 0
            wait_seconds_count{limiter="levels"} 2
            wait_seconds_sum{limiter="levels"} 0.25"#,
        );
    });
}

#[test]
fn each_ending_and_each_refusal_is_counted() {
    on_paused_clock(async {
        let limiter = named("fates", 1, 1);
        _ = limiter.run(async {}).await;
        _ = limiter.try_run(async { Err::<(), ()>(()) }).await;
        _ = limiter.submit(async { panic!("on purpose") }).await;
        let running = limiter.submit(pending::<()>());
        drop(waiting(limiter.acquire()));
        _ = limiter.request().max_wait(ms(1)).acquire().await;
        let _queued = waiting(limiter.acquire());
        _ = limiter.acquire().await;
        limiter.close();
        _ = limiter.acquire().await;
        _ = running.cancel().await;
        limiter.idle().await;

        for outcome in ["completed", "failed", "panicked", "aborted"] {
            let labels = format!(r#"limiter="fates",outcome="{outcome}""#);
            assert_scraped(&format!("ended_total{{{labels}}} 1"));
        }
        for reason in ["full", "closed", "cancelled", "timed_out", "withdrawn"] {
            let labels = format!(r#"limiter="fates",reason="{reason}""#);
            assert_scraped(&format!("refused_total{{{labels}}} 1"));
        }
    });
}

#[test]
fn limiters_that_share_a_name_add_up_until_they_are_dropped() {
    let (_small, large) = (named("shared", 2, 0), named("shared", usize::MAX, 0));
    large.set_limit(5);
    assert_scraped(r#"limit{limiter="shared"} 7"#);
    drop(large);
    assert_scraped(r#"limit{limiter="shared"} 2"#);
}

#[test]
fn any_text_is_a_name() {
    let _limiters = ["", "a\"} 9\nb{c=\\ü 水"].map(|name| named(name, 6, 0));
    assert_scraped(
        r#"limit{limiter=""} 6
        limit{limiter="a\"} 9\nb{c=\\ü 水"} 6"#,
    );
}

#[test]
fn figures_from_many_threads_add_up() {
    run_guarded("multi-thread", multi_thread, async {
        let limiter = named("threads", 2, 8);
        let callers = (0..8).map(|key| {
            let limiter = limiter.clone();
            tokio::spawn(async move {
                for _ in 0..250 {
                    let work = tokio::task::yield_now();
                    limiter.request().key(key).run(work).await.unwrap();
                }
            })
        });
        futures::future::try_join_all(callers).await.unwrap();
        assert_scraped(
            r#"active{limiter="threads"} 0
            queued{limiter="threads"} 0
            wait_seconds_count{limiter="threads"} 2000
            ended_total{limiter="threads",outcome="completed"} 2000"#,
        );
    });
}

#[test]
fn a_shutdown_reports_each_step_and_phase_once() {
    on_paused_clock(async {
        let limiter = named("drained", 1, 0);
        let _job = limiter.submit(sleep(ms(500)));
        let shutdown = Shutdown::builder().step_timeout(ms(4_000)).build();
        shutdown.on_close("stuck", pending::<()>).unwrap();
        shutdown.register("db", limiter).unwrap();
        shutdown.register("feeds", TaskGroup::new()).unwrap();
        tokio::join!(shutdown.run(), shutdown.run());
        assert_scraped(
            r#"shutdown_steps_total{step="db",outcome="closed"} 1
            shutdown_steps_total{step="stuck",outcome="timed_out"} 1
            shutdown_step_seconds_count{step="feeds",phase="producer_stop"} 1
            shutdown_step_seconds_sum{step="db",phase="drain"} 0.5
            shutdown_step_seconds_count{step="db",phase="queue_cancel"} 1
            shutdown_step_seconds_sum{step="stuck",phase="close"} 4
            shutdown_seconds_sum{limiter="drained",phase="drain"} 0.5"#,
        );
    });
}
