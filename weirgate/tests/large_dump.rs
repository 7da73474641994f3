//! A dump covers the whole process, so a million tasks would slow those of every other test.
#![cfg(not(weirgate_loom))]

use std::future::pending;
use std::mem::{ManuallyDrop, forget};

use tokio::runtime::Builder;
use weirgate::{Limiter, TaskGroup, dump};

const MILLION: usize = 1_000_000;

#[test]
fn a_dump_of_a_million_tasks_is_short_and_counts_them_all() {
    // Never run and never dropped, which would each take longer than the test.
    let runtime = ManuallyDrop::new(Builder::new_current_thread().build().unwrap());
    let _entered = runtime.enter();
    let (group, limiter) = (TaskGroup::new(), Limiter::new(8, MILLION));
    for _ in 0..MILLION {
        group.spawn(pending::<()>()).detach();
        limiter.submit(pending::<()>()).detach();
    }

    let dump = dump();
    assert_eq!(dump.to_string().lines().count(), 4, "{dump}");
    let [jobs, tasks] = &dump.entries[..] else {
        panic!("{dump}")
    };
    let waiting = jobs.load.unwrap().waiting;
    assert_eq!((jobs.children[0].count, waiting), (8, MILLION - 8));
    assert_eq!(tasks.running, Some(MILLION));
    assert_eq!(tasks.children[0].count, MILLION);
    forget((group, limiter));
}
