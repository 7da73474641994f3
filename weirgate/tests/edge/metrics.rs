//! The tests share the process's recorder, so each has names of its own.

use std::future::pending;
use std::sync::LazyLock;

use futures::StreamExt;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::time::sleep;
use weirgate::{Breaker, Limiter, Pool, Rate, RetryBudget, Shutdown, Subject, TaskGroup};

use crate::support::{ms, multi_thread, on_paused_clock, run_guarded, waiting};

static PROMETHEUS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

fn named(name: &str, limit: usize, queue: usize) -> Limiter {
    LazyLock::force(&PROMETHEUS);
    Limiter::builder(limit, queue).name(name).build()
}

#[track_caller]
fn assert_scraped(expected: &str) {
    assert_on_page(&PROMETHEUS.render(), expected);
}

#[track_caller]
pub fn assert_on_page(page: &str, expected: &str) {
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

#[test]
fn a_pool_is_told_apart_from_a_limiter_of_the_same_name() {
    run_guarded("multi-thread", multi_thread, async {
        let _limiter = named("files", 7, 0);
        let pool = Pool::blocking_builder(2, 0).name("files").build();
        pool.run(|| ()).await.unwrap();
        pool.shutdown(ms(20_000)).await;
        assert_scraped(
            r#"limit{limiter="files"} 7
            pool_limit{pool="files"} 2
            pool_wait_seconds_count{pool="files"} 1
            pool_shutdown_seconds_count{pool="files",phase="drain"} 1"#,
        );
    });
}

#[test]
fn a_group_reports_its_tasks_even_after_it_is_dropped() {
    on_paused_clock(async {
        LazyLock::force(&PROMETHEUS);
        let group = TaskGroup::builder().name("workers").build();
        _ = group.spawn(async {}).await;
        _ = group.try_spawn(async { Err::<(), _>("no") }).await;
        _ = group.spawn(async { panic!("on purpose") }).await;
        let running = group.spawn(pending::<()>());
        group.close();
        _ = group.spawn(async {}).await;
        assert_scraped(r#"group_active{group="workers"} 1"#);
        drop(group);
        _ = running.await;
        assert_scraped(
            r#"group_active{group="workers"} 0
            group_refused_total{group="workers",reason="closed"} 1"#,
        );
        for outcome in ["completed", "failed", "panicked", "aborted"] {
            let labels = format!(r#"group="workers",outcome="{outcome}""#);
            assert_scraped(&format!("group_ended_total{{{labels}}} 1"));
        }
    });
}

#[test]
fn a_subject_reports_its_backlog_and_its_losses() {
    on_paused_clock(async {
        LazyLock::force(&PROMETHEUS);
        let subject = Subject::<u32>::builder(2).name("prices").build();
        subject.try_emit(0).unwrap();
        let mut readers = Vec::from_iter((0..40).map(|_| subject.subscribe()));
        (1..3).for_each(|value| subject.try_emit(value).unwrap());
        let emit = waiting(subject.emit(3));
        assert_scraped(
            r#"subject_capacity{subject="prices"} 2
            subject_buffered{subject="prices"} 2
            subject_subscribers{subject="prices"} 40
            subject_waiting{subject="prices"} 1
            subject_emitted_total{subject="prices"} 3
            subject_unheard_total{subject="prices"} 1"#,
        );
        drop(emit);
        for reader in &mut readers {
            _ = tokio::time::timeout(ms(1), reader.count()).await;
        }
        assert_scraped(
            r#"subject_buffered{subject="prices"} 0
            subject_waiting{subject="prices"} 0"#,
        );
        drop((subject, readers));
        assert_scraped(r#"subject_capacity{subject="prices"} 0"#);

        let lossy = Subject::<u32>::builder(2).name("lossy").lossy().build();
        let mut reader = lossy.subscribe();
        (0..5).for_each(|value| lossy.try_emit(value).unwrap());
        reader.next().await;
        assert_scraped(r#"subject_lagged_total{subject="lossy"} 3"#);
    });
}

#[test]
fn stalls_are_counted_and_so_is_the_time_that_a_slot_was_held() {
    LazyLock::force(&PROMETHEUS);
    let warnings = crate::warnings::Warnings::listen();
    let builder = Subject::<u32>::builder(1).name("stuck");
    let subject = builder.stall_after(ms(10)).build();
    let _unread = subject.subscribe();
    subject.try_emit(1).unwrap();
    let builder = Limiter::builder(1, 1).name("stuck");
    let limiter = builder.stall_after(ms(10)).build();
    let held = limiter.try_acquire().unwrap();
    let waits = (waiting(subject.emit(2)), waiting(limiter.acquire()));
    while !warnings.next().contains("subject=") {}
    while !warnings.next().contains("limiter=") {}
    drop((waits, held));

    let page = PROMETHEUS.render();
    for series in [
        r#"weirgate_subject_stalls_total{subject="stuck"} "#,
        r#"weirgate_stalls_total{limiter="stuck"} "#,
        r#"weirgate_hold_seconds_sum{limiter="stuck"} "#,
    ] {
        let value = page.lines().find_map(|line| line.strip_prefix(series));
        assert!(value.unwrap().parse::<f64>().unwrap() > 0.0, "{series}");
    }
}

#[test]
fn a_retry_budget_reports_what_it_has_pays_and_denies() {
    LazyLock::force(&PROMETHEUS);
    let budget = RetryBudget::builder(0.5, 2).name("payments").build();
    assert_scraped(r#"retry_budget_available{budget="payments"} 2"#);
    (0..3).for_each(|_| _ = budget.try_spend());
    (0..3).for_each(|_| budget.count_first_try());
    assert_scraped(
        r#"retry_budget_available{budget="payments"} 1
        retry_budget_spent_total{budget="payments"} 2
        retry_budget_denied_total{budget="payments"} 1"#,
    );
    drop(budget);
    assert_scraped(r#"retry_budget_available{budget="payments"} 0"#);
}

#[tokio::test(start_paused = true)]
async fn every_series_has_help_and_a_unit_that_leaves_its_name_alone() {
    let recorder = PrometheusBuilder::new().with_recommended_naming(true);
    let recorder = recorder.build_recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let _named = (
        Pool::blocking_builder(1, 0).name("a").build(),
        TaskGroup::builder().name("a").build(),
        Subject::<u32>::builder(1).name("a").build(),
        RetryBudget::builder(0.1, 1).name("a").build(),
    );
    let shutdown = Shutdown::builder().build();
    let limiter = Limiter::builder(1, 0).name("a").build();
    limiter.shutdown(ms(1)).await;
    shutdown.register("db", limiter).unwrap();
    shutdown.run().await;
    let page = recorder.handle().render();
    let manual = include_str!("../../../docs/metrics.md");
    let series = page.lines().filter_map(|it| it.strip_prefix("# TYPE "));
    let series = Vec::from_iter(series.filter_map(|it| it.split(' ').next()));
    assert_eq!(series.len(), 37, "{page}");
    for name in series {
        assert!(page.contains(&format!("# HELP {name} ")), "{name}");
        let documented = format!("`{}`", name.replace("_pool", ""));
        assert!(manual.contains(&documented), "{name}");
    }
}

#[test]
fn throttling_and_an_open_breaker_are_shown_while_they_last_and_their_refusals_counted() {
    on_paused_clock(async {
        LazyLock::force(&PROMETHEUS);
        let limiter = Limiter::builder(4, 1).name("quotas");
        let limiter = limiter.breaker(Breaker::new().failures(1.0, 1).open_for(ms(5_000)));
        let limiter = limiter.rate(Rate::per_second(1)).build();
        let assert_gauges = |throttled: u8, open: u8| {
            assert_scraped(&format!(r#"throttled{{limiter="quotas"}} {throttled}"#));
            assert_scraped(&format!(r#"breaker_open{{limiter="quotas"}} {open}"#));
        };
        drop(limiter.try_acquire().unwrap());
        let next = waiting(limiter.acquire());
        _ = limiter.acquire().await;
        assert_gauges(1, 0);
        sleep(ms(1_001)).await;
        assert_gauges(0, 0);
        let (permit, _queued) = (next.output().unwrap(), waiting(limiter.acquire()));
        permit.fail();
        _ = limiter.acquire().await;
        assert_gauges(0, 1);
        assert_scraped(
            r#"refused_total{limiter="quotas",reason="throttled"} 1
            refused_total{limiter="quotas",reason="open"} 2"#,
        );
        sleep(ms(5_000)).await;
        let trial = limiter.try_acquire().unwrap();
        assert_gauges(0, 1);
        drop(trial);
        assert_gauges(0, 0);
    });
}
