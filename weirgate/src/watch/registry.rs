//! The things that a dump starts from.
//!
//! Each thread lists in a shard of its own, as far as there are enough, so the locks are not
//! contended. They are std's under loom too, which has no statics.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Weak};

use super::row::Row;
use crate::queue::{Chunks, Queue, Ticket};
use crate::sync::lock;

const SHARDS: usize = 32;

/// Something that can describe itself, from any thread.
pub(crate) trait Listed: Send + Sync {
    /// Adds its own row, and those of the work that only it knows of.
    fn list(&self, rows: &mut Vec<Row>);
}

#[repr(align(128))]
struct Shard(Mutex<Queue<Weak<dyn Listed>>>);

static REGISTRY: [Shard; SHARDS] = [const { Shard(Mutex::new(Queue::new())) }; SHARDS];

impl Shard {
    #[inline]
    fn of_this_thread() -> &'static Self {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: Cell<Option<&'static Shard>> = const { Cell::new(None) });
        OWN.get().unwrap_or_else(|| {
            let shard = &REGISTRY[THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS];
            OWN.set(Some(shard));
            shard
        })
    }
}

/// Keeps something in the dump until this is dropped.
pub(crate) struct Listing {
    shard: &'static Shard,
    ticket: Ticket,
}

opaque_debug!(Listing);

impl Listing {
    #[inline]
    pub(crate) fn new(listed: Weak<dyn Listed>) -> Self {
        let shard = Shard::of_this_thread();
        let ticket = lock(&shard.0).push(listed);
        Self { shard, ticket }
    }
}

impl Drop for Listing {
    #[inline]
    fn drop(&mut self) {
        let _listed = lock(&self.shard.0).remove(self.ticket);
    }
}

/// The rows of all that is listed.
pub(crate) fn all_rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for shard in &REGISTRY {
        let (mut chunks, mut chunk) = (Chunks::default(), Vec::new());
        while !chunks.are_read() {
            chunks.read(&lock(&shard.0), |_, listed| chunk.push(listed.clone()));
            for listed in chunk.drain(..).filter_map(|listed| listed.upgrade()) {
                listed.list(&mut rows);
            }
        }
    }
    rows
}
