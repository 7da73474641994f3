//! One model for each race in the limiter and in `Task`.

use std::sync::Arc;

use loom::future::block_on;
use loom::thread;
use weirgate::{Limiter, Rejected, TaskError};

use crate::{assert_load, meanwhile, model, queued};

#[test]
fn a_grant_to_a_waiter_that_is_leaving_passes_on() {
    model(|| {
        let limiter = Limiter::new(1, 2);
        let permit = limiter.try_acquire().unwrap();
        let (leaving, next) = (queued(limiter.acquire()), queued(limiter.acquire()));

        let releaser = thread::spawn(|| drop(permit));
        drop(leaving);
        let _permit = block_on(next).unwrap();
        releaser.join().unwrap();
        assert_load(&limiter, 1, 0);
        assert_eq!(limiter.stats().totals.withdrawn, 1);
    });
}

#[test]
fn a_release_reaches_a_caller_that_is_joining_the_queue() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();

        let releaser = thread::spawn(|| drop(permit));
        let _permit = block_on(limiter.acquire()).unwrap();
        releaser.join().unwrap();
        assert_load(&limiter, 1, 0);
    });
}

#[test]
fn a_release_reaches_a_job_that_is_being_submitted() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();

        let releaser = thread::spawn(|| drop(permit));
        assert_eq!(block_on(limiter.submit(async { 'b' })), Ok('b'));
        releaser.join().unwrap();
        assert_load(&limiter, 0, 0);
    });
}

#[test]
fn a_job_submitted_as_another_ends_always_runs() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let a = limiter.submit(async { 'a' });
        let b = limiter.submit(async { 'b' });
        assert_eq!((block_on(b), block_on(a)), (Ok('b'), Ok('a')));
        assert_load(&limiter, 0, 0);
    });
}

#[test]
fn a_release_reaches_a_caller_that_is_starting_to_wait_for_idle() {
    model(|| {
        let limiter = Limiter::new(1, 0);
        let permit = limiter.try_acquire().unwrap();

        let releaser = thread::spawn(|| drop(permit));
        block_on(limiter.idle());
        assert_load(&limiter, 0, 0);
        releaser.join().unwrap();
    });
}

#[test]
fn close_strands_no_caller_that_is_joining_the_queue() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let _permit = limiter.try_acquire().unwrap();

        let closer = meanwhile(&limiter, |limiter| limiter.close());
        let why = block_on(limiter.acquire()).unwrap_err();
        closer.join().unwrap();
        assert!(matches!(why, Rejected::Closed | Rejected::Cancelled));
        assert_load(&limiter, 1, 0);
    });
}

#[test]
fn close_strands_no_job_that_is_being_submitted() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let _permit = limiter.try_acquire().unwrap();

        let closer = meanwhile(&limiter, |limiter| limiter.close());
        let why = block_on(limiter.submit(async {})).unwrap_err();
        closer.join().unwrap();
        assert!(matches!(
            why,
            TaskError::Rejected(Rejected::Closed | Rejected::Cancelled)
        ));
        assert_load(&limiter, 1, 0);
    });
}

#[test]
fn a_raise_and_a_release_each_admit_one_waiter() {
    model(|| {
        let limiter = Limiter::new(1, 3);
        let permit = limiter.try_acquire().unwrap();
        let [first, second, _third] = [(); 3].map(|()| queued(limiter.acquire()));

        let resizer = meanwhile(&limiter, |limiter| limiter.set_limit(2));
        drop(permit);
        let _permits = (block_on(first).unwrap(), block_on(second).unwrap());
        resizer.join().unwrap();
        assert_load(&limiter, 2, 1);
    });
}

#[test]
fn a_cut_during_a_release_leaves_exactly_the_new_limit() {
    model(|| {
        let limiter = Limiter::new(2, 0);
        let [first, second] = [(); 2].map(|()| limiter.try_acquire().unwrap());

        let resizer = meanwhile(&limiter, |limiter| limiter.set_limit(1));
        drop(first);
        resizer.join().unwrap();
        assert_eq!(limiter.try_acquire().err(), Some(Rejected::Full));
        drop(second);
        let _only = limiter.try_acquire().unwrap();
        assert_load(&limiter, 1, 0);
    });
}

#[test]
fn cancel_against_the_start_of_a_job_drops_it_and_frees_the_permit() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();
        let owned = Arc::new(());
        let held = owned.clone();
        let task = limiter.submit(async move {
            let _held = held;
            std::future::pending::<()>().await;
        });

        let releaser = thread::spawn(|| drop(permit));
        assert_eq!(block_on(task.cancel()), None);
        assert_eq!(Arc::strong_count(&owned), 1);
        releaser.join().unwrap();
        block_on(limiter.idle());
        let totals = limiter.stats().totals;
        assert_eq!(totals.withdrawn + totals.aborted, 1);
    });
}

#[test]
fn cancel_against_the_end_of_a_job_gives_its_value_or_drops_it() {
    model(|| {
        let limiter = Limiter::new(1, 0);
        let owned = Arc::new(());
        let task = limiter.submit(std::future::ready(owned.clone()));

        let value = block_on(task.cancel()).map(Result::unwrap);
        assert_eq!(Arc::strong_count(&owned), 1 + usize::from(value.is_some()));
        assert_load(&limiter, 0, 0);
        let totals = limiter.stats().totals;
        assert_eq!(totals.completed + totals.aborted + totals.withdrawn, 1);
    });
}

#[test]
fn a_waiter_that_sees_its_grant_also_sees_the_place_that_it_left() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();
        let waiter = queued(limiter.acquire());

        let releaser = thread::spawn(|| drop(permit));
        let _permit = block_on(waiter).unwrap();
        let _next = queued(limiter.acquire());
        releaser.join().unwrap();
    });
}

#[test]
fn a_slot_that_is_taken_back_as_its_waiter_is_polled_has_one_holder() {
    model(|| {
        let limiter = Limiter::new(1, 2);
        let permit = limiter.try_acquire().unwrap();
        let (slow, next) = (queued(limiter.acquire()), queued(limiter.acquire()));
        drop(permit);

        let other = limiter.clone();
        let watchdog = thread::spawn(move || {
            other.take_back_slots();
            let _permit = block_on(next).unwrap();
            assert_eq!(other.stats().active, 1);
        });
        let permit = block_on(slow).unwrap();
        assert_eq!(limiter.stats().active, 1);
        drop(permit);
        watchdog.join().unwrap();
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.completed, 3);
    });
}

#[test]
fn a_slot_that_is_taken_back_as_its_waiter_leaves_is_freed_once() {
    model(|| {
        let limiter = Limiter::new(1, 1);
        let permit = limiter.try_acquire().unwrap();
        let leaving = queued(limiter.acquire());
        drop(permit);

        let other = limiter.clone();
        let watchdog = thread::spawn(move || other.take_back_slots());
        drop(leaving);
        watchdog.join().unwrap();
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.withdrawn, 1);
    });
}
