//! What an actor does, chosen at random.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use futures::future::{BoxFuture, OptionFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use weirgate::{FlowExt, Priority, Task, context, fan_out, scope};

use crate::world::{Bound, HIGHEST_LIMIT, KEYS, PERIOD, Piece, QUEUE, World};

pub async fn act(world: Arc<World>, mut rng: Rng) {
    // Wide scopes that nested would make one move longer than a round.
    let depth = if world.scale == 1 { 3 } else { 1 };
    while !context::is_cancelled() {
        let mut next = AssertUnwindSafe(any_move(world.clone(), rng.fork(), depth)).catch_unwind();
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
            0..7 => limited(world, rng, true).await,
            7 => within_quotas(world, rng).await,
            8 => supervised(world, rng).await,
            9..11 => crowd(world, rng).await,
            11 => grouped(world, rng).await,
            12..18 if depth > 0 => nested_scope(world, rng, depth).await,
            18..22 => fanned_out(world, rng).await,
            22 if world.scale > 1 && rng.u8(..4) == 0 => briskly_mapped(world, rng).await,
            22..25 => mapped(world, rng).await,
            25 => {
                let piece = Piece::new(world, rng);
                world.offered_to_pool.fetch_add(1, SeqCst);
                dispose(world.pool.submit(|| piece.block()), rng).await;
            }
            26 => {
                let limit = rng.usize(1..=HIGHEST_LIMIT * world.scale);
                world.limiter.set_limit(limit);
                world.check(
                    world.limiter.stats().queued <= QUEUE * world.scale,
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

/// Many requests in one poll. Most crowds are plain, since one weight or priority makes the queue fair.
async fn crowd(world: &Arc<World>, rng: &mut Rng) {
    let may_be_fair = rng.u8(..8) == 0;
    let requests = (0..rng.usize(..8 * world.scale)).map(|_| {
        let mut rng = rng.fork();
        async move { limited(world, &mut rng, may_be_fair).await }
    });
    join_all(requests).await;
}

async fn grouped(world: &Arc<World>, rng: &mut Rng) {
    let unlimited = Bound::new(usize::MAX);
    let mut tasks = Vec::new();
    for _ in 0..rng.usize(..8 * world.scale) {
        let work = Piece::new(world, rng).run(unlimited.clone());
        tasks.push(world.group.spawn(work));
    }
    for task in tasks {
        dispose(task, rng).await;
    }
}

async fn limited(world: &Arc<World>, rng: &mut Rng, may_be_fair: bool) {
    let work = Piece::new(world, rng).run(world.in_limiter.clone());
    let request = world.limiter.request();
    let request = match rng.u8(..16) {
        0 if may_be_fair => request.weight(rng.usize(1..9)).key(rng.u8(..3)),
        1 if may_be_fair => request.priority(if rng.bool() {
            Priority::Low
        } else {
            Priority::High
        }),
        2 => request.max_wait(Duration::from_micros(rng.u64(..50))),
        3..6 => request.max_wait(Duration::from_micros(rng.u64(..5_000))),
        6 => request.max_wait(Duration::from_secs(3_600)),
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

async fn within_quotas(world: &Arc<World>, rng: &mut Rng) {
    let limiter = &world.with_quotas;
    match rng.u8(..64) {
        0 => limiter.pause(PERIOD),
        1 => limiter.pause_key(rng.usize(..KEYS), PERIOD),
        _ => {}
    }
    let calls = (0..rng.usize(..6)).map(|_| {
        let mut rng = rng.fork();
        async move {
            let (key, fails) = (rng.usize(..KEYS), rng.u8(..6) == 0);
            let work = Piece::new(world, &mut rng).run(world.in_key[key].clone());
            let work = work.map(move |()| if fails { Err("failed") } else { Ok(()) });
            let request = limiter.request().key(key);
            world.offered_to_quotas.fetch_add(1, SeqCst);
            match rng.u8(..4) {
                0 => _ = request.wait_for_room().try_run(work).await,
                1 => _ = request.max_wait(PERIOD / 2).try_run(work).await,
                _ => dispose(request.try_submit(work), &mut rng).await,
            }
        }
    });
    join_all(calls).await;
}

async fn supervised(world: &Arc<World>, rng: &mut Rng) {
    let (own_world, mut own_rng, alone) = (world.clone(), rng.fork(), Bound::new(1));
    let work = move || {
        let result = if own_rng.bool() {
            Err("failed")
        } else {
            Ok(())
        };
        let piece = Piece::new(&own_world, &mut own_rng);
        piece.run(alone.clone()).map(move |()| result)
    };
    let task = world.group.supervise("soak", [Duration::ZERO; 2], work);
    dispose(task, rng).await;
}

async fn dispose<T: Send + 'static>(task: Task<T>, rng: &mut Rng) {
    match rng.u8(..6) {
        0 => task.detach(),
        1 => drop(task),
        2 => _ = task.cancel().await,
        _ => _ = task.await,
    }
}

async fn nested_scope(world: &Arc<World>, rng: &mut Rng, depth: u8) {
    let bound = Bound::new(rng.usize(1..4 * world.scale));
    let (mut rng, bound) = (rng.fork(), &bound);
    let children = scope(|s| async move {
        for _ in 0..rng.usize(..5 * world.scale) {
            let fails = rng.usize(..16 * world.scale) == 0;
            // Rare in a wide scope, whose children would otherwise never pile up.
            let may_wait = rng.usize(..world.scale) == 0;
            let (world, bound) = (world.clone(), bound.clone());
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
                1 if may_wait => child.await,
                2 if may_wait => s.ready().await,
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
    let bound = Bound::new(rng.usize(1..5 * world.scale));
    let count = rng.usize(..16 * world.scale);
    let pieces = stream::iter(0..count).map(|n| (n, Piece::new(world, rng), bound.clone()));
    let work = |(n, piece, bound): (usize, Piece, Bound)| piece.run(bound).map(move |()| n);
    let results: Vec<_> = pieces.map_concurrent(bound.limit, work).collect().await;
    world.check(results.into_iter().eq(0..count), "a map lost its order");
}

/// Items so many and so brief that, in an optimised build, a recruiter wakes the map's lanes.
async fn briskly_mapped(world: &Arc<World>, rng: &mut Rng) {
    let (bound, count) = (Bound::new(rng.usize(17..200)), rng.usize(..4_000));
    let items = stream::iter(0..count).map(|n| {
        let piece = (rng.u8(..64) == 0).then(|| Piece::new(world, rng).run(bound.clone()));
        OptionFuture::from(piece).map(move |_| n)
    });
    let results: Vec<_> = items.map_concurrent(bound.limit, |it| it).collect().await;
    world.check(results.into_iter().eq(0..count), "a map lost its order");
}
