//! A TCP load balancer that follows readiness. Like a real one, it is late to learn that a server
//! is stopping. It never retries, so it hides no failure.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Version;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::connection::Connection;

const PROBE_PERIOD: Duration = Duration::from_millis(50);
/// From a failed probe to the last connection that the server is given.
const LAG: Duration = Duration::from_millis(300);

/// The servers that are thought to be ready, in turn, each with a notice of being chosen.
type Servers = Arc<Mutex<VecDeque<(SocketAddr, Arc<Notify>)>>>;

pub struct Balancer {
    pub address: SocketAddr,
    servers: Servers,
}

impl Balancer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, servers) = (listener.local_addr().unwrap(), Servers::default());
        tokio::spawn(forward(listener, servers.clone()));
        Self { address, servers }
    }

    /// Sends `server` connections until it is no longer ready. The result is notified of each.
    pub async fn add(&self, server: SocketAddr) -> Arc<Notify> {
        assert!(is_ready(server).await);
        let (servers, chosen) = (self.servers.clone(), Arc::new(Notify::new()));
        servers.lock().unwrap().push_back((server, chosen.clone()));
        tokio::spawn(async move {
            while is_ready(server).await {
                sleep(PROBE_PERIOD).await;
            }
            sleep(LAG).await;
            servers
                .lock()
                .unwrap()
                .retain(|(other, _)| *other != server);
        });
        chosen
    }
}

async fn is_ready(server: SocketAddr) -> bool {
    let probe = async {
        Connection::open(server, Version::HTTP_11)
            .await?
            .readiness()
            .await
    };
    probe.await.is_ok_and(|status| status.is_success())
}

async fn forward(listener: TcpListener, servers: Servers) {
    loop {
        let (mut client, _) = listener.accept().await.unwrap();
        let mut servers = servers.lock().unwrap();
        servers.rotate_left(1);
        let (server, chosen) = servers[0].clone();
        chosen.notify_one();
        // A failure closes the client's connection, which is how the client learns of it.
        tokio::spawn(async move {
            let mut server = TcpStream::connect(server).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
}
