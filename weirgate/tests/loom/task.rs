//! A task's handle is cancelled, dropped or detached while its work runs on another thread.

use std::future::ready;

use loom::future::block_on;
use weirgate::{TaskGroup, scope};

use crate::{endless, model, witness};

#[test]
fn a_stop_reaches_a_task_that_is_going_to_sleep_for_the_first_time() {
    model(|| {
        let group = TaskGroup::new();
        let (work, is_dropped) = endless();
        let outcome = block_on(group.spawn(work).cancel());
        assert_eq!((outcome, is_dropped()), (None, true));
    });
}

#[test]
fn a_task_that_is_stopped_as_it_ends_is_counted_as_its_caller_saw_it() {
    model(|| {
        let group = TaskGroup::new();
        let outcome = block_on(group.spawn(async { 7 }).cancel());
        let totals = group.stats().totals;
        match (totals.completed, totals.aborted) {
            (1, 0) => assert_eq!(outcome, Some(Ok(7))),
            counts => assert_eq!((outcome, counts), (None, (0, 1))),
        }
    });
}

#[test]
fn a_value_that_is_stored_as_its_task_is_dropped_is_gone_before_the_owner_returns() {
    model(|| {
        let group = TaskGroup::new();
        let (value, is_dropped) = witness();
        let task = group.spawn(ready(value));
        let done = scope(async |_| {
            drop(task);
            Ok::<_, ()>(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn a_value_that_is_stored_as_its_task_is_detached_is_gone_when_the_group_is_idle() {
    model(|| {
        let group = TaskGroup::new();
        let (value, is_dropped) = witness();
        group.spawn(ready(value)).detach();
        block_on(group.idle());
        assert!(is_dropped());
        assert_eq!(group.stats().totals.completed, 1);
    });
}
