//! A `Deferred` where a task would do.

use std::future::pending;

use tokio::sync::oneshot;
use weirgate::{Deferred, any, race};

use crate::support::*;

#[test]
fn a_deferred_can_be_awaited_by_value_and_by_reference() {
    on_both_runtimes!(async {
        let (send, value) = oneshot::channel();
        let deferred = Deferred::new(async { value.await.unwrap() });
        assert!(!deferred.is_finished());
        send.send(7).unwrap();
        until(|| deferred.is_finished()).await;
        assert_eq!((&deferred).await, Ok(7));
        assert_eq!(deferred.await, Ok(7));
    });
}

#[test]
fn any_starts_lazy_deferreds_and_hands_back_the_others() {
    on_both_runtimes!(async {
        let (send, value) = oneshot::channel();
        let slow = Deferred::lazy(async { value.await.unwrap() });
        let (index, first, others) = any([slow, Deferred::lazy(async { 1 })]).await;
        assert_eq!((index, first), (1, Ok(1)));
        send.send(2).unwrap();
        assert_eq!(race(others).await, Ok(2));
    });
}

#[test]
fn race_drops_a_losing_deferred_unless_it_has_a_clone() {
    on_both_runtimes!(async {
        let (lost, kept) = (Probe::default(), Probe::default());
        let clone = Deferred::new(kept.watch(pending()));
        let all = [
            Deferred::new(lost.watch(pending())),
            clone.clone(),
            Deferred::new(async { 7 }),
        ];
        assert_eq!(race(all).await, Ok(7));
        assert!(lost.was_dropped() && !kept.was_dropped() && !clone.is_finished());
    });
}
