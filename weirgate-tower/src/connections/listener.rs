//! The listener that takes a permit for each connection.

use std::future::pending;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use axum::serve::{Listener, ListenerExt, TapIo};
use tokio::sync::Notify;
use weirgate::{Limiter, Rejected};

use super::Connection;
use super::room::Room;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// axum has `ConnectInfo` for a `TapIo` of any listener, and no other crate may implement it.
type WithConnectInfo<L> = TapIo<L, fn(&mut <L as Listener>::Io)>;

/// A listener for [`axum::serve()`] that holds a permit for each connection, upgraded or not.
///
/// - At the limit it stops accepting, and clients wait in the operating system's backlog. The
///   limiter's queue and `max_wait` play no part.
/// - At the limit it also closes the connection that has been idle for longest, if that has moved
///   no byte for [60 s](Self::with_idle_timeout), and counts it as aborted.
/// - The limiter's shutdown waits for the open connections. When its grace ends it closes them,
///   whatever their handlers are doing, and reports them as `abandoned`.
/// - Once the limiter is closed, no new connection is served.
///
/// Give it a limiter of its own, with a limit below that on the process's open files. Register that
/// after the server and before the requests' limiter. The token then closes idle connections, the
/// requests drain, and WebSockets have the connections' grace to say goodbye. A client that has sent
/// half of its first request's head is waited for in the same way.
///
/// ```no_run
/// use std::net::SocketAddr;
///
/// use axum::{Router, routing::get, serve::ListenerExt};
/// use tokio::net::TcpListener;
/// use weirgate::{Limiter, Shutdown, TaskGroup};
/// use weirgate_tower::{Connections, OverloadLayer};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (shutdown, server) = (Shutdown::new(), TaskGroup::new());
/// let (connections, requests) = (Limiter::new(900, 0), Limiter::new(8, 64));
/// shutdown.register("server", server.clone())?;
/// shutdown.register("connections", connections.clone())?;
/// shutdown.register("requests", requests.clone())?;
///
/// let listener = Connections::new(TcpListener::bind("127.0.0.1:3000").await?, connections)
///     .tap_io(|socket| _ = socket.set_nodelay(true));
/// let app = Router::new()
///     .route("/", get(async || "hello"))
///     .layer(OverloadLayer::new(requests))
///     .into_make_service_with_connect_info::<SocketAddr>();
/// let stop = shutdown.token().cancelled_owned();
/// server.spawn(axum::serve(listener, app).with_graceful_shutdown(stop).into_future()).detach();
///
/// eprintln!("{}", shutdown.run_on_signal().await);
/// # Ok(()) }
/// ```
pub struct Connections<L: Listener> {
    /// Dropped once the limiter is seen to be closed, so that clients are refused and do not hang.
    inner: Option<L>,
    /// A client whose slot went elsewhere while it was accepted. It outlives a cancelled `accept`.
    accepted: Option<(L::Io, L::Addr)>,
    room: Arc<Room>,
}

impl<L: Listener> Connections<L> {
    /// Puts the connections of `listener` under `limiter`. The runtime needs its timer enabled.
    ///
    /// The result is inside a [`TapIo`] that does nothing, which is what lets
    /// [`ConnectInfo`](axum::extract::ConnectInfo) give the client's address.
    #[track_caller]
    pub fn new(listener: L, limiter: Limiter) -> WithConnectInfo<Self> {
        Self::with_idle_timeout(listener, limiter, IDLE_TIMEOUT)
    }

    /// As [`new`](Self::new), with the time for which a connection may move no byte before a listener
    /// at its limit closes it. Below the limit none is closed, and `Duration::MAX` means never.
    ///
    /// Without this, clients that have vanished or keep an unused connection would in time lock all
    /// others out. A quiet WebSocket and a slow handler look the same from here, so let
    /// `idle_timeout` be longer than the time between pings, and than the slowest response.
    ///
    /// # Panics
    ///
    /// If `idle_timeout` is zero.
    #[track_caller]
    pub fn with_idle_timeout(
        listener: L,
        limiter: Limiter,
        idle_timeout: Duration,
    ) -> WithConnectInfo<Self> {
        assert!(!idle_timeout.is_zero(), "`idle_timeout` must not be zero");
        let connections = Self {
            inner: Some(listener),
            accepted: None,
            room: Arc::new(Room {
                limiter,
                site: Location::caller(),
                idle_timeout,
                slot_wanted: Notify::new(),
            }),
        };
        connections.tap_io(|_| ())
    }
}

impl<L: Listener> Listener for Connections<L> {
    type Io = Connection<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        // The permit is taken last, so that waiting for a client does not count as work.
        while let Some(inner) = &mut self.inner {
            self.room.wait_while_full().await;
            match self.accepted.take() {
                Some((io, address)) => match self
                    .room
                    .limiter
                    .request()
                    .site(self.room.site)
                    .try_acquire()
                {
                    Ok(permit) => return (Connection::new(io, permit, self.room.clone()), address),
                    Err(Rejected::Closed) => self.inner = None,
                    Err(_) => self.accepted = Some((io, address)),
                },
                None if self.room.limiter.stats().closed => self.inner = None,
                None => self.accepted = Some(inner.accept().await),
            }
        }
        pending().await
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        let closed = || io::Error::from(Rejected::Closed);
        self.inner.as_ref().ok_or_else(closed)?.local_addr()
    }
}

impl<L: Listener + fmt::Debug> fmt::Debug for Connections<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections")
            .field("listener", &self.inner)
            .field("limiter", &self.room.limiter)
            .finish_non_exhaustive()
    }
}
