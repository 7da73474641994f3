//! Runs the `pipeline` example as a process, stops it with signals, and reads what it wrote.
#![cfg(unix)]

mod process;

use std::collections::HashMap;
use std::path::Path;

use process::{Consumer, committed, writes};
use tempfile::tempdir;
use weirgate::fan_out;
use weirgate_examples::Event;

const TABLES: [&str; 2] = ["ledger", "archive"];
const ONE_IN_FOUR: f64 = 0.25;
/// So that a signal always finds the consumer at work.
const ENDLESS: usize = usize::MAX;

/// Both tables have each event below `end` once, in order within its account, and no other.
fn assert_written_once(dir: &Path, end: u64, seed: u64) {
    for table in TABLES {
        let mut offsets = writes(dir, table).concat();
        let mut last = HashMap::new();
        for &offset in &offsets {
            let before = last.insert(Event::at(offset).account, offset);
            assert!(
                before < Some(offset),
                "{table}, seed {seed}: {offset} follows {before:?}"
            );
        }
        offsets.sort_unstable();
        assert_eq!(offsets, Vec::from_iter(0..end), "{table}, seed {seed}");
    }
}

async fn assert_ends_cleanly(consumer: Consumer, seed: u64) {
    let exit = consumer.exit().await;
    assert!(exit.status.success(), "seed {seed}: {exit:?}");
}

#[tokio::test]
async fn sigterm_and_a_restart_neither_lose_nor_repeat_an_event() {
    let run = async |seed| {
        let dir = tempdir().unwrap();
        let dir = dir.path();
        let mut first = Consumer::start(dir, seed, ENDLESS, ONE_IN_FOUR);
        first.interrupt("TERM", seed).await;
        assert_ends_cleanly(first, seed).await;
        let stopped_at = committed(dir).await;
        assert_written_once(dir, stopped_at, seed);

        assert_ends_cleanly(Consumer::start(dir, seed, 40, ONE_IN_FOUR), seed).await;
        assert_eq!(committed(dir).await, stopped_at + 40, "seed {seed}");
        assert_written_once(dir, stopped_at + 40, seed);
    };
    fan_out(0..50, 10, run).collect().await;
}

#[tokio::test]
async fn a_killed_consumer_has_committed_nothing_that_it_has_not_written() {
    let run = async |seed| {
        let dir = tempdir().unwrap();
        let mut consumer = Consumer::start(dir.path(), seed, ENDLESS, ONE_IN_FOUR);
        consumer.interrupt("KILL", seed).await;
        consumer.exit().await;
        let end = committed(dir.path()).await;
        for table in TABLES {
            let written = writes(dir.path(), table).concat();
            let lost = (0..end).find(|offset| !written.contains(offset));
            assert_eq!(lost, None, "{table}, seed {seed}");
        }
    };
    fan_out(0..10, 5, run).collect().await;
}

#[tokio::test]
async fn batches_keep_to_their_count_and_their_bytes() {
    let dir = tempdir().unwrap();
    assert_ends_cleanly(Consumer::start(dir.path(), 0, 500, 0.0), 0).await;
    let batches = writes(dir.path(), "archive");
    assert!(batches.iter().any(|batch| batch.len() > 1));
    for batch in batches {
        let bytes: usize = batch.iter().map(|&offset| Event::at(offset).bytes()).sum();
        assert!(
            batch.len() <= 16 && bytes <= 16 * 1024,
            "{batch:?}: {bytes} bytes"
        );
    }
}

#[tokio::test]
async fn a_write_that_fails_for_good_ends_the_run_with_its_cause() {
    let dir = tempdir().unwrap();
    let exit = Consumer::start(dir.path(), 0, ENDLESS, 1.0).exit().await;
    assert_eq!(exit.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&exit.stderr).contains("connection refused"));
    assert_eq!(committed(dir.path()).await, 0);
}
