use std::future::pending;
use std::time::Duration;

use tokio::select;
use tracing::{Instrument, info_span};
use weirgate::{Limiter, Rejected};

use crate::events::{events, listen, named, site, sleep, until};

fn quick(name: &str, limit: usize, queue: usize) -> Limiter {
    listen();
    let limiter = Limiter::builder(limit, queue).name(name);
    limiter.stall_after(Duration::from_millis(300)).build()
}

#[tokio::test]
async fn leaked_permits_are_named_once_while_callers_time_out_or_are_refused() {
    for (name, queue) in [("leaked, timing out", 8), ("leaked, refusing", 0)] {
        let limiter = quick(name, 2, queue);
        let (permits, line) = ([(); 2].map(|()| limiter.try_acquire().unwrap()), line!());
        std::mem::forget(permits);
        let call = || {
            limiter
                .request()
                .max_wait(Duration::from_millis(5))
                .run(async {})
        };
        while events("WARN", name).is_empty() {
            assert!(matches!(
                call().await,
                Err(Rejected::TimedOut | Rejected::Full)
            ));
            sleep(120).await;
        }
        let [warning] = &events("WARN", name)[..] else {
            panic!("not one warning")
        };
        assert!(
            warning.contains(&format!("2 x permit ({})", site(line))),
            "{warning}"
        );
    }
}

#[tokio::test]
async fn a_warning_says_what_the_holders_wait_for_and_is_repeated() {
    let (db, payments) = (quick("stalled db", 1, 8), named("hung payments", 1, 8));
    let _hung = payments.submit(pending::<()>());
    let (holder, line) = (db.run(payments.run(async {})), line!());
    select! {
        biased;
        _ = holder.instrument(info_span!("checkout")) => unreachable!(),
        _ = db.acquire() => unreachable!(),
        () = until(|| events("WARN", "stalled db").len() == 2) => {}
    }
    let warning = &events("WARN", "stalled db")[0];
    assert!(
        warning.contains(&format!("run ({})", site(line))),
        "{warning}"
    );
    assert!(
        warning.contains(r#"in span checkout; waiting for limiter "hung payments""#),
        "{warning}"
    );
}

#[tokio::test]
async fn long_work_with_no_callers_and_a_pause_are_no_stalls() {
    let (alone, paused) = (quick("alone", 1, 8), quick("paused", 2, 8));
    let _held = [alone.try_acquire(), paused.try_acquire()];
    paused.set_limit(0);
    let _queued = paused.submit(async {});
    sleep(900).await;
    assert_eq!(
        [events("WARN", "alone"), events("WARN", "paused")].concat(),
        [""; 0]
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_runs_out_of_time_names_what_is_left() {
    let (late, clean) = (named("late drain", 2, 0), named("clean drain", 2, 0));
    let (_job, line) = (late.submit(pending::<()>()), line!());
    let _quick = clean.submit(sleep(10));
    tokio::join!(
        late.shutdown(Duration::from_secs(1)),
        clean.shutdown(Duration::from_secs(1))
    );
    let [warning] = &events("WARN", "late drain")[..] else {
        panic!("not one warning")
    };
    assert!(
        warning.contains(&format!("task ({})", site(line))),
        "{warning}"
    );
    assert_eq!(events("WARN", "clean drain"), [""; 0]);
}
