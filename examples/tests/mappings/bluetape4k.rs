//! The calls that stand for those of bluetape4k, and the differences that the manual notes.

use std::sync::{Arc, Mutex};

use futures::stream::iter;
use tokio::time::Instant;
use weirgate::{
    Deferred, FlowExt, Limiter, Rejected, Shutdown, Subject, TaskError, TaskGroup, any, race,
};

use crate::timeline::{after, all, at, ms, timed};

#[tokio::test(start_paused = true)]
async fn concurrent_reducer_runs_queues_and_refuses() {
    let (limiter, start) = (Limiter::new(1, 1), Instant::now());
    let [running, queued, refused] = [10, 20, 30].map(|millis| limiter.submit(after(millis)));
    assert_eq!(refused.await, Err(TaskError::Rejected(Rejected::Full)));
    assert_eq!((running.await, queued.await), (Ok(10), Ok(20)));
    assert_eq!(start.elapsed(), ms(30));
}

#[tokio::test]
async fn shutdown_queue_closes_the_newest_first() {
    let (shutdown, closed) = (Shutdown::new(), Arc::new(Mutex::new(Vec::new())));
    for name in ["older", "newer"] {
        let closed = closed.clone();
        let close = async move || closed.lock().unwrap().push(name);
        shutdown.on_close(name, close).unwrap();
    }
    shutdown.run().await;
    assert_eq!(*closed.lock().unwrap(), ["newer", "older"]);
}

#[tokio::test(start_paused = true)]
async fn deferred_value_starts_at_once_and_is_read_many_times() {
    let value = Deferred::new(after(10));
    after(20).await;
    assert!(value.is_finished());
    assert_eq!(value.map(|n| n * 2).await, Ok(20));
    assert_eq!(value.await, Ok(10));
}

#[tokio::test(start_paused = true)]
async fn await_any_leaves_the_others_running() {
    let (index, first, mut others) = any([30, 10].map(|millis| Deferred::new(after(millis)))).await;
    assert_eq!((index, first), (1, Ok(10)));
    assert_eq!(others.remove(0).await, Ok(30));
}

#[tokio::test(start_paused = true)]
async fn await_any_and_cancel_others_leaves_nothing_running() {
    let (group, start) = (TaskGroup::new(), Instant::now());
    assert_eq!(
        race([30, 10].map(|millis| group.spawn(after(millis)))).await,
        Ok(10)
    );
    group.idle().await;
    assert_eq!(start.elapsed(), ms(10));
}

#[tokio::test(start_paused = true)]
async fn flow_async_keeps_the_order_and_map_parallel_does_not() {
    let map = || iter([30, 10]).map_concurrent(2, after);
    assert_eq!(timed(map()).await, [(30, 30), (10, 30)]);
    assert_eq!(timed(map().unordered()).await, [(10, 10), (30, 30)]);
}

#[tokio::test(start_paused = true)]
async fn await_collector_holds_the_producer_for_a_reader() {
    let subject = Subject::<u32>::publish(4);
    let produce = async {
        subject.wait_for_subscribers(1).await;
        subject.emit(7).await.unwrap();
        subject.complete();
    };
    let read = async {
        after(10).await;
        all(subject.subscribe()).await
    };
    assert_eq!(tokio::join!(produce, read).1, [Ok(7)]);
}

#[tokio::test(start_paused = true)]
async fn sliding_keeps_the_short_windows() {
    assert_eq!(
        all(iter(1..=3).sliding(2).partial()).await,
        [vec![1, 2], vec![2, 3], vec![3]]
    );
}

#[tokio::test(start_paused = true)]
async fn buffering_debounce_cuts_a_steady_input() {
    let batches = || at([(1, 0), (2, 110), (3, 210), (4, 320)], 400).debounce_batch(ms(200), 9);
    assert_eq!(all(batches().max_wait(ms(200))).await, [[1, 2], [3, 4]]);
    assert_eq!(all(batches()).await, [[1, 2, 3, 4]]);
}

#[tokio::test(start_paused = true)]
async fn throttle_both_keeps_outputs_a_period_apart() {
    let input = at([(1, 100), (2, 400), (3, 800)], 900);
    assert_eq!(
        timed(input.throttle_both(ms(500))).await,
        [(1, 100), (2, 600), (3, 1100)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_behavior_subject_still_replays_after_complete() {
    let subject = Subject::<u32>::behavior(7, 4);
    subject.complete();
    assert_eq!(all(subject.subscribe()).await, [Ok(7)]);
}
