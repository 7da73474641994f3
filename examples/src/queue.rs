//! A stand-in for one partition of a broker's topic.

use std::io;
use std::path::{Path, PathBuf};

use futures::{Stream, StreamExt, stream};
use tokio::fs;

/// One message of a [`Queue`].
#[derive(Debug)]
pub struct Event {
    /// Its place in the queue.
    pub offset: u64,
    /// Its key.
    pub account: u8,
    payload: Vec<u8>,
}

impl Event {
    /// The event at `offset`, which is the same in every run.
    pub fn at(offset: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(offset);
        Self {
            offset,
            account: random.u8(..12),
            payload: vec![0; random.usize(..2048)],
        }
    }

    /// The size of its payload.
    pub fn bytes(&self) -> usize {
        self.payload.len()
    }
}

/// An endless backlog of events, and a committed offset that outlives the process.
#[derive(Debug)]
pub struct Queue {
    commit_file: PathBuf,
}

impl Queue {
    /// Keeps the committed offset in `dir`, which is made if it is missing.
    pub async fn open(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir).await?;
        let commit_file = dir.join("committed");
        Ok(Self { commit_file })
    }

    /// The events from `offset` on.
    pub fn read(&self, offset: u64) -> impl Stream<Item = Event> + use<> {
        stream::iter(offset..).map(Event::at)
    }

    /// Where the next run starts.
    pub async fn committed(&self) -> io::Result<u64> {
        match fs::read_to_string(&self.commit_file).await {
            Ok(text) => text.parse().map_err(io::Error::other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            Err(error) => Err(error),
        }
    }

    /// Records that every event below `offset` is done.
    pub async fn commit(&self, offset: u64) -> io::Result<()> {
        // Renamed into place, so that a killed process leaves the old offset or the new one.
        let draft = self.commit_file.with_extension("new");
        fs::write(&draft, offset.to_string()).await?;
        fs::rename(draft, &self.commit_file).await
    }
}
