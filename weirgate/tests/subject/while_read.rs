//! Knowing that the readers have left, and running a source only until then.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Poll;

use fastrand::Rng;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::sleep;
use weirgate::{RecvError, Subject, TaskError, context, share_while_read, timeout};

use crate::all;
use crate::support::{Gauge, by_hand, ms, on_both_runtimes, on_paused_clock, until, waiting};

#[test]
fn unsubscribed_waits_for_the_last_reader_to_be_dropped_or_reach_the_end() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        subject.unsubscribed().await;
        let (dropped, read) = (subject.subscribe(), subject.subscribe());
        let mut unsubscribed = waiting(subject.unsubscribed());
        subject.emit(7).await.unwrap();
        drop(dropped);
        subject.complete();
        assert!(unsubscribed.poll().is_pending());
        let mut kept = read;
        assert_eq!(kept.by_ref().collect::<Vec<_>>().await, [Ok(7)]);
        unsubscribed.output();
    });
}

#[test]
fn waits_for_readers_to_come_and_go_agree_with_a_count() {
    for seed in 0..300 {
        let (mut rng, subject) = (Rng::with_seed(seed), Subject::<u32>::publish(1));
        let (mut readers, mut waits) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            match rng.u8(..8) {
                0 | 1 => readers.push(subject.subscribe()),
                2..5 => drop(readers.pop()),
                5 if !waits.is_empty() => drop(waits.swap_remove(rng.usize(..waits.len()))),
                _ => {
                    let wanted = rng.usize(..3);
                    let mut wait = by_hand(match wanted {
                        0 => subject.unsubscribed().boxed(),
                        _ => subject.wait_for_subscribers(wanted).map(drop).boxed(),
                    });
                    if wait.poll().is_pending() {
                        waits.push((wanted, wait));
                    }
                }
            }
            waits.retain_mut(|(wanted, wait)| {
                let has_ended = wait.is_woken() && wait.poll().is_ready();
                assert_eq!(has_ended, readers.len() == *wanted, "seed {seed}");
                !has_ended
            });
        }
    }
}

#[test]
fn a_ready_source_is_dropped_when_its_reader_leaves_and_opened_for_the_next() {
    on_both_runtimes!(async {
        let (subject, open) = (Subject::<u32>::publish(4), Gauge::default());
        let (sources, read) = (open.clone(), Arc::new(AtomicU64::new(0)));
        let counter = read.clone();
        let _feed = share_while_read(subject.clone(), move || {
            let (source, counter) = (sources.enter(), counter.clone());
            stream::iter(0..100_000).inspect(move |_| _ = (&source, counter.fetch_add(1, SeqCst)))
        });
        for _ in 0..50 {
            let first = subject.subscribe().take(3).try_collect().await;
            assert_eq!(first, Ok(vec![0, 1, 2]));
            until(|| open.now() == 0).await;
            // Those taken, the capacity, and the one that waited for room.
            assert!(read.swap(0, SeqCst) <= 3 + 4 + 1);
        }
        assert_eq!((open.peak(), subject.stats().closed), (1, false));
    });
}

#[test]
fn the_end_of_the_source_completes_the_subject() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let reader = subject.subscribe();
        let feed = share_while_read(subject.clone(), || stream::iter([1, 2]));
        assert_eq!(all(reader).await, [Ok(1), Ok(2)]);
        assert_eq!(feed.await, Ok(()));
    });
}

#[test]
fn an_end_from_elsewhere_ends_the_feed_wherever_it_waits() {
    on_paused_clock(async {
        // For a reader, for the source, and for room.
        for (readers, items) in [(0, 0), (1, 0), (1, 5)] {
            let subject = Subject::<u32>::publish(1);
            let _readers: Vec<_> = (0..readers).map(|_| subject.subscribe()).collect();
            let open = move || stream::iter(0..items).chain(stream::pending());
            let feed = share_while_read(subject.clone(), open);
            sleep(ms(1)).await;
            assert!(!feed.is_finished());
            subject.complete();
            assert_eq!(feed.await, Ok(()));
        }
    });
}

#[test]
fn a_feed_that_panics_or_is_dropped_abandons_the_subject() {
    on_both_runtimes!(async {
        let subjects = [(); 2].map(|()| Subject::<u32>::publish(1));
        let readers = subjects.each_ref().map(Subject::subscribe);
        let [broken, dropped] = subjects;
        let feed = share_while_read(broken, || -> stream::Empty<_> { panic!("no connection") });
        assert!(matches!(feed.await, Err(TaskError::Panicked(_))));
        drop(share_while_read(dropped, || stream::once(pending())));
        for reader in readers {
            assert_eq!(all(reader).await, [Err(RecvError::Abandoned)]);
        }
    });
}

#[test]
fn a_source_sees_its_callers_values_and_not_its_deadline() {
    on_both_runtimes!(async {
        let subject = Subject::<_>::publish(1);
        let reader = subject.subscribe();
        let open = || stream::iter([(context::get::<u8>(), context::deadline())]);
        let start = async { [share_while_read(subject, open)] };
        let _feed = context::with_value(7u8, timeout(ms(60_000), start)).await;
        assert_eq!(all(reader).await, [Ok((Some(7), None))]);
    });
}

/// Each source gives its own number and a count, every 10 ms from when it was opened.
async fn check_visits(seed: u64) {
    let (mut rng, open) = (Rng::with_seed(seed), Gauge::default());
    let subject = Subject::<(u64, u64)>::publish(1000);
    let (sources, mut opened) = (open.clone(), 0);
    let _feed = share_while_read(subject.clone(), move || {
        opened += 1;
        let (source, number) = (sources.enter(), opened);
        stream::iter(1..).then(move |count| {
            let _open = &source;
            sleep(ms(10)).map(move |()| (number, count))
        })
    });
    let (mut readers, mut number, mut age) = (Vec::new(), 0, 0);
    for _ in 0..150 {
        match rng.u8(..30) {
            0 | 1 => {
                if readers.is_empty() {
                    (number, age) = (number + 1, 0);
                }
                readers.push(crate::read_by_hand(subject.subscribe()));
            }
            2..5 if !readers.is_empty() => drop(readers.remove(rng.usize(..readers.len()))),
            _ => {}
        }
        sleep(ms(1)).await;
        // Lets a feed that is due in the same millisecond go first.
        tokio::task::yield_now().await;
        age += 1;
        assert_eq!(open.now(), readers.len().min(1), "seed {seed}");
        for reader in &mut readers {
            if age % 10 == 0 {
                let expected = Poll::Ready(Some(Ok((number, age / 10))));
                assert_eq!(reader.poll(), expected, "seed {seed}");
            }
            assert!(reader.poll().is_pending(), "seed {seed}");
        }
    }
    assert_eq!(subject.stats().unheard, 0, "seed {seed}");
}

#[test]
fn random_visits_agree_with_the_model() {
    on_paused_clock(async {
        for seed in 0..200 {
            check_visits(seed).await;
        }
    });
}
