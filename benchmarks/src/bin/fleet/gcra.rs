//! The usual Redis rate limiter: one GCRA script for each call, which books a start and says when it is.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, Script};
use weirgate::Rate;

static BOOK: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now = time[1] * 1000000 + time[2]
        local due = math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now) + ARGV[1]
        redis.call('SET', KEYS[1], due, 'PX', 60000)
        return math.max(due - now - ARGV[2], 0)",
    )
});

#[derive(Clone)]
pub struct Gcra {
    connection: MultiplexedConnection,
    key: Arc<str>,
    spacing_micros: f64,
    burst_micros: f64,
}

impl Gcra {
    pub async fn connect(url: &str, name: &str, rate: Rate) -> Self {
        let client = Client::open(url).unwrap();
        let spacing_micros = rate.period().as_micros() as f64 / rate.count() as f64;
        Self {
            connection: client.get_multiplexed_async_connection().await.unwrap(),
            key: name.into(),
            spacing_micros,
            burst_micros: spacing_micros * rate.max_burst() as f64,
        }
    }

    pub async fn run(&self, work: impl Future<Output = ()>) {
        let mut call = BOOK.key(&*self.key);
        call.arg(self.spacing_micros).arg(self.burst_micros);
        let wait = call.invoke_async(&mut self.connection.clone()).await;
        match wait.unwrap() {
            0 => {}
            micros => tokio::time::sleep(Duration::from_micros(micros)).await,
        }
        work.await;
    }
}
