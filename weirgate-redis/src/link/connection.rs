//! One open connection, and whether it may still be used.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, PushInfo, PushKind};

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) redis: MultiplexedConnection,
    pub(super) events: Arc<Events>,
}

impl Connection {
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
    pub(super) fn config(self: Arc<Self>) -> AsyncConnectionConfig {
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
