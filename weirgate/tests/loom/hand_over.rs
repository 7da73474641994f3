//! A job ends, and its slot passes to the next one in the queue.

use std::sync::{Arc, Mutex};

use loom::future::block_on;
use weirgate::{Limiter, Rejected, Task, TaskError};

use crate::{assert_load, endless, meanwhile, model};

/// A limiter whose only slot has just gone to a job, with `next` queued behind that.
fn behind_a_job<T: Send + 'static>(
    next: impl Future<Output = T> + Send + 'static,
) -> (Limiter, Task<T>) {
    let limiter = Limiter::new(1, 2);
    let permit = limiter.try_acquire().unwrap();
    limiter.submit(async {}).detach();
    let next = limiter.submit(next);
    drop(permit);
    (limiter, next)
}

#[test]
fn a_newcomer_does_not_pass_the_job_that_is_taking_over_a_slot() {
    model(|| {
        let order = Arc::new(Mutex::new(String::new()));
        let note = |name| {
            let order = order.clone();
            async move { order.lock().unwrap().push(name) }
        };
        let (limiter, next) = behind_a_job(note('a'));

        let newcomer = limiter.submit(note('b'));
        assert_eq!((block_on(newcomer), block_on(next)), (Ok(()), Ok(())));
        assert_eq!(*order.lock().unwrap(), "ab");
        assert_load(&limiter, 0, 0);
    });
}

#[test]
fn close_against_a_hand_over_lets_the_job_run_or_refuses_it() {
    model(|| {
        let (limiter, next) = behind_a_job(async {});

        limiter.close();
        let outcome = block_on(next);
        block_on(limiter.idle());
        let totals = limiter.stats().totals;
        // The permit counts as completed too.
        let expected = match outcome {
            Ok(()) => (3, 0),
            Err(TaskError::Rejected(Rejected::Cancelled)) => (2, 1),
            Err(other) => panic!("{other}"),
        };
        assert_eq!((totals.completed, totals.cancelled), expected);
    });
}

#[test]
fn cancel_against_a_hand_over_drops_the_job_and_frees_the_slot() {
    model(|| {
        let (work, is_dropped) = endless();
        let (limiter, next) = behind_a_job(work);

        assert_eq!((block_on(next.cancel()), is_dropped()), (None, true));
        block_on(limiter.idle());
        let totals = limiter.stats().totals;
        assert_eq!(totals.withdrawn + totals.aborted, 1);
    });
}

#[test]
fn only_one_of_two_submitters_gets_the_last_place() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();

        let rival = meanwhile(&limiter, |limiter| limiter.submit(async {}));
        let tasks = [limiter.submit(async {}), rival.join().unwrap()];
        drop(permit);
        let outcomes = tasks.map(block_on);
        assert!(outcomes.contains(&Ok(())));
        assert!(outcomes.contains(&Err(Rejected::Full.into())));
        assert_load(&limiter, 0, 0);
    });
}
