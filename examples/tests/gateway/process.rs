//! A gateway in a process of its own.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

/// It is killed if dropped.
pub struct Gateway {
    pub address: SocketAddr,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Gateway {
    /// Returns once it is listening.
    pub async fn start(lame_duck: Duration) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_gateway_under_test"))
            .args([
                "--serve-only",
                "--lame-duck",
                &lame_duck.as_secs().to_string(),
            ])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut serving = String::new();
        output.read_line(&mut serving).await.unwrap();
        let address = serving.split('/').nth(2).unwrap().parse().unwrap();
        Self {
            address,
            child,
            output,
        }
    }

    pub async fn send_sigterm(&self) {
        let kill = format!("kill -s TERM {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    /// Waits for the exit, whose code tells whether the shutdown was clean.
    pub async fn ends_cleanly(mut self) {
        let mut report = String::new();
        self.output.read_to_string(&mut report).await.unwrap();
        let status = self.child.wait().await.unwrap();
        assert!(status.success(), "{status}: {report}");
    }
}

/// Fails a test that hangs.
pub async fn in_time<F: Future>(test: F) -> F::Output {
    let ended = tokio::time::timeout(Duration::from_secs(60), test).await;
    ended.expect("the test hung")
}
