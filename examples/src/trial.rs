//! What became of a [`Load`](crate::Load).

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use memory_stats::memory_stats;

pub(crate) enum Fate {
    Served(Duration),
    Refused,
    Unanswered,
}

/// The counts of one run. It prints as a summary.
#[derive(Debug)]
pub struct Trial {
    /// Requests that got a 503.
    pub refused: u64,
    /// Requests whose client gave up.
    pub unanswered: u64,
    /// Right answers, by the second of the load in which they arrived.
    pub(crate) goodput: Vec<u64>,
    /// Right answers, by latency in ms.
    latencies: BTreeMap<u128, u64>,
    /// The process's resident bytes, by second.
    memory: BTreeMap<u64, usize>,
}

impl Trial {
    pub(crate) fn new(seconds: u32) -> Self {
        Self {
            refused: 0,
            unanswered: 0,
            goodput: vec![0; seconds as usize],
            latencies: BTreeMap::new(),
            memory: BTreeMap::new(),
        }
    }

    pub(crate) fn count(&mut self, fate: Fate, at: Duration) {
        let second = at.as_secs();
        match fate {
            Fate::Served(latency) => {
                *self.latencies.entry(latency.as_millis()).or_default() += 1;
                if let Some(served) = self.goodput.get_mut(second as usize) {
                    *served += 1;
                }
            }
            Fate::Refused => self.refused += 1,
            Fate::Unanswered => self.unanswered += 1,
        }
        let resident = || memory_stats().map_or(0, |stats| stats.physical_mem);
        self.memory.entry(second).or_insert_with(resident);
    }

    /// Requests that got the right answer in time.
    pub fn served(&self) -> u64 {
        self.latencies.values().sum()
    }

    pub(crate) fn peak(&self) -> u64 {
        self.goodput.iter().copied().max().unwrap_or(0)
    }

    fn latency(&self, percentile: u64) -> u128 {
        let mut rank = (self.served() * percentile).div_ceil(100);
        let reached = self.latencies.iter().find(|&(_, &count)| {
            rank = rank.saturating_sub(count);
            rank == 0
        });
        reached.map_or(0, |(&ms, _)| ms)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (served, refused, unanswered) = (self.served(), self.refused, self.unanswered);
        writeln!(
            f,
            "  requests  {served} served, {refused} refused, {unanswered} unanswered"
        )?;

        let mean = self.goodput.iter().sum::<u64>() as f64 / self.goodput.len() as f64;
        let (peak, worst) = (self.peak(), self.goodput.iter().min().unwrap_or(&0));
        writeln!(
            f,
            "  goodput   {mean:.1} a second; {peak} at its peak, {worst} at its worst"
        )?;

        let [p50, p90, p99] = [50, 90, 99].map(|percentile| self.latency(percentile));
        writeln!(
            f,
            "  latency   p50 {p50} ms, p90 {p90} ms, p99 {p99} ms, of those served"
        )?;

        write!(f, "  memory  ")?;
        for (second, &bytes) in self.memory.iter().step_by(self.goodput.len().div_ceil(6)) {
            write!(f, "  {second} s: {:.1} MB", bytes as f64 / 1e6)?;
        }
        Ok(())
    }
}
