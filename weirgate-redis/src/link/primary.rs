//! Runs scripts on the server that has the fleet's keys now.

use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult, ScriptInvocation};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::dial::Dialer;
use super::health::Health;
use crate::error::ConnectError;

/// Clones share one connection, which is opened when it is needed.
#[derive(Clone)]
pub(crate) struct Primary {
    current: Arc<Current>,
    health: Health,
}

struct Current {
    dialer: Dialer,
    connection: Mutex<Option<Connection>>,
}

impl Primary {
    pub(super) fn new(url: &str, lease: Duration) -> Result<Self, ConnectError> {
        let (dialer, connection) = (Dialer::new(url)?, Mutex::default());
        Ok(Self {
            current: Arc::new(Current { dialer, connection }),
            health: Health::new(lease),
        })
    }

    pub(super) fn for_another_script(&self) -> Self {
        Self {
            current: self.current.clone(),
            health: self.health.for_another_script(),
        }
    }

    pub(super) fn database(&self) -> i64 {
        self.current.dialer.database()
    }

    /// Runs a script whose keys all carry the fleet's hash tag, and logs a failure if its cause is new.
    ///
    /// The script runs at most once. After an error it may have run, or may yet.
    #[allow(dead_code)]
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
        time_limit: Duration,
    ) -> Result<T, ConnectError> {
        let mut attempts = self.attempts(time_limit);
        loop {
            let mut redis = attempts.connection().await?.redis;
            if let Some(reply) = attempts.finish(script.invoke_async(&mut redis)).await? {
                return Ok(reply);
            }
        }
    }

    /// When to call again after a failure. The pause grows with each one, and is partly random.
    pub(crate) fn retry_at(&self) -> Instant {
        self.health.retry_at()
    }

    pub(super) fn attempts(&self, time_limit: Duration) -> Attempts<'_> {
        Attempts {
            primary: self,
            deadline: Instant::now() + time_limit,
            used: None,
        }
    }
}

/// The attempts to have one script run, under one deadline.
pub(super) struct Attempts<'a> {
    primary: &'a Primary,
    deadline: Instant,
    used: Option<Connection>,
}

impl Attempts<'_> {
    /// Starts an attempt.
    pub(super) async fn connection(&mut self) -> Result<Connection, ConnectError> {
        let Current { dialer, connection } = &*self.primary.current;
        let open = async {
            let mut current = connection.lock().await;
            let connection = match current.take() {
                Some(connection) if !connection.is_broken() => connection,
                _ => dialer.open().await?,
            };
            Ok(current.insert(connection).clone())
        };
        let opened = timeout_at(self.deadline, open).await;
        let opened = opened.unwrap_or_else(|_| Err(ConnectError::timed_out()));
        self.used = opened.as_ref().ok().cloned();
        opened.inspect_err(|error| self.primary.health.fail(error))
    }

    /// Ends an attempt. `None` means that the script did not run, and another attempt is due.
    pub(super) async fn finish<T>(
        &mut self,
        exchange: impl Future<Output = RedisResult<T>>,
    ) -> Result<Option<T>, ConnectError> {
        let error = match timeout_at(self.deadline, exchange).await {
            Ok(Ok(reply)) => {
                self.primary.health.succeed();
                return Ok(Some(reply));
            }
            Ok(Err(error)) => error.into(),
            Err(_) => ConnectError::timed_out(),
        };
        if let Some(used) = self.used.take() {
            used.events.give_up();
        }
        self.primary.health.fail(&error);
        Err(error)
    }
}
