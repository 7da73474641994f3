//! A group gets a task while another thread closes or drops it.

use loom::future::block_on;
use loom::thread;
use weirgate::{Rejected, TaskError, TaskGroup, scope};

use crate::{endless, model};

#[test]
fn a_task_spawned_as_another_handle_is_dropped_stops_with_the_last_one() {
    model(|| {
        let group = TaskGroup::new();
        let (work, is_dropped) = endless();
        let other = group.clone();

        let spawner = thread::spawn(move || other.spawn(work));
        drop(group);
        let outcome = block_on(spawner.join().unwrap());
        assert_eq!((outcome, is_dropped()), (Err(TaskError::Aborted), true));
    });
}

#[test]
fn a_task_that_is_starting_as_its_group_is_dropped_is_gone_before_the_owner_returns() {
    model(|| {
        let (work, is_dropped) = endless();
        let done = scope(async |_| {
            TaskGroup::new().spawn(work).detach();
            Ok::<_, ()>(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn a_task_spawned_as_its_group_closes_is_waited_for_or_refused() {
    model(|| {
        let group = TaskGroup::new();
        let other = group.clone();

        let spawner = thread::spawn(move || other.spawn(async {}));
        group.close();
        block_on(group.idle());
        let expected = match group.stats().totals.completed {
            0 => Err(Rejected::Closed.into()),
            _ => Ok(()),
        };
        assert_eq!(block_on(spawner.join().unwrap()), expected);
    });
}

#[test]
fn a_task_is_finished_once_its_group_is_idle() {
    model(|| {
        let group = TaskGroup::new();
        let task = group.spawn(async {});
        block_on(group.idle());
        assert!(task.is_finished());
    });
}
