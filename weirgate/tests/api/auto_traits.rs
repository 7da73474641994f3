//! What the compiler promises about the public types. These tests fail by not compiling.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::future::{Ready, ready};
use std::iter::{Once, Repeat, once};
use std::marker::PhantomPinned;
use std::rc::Rc;
use std::time::Duration;

use futures::{Stream, stream};
use weirgate::stream::Items;
use weirgate::stream::terminal::{Collect, Plain};
use weirgate::{
    AllFailed, Any, Breaker, Child, DeadlineExceeded, Deferred, Demand, Drained, Dump,
    FanOutFuture, FlowExt, Gather, Limiter, Outcome, Panic, Pause, Permit, Place, Pool,
    PoolBuilder, PoolRequest, Race, Rate, Rejected, RetryBudgetBuilder, Scope, Stats,
    SubjectBuilder, Supply, Task, TaskError, TaskGroup, TaskGroupBuilder, Tentative, Timeout,
    Totals, Tries, any, context, fan_out, first_success, race, scope, supervised, timeout, zip,
};

/// A value that is `Send` and nothing more.
type OnlySend = (Cell<u8>, PhantomPinned);

fn shareable<T: Send + Sync + Unpin + Debug + 'static>() {}
fn plain_data<T: Send + Sync + Clone + PartialEq + Debug + 'static>() {}
fn error<T: Error + Send + Sync + Clone + PartialEq + 'static>() {}
fn copy<T: Copy>() {}
fn builder<T: Send + Sync + Clone + Debug>() {}
fn movable<T: Send + Unpin + Debug + 'static>() {}
fn send_and_sync<T: Send + Sync>() {}
fn send(_: impl Future + Send) {}
fn movable_value(_: impl Send + Unpin + Debug) {}
fn movable_stream(_: impl Stream + Send + Unpin + Debug + 'static) {}

#[test]
fn handles_cross_threads() {
    shareable::<Limiter>();
    shareable::<Permit>();
    // A task asks no more of its value than `Send`.
    shareable::<Task<OnlySend>>();
    shareable::<TaskGroup>();
    shareable::<Pool>();
    shareable::<Deferred<PhantomPinned>>();
    shareable::<Scope<'static, OnlySend>>();
    shareable::<Scope<'static, OnlySend, Gather<OnlySend>>>();
    shareable::<Child<OnlySend>>();
    shareable::<Place>();
    shareable::<context::Snapshot>();
    shareable::<Tries<Repeat<Duration>>>();
}

#[test]
fn named_futures_cross_threads() {
    shareable::<Any<OnlySend>>();
    movable::<Race<OnlySend>>();
    shareable::<context::WithValue<Ready<u8>>>();
    // It holds a timer, so like Tokio's it must be pinned.
    send_and_sync::<Timeout<Ready<u8>, u8>>();
    send_and_sync::<Tentative>();
}

#[test]
fn errors_and_reports_are_plain_values() {
    error::<Rejected>();
    error::<TaskError>();
    error::<DeadlineExceeded>();
    error::<AllFailed<Rejected>>();
    copy::<Rejected>();
    plain_data::<Outcome<u8, Rejected>>();
    plain_data::<Panic>();
    plain_data::<Stats>();
    plain_data::<Totals>();
    plain_data::<Drained>();
    plain_data::<Rate>();
    plain_data::<Breaker>();
    plain_data::<Dump>();
    plain_data::<Supply>();
    plain_data::<Demand>();
    plain_data::<Pause>();
}

#[test]
fn builders_can_be_cloned_and_shared() {
    builder::<TaskGroupBuilder>();
    builder::<PoolBuilder>();
    builder::<PoolRequest<'_>>();
    builder::<RetryBudgetBuilder>();
    builder::<SubjectBuilder<u8, std::io::Error>>();
}

#[test]
fn the_future_of_a_fan_out_can_be_named() {
    type Call = fn(u8) -> Ready<u8>;
    type Collected =
        FanOutFuture<Items<Once<u8>>, Call, Ready<u8>, u8, Collect<u8>, Plain, Vec<u8>>;
    let _named: Collected = fan_out(once(1), 1, ready as Call).collect();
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
async fn every_owner_is_send_if_its_values_are() {
    let (group, pool) = (TaskGroup::new(), Pool::blocking(1, 0));
    let work = || async { Ok::<_, Cell<u8>>(Cell::new(0)) };
    send(scope(async |s| Ok(s.fork(work()).await)).timeout(Duration::ZERO));
    send(first_success(async |s| drop(s.fork(work()))));
    send(supervised(async |s| s.spawn(work()).await));
    send(timeout(Duration::ZERO, work()));
    send(context::with_value(7, work()));
    send(context::cancelled());
    send(any([group.spawn(work())]));
    send(race([group.spawn(work())]));
    send(zip(group.spawn(work()), group.spawn(work())));
    send(Deferred::lazy(async {}).get());
    send(pool.run(|| Cell::new(0)));
    send(pool.shutdown(Duration::ZERO));
    send(group.shutdown(Duration::ZERO));
}

#[tokio::test]
async fn run_takes_work_that_is_not_send() {
    let local = Rc::new(7);
    assert_eq!(Limiter::new(1, 0).run(async { *local }).await, Ok(7));
}

#[test]
fn a_fan_out_is_send_if_its_work_is() {
    let items = [1, 2];
    let cells = || fan_out(&items, 2, async |_| Ok::<_, Cell<u8>>(Cell::new(0)));
    // The items' futures are pinned elsewhere, so only a consumer's can stop it from moving.
    movable_value(cells());
    movable_value(cells().collect());
    movable_value(cells().try_collect());
    send(cells().for_each(async |_| {}));
    send(cells().try_for_each(async |_| Ok(())));
    send(cells().fold(Cell::new(0), async |total, _| total));
    send(cells().try_fold(Cell::new(0), async |total, _| Ok(total)));
    send(stream::iter(&items).fan_out(2, ready).collect());
}

#[test]
fn the_concurrent_maps_need_no_pinning() {
    let items = || stream::repeat_with(OnlySend::default);
    movable_stream(items().map_concurrent(2, async |item| item));
    movable_stream(items().map_per_key(2, |_| 0, async |item| item));
    movable_stream(stream::repeat(Cell::new(0)).map_cpu(&Pool::blocking(1, 0), |item| item));
}

#[tokio::test]
async fn a_fan_out_takes_work_that_is_not_send() {
    let shared = fan_out([Rc::new(7)], 2, async |local| local).collect();
    assert_eq!(shared.await, [Rc::new(7)]);
}
