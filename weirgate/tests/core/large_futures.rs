//! Each call that takes work fits a 512 KiB future in a stack that `tokio::spawn` fits it in.
//!
//! An unoptimised build copies an argument at each level that passes it on, so a failure here is a
//! stack overflow, which ends the whole binary.

use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use futures::{Stream, StreamExt, stream};
use tokio::runtime::Builder;
use weirgate::{
    Child, Deferred, FlowExt, Limiter, Overflow, Pool, Subject, TaskGroup, fan_out, scope,
};

use crate::ways::Handle;

const SIZE: usize = 512 * 1024;
/// The size of a Tokio worker's stack by default: not quite room for four copies.
const STACK: usize = 2 * 1024 * 1024;

type Length = Result<usize, &'static str>;

struct Large([u8; SIZE]);

fn large() -> Large {
    Large([0; SIZE])
}

impl Large {
    fn length(&self) -> Length {
        Ok(black_box(&self.0).len())
    }
}

impl Future for Large {
    type Output = Length;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Length> {
        Poll::Ready(self.length())
    }
}

impl Stream for Large {
    type Item = Length;

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Length>> {
        Poll::Ready(Some(self.length()))
    }
}

fn large_closure() -> impl FnOnce() -> Length {
    let large = large();
    move || large.length()
}

fn assert_fits<F: Future<Output = Length> + 'static>(work: fn() -> F) {
    for mut flavour in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = flavour
            .worker_threads(2)
            .thread_stack_size(STACK)
            .build()
            .unwrap();
        let thread = thread::Builder::new().stack_size(STACK);
        let length = thread.spawn(move || runtime.block_on(work())).unwrap();
        assert_eq!(length.join().unwrap(), Ok(SIZE));
    }
}

fn limiter() -> Limiter {
    Limiter::new(1, 1)
}

fn one() -> impl Stream<Item = ()> {
    stream::iter([()])
}

/// The first item, read with the stream on the heap.
async fn first(mut stream: Pin<Box<impl Stream<Item = Length>>>) -> Length {
    stream.next().await.unwrap()
}

/// Runs a scope whose one child is started by `start`.
async fn child(limit: Option<usize>, start: fn(&Handle) -> Child<usize>) -> Length {
    let work = scope(async |s| Ok(start(&s).await));
    match limit {
        Some(limit) => work.limit(limit).await,
        None => work.await,
    }
}

#[test]
fn tokio_takes_it() {
    assert_fits(|| async {
        let task = tokio::spawn(large());
        task.await.unwrap()
    });
}

#[test]
fn submit_takes_it() {
    assert_fits(|| async {
        let task = limiter().submit(large());
        task.await.unwrap()
    });
}

#[test]
fn try_submit_takes_it() {
    assert_fits(|| async {
        let task = limiter().try_submit(large());
        task.await.unwrap()
    });
}

#[test]
fn a_request_takes_it() {
    assert_fits(|| async {
        let task = limiter().request().submit(large());
        task.await.unwrap()
    });
}

#[test]
fn a_fork_takes_it() {
    assert_fits(|| async { child(None, |s| s.fork(large())).await });
}

#[test]
fn a_spawn_takes_it() {
    assert_fits(|| async { child(None, |s| s.spawn(large())).await });
}

#[test]
fn a_limited_spawn_takes_it() {
    assert_fits(|| async { child(Some(1), |s| s.spawn(large())).await });
}

#[test]
fn a_group_takes_it() {
    assert_fits(|| async {
        let group = TaskGroup::new();
        let task = group.spawn(large());
        task.await.unwrap()
    });
}

#[test]
fn try_spawn_takes_it() {
    assert_fits(|| async {
        let group = TaskGroup::new();
        let task = group.try_spawn(large());
        task.await.unwrap()
    });
}

#[test]
fn supervise_takes_it() {
    assert_fits(|| async {
        let group = TaskGroup::new();
        group.supervise("large", [], large).await.unwrap()
    });
}

#[test]
fn a_deferred_takes_it() {
    assert_fits(|| async {
        let value = Deferred::new(large());
        value.await.unwrap()
    });
}

#[test]
fn a_lazy_deferred_takes_it() {
    assert_fits(|| async {
        let value = Deferred::lazy(large());
        value.await.unwrap()
    });
}

#[test]
fn pool_submit_takes_it() {
    assert_fits(|| async {
        let task = Pool::blocking(1, 0).submit(large_closure());
        task.await.unwrap()
    });
}

#[test]
fn pool_run_takes_it() {
    assert_fits(|| async {
        let pool = Pool::blocking(1, 0);
        let run = pool.run(large_closure());
        run.await.unwrap()
    });
}

#[test]
fn share_takes_it() {
    assert_fits(|| async {
        let subject = Subject::<Length>::builder(1).build();
        let mut reader = subject.subscribe();
        let _task = large().share(subject);
        reader.next().await.unwrap().unwrap()
    });
}

#[test]
fn prefetch_takes_it() {
    assert_fits(|| async {
        let items = Box::pin(large().prefetch(1, Overflow::Wait));
        first(items).await
    });
}

#[test]
fn concat_map_eager_takes_it() {
    assert_fits(|| async { first(Box::pin(one().concat_map_eager(1, 1, |()| large()))).await });
}

#[test]
fn map_concurrent_takes_it() {
    assert_fits(|| async { first(Box::pin(one().map_concurrent(1, |()| large()))).await });
}

#[test]
fn map_per_key_takes_it() {
    assert_fits(|| async { first(Box::pin(one().map_per_key(1, |()| (), |()| large()))).await });
}

#[test]
fn fan_out_takes_it() {
    assert_fits(|| async { Ok(fan_out(0..3, 2, |_| large()).try_collect().await?[2]) });
}
