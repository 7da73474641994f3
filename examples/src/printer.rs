//! Results on standard output; causes, progress and the summary on standard error.

use std::fmt::Arguments;
use std::io::{self, IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use weirgate::Stats;

use crate::{Line, Page};

/// Prints and counts results. Its calls fail, rather than panic, when an output has been closed.
#[derive(Debug)]
pub struct Printer {
    started: Instant,
    /// Hidden unless standard error is a terminal.
    bar: ProgressBar,
    ok: u64,
    failed: u64,
    skipped: u64,
    bytes: u64,
}

impl Printer {
    /// Starts the clock.
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}{msg}");
        Self {
            started: Instant::now(),
            bar: ProgressBar::new(0)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
            ok: 0,
            failed: 0,
            skipped: 0,
            bytes: 0,
        }
    }

    /// The progress bar, on which to count lines as they are read and as they end.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// Prints `STATUS BYTES URL`. A 4xx or 5xx status counts as a failure.
    pub fn page(&mut self, line: &Line, &Page { status, bytes, .. }: &Page) -> io::Result<()> {
        self.bytes += bytes;
        self.print(
            stdout(),
            format_args!("{} {bytes} {}", status.as_u16(), shown(line)),
        )?;
        if status.is_client_error() || status.is_server_error() {
            return self.fail(line, format_args!("the server answered {status}"));
        }
        self.ok += 1;
        Ok(())
    }

    /// Prints `ERROR 0 URL`, and the cause.
    pub fn error(&mut self, line: &Line, cause: anyhow::Error) -> io::Result<()> {
        self.print(stdout(), format_args!("ERROR 0 {}", shown(line)))?;
        self.fail(line, format_args!("{cause:#}"))
    }

    /// Counts a line whose turn did not come before an interrupt.
    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    /// Shows how far the list has got, and how busy the limiter is.
    pub fn progress(&self, Stats { active, queued, .. }: &Stats) -> io::Result<()> {
        let load = format!(", {active} running, {queued} queued");
        if self.bar.is_hidden() {
            return writeln!(stderr(), "{} done{load}", self.bar.position());
        }
        self.bar.set_message(load);
        Ok(())
    }

    /// Says that an interrupt has been heard.
    pub fn draining(&self) -> io::Result<()> {
        self.print(
            stderr(),
            format_args!("interrupted: draining; press Ctrl-C again to stop now"),
        )
    }

    /// Prints the totals.
    pub fn summary(&self) -> io::Result<()> {
        self.bar.finish_and_clear();
        if self.skipped > 0 {
            writeln!(stderr(), "{} read but not fetched", self.skipped)?;
        }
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

    fn fail(&mut self, line: &Line, cause: Arguments<'_>) -> io::Result<()> {
        self.failed += 1;
        self.print(
            stderr(),
            format_args!("line {}: {}: {cause}", line.number, shown(line)),
        )
    }

    /// Prints a line, with the bar out of its way.
    fn print(&self, mut output: impl Write + IsTerminal, text: Arguments<'_>) -> io::Result<()> {
        if output.is_terminal() {
            return self.bar.suspend(|| writeln!(output, "{text}"));
        }
        writeln!(output, "{text}")
    }
}

/// A bad line may hold control characters, which must not reach a terminal.
fn shown(line: &Line) -> String {
    line.url.replace(char::is_control, "\u{FFFD}")
}
