//! A lossless subject holds its producers back.

use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, timeout};
use weirgate::{Closed, Subject, TryEmitError};

use crate::all;
use crate::support::{ms, on_both_runtimes, on_paused_clock, waiting};

#[test]
fn the_slowest_reader_sets_the_pace_and_all_readers_see_everything() {
    on_paused_clock(async {
        let (subject, start) = (Subject::<u32>::publish(1), Instant::now());
        let readers = [100, 400].map(|pause| {
            let slowly = move |item| sleep(ms(pause)).map(|()| item);
            tokio::spawn(subject.subscribe().then(slowly).collect::<Vec<_>>())
        });
        let mut times = Vec::new();
        for value in 0..=5 {
            subject.emit(value).await.unwrap();
            times.push(start.elapsed());
        }
        subject.complete();
        assert_eq!(times, [0, 0, 400, 800, 1200, 1600].map(ms));
        for reader in readers {
            assert_eq!(reader.await.unwrap(), [0, 1, 2, 3, 4, 5].map(Ok));
        }
    });
}

#[test]
fn a_cancelled_emit_reaches_nobody() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let (mut fast, slow) = (subject.subscribe(), subject.subscribe());
        subject.emit(0).await.unwrap();
        assert_eq!(fast.next().await, Some(Ok(0)));
        assert!(timeout(ms(0), subject.emit(1)).await.is_err());
        subject.complete();
        assert_eq!((all(fast).await, all(slow).await), (vec![], vec![Ok(0)]));
    });
}

#[test]
fn dropping_the_slow_reader_frees_the_producer() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let (mut fast, slow) = (subject.subscribe(), subject.subscribe());
        subject.emit(0).await.unwrap();
        let emit = waiting(subject.emit(1));
        assert_eq!(fast.next().await, Some(Ok(0)));
        assert!(!emit.is_woken());
        drop(slow);
        assert_eq!(emit.output(), Ok(()));
        assert_eq!(fast.next().await, Some(Ok(1)));
    });
}

#[test]
fn a_value_counts_against_the_capacity_until_next_returns_it_and_history_does_not() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::behavior(0, 3);
        let mut reader = subject.subscribe();
        for value in 1..=3 {
            subject.try_emit(value).unwrap();
        }
        assert_eq!(reader.next().await, Some(Ok(0)));
        for value in 4..10 {
            assert_eq!(subject.try_emit(value), Err(TryEmitError::Full(value)));
            assert_eq!(reader.next().await, Some(Ok(value - 3)));
            subject.try_emit(value).unwrap();
        }
    });
}

#[test]
fn producers_are_served_in_turn_and_one_that_leaves_passes_its_place_on() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let mut reader = subject.subscribe();
        subject.emit(0).await.unwrap();
        let [first, second, third] = [1, 2, 3].map(|value| waiting(subject.emit(value)));
        assert_eq!(reader.next().await, Some(Ok(0)));
        assert!(first.is_woken() && !second.is_woken());
        assert_eq!(subject.try_emit(9), Err(TryEmitError::Full(9)));
        drop(first);
        assert_eq!(second.output(), Ok(()));
        assert!(!third.is_woken());
        assert_eq!(reader.next().await, Some(Ok(2)));
        assert_eq!(third.output(), Ok(()));
    });
}

#[test]
fn the_end_gives_waiting_producers_their_values_back() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let reader = subject.subscribe();
        subject.emit(0).await.unwrap();
        let emits = [1, 2].map(|value| waiting(subject.emit(value)));
        subject.complete();
        assert_eq!(emits.map(|emit| emit.output()), [1, 2].map(Closed).map(Err));
        assert_eq!(all(reader).await, [Ok(0)]);
    });
}
