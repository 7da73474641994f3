//! A socket with its permit, which can be closed while nobody polls it.
//!
//! 1. The socket and the permit stay together, and the socket is dropped first.
//! 2. Between polls they are parked where a watching task can take them.
//! 3. A poll takes them out, so the socket's code never runs under the lock. If the connection is
//!    cut meanwhile, that poll drops them.

use std::fmt;
use std::io::{self, IoSlice};
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use weirgate::{Limiter, Permit};

use super::room::{Room, WakeListeners};
use crate::held::Held;

/// A connection that [`Connections`](crate::Connections) has accepted.
///
/// Once a shutdown or the idle timeout has closed it, reads and writes fail with
/// [`ConnectionAborted`](io::ErrorKind::ConnectionAborted).
///
/// # Panics
///
/// It dereferences to the socket, for `tap_io` and for a `Connected` type of your own. That panics
/// after the first read or write, which axum makes only after both have run.
pub struct Connection<Io> {
    /// Here until the first poll.
    unused: Option<Open<Io>>,
    shared: Arc<Shared<Io>>,
    watcher: JoinHandle<()>,
    is_write_vectored: bool,
}

// The fields drop in this order.
struct Open<Io> {
    io: Io,
    permit: Held<Limiter>,
    _wake: WakeListeners,
}

struct Shared<Io>(Mutex<State<Io>>);

struct State<Io> {
    parked: Option<Open<Io>>,
    /// By [`Side`], since two tasks may share a connection.
    wakers: [Option<Waker>; 2],
    moved_at: Instant,
    is_cut: bool,
}

#[derive(Clone, Copy)]
enum Side {
    Read,
    Write,
}

impl<Io: AsyncWrite + Unpin + Send + 'static> Connection<Io> {
    pub(super) fn new(io: Io, permit: Permit, room: Arc<Room>) -> Self {
        let revoked = permit.revoked();
        let shared = Arc::new(Shared(Mutex::new(State {
            parked: None,
            wakers: [None, None],
            moved_at: Instant::now(),
            is_cut: false,
        })));
        let watched = shared.clone();
        let watcher = tokio::spawn(async move {
            tokio::select! {
                () = revoked => {}
                () = watched.idle_at_limit(&room) => {}
            }
            watched.cut();
        });
        Self {
            is_write_vectored: io.is_write_vectored(),
            unused: Some(Open {
                io,
                permit: Held::new(permit),
                _wake: WakeListeners,
            }),
            shared,
            watcher,
        }
    }
}

impl<Io> Shared<Io> {
    fn lock(&self) -> MutexGuard<'_, State<Io>> {
        crate::lock(&self.0)
    }

    /// Resolves when the connection has been idle for too long, and its slot is wanted.
    async fn idle_at_limit(&self, room: &Room) {
        loop {
            let since = self.lock().moved_at;
            let has_moved = || self.lock().moved_at != since;
            sleep(room.idle_timeout.saturating_sub(since.elapsed())).await;
            if has_moved() {
                continue;
            }
            room.slot_wanted.notified().await;
            if has_moved() {
                room.slot_wanted.notify_one();
            } else if room.is_full() {
                return;
            }
        }
    }

    fn cut(&self) {
        let mut state = self.lock();
        state.is_cut = true;
        let (open, wakers) = (state.parked.take(), std::mem::take(&mut state.wakers));
        drop(state);
        drop(open);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl<Io> Connection<Io> {
    fn take(&mut self) -> Option<Open<Io>> {
        let unused = self.unused.take();
        unused.or_else(|| self.shared.lock().parked.take())
    }
}

impl<Io: Unpin> Connection<Io> {
    /// Polls the socket with `poll`, which says how many bytes it moved.
    fn poll_io(
        &mut self,
        side: Side,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut Io>, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let aborted = || Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        let Some(mut open) = self.take() else {
            return aborted();
        };
        let polled = poll(Pin::new(&mut open.io), cx);
        let mut waker = polled.is_pending().then(|| cx.waker().clone());

        let mut state = self.shared.lock();
        if state.is_cut {
            drop(state);
            return aborted();
        }
        state.parked = Some(open);
        if let Poll::Ready(Ok(1..)) = polled {
            state.moved_at = Instant::now();
        }
        if waker.is_some() {
            // The old one is dropped after the lock.
            std::mem::swap(&mut state.wakers[side as usize], &mut waker);
        }
        polled
    }
}

impl<Io> Drop for Connection<Io> {
    fn drop(&mut self) {
        self.watcher.abort();
        if let Some(mut open) = self.take() {
            open.permit.mark_completed();
        }
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Connection<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        self.poll_io(Side::Read, cx, |io, cx| {
            io.poll_read(cx, buf)
                .map_ok(|()| buf.filled().len() - before)
        })
        .map_ok(drop)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Connection<Io> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_io(Side::Write, cx, |io, cx| io.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_io(Side::Write, cx, |io, cx| io.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        self.is_write_vectored
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_io(Side::Write, cx, |io, cx| io.poll_flush(cx).map_ok(|()| 0))
            .map_ok(drop)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_io(Side::Write, cx, |io, cx| {
            io.poll_shutdown(cx).map_ok(|()| 0)
        })
        .map_ok(drop)
    }
}

const IN_USE: &str = "a `Connection` gives its socket only before the first read or write";

impl<Io> Deref for Connection<Io> {
    type Target = Io;

    fn deref(&self) -> &Io {
        &self.unused.as_ref().expect(IN_USE).io
    }
}

impl<Io> DerefMut for Connection<Io> {
    fn deref_mut(&mut self) -> &mut Io {
        &mut self.unused.as_mut().expect(IN_USE).io
    }
}

impl<Io> fmt::Debug for Connection<Io> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
