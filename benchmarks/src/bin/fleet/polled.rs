//! The usual Redis semaphore: one script to acquire, one to release, and polling while it is full.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, Script};
use tokio::sync::Semaphore;

const POLL: Duration = Duration::from_millis(1);

static ACQUIRE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now = time[1] * 1000 + math.floor(time[2] / 1000)
        redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
        if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
        return redis.call('ZADD', KEYS[1], now + ARGV[3], ARGV[1])",
    )
});
static RELEASE: LazyLock<Script> =
    LazyLock::new(|| Script::new("return redis.call('ZREM', KEYS[1], ARGV[1])"));
static NEXT_TOKEN: AtomicU64 = AtomicU64::new(0);

#[derive(Clone)]
pub struct Polled {
    connection: MultiplexedConnection,
    key: Arc<str>,
    limit: usize,
    lease_ms: u64,
    /// Lets one caller poll at a time once the server has said no.
    poller: Arc<Semaphore>,
}

impl Polled {
    pub async fn connect(url: &str, name: &str, limit: usize, lease: Duration) -> Self {
        let client = Client::open(url).unwrap();
        Self {
            connection: client.get_multiplexed_async_connection().await.unwrap(),
            key: name.into(),
            limit,
            lease_ms: lease.as_millis() as u64,
            poller: Arc::new(Semaphore::new(1)),
        }
    }

    pub async fn run(&self, work: impl Future<Output = ()>) {
        let mut connection = self.connection.clone();
        let token = format!(
            "{}-{}",
            std::process::id(),
            NEXT_TOKEN.fetch_add(1, Relaxed)
        );
        let mut acquire = ACQUIRE.key(&*self.key);
        acquire.arg((&token, self.limit, self.lease_ms));
        if !acquire.invoke_async::<bool>(&mut connection).await.unwrap() {
            let _polling = self.poller.acquire().await.unwrap();
            while !acquire.invoke_async::<bool>(&mut connection).await.unwrap() {
                tokio::time::sleep(POLL).await;
            }
        }
        work.await;
        let mut release = RELEASE.key(&*self.key);
        release
            .arg(&token)
            .invoke_async::<()>(&mut connection)
            .await
            .unwrap();
    }
}
