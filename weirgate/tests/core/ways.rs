//! Calls that promise the same, so that one test can try each.

use weirgate::{Child, Limiter, Priority, Rejected, Scope};

pub type Done = Result<(), &'static str>;
pub type Handle = Scope<'static, &'static str>;

/// How a scope starts a child.
#[derive(Debug, Clone, Copy)]
pub enum Way {
    Fork,
    Spawn,
}

pub const WAYS: [Way; 2] = [Way::Fork, Way::Spawn];

impl Way {
    pub fn start(self, s: &Handle, work: impl Future<Output = Done> + Send + 'static) -> Child<()> {
        match self {
            Self::Fork => s.fork(work),
            Self::Spawn => s.spawn(work),
        }
    }
}

/// How a caller waits for a slot.
#[derive(Debug, Clone, Copy)]
pub enum Call {
    Run,
    TryRun,
    Acquire,
    Request,
}

pub const CALLS: [Call; 4] = [Call::Run, Call::TryRun, Call::Acquire, Call::Request];

impl Call {
    pub async fn on(
        self,
        limiter: Limiter,
        work: impl Future<Output = ()>,
    ) -> Result<(), Rejected> {
        match self {
            Self::Run => limiter.run(work).await,
            Self::TryRun => {
                limiter
                    .try_run(async {
                        work.await;
                        Ok(())
                    })
                    .await?
            }
            Self::Acquire => {
                let _permit = limiter.acquire().await?;
                work.await;
                Ok(())
            }
            Self::Request => {
                limiter
                    .request()
                    .priority(Priority::Low)
                    .key(7)
                    .run(work)
                    .await
            }
        }
    }
}

/// Fails a hang at once on the paused clock.
pub async fn ends<T>(work: impl Future<Output = T>) -> T {
    let hour = std::time::Duration::from_secs(3_600);
    tokio::time::timeout(hour, work).await.expect("hung")
}
