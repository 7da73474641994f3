//! An owner returns only when the work beneath it has been dropped, wherever that work is polled.

use std::sync::{Arc, Mutex};

use loom::future::block_on;
use weirgate::{Limiter, Task, TaskGroup, scope};

use crate::{assert_load, endless, large_model, model, queued};

#[test]
fn a_child_that_is_being_polled_is_dropped_before_its_scope_fails() {
    model(|| {
        let (work, is_dropped) = endless();
        let failed = scope(async |s| {
            s.spawn(work);
            Err::<(), _>(())
        });
        assert_eq!((block_on(failed), is_dropped()), (Err(()), true));
    });
}

#[test]
fn a_grandchild_is_dropped_before_the_outer_scope_fails() {
    large_model(|| {
        let (work, is_dropped) = endless();
        let failed = scope(async |s| {
            s.spawn(scope(async |inner| Ok(inner.spawn(work).await)));
            Err::<(), _>(())
        });
        assert_eq!((block_on(failed), is_dropped()), (Err(()), true));
    });
}

#[test]
fn the_child_of_a_dropped_scope_is_dropped_before_the_enclosing_one_returns() {
    model(|| {
        let (work, is_dropped) = endless();
        let done = scope(async |_| {
            drop(queued(scope(async |s| Ok(s.spawn(work).await))));
            Ok::<_, ()>(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn a_task_that_a_child_drops_as_it_ends_is_dropped_before_the_scope_succeeds() {
    large_model(|| {
        let (work, is_dropped) = endless();
        let done = scope(async |s| {
            s.spawn(async {
                drop(Limiter::new(1, 0).submit(work));
                Ok::<_, ()>(())
            });
            Ok(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn the_error_of_a_spawned_child_reaches_a_scope_that_is_going_to_sleep() {
    model(|| {
        let failed = scope(async |s| Ok(s.spawn(async { Err::<(), _>(7) }).await));
        assert_eq!(block_on(failed), Err(7));
    });
}

#[test]
fn a_task_that_is_adopted_as_it_leaves_does_not_hold_up_its_owner() {
    model(|| {
        let limiter = Limiter::new(1, 0);
        let task = limiter.submit(async {});
        let done = scope(async |_| {
            drop(task);
            Ok::<_, ()>(())
        });
        assert_eq!(block_on(done), Ok(()));
        assert_load(&limiter, 0, 0);
    });
}

#[test]
fn a_task_keeps_its_slot_and_its_value_until_the_task_that_it_cancelled_is_dropped() {
    large_model(|| {
        let (limiter, group) = (Limiter::new(1, 0), TaskGroup::new());
        let (work, is_dropped) = endless();
        let child = group.spawn(work);
        let parent = limiter.submit(async { drop(child) });
        assert_eq!((block_on(parent), is_dropped()), (Ok(()), true));
        assert_load(&limiter, 0, 0);
        assert_eq!(limiter.stats().totals.completed, 1);
    });
}

#[test]
fn two_tasks_that_cancel_each_other_both_end() {
    large_model(|| {
        // Paused, so that each has the other's handle before it starts.
        let limiter = Limiter::new(2, 2);
        limiter.set_limit(0);
        let handles = [(); 2].map(|()| Arc::new(Mutex::new(None::<Task<()>>)));
        for (own, other) in [(0, 1), (1, 0)] {
            let other = handles[other].clone();
            let task = limiter.submit(async move { drop(other) });
            *handles[own].lock().unwrap() = Some(task);
        }
        drop(handles);

        limiter.set_limit(2);
        block_on(limiter.idle());
    });
}
