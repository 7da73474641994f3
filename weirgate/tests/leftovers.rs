//! No thread or task outlives its group or pool. Threads are counted for the whole process, so this
//! is one test in a binary of its own.
#![cfg(all(target_os = "linux", not(weirgate_loom)))]

use std::cell::RefCell;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use weirgate::{Pool, TaskGroup, context};

const GRACE: Duration = Duration::from_secs(20);

/// The marked threads that have not ended. Unlike the kernel's count, this is exact after a join.
static MARKED: AtomicUsize = AtomicUsize::new(0);

struct Mark;

impl Drop for Mark {
    fn drop(&mut self) {
        // Slow, so that a shutdown that does not join is caught.
        thread::sleep(Duration::from_millis(20));
        MARKED.fetch_sub(1, SeqCst);
    }
}

fn mark_thread() {
    thread_local!(static MARK: RefCell<Option<Mark>> = const { RefCell::new(None) });
    MARK.with_borrow_mut(|mark| {
        mark.get_or_insert_with(|| {
            MARKED.fetch_add(1, SeqCst);
            Mark
        });
    });
}

fn threads_and_tasks() -> (usize, usize) {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
    (threads, Handle::current().metrics().num_alive_tasks())
}

async fn returns_to(baseline: (usize, usize)) {
    // Well short of the time after which an idle thread would retire anyway.
    let limit = Instant::now() + Duration::from_secs(5);
    while threads_and_tasks() != baseline {
        assert!(Instant::now() < limit, "{:?}", threads_and_tasks());
        tokio::task::yield_now().await;
    }
}

async fn used_pools() -> Vec<Pool> {
    let pools = vec![
        Pool::blocking(4, 64),
        #[cfg(feature = "rayon")]
        Pool::cpu(64),
    ];
    for pool in &pools {
        let jobs = (0..32).map(|_| pool.run(mark_thread));
        futures::future::try_join_all(jobs).await.unwrap();
    }
    pools
}

async fn used_group() -> TaskGroup {
    let group = TaskGroup::with_threads("group", 2).unwrap();
    let child = async {
        mark_thread();
        tokio::task::spawn_blocking(mark_thread).await.unwrap();
        tokio::spawn(pending::<()>());
    };
    group.spawn(child).await.unwrap();
    group.spawn(context::cancelled()).detach();
    group
}

async fn nothing_remains() {
    let baseline = threads_and_tasks();

    let pools = used_pools().await;
    for pool in &pools {
        assert!(pool.shutdown(GRACE).await.is_clean());
    }
    assert_eq!(MARKED.load(SeqCst), 0, "after the pools' shutdown");
    returns_to(baseline).await;

    let group = used_group().await;
    let shut_down = async || {
        group.shutdown(GRACE).await;
        assert_eq!(MARKED.load(SeqCst), 0, "after either of two shutdowns");
    };
    tokio::join!(shut_down(), shut_down());
    returns_to(baseline).await;

    let group = TaskGroup::new();
    (0..100).for_each(|_| group.spawn(pending::<()>()).detach());
    group.shutdown(Duration::ZERO).await;
    returns_to(baseline).await;

    drop((used_pools().await, used_group().await));
    returns_to(baseline).await;
}

#[test]
fn no_thread_or_task_remains_after_a_group_or_pool_is_shut_down_or_dropped() {
    let flavours = [Builder::new_current_thread(), Builder::new_multi_thread()];
    for mut flavour in flavours {
        let runtime = flavour.enable_time().build().unwrap();
        runtime.block_on(nothing_remains());
    }
}
