//! Costs do not grow with the readers. Each test takes about a million steps, where a cost that
//! grew would take some 10^10 and count as a hang. A loom model counts the steps of `try_emit`.

use futures::{FutureExt, StreamExt};
use weirgate::{Subject, TryEmitError};

use crate::support::{waiting, without_hanging};

const MANY: usize = 200_000;

#[test]
fn refusals_do_not_visit_every_reader() {
    without_hanging("refusals", || {
        let subject = Subject::<usize>::publish(1);
        let mut readers: Vec<_> = (0..MANY).map(|_| subject.subscribe()).collect();
        subject.try_emit(0).unwrap();
        for reader in &mut readers {
            assert_eq!(subject.try_emit(1), Err(TryEmitError::Full(1)));
            assert_eq!(reader.next().now_or_never(), Some(Some(Ok(0))));
        }
        assert_eq!(subject.try_emit(1), Ok(()));
    });
}

#[test]
fn a_reader_that_leaves_does_not_visit_every_value_or_reader() {
    without_hanging("departures", || {
        let subject = Subject::<usize>::publish(MANY);
        let join = |value| {
            let reader = subject.subscribe();
            subject.try_emit(value).unwrap();
            reader
        };
        let mut readers: Vec<_> = (0..MANY).map(join).collect();
        let emit = waiting(subject.emit(MANY));
        while readers.pop().is_some() {}
        assert_eq!(emit.output(), Ok(()));
    });
}
