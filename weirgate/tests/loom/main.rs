//! Races in the shipped code, tried in every order by loom. Run them with:
//!
//! ```text
//! RUSTFLAGS="--cfg weirgate_loom" cargo test -p weirgate --test loom --release --target-dir target/loom
//! ```
//!
//! A lost wake-up shows as a deadlock, which loom reports.
#![cfg(weirgate_loom)]

mod cancellation;
mod group;
mod hand_over;
mod lanes;
mod lending;
mod limiter;
mod owner;
mod quiet;
mod read_ahead;
mod slots;
mod subject;
mod task;

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread::{self, JoinHandle};
use weirgate::Limiter;

/// Checks every order with up to three preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(race);
}

/// With three threads, more preemptions take minutes. `LOOM_MAX_PREEMPTIONS` overrides this.
fn large_model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(race);
}

/// Records its drop, which only the owner's wait makes visible to another thread.
struct Witness(Arc<AtomicBool>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// A value, and whether it has been dropped.
fn witness() -> (Witness, impl Fn() -> bool) {
    let is_dropped = Arc::new(AtomicBool::new(false));
    (Witness(is_dropped.clone()), move || {
        is_dropped.load(Relaxed)
    })
}

/// Work that never ends, and whether it has been dropped.
fn endless() -> (impl Future<Output = Result<(), ()>>, impl Fn() -> bool) {
    let (witness, is_dropped) = witness();
    let work = async move {
        let _witness = witness;
        pending().await
    };
    (work, is_dropped)
}

/// Polls `call` once, which puts it in the queue.
fn queued<F: Future>(call: F) -> Pin<Box<F>> {
    let mut call = Box::pin(call);
    let poll = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending());
    call
}

fn meanwhile<T: 'static>(limiter: &Limiter, f: fn(Limiter) -> T) -> JoinHandle<T> {
    let limiter = limiter.clone();
    thread::spawn(move || f(limiter))
}

#[track_caller]
fn assert_load(limiter: &Limiter, active: usize, queued: usize) {
    let stats = limiter.stats();
    assert_eq!((stats.active, stats.queued), (active, queued));
}
