//! One job of a pool, with options of its own.

use std::future::poll_fn;
use std::panic::Location;

use super::Pool;
use crate::context::HoldIfLate;
use crate::error::TaskError;
use crate::limit::Terms;
use crate::task::{Setup, Task, boxed_if_large};

impl Pool {
    /// Starts a call that has options of its own.
    pub fn request(&self) -> PoolRequest<'_> {
        let (pool, terms) = (self, Terms::new());
        PoolRequest { pool, terms }
    }
}

/// One job with options, from [`Pool::request`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let pool = weirgate::Pool::blocking(4, 0);
/// let squares = weirgate::fan_out(0..100, 16, |n| pool.request().wait_for_room().run(move || n * n));
/// assert_eq!(squares.try_collect().await.unwrap().len(), 100);
/// # }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use = "a request does nothing without `run` or `submit`"]
pub struct PoolRequest<'a> {
    pool: &'a Pool,
    terms: Terms,
}

impl<'a> PoolRequest<'a> {
    /// As [`Request::wait_for_room`](crate::Request::wait_for_room).
    pub fn wait_for_room(mut self) -> Self {
        self.terms = self.terms.wait_for_room();
        self
    }

    /// As [`Pool::run`].
    ///
    /// # Errors
    ///
    /// [`TaskError`] says whether the job was refused or panicked.
    ///
    /// # Cancel safety
    ///
    /// Dropping the call [cancels](Pool#cancellation) the job.
    #[track_caller]
    pub fn run<F, T>(
        self,
        job: F,
    ) -> impl Future<Output = Result<T, TaskError>> + Send + use<'a, F, T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let site = Location::caller();
        // Boxed here, or a large closure would make the future as large.
        let job: Box<dyn FnOnce() -> T + Send> = Box::new(job);
        async move {
            let mut late = HoldIfLate::default();
            poll_fn(|cx| late.poll(cx)).await;
            let mut setup = Setup::blocking(true);
            setup.site = site;
            self.pool.start(job, setup, &self.terms).await
        }
    }

    /// As [`Pool::submit`].
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn submit<F, T>(self, job: F) -> Task<T>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        boxed_if_large!(
            F,
            job = Box::new(job),
            self.pool.start(job, Setup::blocking(true), &self.terms)
        )
    }
}
