//! A producer races with a new reader, a reader's step, a reader's drop and the terminal.

use futures::{StreamExt, TryStreamExt};
use loom::future::block_on;
use loom::thread;
use weirgate::{Closed, RecvError, Subject, Subscription};

use crate::{model, queued};

fn values(reader: Subscription<u32>) -> Vec<u32> {
    block_on(reader.try_collect()).unwrap()
}

/// A subject with no room, as its readers have yet to read the value 0.
fn full<const READERS: usize>() -> (Subject<u32>, [Subscription<u32>; READERS]) {
    let subject = Subject::publish(1);
    let readers = [(); READERS].map(|()| subject.subscribe());
    subject.try_emit(0).unwrap();
    (subject, readers)
}

#[test]
fn a_reader_that_joins_during_an_emit_gets_the_value_once() {
    model(|| {
        let subject = Subject::<u32>::replay(2, 1);
        let handle = subject.reader();
        let reader = thread::spawn(move || values(handle.subscribe()));
        block_on(subject.emit(1)).unwrap();
        block_on(subject.emit(2)).unwrap();
        subject.complete();
        assert_eq!(reader.join().unwrap(), [1, 2]);
    });
}

#[test]
fn a_reader_that_leaves_frees_the_producer() {
    model(|| {
        let (subject, [reader]) = full();
        let leaver = thread::spawn(move || drop(reader));
        block_on(subject.emit(1)).unwrap();
        leaver.join().unwrap();
        assert_eq!(subject.stats().unheard, 1);
    });
}

#[test]
fn the_last_of_two_readers_to_step_frees_the_producer() {
    model(|| {
        let (subject, readers) = full::<2>();
        // The readers are kept, so that only their steps can make room.
        let steps =
            readers.map(|mut reader| thread::spawn(move || (block_on(reader.next()), reader)));
        block_on(subject.emit(1)).unwrap();
        let steps = steps.map(|step| step.join().unwrap());
        subject.complete();
        for (first, reader) in steps {
            assert_eq!((first, values(reader)), (Some(Ok(0)), vec![1]));
        }
    });
}

#[test]
fn a_place_given_to_an_emit_that_is_being_dropped_goes_to_the_next() {
    model(|| {
        let (subject, [mut reader]) = full();
        let (cancelled, other) = (queued(subject.emit(1)), subject.clone());
        let producer = thread::spawn(move || block_on(other.emit(2)));
        let step = thread::spawn(move || (block_on(reader.next()), reader));
        drop(cancelled);
        assert_eq!(producer.join().unwrap(), Ok(()));
        subject.complete();
        assert_eq!(values(step.join().unwrap().1), [2]);
    });
}

#[test]
fn an_emit_that_meets_the_terminal_is_either_read_or_given_back() {
    model(|| {
        let (subject, [reader]) = full();
        let other = subject.clone();
        let producer = thread::spawn(move || block_on(other.emit(1)));
        let reader = thread::spawn(move || values(reader));
        subject.complete();
        match (producer.join().unwrap(), &reader.join().unwrap()[..]) {
            (Ok(()), [0, 1]) | (Err(Closed(1)), [0]) => {}
            other => panic!("the emit and the reader ended with {other:?}"),
        }
    });
}

#[test]
fn one_of_two_producers_dropped_together_abandons_the_subject() {
    model(|| {
        let subject = Subject::<u32>::publish(1);
        let (other, mut reader) = (subject.clone(), subject.subscribe());
        thread::spawn(move || other.try_emit(1).unwrap());
        drop(subject);
        assert_eq!(block_on(reader.next()), Some(Ok(1)));
        assert_eq!(block_on(reader.next()), Some(Err(RecvError::Abandoned)));
    });
}

#[test]
fn a_lossy_reader_is_told_of_each_value_that_it_does_not_get() {
    model(|| {
        let subject = Subject::<u64>::builder(1).lossy().build();
        let (other, mut reader) = (subject.clone(), subject.subscribe());
        thread::spawn(move || (0..3).for_each(|value| other.try_emit(value).unwrap()));
        let (mut expected, mut missed) = (0, 0);
        while expected < 3 {
            match block_on(reader.next()).unwrap() {
                Err(RecvError::Lagged(count)) => {
                    (expected, missed) = (expected + count, missed + count);
                }
                item => {
                    assert_eq!(item, Ok(expected));
                    expected += 1;
                }
            }
        }
        assert_eq!((expected, subject.stats().lagged), (3, missed));
    });
}

#[test]
fn the_last_of_two_readers_to_leave_ends_the_wait_for_that() {
    model(|| {
        let (subject, readers) = full::<2>();
        for reader in readers {
            thread::spawn(move || drop(reader));
        }
        block_on(subject.unsubscribed());
        assert_eq!(subject.subscriber_count(), 0);
    });
}

#[test]
fn a_reader_that_joins_as_the_wait_for_it_starts_is_seen() {
    model(|| {
        let subject = Subject::<u32>::publish(1);
        let handle = subject.reader();
        let reader = thread::spawn(move || values(handle.subscribe()));
        assert!(block_on(subject.wait_for_subscribers(1)));
        subject.complete();
        reader.join().unwrap();
    });
}

#[test]
fn a_step_during_a_refusal_leaves_room_for_the_next_try() {
    model(|| {
        let (subject, [mut reader]) = full();
        let step = thread::spawn(move || (block_on(reader.next()), reader));
        let first = subject.try_emit(1);
        let _kept = step.join().unwrap();
        assert_ne!(first.is_ok(), subject.try_emit(1).is_ok());
    });
}

/// Loom counts each use of a lock or an atomic, and fails past `max_branches`.
#[test]
fn refusals_take_steps_in_proportion_to_the_readers_and_not_their_square() {
    const READERS: usize = 100;
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 30 * READERS;
    builder.check(|| {
        let subject = Subject::<u32>::publish(1);
        let _readers: Vec<_> = (0..READERS).map(|_| subject.subscribe()).collect();
        subject.try_emit(0).unwrap();
        assert!((0..READERS).all(|_| subject.try_emit(1).is_err()));
    });
}
