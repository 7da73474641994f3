//! One open connection, and whether it may still be used.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, PushInfo, PushKind, RedisConnectionInfo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::ConnectError;

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) redis: MultiplexedConnection,
    pub(super) events: Arc<Events>,
    closed: CancellationToken,
    /// The last clone closes the socket, even if the server still owes a reply.
    _close: Arc<DropGuard>,
}

impl Connection {
    pub(super) async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        settings: &RedisConnectionInfo,
    ) -> Result<Self, ConnectError> {
        let (events, closed) = (Arc::<Events>::default(), CancellationToken::new());
        let config = events.clone().config();
        let (redis, driver) =
            MultiplexedConnection::new_with_config(settings, stream, config).await?;
        let _close = Arc::new(closed.clone().drop_guard());
        let connection = Self {
            redis,
            events,
            closed,
            _close,
        };
        connection.give_up_after(driver);
        Ok(connection)
    }

    /// Runs `task` for as long as the connection is open.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closed = self.closed.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = closed.cancelled() => {}
                () = task => {}
            }
        });
    }

    pub(super) fn give_up_after(&self, event: impl Future<Output = ()> + Send + 'static) {
        let events = self.events.clone();
        self.spawn(async move {
            event.await;
            events.give_up();
        });
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.events, &other.events)
    }

    pub(super) fn is_broken(&self) -> bool {
        self.events.is_broken.load(SeqCst)
    }

    /// Only a connection's first listener is kept.
    pub(super) fn listen(&self, listener: impl Fn(PushInfo) + Send + Sync + 'static) {
        _ = self.events.listener.set(Box::new(listener));
    }
}

/// What reaches a connection unasked.
#[derive(Default)]
pub(super) struct Events {
    is_broken: AtomicBool,
    listener: OnceLock<Box<dyn Fn(PushInfo) + Send + Sync>>,
}

impl Events {
    /// The settings of a connection that reports here. Its users time each exchange as a whole.
    fn config(self: Arc<Self>) -> AsyncConnectionConfig {
        AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(move |push| {
                self.push(push);
                Ok::<_, Infallible>(())
            })
    }

    /// Has every user of the connection treat it as closed.
    pub(super) fn give_up(&self) {
        let (kind, data) = (PushKind::Disconnection, Vec::new());
        self.push(PushInfo { kind, data });
    }

    fn push(&self, push: PushInfo) {
        if push.kind == PushKind::Disconnection {
            self.is_broken.store(true, SeqCst);
        }
        if let Some(listener) = self.listener.get() {
            listener(push);
        }
    }
}
