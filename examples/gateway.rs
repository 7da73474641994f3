//! An axum service that overloads itself, with and without `OverloadLayer`.
//!
//! ```text
//! cargo run --release --example gateway -- [--load 10] [--seconds 5] [--plot FILE] [--serve]
//! cargo run --release --example gateway -- --serve-only [--port 3000] [--lame-duck 5]
//! ```

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use clap::{Parser, value_parser};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use weirgate::{Limiter, Shutdown, TaskGroup};
use weirgate_examples::{Load, goodput_plot};
use weirgate_tower::{Connections, OverloadLayer};

/// The database's connections. A query takes 50 ms on average.
const CONNECTIONS: usize = 10;
/// The queries that it can answer in a second.
const CAPACITY: u32 = 200;

/// Overloads a service on loopback, first behind `OverloadLayer` and then bare.
///
/// Goodput is the right answers a second that reach a client before it gives up, after 1 s.
#[derive(Parser)]
struct Args {
    /// The load, as a multiple of the service's capacity of 200 requests a second
    #[arg(long, default_value = "10", value_parser = value_parser!(u32).range(1..=50))]
    load: u32,
    /// How long each of the two trials lasts
    #[arg(long, default_value = "5", value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// Writes the goodput curves to this file, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Keeps serving after the trials, until SIGINT or SIGTERM
    #[arg(long)]
    serve: bool,
    /// Serves at once, with no trials, until SIGINT or SIGTERM
    #[arg(long, conflicts_with_all = ["load", "seconds", "plot"])]
    serve_only: bool,
    /// How long to go on serving after a signal, while /ready fails [default: 5 if serving, else 0]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(..=20))]
    lame_duck: Option<u64>,
    /// The port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

/// A slow dependency. Like most connection pools, it queues without bound.
type Database = Arc<Semaphore>;

/// Reads the whole body, if there is one, and then queries the database.
async fn item(
    State(db): State<Database>,
    Path(id): Path<u64>,
    _body: Bytes,
) -> Result<String, StatusCode> {
    let _connection = db.acquire().await.or(Err(StatusCode::BAD_GATEWAY))?;
    sleep(Duration::from_millis(40 + id % 21)).await;
    Ok(id.to_string())
}

async fn ready(State(shutdown): State<Shutdown>) -> StatusCode {
    if shutdown.is_stopping() {
        StatusCode::SERVICE_UNAVAILABLE
    } else {
        StatusCode::OK
    }
}

/// Starts the service, and registers each part with `shutdown` before the parts that use it.
async fn start(port: u16, shutdown: &Shutdown) -> anyhow::Result<SocketAddr> {
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let database = Arc::new(Semaphore::new(CONNECTIONS));
    // A full queue is 200 ms of work, well within a client's patience.
    let limiter = Limiter::builder(CONNECTIONS, 40).name("gateway").build();

    // The layer covers only the routes above it, so metrics and readiness answer during an overload.
    let scraped = prometheus.clone();
    let app = Router::new()
        .route("/guarded/{id}", get(item).post(item))
        .route_layer(OverloadLayer::new(limiter.clone()))
        .route("/bare/{id}", get(item).post(item))
        .route("/metrics", get(async move || scraped.render()))
        .route("/ready", get(ready).with_state(shutdown.clone()))
        .with_state(database.clone());

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let address = listener.local_addr()?;
    let sockets = Limiter::new(10_000, 0);
    let listener =
        Connections::new(listener, sockets.clone()).tap_io(|socket| _ = socket.set_nodelay(true));
    let server =
        axum::serve(listener, app).with_graceful_shutdown(shutdown.token().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    // Without upkeep, the recorder holds every sample until the next scrape.
    let background = TaskGroup::new();
    let upkeep = shutdown.token().run_until_cancelled_owned(async move {
        loop {
            sleep(Duration::from_secs(1)).await;
            prometheus.run_upkeep();
        }
    });
    background.spawn(upkeep).detach();

    shutdown.on_close("database", async move || database.close())?;
    shutdown.on_close("server", async || server.await?)?;
    shutdown.register("connections", sockets)?;
    shutdown.register("requests", limiter)?;
    shutdown.register("metrics upkeep", background)?;
    Ok(address)
}

async fn trials(address: SocketAddr, args: &Args) -> anyhow::Result<()> {
    let load = Load {
        address,
        per_second: args.load * CAPACITY,
        seconds: args.seconds,
        patience: Duration::from_secs(1),
    };
    let (rate, seconds) = (load.per_second, load.seconds);
    println!("offering {rate} requests a second for {seconds} s; the capacity is {CAPACITY}");

    let guarded = load.offer("guarded").await?;
    println!("\nwith OverloadLayer\n{guarded}");
    let bare = load.offer("bare").await?;
    println!("\nwithout it\n{bare}");

    if let Some(path) = &args.plot {
        let plot = goodput_plot([("with OverloadLayer", &guarded), ("without it", &bare)]);
        std::fs::write(path, plot).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[tokio::main]
pub(crate) async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let serves = args.serve || args.serve_only;
    let lame_duck = Duration::from_secs(args.lame_duck.unwrap_or(if serves { 5 } else { 0 }));
    let shutdown = Shutdown::builder().lame_duck(lame_duck).build();
    let address = start(args.port.unwrap_or(0), &shutdown).await?;
    let closed = shutdown.run_on_signal();
    println!("serving http://{address}/guarded/7, /bare/7, /ready and /metrics");

    let stop = shutdown.token();
    let work = async {
        if args.serve_only {
            return Ok(());
        }
        let result = stop.run_until_cancelled(trials(address, &args)).await;
        match result {
            Some(Ok(())) if args.serve => println!("\nstill serving; Ctrl-C stops"),
            _ => stop.cancel(),
        }
        result.unwrap_or(Ok(()))
    };
    let (result, report) = tokio::join!(work, closed);
    println!("\n{report}");
    result?;
    ensure!(report.is_clean(), "the shutdown was not clean");
    Ok(())
}

#[cfg(test)]
#[path = "tests/gateway/answers.rs"]
mod answers;
