//! Who gets which values, and how their streams end.

use std::cell::Cell;
use std::panic::catch_unwind;
use std::time::Duration;

use futures::stream::FusedStream;
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::time::advance;
use weirgate::{Closed, Emit, Reader, RecvError, Subject, Subscription, TryEmitError};

use crate::all;
use crate::support::{ms, on_both_runtimes, on_paused_clock, waiting};

#[test]
fn a_reader_gets_what_follows_its_subscription_and_the_first_ending() {
    on_both_runtimes!(async {
        let subject = Subject::publish(4);
        subject.emit(1).await.unwrap();
        let reader = subject.subscribe();
        subject.emit(2).await.unwrap();
        assert!(subject.complete());
        assert!(!subject.fail("late"));
        assert_eq!(subject.emit(3).await, Err(Closed(3)));
        assert_eq!(subject.try_emit(4), Err(TryEmitError::Closed(4)));
        let stats = subject.stats();
        assert_eq!((stats.emitted, stats.unheard, stats.closed), (2, 1, true));
        assert_eq!(subject.latest(), None);
        drop(subject);
        assert_eq!(all(reader).await, [Ok(2)]);
    });
}

#[test]
fn a_failure_follows_the_values_and_reaches_late_readers() {
    on_both_runtimes!(async {
        let subject = Subject::publish(4);
        let reader = subject.subscribe();
        subject.emit(7).await.unwrap();
        assert!(subject.fail("E"));
        assert!(!subject.complete());
        assert_eq!(all(reader).await, [Ok(7), Err(RecvError::Failed("E"))]);
        assert_eq!(
            all(subject.subscribe()).await,
            [Err(RecvError::Failed("E"))]
        );
    });
}

#[test]
fn a_late_reader_gets_the_latest_value_or_the_history_and_then_the_end() {
    on_both_runtimes!(async {
        let (behavior, replay) = (Subject::<_>::behavior(0, 1), Subject::<_>::replay(3, 1));
        assert_eq!((behavior.latest(), replay.latest()), (Some(0), None));
        for subject in [&behavior, &replay] {
            for value in 1..=5 {
                subject.emit(value).await.unwrap();
            }
            subject.complete();
            assert_eq!(subject.latest(), Some(5));
        }
        assert_eq!(all(behavior.subscribe()).await, [Ok(5)]);
        assert_eq!(all(replay.subscribe()).await, [3, 4, 5].map(Ok));
    });
}

#[test]
fn a_value_leaves_the_history_at_its_max_age_and_still_reaches_earlier_readers() {
    on_paused_clock(async {
        let subject = Subject::<_>::builder(4).replay(4).max_age(ms(100)).build();
        let early = subject.subscribe();
        subject.emit('a').await.unwrap();
        advance(ms(60)).await;
        subject.emit('b').await.unwrap();
        advance(ms(40)).await;
        let late = subject.subscribe();
        advance(ms(60)).await;
        assert_eq!(subject.latest(), None);
        subject.complete();
        assert_eq!(all(late).await, [Ok('b')]);
        assert_eq!(all(early).await, [Ok('a'), Ok('b')]);
    });
}

#[test]
fn a_producer_that_panics_abandons_the_subject_though_a_reader_handle_is_held() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(4);
        let handle = subject.reader();
        let reader = handle.clone().subscribe();
        let producer = tokio::spawn(async move {
            subject.emit(1).await.unwrap();
            panic!("the producer broke");
        });
        assert_eq!(all(reader).await, [Ok(1), Err(RecvError::Abandoned)]);
        assert_eq!(all(handle.subscribe()).await, [Err(RecvError::Abandoned)]);
        assert!(producer.await.is_err());
    });
}

#[test]
fn only_the_last_producer_abandons_the_subject() {
    let subject = Subject::<u32>::publish(1);
    let (other, mut reader) = (subject.clone(), subject.subscribe());
    let next = waiting(reader.next());
    drop(subject);
    assert!(!next.is_woken());
    drop(other);
    assert_eq!(next.output(), Some(Err(RecvError::Abandoned)));
}

