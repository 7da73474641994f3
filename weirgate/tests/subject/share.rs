//! Feeding a subject from a stream.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::sleep;
use weirgate::{FlowExt, RecvError, Subject, TaskError, context, timeout};

use crate::all;
use crate::support::{Probe, ms, on_both_runtimes, on_paused_clock, until};

#[test]
fn the_input_is_not_polled_before_the_first_reader() {
    on_paused_clock(async {
        let (subject, probe) = (Subject::<u32>::publish(1), Probe::default());
        let handle = subject.reader();
        let feed = stream::once(probe.watch(async { 7 })).share(subject);
        sleep(ms(100)).await;
        assert!(!probe.was_started());
        assert_eq!(all(handle.subscribe()).await, [Ok(7)]);
        assert_eq!(feed.await, Ok(()));
    });
}

#[test]
fn every_reader_gets_the_whole_input() {
    on_both_runtimes!(async {
        for length in [0, 1, 1000] {
            let subject = Subject::<u32>::publish(2);
            let readers = [(); 2].map(|()| tokio::spawn(all(subject.subscribe())));
            stream::iter(0..length).share(subject).await.unwrap();
            for reader in readers {
                assert!(reader.await.unwrap().into_iter().eq((0..length).map(Ok)));
            }
        }
    });
}

#[test]
fn the_first_error_fails_the_subject_and_ends_the_feed() {
    on_both_runtimes!(async {
        let subject = Subject::publish(1);
        let reader = subject.subscribe();
        let never = stream::poll_fn(|_| panic!("polled after the error"));
        let feed = stream::iter([Ok(1), Err("E")])
            .chain(never)
            .try_share(subject);
        assert_eq!(all(reader).await, [Ok(1), Err(RecvError::Failed("E"))]);
        assert_eq!(feed.await, Ok(()));
    });
}

#[test]
fn dropping_the_task_drops_the_input_and_abandons_the_subject() {
    on_both_runtimes!(async {
        let (subject, probe) = (Subject::<u32>::publish(1), Probe::default());
        let reader = subject.subscribe();
        let feed = stream::once(probe.watch(std::future::pending())).share(subject);
        until(|| probe.was_started()).await;
        timeout(Duration::MAX, async { drop(feed) }).await.unwrap();
        assert!(probe.was_dropped());
        assert_eq!(all(reader).await, [Err(RecvError::Abandoned)]);
    });
}

#[test]
fn a_panic_in_the_input_reaches_the_task_and_abandons_the_subject() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let reader = subject.subscribe();
        let feed = stream::poll_fn(|_| panic!("the input broke")).share(subject);
        assert_eq!(all(reader).await, [Err(RecvError::Abandoned)]);
        assert!(matches!(feed.await, Err(TaskError::Panicked(_))));
    });
}

#[test]
fn an_end_from_elsewhere_ends_the_feed_wherever_it_waits() {
    on_paused_clock(async {
        // For a reader, for the input, and for room.
        for (readers, items) in [(0, 0), (1, 0), (1, 5)] {
            let subject = Subject::<u32>::publish(1);
            let _readers: Vec<_> = (0..readers).map(|_| subject.subscribe()).collect();
            let input = stream::iter(0..items).chain(stream::pending());
            let feed = input.share(subject.clone());
            sleep(ms(1)).await;
            assert!(!feed.is_finished());
            subject.complete();
            assert_eq!(feed.await, Ok(()));
        }
    });
}

#[test]
fn an_endless_feed_whose_readers_have_left_yields_and_counts_its_values() {
    on_both_runtimes!(async {
        let subject = Subject::<u32>::publish(1);
        let reader = subject.subscribe();
        let feed = stream::repeat(1).share(subject.clone());
        assert_eq!(reader.take(3).count().await, 3);
        until(|| subject.stats().unheard > 1000).await;
        feed.cancel().await;
    });
}

#[test]
fn a_feed_keeps_its_callers_values_and_not_its_deadline() {
    on_both_runtimes!(async {
        let look = || stream::once(async { (context::get::<u8>(), context::deadline()) });
        let subjects = [(); 2].map(|()| Subject::<_, ()>::publish(1));
        let readers = subjects.each_ref().map(Subject::subscribe);
        let [plain, fallible] = subjects;
        let start = async { (look().share(plain), look().map(Ok).try_share(fallible)) };
        let _feeds = context::with_value(7u8, timeout(ms(60_000), start)).await;
        for reader in readers {
            assert_eq!(all(reader).await, [Ok((Some(7), None))]);
        }
    });
}
