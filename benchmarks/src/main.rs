//! Times weirgate beside its peers and prints a Markdown table.
//!
//! ```text
//! cargo run --release -p weirgate-benchmarks -- [FILTER]
//! ```
//!
//! `FILTER` keeps the rows whose name contains it, or any of its parts between `|`s, and `--list` only names them.
//! `--starts` gives the 99th percentile of the time that a task takes to start.
//! `WORKERS=8` changes the runtime's two worker threads, and `NO_PEERS=1` runs weirgate alone, for
//! a profile.

mod blocking;
mod bursts;
mod combining;
mod context;
mod drive;
mod fan_out;
mod group;
mod harness;
mod history;
mod http;
mod jobs;
mod map;
mod map_cpu;
mod overload;
mod pair;
mod pool;
mod quota;
mod request;
mod retry;
mod run;
mod scope;
mod service;
mod starts;
mod streams;
mod subject;
mod submit;
mod tally;
mod task;
mod timing;
mod windows;

use std::process::ExitCode;

fn main() -> ExitCode {
    let filter = std::env::args().nth(1).unwrap_or_default();
    if filter == "--starts" {
        starts::print_table();
        return ExitCode::SUCCESS;
    }
    let rows: Vec<_> = [
        run::rows(),
        request::rows(),
        quota::rows(),
        blocking::rows(),
        submit::rows(),
        scope::rows(),
        group::rows(),
        task::rows(),
        context::rows(),
        retry::rows(),
        pool::rows(),
        fan_out::rows(),
        map::rows(),
        windows::rows(),
        timing::rows(),
        combining::rows(),
        map_cpu::rows(),
        subject::rows(),
        history::rows(),
        bursts::rows(),
        overload::rows(),
        http::rows(),
        service::rows(),
    ]
    .into_iter()
    .flatten()
    .filter(|row| filter == "--list" || filter.split('|').any(|part| row.name().contains(part)))
    .collect();
    if filter == "--list" {
        for row in &rows {
            println!("{}", row.name());
        }
        return ExitCode::SUCCESS;
    }
    if rows.is_empty() {
        eprintln!("error: no row's name contains {filter:?}");
        return ExitCode::FAILURE;
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; pass --release for times that mean something");
    }
    harness::print_table(&rows);
    ExitCode::SUCCESS
}
