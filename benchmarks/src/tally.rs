//! Sums for work that gives nothing back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::jobs::Job;

/// For futures in one task.
#[derive(Default)]
pub struct Tally(AtomicU64);

impl Tally {
    pub async fn add<J: Job>(&self, number: u64) {
        let number = J::start(number).await;
        // One task runs them all, so this needs no atomic update.
        self.0.store(self.sum() + number, Relaxed);
    }

    pub fn sum(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// For tasks that run in parallel.
#[derive(Default)]
pub struct SharedTally(Arc<AtomicU64>);

impl SharedTally {
    pub fn add<J: Job>(&self, number: u64) -> impl Future<Output = ()> + use<J> {
        let sum = self.0.clone();
        async move {
            sum.fetch_add(J::start(number).await, Relaxed);
        }
    }

    pub fn sum(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
