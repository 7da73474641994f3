//! A child of a limited scope lends its slot while another thread frees one.

use std::future::pending;

use futures::FutureExt;
use loom::future::block_on;
use weirgate::scope;

use crate::model;

#[test]
fn a_child_that_is_lent_a_slot_as_another_is_freed_takes_only_one() {
    model(|| {
        let done = scope(async |s| {
            s.spawn(async { Ok(()) });
            let inner = s.clone();
            let lender = s.fork(async move { Ok(inner.fork(async { Ok(7) }).await) });
            let value = lender.await;

            // There are still exactly two slots.
            let first = s.fork(pending::<Result<(), ()>>());
            s.ready().await;
            let second = s.fork(pending::<Result<(), ()>>());
            assert_eq!(s.ready().now_or_never(), None);
            first.cancel();
            second.cancel();
            Ok::<_, ()>(value)
        });
        assert_eq!(block_on(done.limit(2)), Ok(7));
    });
}

#[test]
fn a_lender_whose_borrower_is_ending_lends_again() {
    model(|| {
        let done = scope(async |s| {
            let inner = s.clone();
            let lender = s.fork(async move {
                // One poll lends the slot, and the child keeps it without its handle.
                inner.spawn(async { Ok(()) }).now_or_never();
                Ok(inner.fork(async { Ok(7) }).await)
            });
            Ok::<_, ()>(lender.await)
        });
        assert_eq!(block_on(done.limit(1)), Ok(7));
    });
}

#[test]
fn a_release_reaches_a_body_that_is_starting_to_wait_for_room() {
    model(|| {
        let done = scope(async |s| {
            s.spawn(async { Ok(()) });
            s.ready().await;
            Ok::<_, ()>(())
        });
        assert_eq!(block_on(done.limit(1)), Ok(()));
    });
}
