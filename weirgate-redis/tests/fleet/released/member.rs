//! A member of 0.2.0 as the server sees it: its channels, its arguments and its script.

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Msg, PushInfo, Script};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::server::PREFIX;
use crate::support::{LEASE, soon};

pub struct OldMember {
    connection: MultiplexedConnection,
    pushes: UnboundedReceiver<PushInfo>,
    id: String,
    number: u64,
    known_limit: u64,
    promised_until: u64,
}

pub struct Reply {
    pub usable: u64,
    pub limit: u64,
}

fn channel() -> String {
    format!("{PREFIX}:news:0")
}

impl OldMember {
    pub async fn join(url: &str, limit: u64) -> Self {
        let (sender, pushes) = mpsc::unbounded_channel();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(sender);
        let client = Client::open(format!("{url}/?protocol=resp3")).unwrap();
        let connection = client.get_multiplexed_async_connection_with_config(&config);
        let mut member = Self {
            connection: connection.await.unwrap(),
            pushes,
            id: format!("{:032x}", fastrand::u128(..)),
            number: 0,
            known_limit: limit,
            promised_until: 0,
        };
        let own_channel = format!("{}:{}", channel(), member.id);
        member.connection.subscribe(own_channel).await.unwrap();
        member.renew(0, 0).await;
        member.connection.subscribe(channel()).await.unwrap();
        member
    }

    pub async fn renew(&mut self, keep: u64, want: u64) -> Reply {
        self.state("renew", keep, want).await
    }

    pub async fn set_limit(&mut self, limit: u64) {
        self.known_limit = limit;
        self.state("limit", 0, 0).await;
    }

    pub async fn leave(mut self) {
        self.state("leave", 0, 0).await;
    }

    /// Waits for a notice that starts with `word`.
    pub async fn hears(&mut self, word: &str) {
        loop {
            let message = Msg::from_push_info(soon(self.pushes.recv()).await.unwrap());
            if message.is_some_and(|it| it.get_payload_bytes().starts_with(word.as_bytes())) {
                return;
            }
        }
    }

    async fn state(&mut self, action: &str, keep: u64, want: u64) -> Reply {
        let keys = ["meta", "leases", "numbers", "shares", "line"];
        let script = Script::new(include_str!("sync.lua"));
        self.number += 1;
        let is_new_link = self.number == 1;
        let mut call = script.key(&keys.map(|key| format!("{PREFIX}:{key}")));
        call.arg((&self.id, channel()))
            .arg((self.number, LEASE.as_millis() as u64, keep, want))
            .arg((self.known_limit, action, is_new_link, self.promised_until));
        let reply: [u64; 10] = call.invoke_async(&mut self.connection).await.unwrap();
        let [_, usable, .., limit, _, _, promised_until] = reply;
        (self.known_limit, self.promised_until) = (limit, promised_until);
        Reply { usable, limit }
    }
}
