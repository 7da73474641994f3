//! A worker lingers after its job, and either takes the next one or leaves.

use std::sync::Arc;

use loom::future::block_on;
use weirgate::Limiter;

use crate::{assert_load, model};

#[test]
fn a_job_submitted_as_a_lingering_worker_leaves_always_runs() {
    model(|| {
        let limiter = Limiter::new(1, 0);
        assert_eq!(block_on(limiter.submit(async { 'a' })), Ok('a'));

        assert_eq!(block_on(limiter.submit(async { 'b' })), Ok('b'));
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.completed, 2);
    });
}

#[test]
fn a_job_cancelled_on_its_way_to_a_lingering_worker_is_dropped() {
    model(|| {
        let limiter = Limiter::new(1, 0);
        assert_eq!(block_on(limiter.submit(async {})), Ok(()));
        let owned = Arc::new(());
        let held = owned.clone();

        let task = limiter.submit(async move {
            let _held = held;
            std::future::pending::<()>().await;
        });
        assert_eq!(block_on(task.cancel()), None);
        assert_eq!(Arc::strong_count(&owned), 1);
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.aborted, 1);
    });
}

/// Under a model the first launch brings a recruiter, so the second job can wait in the line, and the
/// third in the lobby behind it.
#[test]
fn a_job_that_arrives_as_the_recruiter_leaves_always_runs() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(|| {
        let limiter = Limiter::new(3, 0);
        loom::stop_exploring();
        let (first, second) = (limiter.submit(async { 1 }), limiter.submit(async { 2 }));
        // Five threads have too many orders to try them all from start to end.
        loom::explore();
        let third = limiter.submit(async { 3 });
        loom::stop_exploring();
        assert_eq!([first, second, third].map(block_on), [Ok(1), Ok(2), Ok(3)]);
    });
}
