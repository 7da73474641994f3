//! How long work takes to start when a slot is free: the 99th percentile, from the call to the first poll.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use weirgate::{Limiter, TaskGroup, scope};

use crate::harness::runtime;

const CALLERS: usize = 8;
const CALLS: usize = 20_000;

async fn since(called: Instant) -> Duration {
    called.elapsed()
}

/// `call` starts work that gives the time since the call.
fn percentile<F>(call: impl Fn(Instant) -> F + Clone + Send + 'static) -> f64
where
    F: Future<Output = Duration> + Send,
{
    let caller = move || {
        let call = call.clone();
        async move {
            let mut times = Vec::with_capacity(CALLS);
            for _ in 0..CALLS {
                times.push(call(Instant::now()).await);
            }
            times
        }
    };
    let all = async {
        JoinSet::from_iter((0..CALLERS).map(|_| caller()))
            .join_all()
            .await
    };
    let mut times = runtime().block_on(all).concat();
    times.sort_unstable();
    times[times.len() * 99 / 100].as_nanos() as f64
}

pub fn print_table() {
    let (limiter, slots) = (Limiter::new(CALLERS, 0), Arc::new(Semaphore::new(CALLERS)));
    let (group, tracker) = (TaskGroup::new(), TaskTracker::new());
    let submit = percentile(move |now| {
        let task = limiter.submit(since(now));
        async { task.await.unwrap() }
    });
    let guarded = percentile(move |now| {
        let permit = slots.clone().acquire_owned();
        let task = tokio::spawn(async move { permit.await.map(|_permit| now.elapsed()) });
        async { task.await.unwrap().unwrap() }
    });
    let grouped = percentile(move |now| {
        let task = group.spawn(since(now));
        async { task.await.unwrap() }
    });
    let tracked = percentile(move |now| {
        let task = tracker.spawn(since(now));
        async { task.await.unwrap() }
    });
    let scoped = percentile(async |now| {
        let child = scope(async |s| Ok::<_, ()>(s.spawn(async move { Ok(now.elapsed()) }).await));
        child.await.unwrap()
    });
    let in_set = percentile(async |now| JoinSet::from_iter([since(now)]).join_all().await[0]);

    println!(
        "| Start, {CALLERS} callers | weirgate, ns | Peer, ns | Peer / weirgate |\n|---|--:|---|--:|"
    );
    for (name, ours, peer, peers) in [
        ("`submit`", submit, "`spawn` + `Semaphore`", guarded),
        ("`TaskGroup::spawn`", grouped, "`TaskTracker`", tracked),
        ("`scope`, `spawn`", scoped, "`JoinSet`", in_set),
    ] {
        println!(
            "| {name} | {ours:.0} | {peer} {peers:.0} | {:.2}x |",
            peers / ours
        );
    }
}
