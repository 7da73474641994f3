//! Measures what stalled uploads cost the `gateway` example, which runs as a process of its own.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use axum::http::Version;
use clap::{Parser, value_parser};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use weirgate_examples::{Load, Uploads};

/// Overloads a new gateway with uploads of 256 KiB, with and without one client in twenty stalling.
#[derive(Parser)]
struct Args {
    /// The built `gateway` example
    gateway: PathBuf,
    /// Requests a second. The gateway can serve 200
    #[arg(long, default_value = "2000", value_parser = value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// How long each of the four trials lasts
    #[arg(long, default_value = "30", value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
}

/// Dropping the child kills it.
async fn start(gateway: &Path) -> anyhow::Result<(Child, SocketAddr)> {
    let mut child = Command::new(gateway)
        .arg("--serve-only")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start {}", gateway.display()))?;
    let mut line = String::new();
    let output = child.stdout.as_mut().expect("piped above");
    BufReader::new(output).read_line(&mut line).await?;
    let address = line.split('/').find_map(|part| part.parse().ok());
    Ok((child, address.context("the gateway printed no address")?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let mut goodput = Vec::new();
        for (has_stalls, title) in [(false, "without stalls"), (true, "with stalls")] {
            let (mut gateway, address) = start(&args.gateway).await?;
            let load = Load {
                address,
                per_second: args.rate,
                seconds: args.seconds,
                patience: Duration::from_secs(1),
            };
            let server = gateway.id();
            let uploads = Uploads {
                load,
                version,
                has_stalls,
                server,
            };
            let trial = uploads.offer("guarded").await?;
            gateway.kill().await?;
            println!("{version:?} {title}\n{trial}");
            goodput.push(trial.mean_goodput());
        }
        let kept = 100.0 * goodput[1] / goodput[0];
        println!("{version:?} keeps {kept:.1}% of its goodput\n");
    }
    Ok(())
}
