//! What the compiler promises about the public types. These tests fail by not compiling.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use weirgate::{Drained, Limiter, Panic, Permit, Rejected, Stats, Task, TaskError, Totals};

fn shareable<T: Send + Sync + Unpin + Debug + 'static>() {}
fn plain_data<T: Send + Sync + Clone + PartialEq + Debug + 'static>() {}
fn error<T: Error + Send + Sync + Clone + PartialEq + 'static>() {}
fn copy<T: Copy>() {}
fn send(_: impl Future + Send) {}

#[test]
fn handles_cross_threads() {
    shareable::<Limiter>();
    shareable::<Permit>();
    // A task asks no more of its value than `Send`.
    shareable::<Task<(Cell<u8>, std::marker::PhantomPinned)>>();
}

#[test]
fn errors_and_reports_are_plain_values() {
    error::<Rejected>();
    error::<TaskError>();
    copy::<Rejected>();
    plain_data::<Panic>();
    plain_data::<Stats>();
    plain_data::<Totals>();
    plain_data::<Drained>();
}

#[tokio::test]
async fn every_call_is_send_if_its_work_is() {
    let limiter = Limiter::new(2, 0);
    let borrowed = String::new();
    send(limiter.run(async { borrowed.len() }));
    send(limiter.try_run(async { borrowed.parse::<u8>() }));
    send(limiter.acquire());
    send(limiter.idle());
    send(limiter.try_acquire().unwrap().revoked());
    send(limiter.submit(async { Cell::new(0) }).cancel());
    send(limiter.shutdown(Duration::ZERO));
}

#[tokio::test]
async fn run_takes_work_that_is_not_send() {
    let local = Rc::new(7);
    assert_eq!(Limiter::new(1, 0).run(async { *local }).await, Ok(7));
}
