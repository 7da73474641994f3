//! A stand-in for a database table behind an unreliable network.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crate::Event;

/// A file with a line for each write: the offsets of its events.
#[derive(Debug)]
pub struct Table {
    file: File,
    failures: f64,
    random: Mutex<fastrand::Rng>,
}

impl Table {
    /// `failures` is the share of writes that fail.
    pub fn open(path: &Path, failures: f64, seed: u64) -> io::Result<Self> {
        Ok(Self {
            file: File::options().create(true).append(true).open(path)?,
            failures,
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
        })
    }

    /// Takes a few milliseconds, and writes all of `events` or none.
    pub async fn append(&self, events: &[Event]) -> io::Result<()> {
        let (millis, fails) = {
            let mut random = self.random.lock().unwrap();
            (random.u64(..3), random.f64() < self.failures)
        };
        tokio::time::sleep(Duration::from_millis(millis)).await;
        if fails {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let offsets = Vec::from_iter(events.iter().map(|event| event.offset.to_string()));
        (&self.file).write_all((offsets.join(" ") + "\n").as_bytes())
    }
}
