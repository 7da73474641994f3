//! A sum that futures in one task add to through a shared reference.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::jobs::Job;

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
