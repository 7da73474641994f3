//! The watchdog is one thread for the whole process, so no other test may keep it busy.
#![cfg(all(target_os = "linux", not(weirgate_loom)))]

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use futures::FutureExt;
use weirgate::Limiter;

/// How often the watchdog has gone to sleep, if it has a thread.
fn sleeps() -> Option<u64> {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut statuses = threads.flat_map(|it| fs::read_to_string(it.path().join("status")));
    let status = statuses.find(|it| it.starts_with("Name:\tweirgate-watch"))?;
    let mut lines = status.lines();
    let count = lines.find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
    Some(count.unwrap().trim().parse().unwrap())
}

fn wakes_within(time: Duration) -> bool {
    let before = sleeps();
    sleep(time);
    sleeps() != before
}

#[tokio::test]
async fn the_watchdog_wakes_only_while_a_caller_waits() {
    let limiter = Limiter::new(1, 1);
    let _held = limiter.acquire().await.unwrap();
    assert!(!wakes_within(Duration::from_millis(100)));
    assert_eq!(sleeps(), None, "nobody has waited yet");

    // Twice, as a watchdog that has gone to sleep has to come back.
    for _ in 0..2 {
        let mut waiter = Box::pin(limiter.acquire());
        assert!((&mut waiter).now_or_never().is_none());
        for _ in 0..2 {
            assert!((0..100).any(|_| wakes_within(Duration::from_millis(100))));
        }
        drop(waiter);
        // Its last looks find that the queue is empty. The slot is still held.
        sleep(Duration::from_millis(600));
        assert!((0..3).any(|_| !wakes_within(Duration::from_secs(2))));
    }
}
