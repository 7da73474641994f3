//! Fetches a list of URLs through a limiter, and drains it on Ctrl-C.
//!
//! ```text
//! cargo run --release --example fetch_all -- [FILE] [--limit 8] [--queue 64]
//! ```

use std::io::{self, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use futures::{FutureExt, StreamExt};
use weirgate::{FlowExt, Limiter, Shutdown};
use weirgate_examples::{Client, Line, Printer, SlowServer, UrlList};

/// Fetches a list of URLs and prints `STATUS BYTES URL` for each, in input order.
///
/// A URL that cannot be fetched prints as `ERROR 0 URL`, with the cause on standard error. The exit
/// code is 1 if any URL failed or answered 4xx or 5xx, and 130 after an interrupt.
#[derive(Parser)]
struct Args {
    /// One URL a line; `-` is standard input [default: pages of a built-in slow server]
    file: Option<PathBuf>,
    /// How many requests run at once
    #[arg(long, default_value = "8")]
    limit: NonZeroUsize,
    /// How many more wait their turn
    #[arg(long, default_value = "64")]
    queue: usize,
    /// Seconds that one request may take, body included
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
}

async fn fetch_all(args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(Duration::from_secs(args.timeout))?;
    let limiter = Limiter::new(args.limit.get(), args.queue);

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

    // Starting no more than the limiter admits keeps its queue from overflowing. The map's window
    // keeps memory flat, and lets the rest run ahead of a slow URL.
    let admitted = args.limit.get().saturating_add(args.queue);
    let requests = limiter.clone();
    let fetch = async move |line: anyhow::Result<Line>| {
        let line = line?;
        let outcome = requests.submit(client.fetch(&line.url)).await;
        anyhow::Ok((line, outcome))
    };
    let lines = lines.take_until(interrupted.cancelled());
    let mut results = pin!(lines.map_concurrent(admitted, fetch));

    let mut printer = Printer::start();
    let mut progress = tokio::time::interval(Duration::from_secs(1));
    progress.reset();
    let mut interrupt = pin!(interrupted.cancelled().fuse());
    loop {
        tokio::select! {
            () = &mut interrupt => printer.draining()?,
            _ = progress.tick() => printer.progress(&limiter.stats())?,
            result = results.next() => match result.transpose()? {
                Some((line, Ok(Ok(page)))) => printer.page(&line, &page)?,
                Some((line, Ok(Err(failed)))) => printer.error(&line, failed)?,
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
