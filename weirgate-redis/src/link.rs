//! The connection to the server, and the one script that is run on it.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, ProtocolVersion, PushInfo, PushKind,
    RedisResult, Script, from_redis_value_ref,
};

use crate::shared::Shared;

static SYNC: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("sync.lua")));

/// The version of the key layout.
const FORMAT: &str = "v1";
const KEYS: [&str; 5] = ["meta", "leases", "numbers", "shares", "line"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The script's numbers are exact up to well past this.
pub(crate) const MOST_SLOTS: usize = u32::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Renew,
    SetLimit,
    Leave,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Statement {
    pub(crate) action: Action,
    /// The slots that this member may still be using.
    pub(crate) keep: usize,
    /// The slots that it wants besides.
    pub(crate) want: usize,
    pub(crate) limit: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reply {
    pub(crate) held: usize,
    /// Those of them that may take new work.
    pub(crate) usable: usize,
    pub(crate) is_waiting: bool,
    /// If others wait, the slots that this member may keep.
    pub(crate) share: Option<usize>,
    /// When a slot may come free with no notice.
    pub(crate) look_in: Duration,
    pub(crate) limit: usize,
    pub(crate) held_by_all: usize,
    pub(crate) members: usize,
}

pub(crate) struct Link {
    client: Client,
    /// The connection, and whether it is known to have broken.
    open: Option<(MultiplexedConnection, Arc<AtomicBool>)>,
    prefix: String,
    /// Channels are shared by all of a server's databases, so this one names its own.
    channel: String,
    member: String,
    lease: Duration,
    number: u64,
    /// Until when, by its own clock, the server ought to know this member.
    promised_until: u64,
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
        let settings = info
            .redis_settings()
            .clone()
            .set_protocol(ProtocolVersion::RESP3);
        let prefix = format!(
            "weirgate:{FORMAT}:{{fleet:{}}}",
            utf8_percent_encode(name, ESCAPED)
        );
        let channel = format!("{prefix}:news:{}", settings.db());
        let tcp = TcpSettings::default().set_nodelay(true);
        Ok(Self {
            client: Client::open(info.set_redis_settings(settings).set_tcp_settings(tcp))?,
            open: None,
            prefix,
            channel,
            member: uuid::Uuid::new_v4().simple().to_string(),
            lease,
            number: 0,
            promised_until: 0,
        })
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.open
            .as_ref()
            .is_none_or(|(_, is_broken)| is_broken.load(SeqCst))
    }

    /// Sends a statement, on a new connection if the last call failed or was dropped.
    pub(crate) async fn send(
        &mut self,
        statement: Statement,
        shared: &Arc<Shared>,
    ) -> RedisResult<Reply> {
        let is_new_link = self.is_broken();
        let (mut connection, is_broken) = match self.open.take().filter(|_| !is_new_link) {
            Some(open) => open,
            None => self.connect(shared).await?,
        };
        self.number += 1;
        let mut call = SYNC.prepare_invoke();
        for key in KEYS {
            call.key(format!("{}:{key}", self.prefix));
        }
        let action = match statement.action {
            Action::Renew => "renew",
            Action::SetLimit => "limit",
            Action::Leave => "leave",
        };
        call.arg((
            &self.member,
            &self.channel,
            self.number,
            self.lease.as_millis() as u64,
        ));
        call.arg((statement.keep, statement.want, statement.limit, action));
        call.arg((is_new_link, self.promised_until));

        let (
            held,
            usable,
            wanted,
            others_wait,
            share,
            look_in,
            limit,
            held_by_all,
            members,
            promised_until,
        ) = call.invoke_async(&mut connection).await?;
        if self.number == 1 {
            connection.subscribe(&self.channel).await?;
        }
        let (wanted, others_wait): (usize, usize) = (wanted, others_wait);
        self.promised_until = promised_until;
        self.open = Some((connection, is_broken));
        Ok(Reply {
            held,
            usable,
            is_waiting: wanted > 0,
            share: (others_wait > 0).then_some(share),
            look_in: Duration::from_millis(look_in),
            limit,
            held_by_all,
            members,
        })
    }

    async fn connect(
        &self,
        shared: &Arc<Shared>,
    ) -> RedisResult<(MultiplexedConnection, Arc<AtomicBool>)> {
        let is_broken = Arc::new(AtomicBool::new(false));
        let (shared, member, broken) = (shared.clone(), self.member.clone(), is_broken.clone());
        let listen = move |push: PushInfo| {
            match push.kind {
                PushKind::Disconnection => broken.store(true, SeqCst),
                PushKind::Message => hear(&push, &member, &shared),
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
        if self.number > 0 {
            connection.subscribe(&self.channel).await?;
        }
        connection
            .subscribe(format!("{}:{}", self.channel, self.member))
            .await?;
        Ok((connection, is_broken))
    }
}

/// Notes what another member's statement has published.
fn hear(push: &PushInfo, member: &str, shared: &Shared) {
    let text = push
        .data
        .get(1)
        .and_then(|text| from_redis_value_ref::<String>(text).ok());
    let share = text
        .as_deref()
        .and_then(|text| text.strip_prefix("share ")?.split_once(' '));
    match share {
        Some((_, sender)) if sender == member => {}
        Some((share, _)) => {
            _ = shared
                .heard_share
                .fetch_min(share.parse().unwrap_or(0), SeqCst)
        }
        None => shared.has_news.store(true, SeqCst),
    }
}
