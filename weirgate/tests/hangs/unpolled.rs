use std::pin::pin;

use futures::poll;
use weirgate::{Limiter, Rejected};

use crate::events::{on_both_flavours, until};

#[test]
fn a_slot_goes_past_a_waiter_that_is_not_polled_and_that_is_then_first_in_line() {
    on_both_flavours(async || {
        for key in [None, Some("tenant")] {
            let limiter = Limiter::new(1, 4);
            let request = key.map_or(limiter.request(), |key| limiter.request().key(key));
            let permit = limiter.try_acquire().unwrap();
            let mut kept = pin!(request.run(async { "kept" }));
            assert!(poll!(&mut kept).is_pending());
            drop(permit);

            let passer = request.acquire().await.unwrap();
            let mut later = pin!(request.acquire());
            assert!(poll!(&mut later).is_pending() && poll!(&mut kept).is_pending());
            drop(passer);
            assert!(poll!(&mut later).is_pending());
            assert_eq!(kept.await, Ok("kept"));
            drop(later.await.unwrap());
            let stats = limiter.stats();
            assert_eq!(
                (stats.active, stats.totals.completed, stats.totals.withdrawn),
                (0, 4, 0)
            );
        }
    });
}

#[test]
fn a_waiter_whose_slot_was_taken_back_is_counted_once_however_it_ends() {
    on_both_flavours(async || {
        let limiter = Limiter::new(2, 4);
        let permits = [limiter.try_acquire(), limiter.try_acquire()];
        let (mut dropped, mut closed) = (Box::pin(limiter.acquire()), Box::pin(limiter.acquire()));
        assert!(poll!(&mut dropped).is_pending() && poll!(&mut closed).is_pending());
        drop(permits);
        until(|| limiter.stats().active == 0).await;

        drop(dropped);
        limiter.close();
        assert_eq!(closed.await.unwrap_err(), Rejected::Cancelled);
        let totals = limiter.stats().totals;
        assert_eq!(
            (totals.withdrawn, totals.cancelled, totals.completed),
            (1, 1, 2)
        );
    });
}
