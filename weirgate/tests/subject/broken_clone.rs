//! A reader moves past a value whose `clone` panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use fastrand::Rng;
use futures::{FutureExt, StreamExt};
use weirgate::{RecvError, Subject, Subscription};

use crate::support::waiting;

/// Cannot be cloned if it is a multiple of 5.
#[derive(Debug, PartialEq)]
struct Value(u64);

impl Clone for Value {
    fn clone(&self) -> Self {
        if self.0.is_multiple_of(5) {
            std::panic::resume_unwind(Box::new(self.0));
        }
        Self(self.0)
    }
}

#[derive(Debug, PartialEq)]
enum Seen {
    Value(u64),
    Panic(u64),
    Lagged(u64),
}

fn read(reader: &mut Subscription<Value>) -> Poll<Seen> {
    Poll::Ready(
        match catch_unwind(AssertUnwindSafe(|| reader.next().now_or_never())) {
            Ok(None) => return Poll::Pending,
            Ok(Some(Some(Ok(value)))) => Seen::Value(value.0),
            Ok(Some(Some(Err(RecvError::Lagged(count))))) => Seen::Lagged(count),
            Ok(Some(end)) => panic!("the subject ended with {end:?}"),
            Err(payload) => Seen::Panic(*payload.downcast().unwrap()),
        },
    )
}

#[test]
fn the_panic_comes_in_the_values_place_and_makes_room() {
    let subject = Subject::replay(3, 3);
    let mut reader = subject.subscribe();
    for value in 4..7 {
        subject.try_emit(Value(value)).unwrap();
    }
    assert_eq!(read(&mut reader), Poll::Ready(Seen::Value(4)));
    subject.try_emit(Value(7)).unwrap();
    let emit = waiting(subject.emit(Value(8)));
    assert_eq!(read(&mut reader), Poll::Ready(Seen::Panic(5)));
    assert_eq!(emit.output(), Ok(()));
    for value in 6..9 {
        assert_eq!(read(&mut reader), Poll::Ready(Seen::Value(value)));
    }
}

#[test]
fn each_value_is_read_or_missed_or_panics_once_and_in_order() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let builder = Subject::builder(rng.usize(1..9));
        let builder = if rng.bool() { builder.lossy() } else { builder };
        let builder = if rng.bool() {
            builder.replay(3)
        } else {
            builder
        };
        let subject = builder.build();
        let (mut readers, mut emitted) = ([(); 2].map(|()| (subject.subscribe(), 0)), 0);
        for _ in 0..300 {
            let Some((reader, next)) = readers.get_mut(rng.usize(..4)) else {
                emitted += u64::from(subject.try_emit(Value(emitted)).is_ok());
                continue;
            };
            match read(reader) {
                Poll::Pending => assert_eq!(*next, emitted, "seed {seed}"),
                Poll::Ready(Seen::Lagged(count)) => *next += count,
                Poll::Ready(Seen::Value(value) | Seen::Panic(value)) => {
                    assert_eq!(value, *next, "seed {seed}");
                    *next += 1;
                }
            }
            let stats = subject.stats();
            let behind = (emitted - readers[0].1.min(readers[1].1)) as usize;
            // A value that follows a `Lagged` is outside the capacity.
            assert!(stats.buffered <= behind && stats.buffered + 1 >= behind.min(stats.capacity));
        }
    }
}
