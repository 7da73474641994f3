//! What an actor does, chosen at random.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use weirgate::{FlowExt, Priority, Task, context, fan_out, scope};

use crate::world::{Bound, HIGHEST_LIMIT, Piece, QUEUE, World};

pub async fn act(world: Arc<World>, mut rng: Rng) {
    while !context::is_cancelled() {
        let mut next = AssertUnwindSafe(any_move(world.clone(), rng.fork(), 3)).catch_unwind();
        // One move in four is dropped partway.
        let mut polls_left = if rng.u8(..4) == 0 {
            rng.usize(1..5)
        } else {
            usize::MAX
        };
        let panic = poll_fn(|cx| match next.poll_unpin(cx) {
            Poll::Pending if polls_left > 1 => {
                polls_left -= 1;
                Poll::Pending
            }
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(result) => Poll::Ready(result.err()),
        });
        if let Some(panic) = panic.await {
            let message = panic.downcast_ref::<&str>().unwrap_or(&"");
            let is_expected = *message == "on purpose" || message.contains("runtime shut down");
            world.check(is_expected, "the library panicked");
        }
        tokio::task::coop::consume_budget().await;
    }
}

fn any_move(world: Arc<World>, mut rng: Rng, depth: u8) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let (world, rng) = (&world, &mut rng);
        match rng.u8(..32) {
            0..12 => limited(world, rng).await,
            12..18 if depth > 0 => nested_scope(world, rng, depth).await,
            18..22 => fanned_out(world, rng).await,
            22..25 => mapped(world, rng).await,
            25 => {
                let piece = Piece::new(world, rng);
                world.offered_to_pool.fetch_add(1, SeqCst);
                dispose(world.pool.submit(|| piece.block()), rng).await;
            }
            26 => {
                world.limiter.set_limit(rng.usize(1..=HIGHEST_LIMIT));
                world.check(
                    world.limiter.stats().queued <= QUEUE,
                    "the queue overflowed",
                );
            }
            27 => {
                let mut reader = world.subject.subscribe();
                _ = world.subject.try_emit(0);
                _ = reader.next().now_or_never();
            }
            _ => {
                let _piece = Piece::new(world, rng);
                _ = world.subject.emit(rng.u64(..)).await;
                world.check(
                    world.subject.stats().buffered <= QUEUE,
                    "the subject overflowed",
                );
            }
        }
    })
}

async fn limited(world: &Arc<World>, rng: &mut Rng) {
    let work = Piece::new(world, rng).run(world.in_limiter.clone());
    let request = world.limiter.request();
    let request = match rng.u8(..16) {
        0 => request.weight(rng.usize(1..9)).key(rng.u8(..3)),
        1 => request.priority(if rng.bool() {
            Priority::Low
        } else {
            Priority::High
        }),
        2 => request.max_wait(Duration::from_micros(rng.u64(..50))),
        _ => request,
    };
    world.offered_to_limiter.fetch_add(1, SeqCst);
    match rng.u8(..5) {
        0 => _ = request.run(work).await,
        1 => _ = world.limiter.run(work).await,
        2 => dispose(request.submit(work), rng).await,
        3 => dispose(world.limiter.submit(work), rng).await,
        _ => {
            if let Ok(_permit) = request.acquire().await {
                work.await;
            }
        }
    }
}

async fn dispose(task: Task<()>, rng: &mut Rng) {
    match rng.u8(..6) {
        0 => task.detach(),
        1 => drop(task),
        2 => _ = task.cancel().await,
        _ => _ = task.await,
    }
}

async fn nested_scope(world: &Arc<World>, rng: &mut Rng, depth: u8) {
    let bound = Bound::new(rng.usize(1..4));
    let (mut rng, bound) = (rng.fork(), &bound);
    let children = scope(|s| async move {
        for _ in 0..rng.u8(..5) {
            let (world, bound, fails) = (world.clone(), bound.clone(), rng.u8(..16) == 0);
            let work = any_move(world.clone(), rng.fork(), depth - 1);
            let child = async move {
                let _inside = bound.enter(&world);
                work.await;
                if fails { Err(()) } else { Ok(()) }
            };
            let child = if rng.bool() {
                s.fork(child)
            } else {
                s.spawn(child)
            };
            match rng.u8(..8) {
                0 => child.cancel(),
                1 => child.await,
                2 => s.ready().await,
                _ => {}
            }
        }
        Ok(())
    });
    _ = children.limit(bound.limit).await;
    world.check(bound.is_empty(), "a child outlived its scope");
}

async fn fanned_out(world: &Arc<World>, rng: &mut Rng) {
    let (bound, count) = (Bound::new(rng.usize(1..9)), rng.usize(..32));
    let work = |n| Piece::new(world, rng).run(bound.clone()).map(move |()| n);
    let results = fan_out(0..count, bound.limit, work).collect().await;
    world.check(results.into_iter().eq(0..count), "a fan-out lost its order");
}

async fn mapped(world: &Arc<World>, rng: &mut Rng) {
    let (bound, count) = (Bound::new(rng.usize(1..5)), rng.usize(..16));
    let pieces = stream::iter(0..count).map(|n| (n, Piece::new(world, rng), bound.clone()));
    let work = |(n, piece, bound): (usize, Piece, Bound)| piece.run(bound).map(move |()| n);
    let results: Vec<_> = pieces.map_concurrent(bound.limit, work).collect().await;
    world.check(results.into_iter().eq(0..count), "a map lost its order");
}
