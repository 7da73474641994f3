//! Runs scripts on the server that has the fleet's keys now.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult, ScriptInvocation};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::checks::Checks;
use super::connection::Connection;
use super::error::{ConnectError, Remedy};
use super::health::Health;
use super::locate::Locator;

/// The pause between attempts while a cluster moves the fleet's keys.
const MIGRATION_PAUSE: Duration = Duration::from_millis(15);

/// Clones share one connection, which is opened when it is needed.
#[derive(Clone)]
pub(crate) struct Primary {
    current: Arc<Current>,
    health: Health,
}

struct Current {
    locator: Locator,
    connection: Mutex<Option<Connection>>,
}

impl Primary {
    pub(super) fn new(locator: Locator, lease: Duration) -> Self {
        let connection = Mutex::default();
        Self {
            current: Arc::new(Current {
                locator,
                connection,
            }),
            health: Health::new(lease),
        }
    }

    pub(super) fn for_another_script(&self) -> Self {
        Self {
            current: self.current.clone(),
            health: self.health.for_another_script(),
        }
    }

    pub(super) fn checks(&self) -> &Arc<Checks> {
        &self.current.locator.checks
    }

    /// Runs a script whose keys all carry the fleet's hash tag, and logs a failure if its cause is new.
    ///
    /// The script runs at most once. After an error it may have run, or may yet.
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
            may_redirect: true,
        }
    }
}

/// The attempts to have one script run, under one deadline.
pub(super) struct Attempts<'a> {
    primary: &'a Primary,
    deadline: Instant,
    used: Option<Connection>,
    may_redirect: bool,
}

impl Attempts<'_> {
    /// Starts an attempt.
    pub(super) async fn connection(&mut self) -> Result<Connection, ConnectError> {
        let Current {
            locator,
            connection,
        } = &*self.primary.current;
        let open = async {
            let mut current = connection.lock().await;
            let connection = match current.take() {
                Some(connection) if !connection.is_broken() => connection,
                _ => locator.open().await?,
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
        let used = self.used.take();
        if let (Remedy::Reconnect | Remedy::Redirect, Some(used)) = (error.remedy, used) {
            used.events.give_up();
        }
        match error.remedy {
            Remedy::Redirect if mem::take(&mut self.may_redirect) => return Ok(None),
            Remedy::AwaitMigration if Instant::now() + 4 * MIGRATION_PAUSE < self.deadline => {
                sleep(MIGRATION_PAUSE).await;
                return Ok(None);
            }
            _ => {}
        }
        self.primary.health.fail(&error);
        Err(error)
    }
}
