//! A cancel signal fires while work on another thread starts to follow it.
//!
//! An endless grace needs none of Tokio's timers.

use std::time::Duration;

use loom::future::block_on;
use weirgate::{TaskGroup, context, scope};

use crate::model;

#[test]
fn a_signal_reaches_a_task_that_is_starting_to_listen() {
    model(|| {
        let group = TaskGroup::new();
        let task = group.spawn(context::cancelled());
        block_on(group.shutdown(Duration::MAX));
        assert_eq!(block_on(task), Ok(()));
    });
}

#[test]
fn a_signal_reaches_a_scope_that_is_being_opened_beneath_it() {
    model(|| {
        let group = TaskGroup::new();
        let listener = scope(async |_| {
            context::cancelled().await;
            Ok::<_, ()>(())
        });
        // A scope with a grace has a signal of its own, which follows the group's.
        let task = group.spawn(listener.grace(Duration::MAX));
        block_on(group.shutdown(Duration::MAX));
        assert_eq!(block_on(task), Ok(Ok(())));
    });
}
