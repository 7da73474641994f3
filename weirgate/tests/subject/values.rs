//! When users' values are cloned and dropped, and what they may do then.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures::{FutureExt, StreamExt};
use tokio::time::advance;
use weirgate::{Reader, Subject};

use crate::support::{
    Gauge, OnDrop, ms, on_both_runtimes, on_drop, on_paused_clock, waiting, without_hanging,
};
use crate::{all, read_by_hand};

/// Takes the subject's lock when it is dropped, so a drop under that lock hangs.
fn nosy<T: Send + 'static, E: Send + 'static>(
    subject: &Subject<T, E>,
    alive: &Gauge,
) -> Arc<OnDrop> {
    let (handle, alive) = (subject.reader(), alive.enter());
    Arc::new(on_drop(move || drop((format!("{handle:?}"), alive))))
}

#[test]
fn a_value_is_dropped_outside_the_lock_once_no_reader_needs_it() {
    on_both_runtimes!(async {
        let (subject, alive) = (Subject::publish(3), Gauge::default());
        let value = || nosy(&subject, &alive);
        subject.emit(value()).await.unwrap();
        assert_eq!(alive.now(), 0, "unheard");

        let (mut first, mut second) = (subject.subscribe(), subject.subscribe());
        let idle = subject.subscribe();
        for _ in 0..3 {
            subject.try_emit(value()).unwrap();
        }
        drop((subject.try_emit(value()), waiting(subject.emit(value()))));
        drop((first.next().await, second.next().await));
        assert_eq!(alive.now(), 3, "refused and cancelled");
        drop(idle);
        assert_eq!(alive.now(), 2, "read by all that are left");
        drop((first, second));
        assert_eq!(alive.now(), 0, "unread");

        subject.complete();
        subject.fail(value());
        drop(subject.emit(value()).await);
        assert_eq!(alive.now(), 0, "after the end");
    });
}

#[test]
fn a_value_is_dropped_outside_the_lock_when_it_leaves_the_history() {
    on_paused_clock(async {
        let subject = Subject::<_>::builder(1).replay(2).max_age(ms(10)).build();
        let alive = Gauge::default();
        for call in 0..3 {
            for _ in 0..5 {
                subject.try_emit(nosy(&subject, &alive)).unwrap();
            }
            assert_eq!(alive.now(), 2);
            advance(ms(10)).await;
            match call {
                0 => drop(subject.latest()),
                1 => drop(subject.subscribe()),
                _ => subject.try_emit(Arc::new(on_drop(|| ()))).unwrap(),
            }
            assert_eq!(alive.now(), 0);
        }
    });
}

#[test]
fn a_value_is_dropped_outside_the_lock_when_a_reader_loses_it() {
    on_both_runtimes!(async {
        let (subject, alive) = (Subject::<_>::builder(3).lossy().build(), Gauge::default());
        let emit = |n| {
            for _ in 0..n {
                subject.try_emit(nosy(&subject, &alive)).unwrap();
            }
        };
        let mut reader = subject.subscribe();
        emit(3);
        assert!(reader.next().await.unwrap().is_ok());
        emit(10);
        assert!(reader.next().await.unwrap().is_err());
        assert_eq!(alive.now(), 3);
    });
}

#[test]
fn a_value_may_carry_a_producer_of_its_own_subject() {
    #[derive(Clone)]
    struct Request(Subject<Request>);

    on_both_runtimes!(async {
        let subject = Subject::publish(1);
        let (mut first, second) = (subject.subscribe(), subject.subscribe());
        subject.emit(Request(subject.clone())).await.unwrap();
        assert!(first.next().await.unwrap().unwrap().0.complete());
        assert_eq!(all(second).await.len(), 1);
    });
}

#[test]
fn a_waker_is_woken_and_dropped_outside_the_lock() {
    struct Nosy(Arc<OnDrop>);
    impl Wake for Nosy {
        fn wake(self: Arc<Self>) {
            drop(Arc::into_inner(self).map(|last| last.0));
        }
    }

    without_hanging("wakers", || {
        let (subject, alive) = (Subject::<u32>::publish(1), Gauge::default());
        let waker = || Waker::from(Arc::new(Nosy(nosy(&subject, &alive))));
        let mut readers = [(); 3].map(|()| subject.subscribe());
        for reader in [0, 0, 1, 2] {
            let poll = readers[reader].poll_next_unpin(&mut Context::from_waker(&waker()));
            assert!(poll.is_pending());
        }
        let [first, second, leaving] = readers;
        drop(leaving);
        assert_eq!(alive.now(), 2);
        subject.try_emit(0).unwrap();
        let mut emits = [1, 2].map(|value| subject.emit(value));
        for emit in [0, 0, 1] {
            let poll = emits[emit].poll_unpin(&mut Context::from_waker(&waker()));
            assert!(poll.is_pending());
        }
        drop((first, second));
        assert_eq!(alive.now(), 1);
        drop(emits);
        assert_eq!(alive.now(), 0);
    });
}

/// Its `clone` panics once, when `clones_left` runs out, and its drop takes the subject's lock.
struct Brittle {
    id: u32,
    clones_left: Arc<AtomicIsize>,
    handle: Reader<Brittle>,
}

impl Clone for Brittle {
    fn clone(&self) -> Self {
        assert_ne!(self.clones_left.fetch_sub(1, SeqCst), 0, "the clone broke");
        Self {
            id: self.id,
            clones_left: self.clones_left.clone(),
            handle: self.handle.clone(),
        }
    }
}

impl Drop for Brittle {
    fn drop(&mut self) {
        drop(format!("{:?}", self.handle));
    }
}

#[test]
fn a_clone_that_panics_costs_no_other_reader_a_value() {
    without_hanging("brittle", || {
        let (subject, clones_left) = (Subject::replay(3, 3), Arc::new(AtomicIsize::new(1)));
        let mut readers = [(); 2].map(|()| read_by_hand(subject.subscribe()));
        for id in 0..3 {
            let (clones_left, handle) = (clones_left.clone(), subject.reader());
            subject
                .try_emit(Brittle {
                    id,
                    clones_left,
                    handle,
                })
                .unwrap();
        }
        assert!(catch_unwind(AssertUnwindSafe(|| subject.subscribe())).is_err());
        assert_eq!(subject.subscriber_count(), 2);
        clones_left.store(1, SeqCst);
        for (index, reader) in readers.iter_mut().enumerate() {
            for id in 0..3 {
                let read = AssertUnwindSafe(|| reader.poll().map_ok(|value| value.id));
                let expected = ((index, id) != (0, 1)).then_some(Poll::Ready(Some(Ok(id))));
                assert_eq!(catch_unwind(read).ok(), expected);
            }
        }
    });
}
