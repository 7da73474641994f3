//! Stages three hangs that look alike from outside, and prints what weirgate says of each.
//!
//! ```sh
//! cargo run --example incidents
//! cargo run --example incidents -- --page 127.0.0.1:9000   # waits for Enter in each incident
//! ```

use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use clap::Parser;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::net::TcpListener;
use tokio::time::sleep;
use weirgate::Limiter;
use weirgate_tower::DebugPage;

/// The default is 10 s.
const STALL_AFTER: Duration = Duration::from_millis(1500);

#[derive(Parser)]
struct Options {
    /// Serve the debug page here, and wait for Enter in each incident.
    #[arg(long, value_name = "ADDRESS")]
    page: Option<SocketAddr>,
}

/// Stages each incident in turn.
#[tokio::main]
pub async fn main() -> Result<()> {
    let options = Options::parse();
    // Any subscriber will do. Nothing else has to be turned on.
    tracing_subscriber::fmt().without_time().init();
    if let Some(address) = options.page {
        let listener = TcpListener::bind(address).await?;
        println!("The page is at http://{}/", listener.local_addr()?);
        let admin = Router::new().route_service("/", DebugPage::new());
        tokio::spawn(axum::serve(listener, admin).into_future());
    }

    hung_dependency(&options).await?;
    nested_limiter(&options).await?;
    leaked_permits(&options).await
}

/// Payments never answers, so the checkouts keep their database slots while they wait for it.
async fn hung_dependency(options: &Options) -> Result<()> {
    println!("== A hung dependency");
    let db = Limiter::builder(4, 64)
        .name("db")
        .stall_after(STALL_AFTER)
        .build();
    let payments = Limiter::builder(2, 64)
        .name("payments")
        .stall_after(STALL_AFTER)
        .build();
    let mut checkouts = Vec::new();
    for _ in 0..10 {
        let payments = payments.clone();
        checkouts.push(db.submit(async move {
            payments.run(pending::<()>()).await // The bug: it has no timeout.
        }));
    }
    sleep(STALL_AFTER * 3 / 2).await;
    show_dump(options).await
}

/// Each report holds a slot, and then needs a second one from the same limiter.
async fn nested_limiter(options: &Options) -> Result<()> {
    println!("\n== A nested limiter");
    let db = Limiter::builder(2, 64).name("db").build();
    let query = || sleep(Duration::from_millis(10));
    let report = || {
        db.run(async {
            query().await;
            db.run(query()).await // The bug: it already has a slot.
        })
    };
    let meanwhile = async {
        sleep(Duration::from_millis(300)).await;
        show_dump(options).await
    };
    let (first, second, shown) = tokio::join!(report(), report(), meanwhile);
    println!("The reports gave {:?} and {:?}.", first?, second?);
    shown
}

/// Each export keeps its permit after it has ended, until there are none left.
async fn leaked_permits(options: &Options) -> Result<()> {
    println!("\n== Leaked permits");
    let exports = Limiter::builder(3, 64)
        .name("exports")
        .stall_after(STALL_AFTER)
        .build();
    let mut finished = Vec::new();
    for number in 0..3 {
        let permit = exports.acquire().await?;
        finished.push((number, permit)); // The bug: the record outlives the export.
    }
    let _next = exports.submit(async {});
    sleep(STALL_AFTER * 3 / 2).await;
    show_dump(options).await
}

async fn show_dump(options: &Options) -> Result<()> {
    print!("{}", weirgate::dump());
    if options.page.is_some() {
        println!("Press Enter to go on.");
        BufReader::new(stdin()).lines().next_line().await?;
    }
    Ok(())
}
