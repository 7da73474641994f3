//! Races in the shipped code, tried in every order by loom. Run them with:
//!
//! ```text
//! RUSTFLAGS="--cfg weirgate_loom" cargo test -p weirgate --test loom --release --target-dir target/loom
//! ```
//!
//! A lost wake-up shows as a deadlock, which loom reports.
#![cfg(weirgate_loom)]

mod limiter;

/// Checks every order with up to three preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn model(race: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(race);
}
