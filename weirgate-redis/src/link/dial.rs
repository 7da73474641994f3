//! Opens a connection to one server.

use futures_util::stream::{FuturesUnordered, StreamExt};
use redis::ConnectionAddr;
use tokio::net::TcpStream;

use super::connection::Connection;
use super::error::ConnectError;
use super::node::Node;

#[derive(Clone)]
pub(super) struct Dialer {
    #[cfg(feature = "tls")]
    pub(super) tls: Option<std::sync::Arc<rustls::ClientConfig>>,
}

impl Dialer {
    /// Looks the host up afresh, since a managed service moves its name in a failover.
    pub(super) async fn open(&self, node: &Node) -> Result<Connection, ConnectError> {
        let (host, port) = match &node.address {
            ConnectionAddr::Tcp(host, port) => (host.as_str(), *port),
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path).await?;
                return Connection::over(stream, &node.settings).await;
            }
            _ => return Err(ConnectError::refusal("the URL's scheme is not supported")),
        };
        let stream = connect(host, port).await?;
        stream.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(config) = self.tls.clone().filter(|_| node.is_tls) {
            let invalid = |_| ConnectError::refusal("the host is no valid name for a certificate");
            let name = host.to_owned().try_into().map_err(invalid)?;
            let handshake = tokio_rustls::TlsConnector::from(config).connect(name, stream);
            return Connection::over(handshake.await?, &node.settings).await;
        }
        Connection::over(stream, &node.settings).await
    }
}

/// Tries all of a host's addresses at once, so that a silent one does not use up the time.
async fn connect(host: &str, port: u16) -> Result<TcpStream, ConnectError> {
    let addresses = tokio::net::lookup_host((host, port)).await?;
    first_success(addresses.map(|address| async move { Ok(TcpStream::connect(address).await?) }))
        .await
}

/// Runs all of `attempts` until one succeeds. If none does, a refusal says more than an outage.
pub(super) async fn first_success<T>(
    attempts: impl Iterator<Item: Future<Output = Result<T, ConnectError>>>,
) -> Result<T, ConnectError> {
    let (mut attempts, mut errors) = (attempts.collect::<FuturesUnordered<_>>(), Vec::new());
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(value) => return Ok(value),
            Err(error) => errors.push(error),
        }
    }
    Err(ConnectError::most_telling(errors))
}
