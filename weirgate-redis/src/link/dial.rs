//! Opens a connection to one server.

use std::sync::Arc;

use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, ProtocolVersion, RedisResult};

use super::connection::{Connection, Events};

pub(super) struct Dialer(Client);

impl Dialer {
    pub(super) fn new(url: &str) -> RedisResult<Self> {
        let info = url.into_connection_info()?;
        #[cfg(feature = "tls")]
        if matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            // Does nothing if the program has chosen a provider.
            #[allow(deprecated, reason = "ring needs no toolchain beyond a C compiler")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let settings = info.redis_settings().clone();
        let info = info
            .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3))
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Client::open(info).map(Self)
    }

    pub(super) fn database(&self) -> i64 {
        self.0.get_connection_info().redis_settings().db()
    }

    pub(super) async fn open(&self) -> RedisResult<Connection> {
        let events = Arc::<Events>::default();
        let config = events.clone().config();
        let redis = self
            .0
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        Ok(Connection { redis, events })
    }
}
