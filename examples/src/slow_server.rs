//! A server to fetch from when the user names no list.

use std::io::{self, Cursor};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::UrlList;

const PAGES: u16 = 200;

/// An HTTP server on loopback whose pages take 50 to 250 ms each, so they finish out of order.
#[derive(Debug)]
pub struct SlowServer {
    address: SocketAddr,
    running: oneshot::Sender<()>,
    serving: JoinHandle<io::Result<()>>,
}

impl SlowServer {
    /// Starts serving on a free port.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (running, stopped) = oneshot::channel();
        let serve = axum::serve(listener, Router::new().route("/page/{number}", get(page)))
            .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
        Ok(Self {
            address,
            running,
            serving: tokio::spawn(serve.into_future()),
        })
    }

    /// A list of this server's pages.
    pub fn pages(&self) -> UrlList {
        let list: String = (1..=PAGES)
            .map(|number| format!("http://{}/page/{number}\n", self.address))
            .collect();
        UrlList::read("the built-in list".to_owned(), Cursor::new(list))
    }

    /// Stops accepting, and waits for the answers under way.
    ///
    /// # Errors
    ///
    /// If the server had failed.
    pub async fn stop(self) -> io::Result<()> {
        drop(self.running);
        self.serving.await?
    }
}

async fn page(Path(number): Path<u16>) -> String {
    let delay = 50 + u64::from(number) * 73 % 201;
    tokio::time::sleep(Duration::from_millis(delay)).await;
    "weirgate\n".repeat(number.into())
}
