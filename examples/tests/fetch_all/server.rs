//! A loopback server whose answers a test can hold back.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;

pub struct Server {
    address: SocketAddr,
    gate: Arc<Gate>,
}

#[derive(Default)]
struct Gate {
    arrived: watch::Sender<usize>,
    open: watch::Sender<bool>,
}

impl Server {
    /// Serves `/bytes/N` at once, `/held/N` after `release`, and `/moved` as a redirect.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let gate = Arc::new(Gate::default());
        let routes = Router::new()
            .route("/bytes/{length}", get(bytes))
            .route("/held/{length}", get(held))
            .route("/moved", get(Redirect::to("/bytes/7")))
            .with_state(gate.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { address, gate }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// The URLs of `route` for each length, and the output that fetching them should give.
    pub fn list(&self, route: &str, lengths: impl Iterator<Item = usize>) -> (String, String) {
        lengths
            .map(|length| {
                let line = self.url(&format!("{route}/{length}\n"));
                (line.clone(), format!("200 {length} {line}"))
            })
            .collect()
    }

    pub fn requests(&self) -> usize {
        *self.gate.arrived.borrow()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        let mut arrived = self.gate.arrived.subscribe();
        crate::in_time(arrived.wait_for(|&arrived| arrived >= count))
            .await
            .unwrap();
    }

    pub fn release(&self) {
        self.gate.open.send_replace(true);
    }
}

async fn bytes(State(gate): State<Arc<Gate>>, Path(length): Path<usize>) -> Vec<u8> {
    gate.arrived.send_modify(|arrived| *arrived += 1);
    vec![b'x'; length]
}

async fn held(gate: State<Arc<Gate>>, length: Path<usize>) -> Vec<u8> {
    let mut open = gate.open.subscribe();
    let body = bytes(gate, length).await;
    open.wait_for(|&open| open).await.unwrap();
    body
}
