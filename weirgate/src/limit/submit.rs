//! Work that the limiter runs on a worker.

use std::ptr;
use std::sync::Arc;

use super::gate::Gate;
use super::ledger::{Arrival, Effect, Effects};
use super::queue::{Party, Place, Waiter};
use crate::clock::has_passed;
use crate::context::{Bounds, Context};
use crate::error::Rejected;
use crate::task::{Ending, Header, Home, Job, JobRef, Keeper, Task};

impl Gate {
    #[inline]
    pub(super) fn submit<F>(self: &Arc<Self>, future: F, home: Home) -> Task<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let (job, task) = Job::create(future, Context::current(), home, self.clone());
        self.admit(job);
        task
    }

    fn admit(self: &Arc<Self>, job: JobRef) {
        let bounds = self.wait_bounds(job.header().bounds());
        let timed = bounds.deadline().map(|_| (job.clone(), bounds.clone()));
        let queued = self.edit(|ledger, effects| match ledger.arrive(true) {
            Ok(Arrival::Granted) => {
                ledger.start(job, effects);
                Ok(None)
            }
            Ok(Arrival::MustWait) => {
                job.header().set_key(ledger.queue.next_key());
                let party = Party::Job(job);
                Ok(Some(ledger.queue.push(Waiter { party, bounds })))
            }
            Err(reason) => Err((job, reason)),
        });
        match (queued, timed) {
            (Err((job, reason)), _) => job.refuse(reason.into()),
            (Ok(Some(place)), Some((job, bounds))) => self.time_wait(&job, place, bounds),
            (Ok(_), _) => {}
        }
    }

    /// Nobody polls a queued job, so a task of its own ends its wait on time.
    fn time_wait(self: &Arc<Self>, job: &JobRef, place: Place, bounds: Bounds) {
        let Some(runtime) = job.header().home.runtime() else {
            return;
        };
        let gate = self.clone();
        let timer = runtime.spawn(async move {
            // Detaching the job can move its deadline back.
            while let Some(deadline) = bounds.deadline() {
                if has_passed(Some(deadline)) {
                    return gate.expire(place);
                }
                tokio::time::sleep_until(deadline).await;
            }
        });
        job.watch_wait(timer.abort_handle());
    }

    fn expire(&self, place: Place) {
        self.edit(|ledger, effects| {
            if let Some(waiter) = ledger.queue.remove(place) {
                ledger.turn_away(place, waiter, Rejected::TimedOut, effects);
            }
        });
    }
}

impl Keeper for Gate {
    fn withdraw(&self, job: &Header) -> bool {
        let waiter = self.edit(|ledger, _| {
            let (place, waiter) = ledger.queue.find(job.key())?;
            if !matches!(&waiter.party, Party::Job(queued) if ptr::eq(queued.header(), job)) {
                return None;
            }
            ledger.totals.withdrawn += 1;
            ledger.queue.remove(place)
        });
        waiter.is_some()
    }

    fn finished(&self, job: &Header, ending: Ending) -> Option<JobRef> {
        let mut effects = Effects::default();
        let _filed = self.edit_into(&mut effects, |ledger, _| {
            ledger.release(ending);
            ledger.jobs.remove(job.key())
        });
        let next = effects.first.take_if(
            |effect| matches!(effect, Effect::Launch(next) if next.header().home.is(&job.home)),
        );
        effects.apply();
        match next {
            Some(Effect::Launch(next)) => Some(next),
            _ => None,
        }
    }
}
