//! A queue consumer. It applies each account's events in order, archives them in batches, and
//! commits the offset below which all is done. One write in four fails, and is retried.
//!
//! ```text
//! cargo run --example pipeline    # press Ctrl-C, and run it again
//! ```
//!
//! SIGTERM or Ctrl-C drains it, so the next run neither misses nor repeats an event. After a crash,
//! or a write that fails for good, the next run repeats what was written above the commit.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::{Stream, StreamExt, TryStreamExt};
use weirgate::{FlowExt, Retry, RetryBudget, Shutdown, TaskGroup};
use weirgate_examples::{Event, Queue, Table};

const BATCH_EVENTS: usize = 16;
const BATCH_BYTES: usize = 16 * 1024;
const BATCH_WAIT: Duration = Duration::from_millis(20);
/// For the events that have been read and are not yet in a batch.
const WINDOW_BYTES: usize = 64 * 1024;

#[derive(Parser)]
struct Args {
    /// Where the tables and the committed offset are kept.
    #[arg(long, default_value = "target/pipeline")]
    dir: PathBuf,
    /// Stop after this many events.
    #[arg(long, default_value_t = 5000)]
    events: usize,
    /// The share of writes that fail.
    #[arg(long, default_value_t = 0.25)]
    failures: f64,
    /// Decides which writes fail, and how long each takes.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Ends once `events` has, and all that it gave is written and committed.
async fn consume(
    events: impl Stream<Item = Event>,
    mut progress: Progress,
    queue: &Queue,
    ledger: Arc<Writer>,
    archive: Writer,
) -> Result<()> {
    let apply = async move |event: Event| {
        let written = ledger.write(std::slice::from_ref(&event)).await;
        written.with_context(|| format!("cannot apply event {}", event.offset))?;
        anyhow::Ok(event)
    };
    let batches = events
        .try_map_per_key(8, |event| event.account, apply)
        .window_by(WINDOW_BYTES, Event::bytes)
        .unordered() // an account that is being retried does not hold back the others
        .on_ok(|applied| {
            applied
                .batch(BATCH_EVENTS, BATCH_WAIT)
                .max_weight(BATCH_BYTES, Event::bytes)
        });

    let mut batches = pin!(batches);
    while let Some(batch) = batches.try_next().await? {
        archive.write(&batch).await.context("cannot archive")?;
        progress.finish(batch.iter().map(|event| event.offset));
        queue.commit(progress.next).await?;
        println!("archived {:>2}, committed {}", batch.len(), progress.next);
    }
    Ok(())
}

/// Events finish out of order, and a commit must not pass one that has yet to.
struct Progress {
    /// The lowest offset that has not finished.
    next: u64,
    finished_above: BTreeSet<u64>,
}

impl Progress {
    fn starting_at(next: u64) -> Self {
        let finished_above = BTreeSet::new();
        Self {
            next,
            finished_above,
        }
    }

    fn finish(&mut self, offsets: impl Iterator<Item = u64>) {
        self.finished_above.extend(offsets);
        while self.finished_above.remove(&self.next) {
            self.next += 1;
        }
    }
}

/// A table whose writes are retried, also during the drain.
struct Writer {
    table: Table,
    budget: RetryBudget,
}

impl Writer {
    fn new(table: Table) -> Self {
        // With one write in four failing, a write needs a third of a retry on average.
        let budget = RetryBudget::new(0.5, 100);
        Self { table, budget }
    }

    async fn write(&self, events: &[Event]) -> io::Result<()> {
        let delays = (1..=20).map(Duration::from_millis);
        let retry = Retry::new(delays, &self.budget);
        retry.run(|| self.table.append(events)).await
    }
}

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let args = Args::parse();
    let queue = Queue::open(&args.dir).await?;
    let table = |name| Table::open(&args.dir.join(name), args.failures, args.seed);
    let ledger = Arc::new(Writer::new(table("ledger")?));
    let archive = Writer::new(table("archive")?);

    let (shutdown, consumers) = (Shutdown::new(), TaskGroup::new());
    shutdown.register("consumer", consumers.clone())?;
    let stopped = shutdown.run_on_signal();

    let start = queue.committed().await?;
    println!("consuming from {start}");
    // The signal ends only the input. Each later stage then flushes what it holds.
    let signal = shutdown.token().cancelled_owned();
    let events = queue.read(start).take(args.events).take_until(signal);
    let shut_down_at_end = shutdown.token().drop_guard();
    let consumer = consumers.spawn(async move {
        let _guard = shut_down_at_end;
        let progress = Progress::starting_at(start);
        consume(events, progress, &queue, ledger, archive).await
    });

    let report = stopped.await;
    println!("{report}");
    consumer.await??;
    ensure!(report.is_clean(), "the drain was cut short");
    Ok(())
}
