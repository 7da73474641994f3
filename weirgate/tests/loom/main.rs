//! Races in the shipped code, tried in every order by loom. Run them with:
//!
//! ```text
//! RUSTFLAGS="--cfg weirgate_loom" cargo test -p weirgate --test loom --release --target-dir target/loom
//! ```
//!
//! A lost wake-up shows as a deadlock, which loom reports.
#![cfg(weirgate_loom)]

mod lanes;
mod limiter;
mod owner;
mod quiet;
mod read_ahead;
mod slots;
mod subject;

use std::pin::Pin;
use std::task::{Context, Waker};

use loom::thread::{self, JoinHandle};
use weirgate::Limiter;

/// Checks every order with up to three preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(race);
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
