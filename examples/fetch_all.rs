//! Fetches a list of URLs within each host's limits, and drains on Ctrl-C.
//!
//! ```text
//! cargo run --release --example fetch_all -- [FILE] [--limit 8] [--per-host N] [--rate N]
//! ```

use std::io::{self, ErrorKind, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use futures::{FutureExt, StreamExt, TryFutureExt};
use weirgate::{FlowExt, Limiter, Priority, Rate, Retry, RetryBudget, Shutdown, TaskError};
use weirgate_examples::{Client, Line, Page, Printer, SlowServer, UrlList};

/// A server counts arrivals, and we count starts. A request that is held up on its way, as by a new
/// connection, arrives closer to those a second later. So our second is a little longer than theirs.
/// It costs 3.4% of the quota. A longer hold-up may meet a 429, which is then obeyed.
const SECOND_WITH_MARGIN: Duration = Duration::from_millis(1_035);

/// The most text of URLs that is read and not yet printed.
const WINDOW_BYTES: usize = 32 << 20;

/// Fetches a list of URLs and prints `STATUS BYTES URL` for each, in input order.
///
/// A URL that cannot be fetched prints as `ERROR 0 URL`, with the cause on standard error. The exit
/// code is 1 if any URL failed or answered 4xx or 5xx, and 130 after an interrupt.
#[derive(Parser)]
struct Args {
    /// One URL a line, or a `#` comment; `-` is standard input [default: pages of a built-in slow server]
    file: Option<PathBuf>,
    /// How many requests run at once
    #[arg(long, default_value = "8")]
    limit: NonZeroUsize,
    /// How many of them may go to one host [default: all]
    #[arg(long, value_name = "N")]
    per_host: Option<NonZeroUsize>,
    /// How many requests start in a second, for each host [default: any number]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,
    /// How many more wait their turn, which is how far it looks past a busy host
    #[arg(long, default_value = "10000")]
    queue: usize,
    /// Seconds that one request may take, body included
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

/// Fetches one line, and tries again if the server says when. The outer error is the limiter's.
async fn fetch(
    client: &Client,
    limiter: &Limiter,
    line: &Line,
) -> Result<anyhow::Result<Page>, TaskError> {
    let url = match line.parse() {
        Ok(url) => url,
        Err(error) => return Ok(Err(error)),
    };
    let host = (url.host_str().map(str::to_owned), url.port());
    let mut tries = Retry::new([Duration::from_millis(100); 3], &RetryBudget::unlimited()).start();
    let mut priority = Priority::Normal;
    loop {
        let request = limiter.request().key(&host).priority(priority);
        let (page, limiter, host) = (client.fetch(url.clone()), limiter.clone(), host.clone());
        // The pause comes before the slot is freed, so the host's next request cannot slip through.
        let job = page.inspect_ok(move |page| {
            if let Some(wait) = page.retry_after {
                limiter.pause_key(&host, wait);
            }
        });
        match request.submit(job).await? {
            // The retry waits out the pause in the queue, at its head, as the output waits for it.
            Ok(page) if page.retry_after.is_some() && tries.again().await => {
                priority = Priority::High
            }
            outcome => return Ok(outcome),
        }
    }
}

async fn fetch_all(args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(Duration::from_secs(args.timeout))?;

    // The map starts no more than this, and all may have to wait for one host. They hold no slot then.
    let admitted = args.limit.get().saturating_add(args.queue);
    let mut limiter = Limiter::builder(args.limit.get(), admitted);
    if let Some(limit) = args.per_host {
        limiter = limiter.key_limit(limit.get());
    }
    if let Some(rate) = args.rate {
        // Evenly spaced, since the requests of a large burst delay each other by more than the margin.
        // A burst of two lets a late start be made up for.
        limiter = limiter.key_rate(Rate::new(rate.get(), SECOND_WITH_MARGIN).burst(2));
    }
    let limiter = limiter.build();

    // The newest closes first, so the server outlives the requests that use it.
    let shutdown = Shutdown::new();
    let lines = match args.file {
        Some(path) => UrlList::open(&path)?,
        None => {
            let server = SlowServer::start().await?;
            let lines = server.pages();
            shutdown.on_close("slow server", || server.stop())?;
            lines
        }
    };
    shutdown.register("requests", limiter.clone())?;
    let interrupted = shutdown.token();
    let on_signal = tokio::spawn(shutdown.run_on_signal());

    let mut printer = Printer::start();
    let (requests, bar) = (limiter.clone(), printer.bar());
    let fetch_line = async move |line: anyhow::Result<Line>| {
        let line = line?;
        bar.inc_length(1);
        let outcome = fetch(&client, &requests, &line).await;
        bar.inc(1);
        anyhow::Ok((line, outcome))
    };
    // The map's window keeps memory flat, and lets the rest run ahead of a slow URL.
    let results = lines
        .take_until(interrupted.cancelled())
        .map_concurrent(admitted, fetch_line)
        .window_by(WINDOW_BYTES, |line| {
            line.as_ref().map_or(0, |line| line.url.len())
        });
    let mut results = pin!(results);

    let mut progress = tokio::time::interval(Duration::from_secs(1));
    progress.reset();
    let mut interrupt = pin!(interrupted.cancelled().fuse());
    loop {
        tokio::select! {
            () = &mut interrupt => {
                limiter.close(); // The queue may be hours long: only what is running drains.
                printer.draining()?;
            }
            _ = progress.tick() => printer.progress(&limiter.stats())?,
            result = results.next() => match result.transpose()? {
                Some((line, Ok(Ok(page)))) => printer.page(&line, &page)?,
                Some((line, Ok(Err(failed)))) => printer.error(&line, failed)?,
                Some((_, Err(TaskError::Rejected(_)))) => printer.skip(),
                Some((line, Err(stopped))) => printer.error(&line, anyhow::anyhow!("{stopped}"))?,
                None => break,
            },
        }
    }
    printer.summary()?;

    if interrupted.is_cancelled() {
        writeln!(io::stderr(), "{}", on_signal.await?)?;
        return Ok(ExitCode::from(130));
    }
    shutdown.run().await;
    Ok(printer.exit_code())
}

#[tokio::main]
pub(crate) async fn main() -> ExitCode {
    fetch_all(Args::parse()).await.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, needs no message.
        if error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
