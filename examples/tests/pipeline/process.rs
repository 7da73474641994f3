//! A consumer in a process of its own, and the files that it leaves.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use weirgate_examples::Queue;

/// Fails a test that hangs.
const PATIENCE: Duration = Duration::from_secs(60);

/// It is killed if dropped.
pub struct Consumer {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Consumer {
    pub fn start(dir: &Path, seed: u64, events: usize, failures: f64) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_pipeline_under_test"))
            .arg("--dir")
            .arg(dir)
            .arg(format!("--seed={seed}"))
            .arg(format!("--events={events}"))
            .arg(format!("--failures={failures}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    /// Sends `signal` at a moment that `seed` picks. It counts in batches, so that a slow machine
    /// gets as far as a fast one. The first line says that signals are being caught.
    pub async fn interrupt(&mut self, signal: &str, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..random.u8(1..8) {
            let line = timeout(PATIENCE, self.output.next_line()).await;
            line.unwrap().unwrap().expect("the consumer ended early");
        }
        sleep(Duration::from_millis(random.u64(..10))).await;
        let kill = format!("kill -s {signal} {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    pub async fn exit(mut self) -> Output {
        let read = async { while self.output.next_line().await.unwrap().is_some() {} };
        timeout(PATIENCE, read).await.expect("the consumer hung");
        self.child.wait_with_output().await.unwrap()
    }
}

pub async fn committed(dir: &Path) -> u64 {
    Queue::open(dir).await.unwrap().committed().await.unwrap()
}

/// The offsets of each write to `table`, in the order of writing.
pub fn writes(dir: &Path, table: &str) -> Vec<Vec<u64>> {
    let text = std::fs::read_to_string(dir.join(table)).unwrap();
    let offsets = |line: &str| {
        line.split_whitespace()
            .map(|n| n.parse().unwrap())
            .collect()
    };
    text.lines().map(offsets).collect()
}
