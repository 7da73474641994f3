//! Series under an exporter that drops the idle ones. Each test has a recorder of its own.

use std::future::pending;
use std::thread::{self, sleep};

use metrics::set_default_local_recorder;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use metrics_util::MetricKindMask;
use weirgate::{Limiter, RetryBudget, Subject, TaskGroup};

use crate::support::{ms, waiting};

fn exporter(mask: MetricKindMask, timeout: u64) -> PrometheusRecorder {
    let builder = PrometheusBuilder::new().idle_timeout(mask, Some(ms(timeout)));
    builder.build_recorder()
}

fn named(limit: usize) -> Limiter {
    Limiter::builder(limit, 4).name("db").build()
}

fn idle_until_dropped(recorder: &PrometheusRecorder) {
    let mut pages = (0..1_000).map(|_| {
        sleep(ms(20));
        recorder.handle().render()
    });
    assert!(pages.any(|page| !page.contains("weirgate_")));
}

#[track_caller]
fn assert_scraped(recorder: &PrometheusRecorder, expected: &str) {
    crate::metrics::assert_on_page(&recorder.handle().render(), expected);
}

#[test]
fn the_next_use_brings_back_the_true_sums_of_limiters_that_share_a_name() {
    let recorder = exporter(MetricKindMask::ALL, 200);
    let _local = set_default_local_recorder(&recorder);
    let (used, unused) = (named(2), named(5));
    let held = [&used, &unused].map(|it| it.try_acquire().unwrap());
    idle_until_dropped(&recorder);

    let _next = used.try_acquire().unwrap();
    drop(held);
    assert_scraped(
        &recorder,
        r#"limit{limiter="db"} 7
        active{limiter="db"} 1
        queued{limiter="db"} 0
        wait_seconds_count{limiter="db"} 1
        ended_total{limiter="db",outcome="completed"} 2"#,
    );

    idle_until_dropped(&recorder);
    let _third = named(10);
    drop(unused);
    assert_scraped(&recorder, r#"limit{limiter="db"} 12"#);
}

#[tokio::test(start_paused = true)]
async fn groups_subjects_and_budgets_come_back_too() {
    let recorder = exporter(MetricKindMask::ALL, 200);
    let _local = set_default_local_recorder(&recorder);
    let group = TaskGroup::builder().name("a").build();
    let subject = Subject::<u32>::builder(8).name("a").build();
    let budget = RetryBudget::builder(0.0, 3).name("a").build();
    let _first = (group.spawn(pending::<()>()), subject.subscribe());
    idle_until_dropped(&recorder);

    let _second = group.spawn(pending::<()>());
    subject.try_emit(1).unwrap();
    let call = || async { Ok::<(), ()>(()) };
    _ = weirgate::hedge(ms(1_000), &budget, call).await;
    assert_scraped(
        &recorder,
        r#"group_active{group="a"} 2
        subject_capacity{subject="a"} 8
        subject_subscribers{subject="a"} 1
        subject_emitted_total{subject="a"} 1
        retry_budget_available{budget="a"} 3"#,
    );
}

#[test]
fn a_histogram_that_was_dropped_while_its_limiter_was_busy_loses_no_sample() {
    let recorder = exporter(MetricKindMask::HISTOGRAM, 200);
    let _local = set_default_local_recorder(&recorder);
    let limiter = named(1);
    while recorder.handle().render().contains("wait_seconds") {
        sleep(ms(10));
        limiter.set_limit(1);
    }
    let _permit = limiter.try_acquire().unwrap();
    assert_scraped(&recorder, r#"wait_seconds_count{limiter="db"} 1"#);
}

#[test]
fn the_gauges_of_a_subject_and_a_limiter_that_hang_stay() {
    let recorder = exporter(MetricKindMask::ALL, 1_000);
    let _local = set_default_local_recorder(&recorder);
    let subject = Subject::<u32>::builder(1).name("a").build();
    let _unread = subject.subscribe();
    subject.try_emit(1).unwrap();
    let _emit = waiting(subject.emit(2));
    let limiter = named(1);
    let _hung = (limiter.try_acquire(), waiting(limiter.acquire()));
    for _ in 0..15 {
        sleep(ms(100));
        assert_scraped(&recorder, r#"subject_waiting{subject="a"} 1"#);
        assert_scraped(&recorder, r#"queued{limiter="db"} 1"#);
    }
}

#[test]
fn a_limiter_keeps_to_the_local_recorder_that_it_was_built_under() {
    let [own, other] = [(); 2].map(|()| PrometheusBuilder::new().build_recorder());
    let limiter = metrics::with_local_recorder(&own, || named(2));
    let _local = set_default_local_recorder(&other);
    let _namesake = named(5);
    sleep(ms(150));
    let _here = limiter.try_acquire().unwrap();
    let _there = thread::scope(|it| it.spawn(|| limiter.try_acquire()).join().unwrap());
    assert_scraped(
        &own,
        r#"limit{limiter="db"} 2
        active{limiter="db"} 2
        wait_seconds_count{limiter="db"} 2"#,
    );
    assert_scraped(
        &other,
        r#"limit{limiter="db"} 5
        active{limiter="db"} 0"#,
    );
}
