//! The items that contenders run. Each gives back the number it was made with.

use std::convert::Infallible;
use std::future::poll_fn;
use std::hint::black_box;
use std::task::Poll;

/// A kind of item. It is a type, not a value, so that choosing one costs nothing in a timed loop.
pub trait Job: 'static {
    /// How row names describe the item.
    const NAME: &str;

    fn start(number: u64) -> impl Future<Output = u64> + Send + 'static;
}

/// The item, for a call that takes fallible work.
pub async fn ok<J: Job>(number: u64) -> Result<u64, Infallible> {
    Ok(J::start(number).await)
}

/// Done at its first poll.
pub struct Ready;

impl Job for Ready {
    const NAME: &str = "ready item";

    async fn start(number: u64) -> u64 {
        black_box(number)
    }
}

/// Wakes itself and returns `Pending`, once.
pub struct YieldsOnce;

impl Job for YieldsOnce {
    const NAME: &str = "item yields once";

    fn start(number: u64) -> impl Future<Output = u64> {
        let mut yielded = false;
        poll_fn(move |cx| {
            if yielded {
                return Poll::Ready(black_box(number));
            }
            yielded = true;
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    }
}

/// Calls Tokio's `yield_now`, whose wake-up comes later and from outside the item, as I/O's does.
pub struct YieldNow;

impl Job for YieldNow {
    const NAME: &str = "item calls `yield_now`";

    async fn start(number: u64) -> u64 {
        tokio::task::yield_now().await;
        black_box(number)
    }
}

/// Sleeps for 1 to 4 ms.
pub struct Timer;

impl Job for Timer {
    const NAME: &str = "item sleeps 1 to 4 ms";

    async fn start(number: u64) -> u64 {
        tokio::time::sleep(std::time::Duration::from_millis(1 + number % 4)).await;
        number
    }
}

/// A result of 1 KiB, from an item that yields once.
pub struct Large([u64; 128]);

impl Large {
    pub async fn start(number: u64) -> Self {
        Self([YieldsOnce::start(number).await; 128])
    }

    pub fn number(&self) -> u64 {
        black_box(&self.0)[127]
    }
}

/// Is woken by another task.
pub struct ByTask;

impl Job for ByTask {
    const NAME: &str = "item is woken by a task";

    async fn start(number: u64) -> u64 {
        tokio::spawn(async move { number }).await.unwrap()
    }
}

/// Is woken by the runtime's I/O driver, for a datagram that it sends itself over loopback.
pub struct BySocket;

impl Job for BySocket {
    const NAME: &str = "item is woken by a socket";

    async fn start(number: u64) -> u64 {
        let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut bytes = number.to_le_bytes();
        socket
            .send_to(&bytes, socket.local_addr().unwrap())
            .await
            .unwrap();
        socket.recv(&mut bytes).await.unwrap();
        u64::from_le_bytes(bytes)
    }
}
