//! An owner returns only when the work beneath it has been dropped, wherever that work is polled.

use std::future::pending;
use std::sync::Arc;

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weirgate::{Limiter, scope};

use crate::{model, queued};

/// Records its drop, which only the owner's wait makes visible to another thread.
struct Witness(Arc<AtomicBool>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// With three threads, more preemptions take minutes. `LOOM_MAX_PREEMPTIONS` overrides this.
fn large_model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(race);
}

fn endless() -> (impl Future<Output = Result<(), ()>>, impl Fn() -> bool) {
    let is_dropped = Arc::new(AtomicBool::new(false));
    let witness = Witness(is_dropped.clone());
    let work = async move {
        let _witness = witness;
        pending().await
    };
    (work, move || is_dropped.load(Relaxed))
}

#[test]
fn a_child_that_is_being_polled_is_dropped_before_its_scope_fails() {
    model(|| {
        let (work, is_dropped) = endless();
        let failed = scope(async |s| {
            s.spawn(work);
            Err::<(), _>(())
        });
        assert_eq!((block_on(failed), is_dropped()), (Err(()), true));
    });
}

#[test]
fn a_grandchild_is_dropped_before_the_outer_scope_fails() {
    large_model(|| {
        let (work, is_dropped) = endless();
        let failed = scope(async |s| {
            s.spawn(scope(async |inner| Ok(inner.spawn(work).await)));
            Err::<(), _>(())
        });
        assert_eq!((block_on(failed), is_dropped()), (Err(()), true));
    });
}

#[test]
fn the_child_of_a_dropped_scope_is_dropped_before_the_enclosing_one_returns() {
    model(|| {
        let (work, is_dropped) = endless();
        let done = scope(async |_| {
            drop(queued(scope(async |s| Ok(s.spawn(work).await))));
            Ok::<_, ()>(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn a_task_that_a_child_drops_as_it_ends_is_dropped_before_the_scope_succeeds() {
    large_model(|| {
        let (work, is_dropped) = endless();
        let done = scope(async |s| {
            s.spawn(async {
                drop(Limiter::new(1, 0).submit(work));
                Ok::<_, ()>(())
            });
            Ok(())
        });
        assert_eq!((block_on(done), is_dropped()), (Ok(()), true));
    });
}

#[test]
fn the_error_of_a_spawned_child_reaches_a_scope_that_is_going_to_sleep() {
    model(|| {
        let failed = scope(async |s| Ok(s.spawn(async { Err::<(), _>(7) }).await));
        assert_eq!(block_on(failed), Err(7));
    });
}
