//! Work starts as promptly as under `tokio::spawn`, and in order.

use std::sync::{Arc, Mutex, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::time::sleep;
use weirgate::{Limiter, scope};

use crate::support::*;
use crate::ways::WAYS;

fn eight_threads() -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(8)
        .build()
        .unwrap()
}

/// A job that replies, a job that blocks its thread until the reply is read, and the reader.
fn reply_then_block() -> (
    impl Future<Output = ()>,
    impl Future<Output = ()>,
    impl Future<Output = ()>,
) {
    let ((go, start), (reply, replied)) = (oneshot::channel(), oneshot::channel());
    let (was_read, read) = mpsc::channel();
    let first = async move { reply.send(start.await).unwrap() };
    let second = async move { read.recv().unwrap() };
    let reader = async move {
        go.send(()).unwrap();
        assert_eq!(replied.await, Ok(Ok(())));
        was_read.send(()).unwrap();
    };
    (first, second, reader)
}

#[test]
fn a_reply_is_read_while_the_job_that_took_over_the_slot_blocks() {
    run_guarded("eight threads", eight_threads, async {
        for _ in 0..100 {
            let (limiter, (first, second, reader)) = (Limiter::new(1, 8), reply_then_block());
            let jobs = (limiter.submit(first), limiter.submit(second));
            reader.await;
            assert_eq!(weirgate::zip(jobs.0, jobs.1).await, Ok(((), ())));
        }
    });
}

#[test]
fn a_reply_is_read_while_the_child_that_took_over_the_slot_blocks() {
    use futures::FutureExt;

    run_guarded("eight threads", eight_threads, async {
        for _ in 0..100 {
            let (first, second, reader) = reply_then_block();
            let work = scope(async |s| {
                s.spawn(first.map(Ok));
                s.spawn(second.map(Ok));
                reader.await;
                Ok::<_, ()>(())
            });
            assert_eq!(work.limit(1).await, Ok(()));
        }
    });
}

#[test]
fn queued_work_starts_in_order_on_one_thread() {
    on_paused_clock(async {
        let order = Arc::new(Mutex::new(Vec::new()));
        let job = |n| {
            let order = order.clone();
            async move {
                order.lock().unwrap().push(n);
                sleep(ms(10)).await;
                Ok(())
            }
        };
        let take_order = || std::mem::take(&mut *order.lock().unwrap());

        let limiter = Limiter::new(2, 64);
        (0..6).for_each(|n| limiter.submit(job(n)).detach());
        limiter.idle().await;
        assert_eq!(take_order(), [0, 1, 2, 3, 4, 5]);

        for way in WAYS {
            let work = scope(async |s| {
                (0..6).for_each(|n| _ = way.start(&s, job(n)));
                Ok(())
            });
            work.limit(2).await.unwrap();
            assert_eq!(take_order(), [0, 1, 2, 3, 4, 5], "{way:?}");
        }
    });
}

#[cfg(feature = "rayon")]
#[test]
fn a_cpu_job_never_runs_on_top_of_one_that_waits_in_a_join() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    on_both_runtimes!(async {
        let (pool, lock) = (weirgate::Pool::cpu(8), Arc::new(Mutex::new(0)));
        if pool.stats().limit < 2 {
            return;
        }
        for round in 1..=5 {
            let ((stolen, is_stolen), shared) = (oneshot::channel(), lock.clone());
            let holder = pool.submit(move || {
                let (mut count, has_begun) = (shared.lock().unwrap(), AtomicBool::new(false));
                let wait_for_thief = || {
                    while !has_begun.load(SeqCst) {
                        std::thread::yield_now();
                    }
                };
                rayon_core::join(wait_for_thief, || {
                    has_begun.store(true, SeqCst);
                    stolen.send(()).unwrap();
                    std::thread::sleep(ms(20));
                });
                *count += 1;
            });
            is_stolen.await.unwrap();
            let lock = lock.clone();
            assert_eq!(pool.run(move || *lock.lock().unwrap()).await, Ok(round));
            holder.await.unwrap();
        }
    });
}
