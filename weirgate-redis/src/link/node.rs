//! One server's address, and what to say to it first.

use redis::{ConnectionAddr, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo};

use super::deployment::Credentials;
use super::error::ConnectError;

/// Has no `Debug`, which would show the password.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) address: ConnectionAddr,
    #[cfg_attr(not(feature = "tls"), allow(dead_code))]
    pub(super) is_tls: bool,
    pub(super) settings: RedisConnectionInfo,
}

impl Node {
    /// Gives at least one node.
    pub(super) fn parse_all(urls: &[String]) -> Result<Vec<Self>, ConnectError> {
        let nodes = urls.iter().map(|url| Self::parse(url));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let Some(first) = nodes.first() else {
            return Err(ConnectError::refusal("no URL was given"));
        };
        if nodes
            .iter()
            .any(|node| node.settings.db() != first.settings.db())
        {
            return Err(ConnectError::refusal("the URLs name different databases"));
        }
        Ok(nodes)
    }

    fn parse(url: &str) -> Result<Self, ConnectError> {
        let invalid = || ConnectError::refusal("the URL is not valid");
        let mut url = redis::parse_redis_url(url).ok_or_else(invalid)?;
        let is_tls = matches!(url.scheme(), "rediss" | "valkeys");
        if is_tls {
            if !cfg!(feature = "tls") {
                return Err(ConnectError::refusal("`rediss://` needs the `tls` feature"));
            }
            if url.fragment().is_some() {
                let reason = "the URL has a fragment: to trust a server, use `root_certificates`";
                return Err(ConnectError::refusal(reason));
            }
            url.set_scheme("redis").map_err(|()| invalid())?;
        }
        let info = url.into_connection_info()?;
        let settings = info.redis_settings().clone();
        Ok(Self {
            address: info.addr().clone(),
            is_tls,
            settings: settings.set_protocol(ProtocolVersion::RESP3),
        })
    }

    /// A server that this one has named. An empty host is this one's own.
    pub(super) fn neighbour(&self, host: &str, port: u16) -> Self {
        let host = match &self.address {
            ConnectionAddr::Tcp(own, _) if host.is_empty() => own,
            _ => host.trim_matches(['[', ']']),
        };
        let address = ConnectionAddr::Tcp(host.to_owned(), port);
        Self {
            address,
            ..self.clone()
        }
    }

    pub(super) fn with(mut self, credentials: Option<&Credentials>) -> Self {
        if let Some(Credentials { user, password }) = credentials {
            self.settings = self.settings.set_username(user).set_password(password);
        }
        self
    }
}
