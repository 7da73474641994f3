//! What became of a [`Load`](crate::Load).

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use memory_stats::memory_stats;

pub(crate) enum Fate {
    Served(Duration),
    Refused,
    Unanswered,
    Stalled,
}

/// The counts of one run. It prints as a summary.
#[derive(Debug)]
pub struct Trial {
    /// Requests that got a 503.
    pub refused: u64,
    /// Requests whose client gave up.
    pub unanswered: u64,
    /// Requests whose client stopped in the middle of the body.
    pub stalled: u64,
    /// Right answers, by the second of the load in which they arrived.
    pub(crate) goodput: Vec<u64>,
    /// Right answers, by latency in ms.
    latencies: BTreeMap<u128, u64>,
    /// The process whose memory is measured, if it is not this one.
    process: Option<u32>,
    /// Its resident bytes, by second.
    memory: BTreeMap<u64, usize>,
}

impl Trial {
    pub(crate) fn new(seconds: u32, process: Option<u32>) -> Self {
        Self {
            refused: 0,
            unanswered: 0,
            stalled: 0,
            process,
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
            Fate::Stalled => self.stalled += 1,
        }
        let resident = || resident_bytes(self.process).unwrap_or(0);
        self.memory.entry(second).or_insert_with(resident);
    }

    /// Requests that got the right answer in time.
    pub fn served(&self) -> u64 {
        self.latencies.values().sum()
    }

    /// The mean of the right answers a second, while the load lasted.
    pub fn mean_goodput(&self) -> f64 {
        self.goodput.iter().sum::<u64>() as f64 / self.goodput.len() as f64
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

/// That of another process is known only on Linux.
fn resident_bytes(process: Option<u32>) -> Option<usize> {
    let Some(id) = process else {
        return memory_stats().map(|stats| stats.physical_mem);
    };
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let (_, rest) = status.split_once("VmRSS:")?;
    Some(rest.split_whitespace().next()?.parse::<usize>().ok()? * 1024)
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (served, refused, unanswered) = (self.served(), self.refused, self.unanswered);
        write!(
            f,
            "  requests  {served} served, {refused} refused, {unanswered} unanswered"
        )?;
        match self.stalled {
            0 => writeln!(f)?,
            stalled => writeln!(f, ", {stalled} stalled")?,
        }

        let mean = self.mean_goodput();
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