#[test]
fn many_producers_give_one_order_to_all_readers() {
    on_both_runtimes!(async {
        for capacity in [1, 3, 1000] {
            let subject = Subject::<(usize, usize)>::publish(capacity);
            let readers = [(); 3].map(|()| tokio::spawn(subject.subscribe().try_collect()));
            let producers = [0, 1, 2, 3].map(|id| {
                let subject = subject.clone();
                tokio::spawn(async move {
                    for n in 0..1000 {
                        subject.emit((id, n)).await.unwrap();
                    }
                })
            });
            futures::future::try_join_all(producers).await.unwrap();
            subject.complete();
            let seen: Vec<Result<Vec<_>, _>> =
                futures::future::try_join_all(readers).await.unwrap();
            assert!(seen.iter().all(|order| *order == seen[0]));
            for id in 0..4 {
                let own = seen[0].iter().flatten().filter(|value| value.0 == id);
                assert!(own.map(|value| value.1).eq(0..1000));
            }
        }
    });
}

#[test]
fn a_wait_for_subscribers_ends_at_the_count_or_at_the_end() {
    let subject = Subject::<u32>::publish(1);
    let mut two = waiting(subject.wait_for_subscribers(2));
    let mut three = waiting(subject.wait_for_subscribers(3));
    let _first = subject.subscribe();
    assert!(two.poll().is_pending());
    let _second = subject.reader().subscribe();
    assert!(two.output());
    assert_eq!(subject.subscriber_count(), 2);
    assert!(three.poll().is_pending());
    subject.complete();
    assert!(!three.output());
}

#[test]
fn a_subscription_is_fused_and_its_size_hint_is_true() {
    on_both_runtimes!(async {
        let subject = Subject::behavior(1, 1);
        let mut reader = subject.subscribe();
        subject.fail("E");
        assert_eq!(reader.size_hint(), (1, None));
        assert_eq!(reader.next().await, Some(Ok(1)));
        assert!(!reader.is_terminated());
        assert_eq!(reader.next().await, Some(Err(RecvError::Failed("E"))));
        assert_eq!((reader.next().await, reader.next().await), (None, None));
        assert!(reader.is_terminated());
        assert_eq!(reader.size_hint(), (0, Some(0)));
        assert_eq!(subject.subscriber_count(), 0);
    });
}

#[test]
fn the_largest_bounds_work() {
    on_both_runtimes!(async {
        let huge = || {
            let builder = Subject::<()>::builder(usize::MAX);
            builder.replay(usize::MAX).max_age(Duration::MAX)
        };
        for subject in [huge().build(), huge().lossy().build()] {
            let early = subject.subscribe();
            for _ in 0..1000 {
                subject.try_emit(()).unwrap();
            }
            subject.complete();
            assert_eq!(subject.stats().capacity, usize::MAX);
            assert_eq!(all(early).await, [const { Ok(()) }; 1000]);
            assert_eq!(all(subject.subscribe()).await.len(), 1000);
        }
    });
}

#[test]
fn a_senseless_argument_panics_and_is_named() {
    type Make = fn() -> Subject<u32>;
    let cases: [(Make, _); 5] = [
        (|| Subject::publish(0), "capacity"),
        (|| Subject::behavior(1, 0), "capacity"),
        (|| Subject::replay(1, 0), "capacity"),
        (|| Subject::replay(0, 1), "count"),
        (|| Subject::builder(1).max_age(ms(1)).build(), "max_age"),
    ];
    for (make, name) in cases {
        let panic = catch_unwind(make).unwrap_err();
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap();
        assert!(text.contains(name), "{text}");
    }
}

#[test]
fn the_handles_cross_threads_with_values_that_are_only_send() {
    fn assert_portable<T: Send + Sync + Unpin>() {}
    assert_portable::<Subject<Cell<u8>, Cell<u8>>>();
    assert_portable::<Reader<Cell<u8>, Cell<u8>>>();
    fn assert_send<T: Send + Unpin>() {}
    assert_send::<Subscription<Cell<u8>, Cell<u8>>>();
    assert_send::<Emit<'_, Cell<u8>, Cell<u8>>>();
}
