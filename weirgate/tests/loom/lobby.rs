//! A submit that follows a queued one takes a place in the lobby, without the ledger's lock.
//!
//! Asking for `stats` empties the lobby, so the models do that last.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::future::block_on;
use weirgate::{Limiter, Rejected, TaskError};

use crate::{assert_load, meanwhile, model};

#[test]
fn a_job_that_enters_as_a_worker_empties_the_queue_runs_in_its_turn() {
    model(|| {
        let limiter = Limiter::new(1, 2);
        let turns = Arc::new(AtomicUsize::new(0));
        let [running, queued, entering] = [(); 3].map(|()| {
            let turns = turns.clone();
            limiter.submit(async move { turns.fetch_add(1, Relaxed) })
        });

        assert_eq!(block_on(entering), Ok(2));
        assert_eq!((block_on(running), block_on(queued)), (Ok(0), Ok(1)));
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.completed, 3);
    });
}

#[test]
fn close_strands_no_job_that_is_entering() {
    model(|| {
        let limiter = Limiter::new(1, 2);
        let _permit = limiter.try_acquire().unwrap();
        let queued = limiter.submit(async {});

        let closer = meanwhile(&limiter, |limiter| limiter.close());
        let entered = block_on(limiter.submit(async {}));
        closer.join().unwrap();
        assert_eq!(block_on(queued), Err(Rejected::Cancelled.into()));
        let totals = limiter.stats().totals;
        let expected = match entered {
            Err(TaskError::Rejected(Rejected::Cancelled)) => (2, 0),
            Err(TaskError::Rejected(Rejected::Closed)) => (1, 1),
            other => panic!("the job ended with {other:?}"),
        };
        assert_eq!((totals.cancelled, totals.closed), expected);
        assert_load(&limiter, 1, 0);
    });
}

#[test]
fn two_submitters_cannot_both_take_the_last_place() {
    model(|| {
        let limiter = Limiter::new(1, 2);
        let _permit = limiter.try_acquire().unwrap();
        let _queued = limiter.submit(async {});

        let rival = meanwhile(&limiter, |limiter| limiter.submit(async {}));
        let (ours, theirs) = (limiter.submit(async {}), rival.join().unwrap());
        assert_ne!(ours.is_finished(), theirs.is_finished());
        assert_load(&limiter, 1, 2);
        assert_eq!(limiter.stats().totals.full, 1);
    });
}
