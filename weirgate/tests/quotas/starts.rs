//! When work starts, through each call that there is.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use weirgate::{Rejected, Request, TaskError};

use crate::support::ms;

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Run,
    Submit,
    Acquire,
}

pub const CALLS: [Call; 3] = [Call::Run, Call::Submit, Call::Acquire];

impl Call {
    /// Runs `work`, which fails if it gives false.
    pub async fn on(
        self,
        request: Request<'_>,
        work: impl Future<Output = bool> + Send + 'static,
    ) -> Result<(), Rejected> {
        let work = async { work.await.then_some(()).ok_or("failed") };
        match self {
            Self::Run => request.try_run(work).await.map(drop),
            Self::Submit => request
                .try_submit(work)
                .await
                .map(drop)
                .map_err(|error| match error {
                    TaskError::Rejected(reason) => reason,
                    other => panic!("{other}"),
                }),
            Self::Acquire => {
                let permit = request.acquire().await?;
                if work.await.is_err() {
                    permit.fail();
                }
                Ok(())
            }
        }
    }

    /// Makes all the calls at once, each of which takes `takes`. Gives when each started, in ms from now.
    pub async fn starts<'a>(
        self,
        requests: impl IntoIterator<Item = Request<'a>>,
        takes: u64,
    ) -> Vec<u64> {
        let began = Instant::now();
        let calls = requests.into_iter().map(async |request| {
            let started = Arc::new(Mutex::new(0));
            let note = started.clone();
            let work = async move {
                *note.lock().unwrap() = began.elapsed().as_millis() as u64;
                sleep(ms(takes)).await;
                true
            };
            self.on(request, work).await.unwrap();
            *started.lock().unwrap()
        });
        join_all(calls).await
    }
}

/// The most starts in any span of `period`.
pub fn most_in(starts: &[u64], period: u64) -> usize {
    let mut starts = starts.to_vec();
    starts.sort();
    let in_span = |(index, &start)| starts[index..].partition_point(|&it| it < start + period);
    starts.iter().enumerate().map(in_span).max().unwrap_or(0)
}
