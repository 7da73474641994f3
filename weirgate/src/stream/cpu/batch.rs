//! A run of items that one thread maps in one go, and how long such a run should be.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::sync::{AtomicBool, Ordering};

/// The work to aim for in a batch: enough to dwarf the cost of handing it over.
pub(super) const TARGET: Duration = Duration::from_micros(100);
/// A batch that has taken this long hands its other items back.
const OVERDUE: Duration = TARGET.saturating_mul(3);
/// How much longer a batch may be than the one that was measured.
const GROWTH: usize = 8;
const MAX_ITEMS: usize = 1024;
const MAX_BYTES: usize = 128 * 1024;
/// The most items between two readings of the clock, which costs as much as a small item.
const MAX_UNTIMED: usize = 8;

pub(super) struct Batch<T> {
    /// The first item's index in the input.
    pub(super) first: u64,
    pub(super) items: VecDeque<T>,
    pub(super) context: Arc<Context>,
}

/// How long some items took.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    items: usize,
    time: Duration,
}

impl Sample {
    /// The batch size to follow `size`.
    pub(super) fn resize<T, R>(self, size: usize) -> usize {
        let fits = self.items as f64 * TARGET.div_duration_f64(self.time);
        let widest = size_of::<T>().max(size_of::<R>()).max(1);
        (fits as usize)
            .min(size.max(GROWTH * self.items))
            .min(MAX_BYTES / widest)
            .clamp(1, MAX_ITEMS)
    }
}

impl<T> Batch<T> {
    /// Takes the first `len` items out, as a batch of their own.
    pub(super) fn split_to(&mut self, len: usize) -> Self {
        let front = Self {
            first: self.first,
            items: self.items.drain(..len).collect(),
            context: self.context.clone(),
        };
        self.first += len as u64;
        front
    }

    /// Maps items until none is left, the batch is overdue, or `stop` is set.
    pub(super) fn map<F, R>(&mut self, f: &F, stop: &AtomicBool) -> (Vec<R>, Sample)
    where
        F: FnOnce(T) -> R + Clone,
    {
        let mut results = Vec::with_capacity(self.items.len());
        let stride = (self.items.len() / MAX_UNTIMED).clamp(1, MAX_UNTIMED);
        let mut context = Context::clone(&self.context).with_current_signal();
        let sample = context.enter(|| {
            let started = Instant::now();
            let mut time = Duration::ZERO;
            loop {
                for _ in 0..stride.min(self.items.len()) {
                    if !stop.load(Ordering::Relaxed)
                        && let Some(item) = self.items.pop_front()
                    {
                        results.push(f.clone()(item));
                    }
                }
                let before = std::mem::replace(&mut time, started.elapsed());
                if self.items.is_empty() || stop.load(Ordering::Relaxed) {
                    let items = results.len();
                    return Sample { items, time };
                }
                if time > OVERDUE {
                    // The latest items say most about the next ones.
                    let (items, time) = (stride, time - before);
                    return Sample { items, time };
                }
            }
        });
        self.first += results.len() as u64;
        (results, sample)
    }
}
