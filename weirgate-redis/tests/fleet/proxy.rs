//! A loopback proxy that cuts and delays a member's connections.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::server::Server;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Open,
    /// What is read now is passed on this much later, even if its sender has gone by then.
    Slow(Duration),
    /// Connections are closed at once.
    Closed,
    /// A connection that is used now never carries anything again, and nobody is told.
    Silent,
}

/// The wire's state, the port for new connections, and how often the server has been restarted.
type Route = (Wire, u16, usize);

pub struct Proxy {
    port: u16,
    route: watch::Sender<Route>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        Self::to_port(server.port).await
    }

    pub async fn to_port(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (route, routes) = watch::channel((Wire::Open, server_port, 0));
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(client, routes.clone()));
            }
        });
        Self {
            port,
            route,
            _task: task,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, wire: Wire) {
        self.route.send_modify(|route| route.0 = wire);
    }

    /// As when a name in DNS is changed.
    pub fn lead_new_connections_to(&self, server: &Server) {
        self.route.send_modify(|route| route.1 = server.port);
    }

    /// Puts an empty server that has just started behind `proxies`, and kills the old one.
    ///
    /// It has another port, as the old one could be another test's by then.
    pub fn restart<'a>(server: &mut Server, proxies: impl IntoIterator<Item = &'a Self>) {
        let new = Server::fresh();
        for proxy in proxies {
            proxy
                .route
                .send_modify(|route| *route = (route.0, new.port, route.2 + 1));
        }
        *server = new;
    }
}

async fn serve(mut client: TcpStream, routes: watch::Receiver<Route>) {
    let (_, port, restarts) = *routes.borrow();
    let carry_both = async {
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::join!(
            carry(from_client, to_server, &routes),
            carry(from_server, to_client, &routes)
        );
        std::io::Result::Ok(())
    };
    let mut changes = routes.clone();
    tokio::select! {
        biased;
        _ = changes.wait_for(|route| route.0 == Wire::Closed || route.2 != restarts) => {}
        _ = carry_both => {}
    }
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, routes: &watch::Receiver<Route>) {
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(len @ 1..) = from.read(&mut buffer).await {
        let wire = routes.borrow().0;
        match wire {
            Wire::Slow(delay) => tokio::time::sleep(delay).await,
            Wire::Silent => std::future::pending().await,
            Wire::Open | Wire::Closed => {}
        }
        _ = to.write_all(&buffer[..len]).await;
    }
    _ = to.shutdown().await;
}
