//! Results on standard output; causes, progress and the summary on standard error.

use std::io::{self, Write, stderr, stdout};
use std::process::ExitCode;
use std::time::Instant;

use weirgate::Stats;

use crate::{Line, Page};

/// Prints and counts results. Its calls fail, rather than panic, when an output has been closed.
#[derive(Debug)]
pub struct Printer {
    started: Instant,
    ok: u64,
    failed: u64,
    bytes: u64,
}

impl Printer {
    /// Starts the clock.
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            ok: 0,
            failed: 0,
            bytes: 0,
        }
    }

    /// Prints `STATUS BYTES URL`. A 4xx or 5xx status counts as a failure.
    pub fn page(&mut self, line: &Line, &Page { status, bytes }: &Page) -> io::Result<()> {
        self.bytes += bytes;
        writeln!(stdout(), "{} {bytes} {}", status.as_u16(), shown(line))?;
        if status.is_client_error() || status.is_server_error() {
            return self.fail(line, format_args!("the server answered {status}"));
        }
        self.ok += 1;
        Ok(())
    }

    /// Prints `ERROR 0 URL`, and the cause.
    pub fn error(&mut self, line: &Line, cause: anyhow::Error) -> io::Result<()> {
        writeln!(stdout(), "ERROR 0 {}", shown(line))?;
        self.fail(line, format_args!("{cause:#}"))
    }

    /// Prints how far the list has got, and how busy the limiter is.
    pub fn progress(&self, Stats { active, queued, .. }: &Stats) -> io::Result<()> {
        let done = self.ok + self.failed;
        writeln!(stderr(), "{done} done, {active} running, {queued} queued")
    }

    /// Says that an interrupt has been heard.
    pub fn draining(&self) -> io::Result<()> {
        writeln!(
            stderr(),
            "interrupted: draining; press Ctrl-C again to stop now"
        )
    }

    /// Prints the totals.
    pub fn summary(&self) -> io::Result<()> {
        let (ok, failed, bytes) = (self.ok, self.failed, self.bytes);
        let elapsed = self.started.elapsed();
        writeln!(
            stderr(),
            "{ok} ok, {failed} failed, {bytes} bytes in {elapsed:.1?}"
        )
    }

    /// Success if nothing failed.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.failed > 0))
    }

    fn fail(&mut self, line: &Line, cause: std::fmt::Arguments<'_>) -> io::Result<()> {
        self.failed += 1;
        writeln!(stderr(), "line {}: {}: {cause}", line.number, shown(line))
    }
}

/// A bad line may hold control characters, which must not reach a terminal.
fn shown(line: &Line) -> String {
    line.url.replace(char::is_control, "\u{FFFD}")
}
