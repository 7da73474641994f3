//! The connection to the server, made again whenever it is in doubt.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, ProtocolVersion, PushInfo, PushKind,
    RedisResult,
};

use crate::script::{Notice, Reply, ScriptClient, Statement};
use crate::shared::Shared;

pub(crate) struct Link {
    client: Client,
    open: Option<Open>,
    script_client: ScriptClient,
}

struct Open {
    connection: MultiplexedConnection,
    is_broken: Arc<AtomicBool>,
}

impl Link {
    pub(crate) fn new(url: &str, name: &str, lease: Duration) -> RedisResult<Self> {
        let info = url.into_connection_info()?;
        #[cfg(feature = "tls")]
        if matches!(info.addr(), redis::ConnectionAddr::TcpTls { .. }) {
            // Does nothing if the program has chosen a provider.
            #[allow(deprecated, reason = "ring needs no toolchain beyond a C compiler")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let settings = info.redis_settings().clone();
        let script_client = ScriptClient::new(name, settings.db(), lease);
        let info = info
            .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3))
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self {
            client: Client::open(info)?,
            open: None,
            script_client,
        })
    }

    pub(crate) fn is_broken(&self) -> bool {
        let open = self.open.as_ref();
        open.is_none_or(|open| open.is_broken.load(SeqCst))
    }

    /// Sends a statement, on a new connection if the last call failed or was dropped.
    pub(crate) async fn send(
        &mut self,
        statement: Statement,
        shared: &Arc<Shared>,
    ) -> RedisResult<Reply> {
        let is_new_link = self.is_broken();
        let mut open = match self.open.take() {
            Some(open) if !is_new_link => open,
            _ => self.connect(shared).await?,
        };
        let (script_client, connection) = (&mut self.script_client, &mut open.connection);
        // The script takes subscribers for members, so a newcomer subscribes once it is one.
        let is_joining = !script_client.has_begun();
        if is_new_link && !is_joining {
            connection.subscribe(&script_client.fleet_channel).await?;
        }
        let reply = script_client
            .send(statement, connection, is_new_link)
            .await?;
        if is_joining {
            connection.subscribe(&script_client.fleet_channel).await?;
        }
        self.open = Some(open);
        Ok(reply)
    }

    async fn connect(&self, shared: &Arc<Shared>) -> RedisResult<Open> {
        let is_broken = Arc::new(AtomicBool::new(false));
        let (shared, broken) = (shared.clone(), is_broken.clone());
        let member = self.script_client.member.clone();
        let listen = move |push: PushInfo| {
            match push.kind {
                PushKind::Disconnection => broken.store(true, SeqCst),
                PushKind::Message => on_message(push, &member, &shared),
                _ => return Ok::<_, Infallible>(()),
            }
            shared.wake.notify_one();
            Ok(())
        };
        // The member times each exchange as a whole.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(listen);
        let mut connection = self
            .client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        connection
            .subscribe(self.script_client.own_channel())
            .await?;
        Ok(Open {
            connection,
            is_broken,
        })
    }
}

fn on_message(push: PushInfo, member: &str, shared: &Shared) {
    let text = redis::Msg::from_push_info(push).and_then(|message| message.get_payload().ok());
    let text: String = text.unwrap_or_default();
    match Notice::parse(&text) {
        Notice::Share { waiter, .. } if waiter == member => {}
        Notice::Share { slots, .. } => _ = shared.heard_share.fetch_min(slots, SeqCst),
        Notice::News => shared.has_news.store(true, SeqCst),
    }
}
