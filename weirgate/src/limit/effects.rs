//! What an edit of the ledger leaves to be done once the lock is released.

use std::task::Waker;

use crate::error::TaskError;
use crate::sync::wake;
use crate::task::{JobRef, Start, launch};

pub(super) enum Effect {
    Wake(Waker),
    Start(Start),
    Refuse(JobRef, TaskError),
    #[cfg(feature = "metrics")]
    Report(Box<super::meter::Reading>),
}

/// One wake and one other effect need no allocation.
#[derive(Default)]
pub(super) struct Effects {
    waker: Option<Waker>,
    first: Option<Effect>,
    rest: Vec<Effect>,
}

impl Effects {
    #[inline]
    pub(super) fn wake(&mut self, waker: Waker) {
        match self.waker {
            None => self.waker = Some(waker),
            Some(_) => self.push(Effect::Wake(waker)),
        }
    }

    pub(super) fn push(&mut self, effect: Effect) {
        match self.first {
            None => self.first = Some(effect),
            Some(_) => self.rest.push(effect),
        }
    }

    #[inline]
    pub(super) fn apply(&mut self) {
        wake(self.waker.take());
        if self.first.is_some() {
            self.apply_others();
        }
    }

    fn apply_others(&mut self) {
        for effect in self.first.take().into_iter().chain(self.rest.drain(..)) {
            match effect {
                Effect::Wake(waker) => wake(Some(waker)),
                Effect::Start(Start::Launch(job)) => launch(job),
                Effect::Start(Start::Rouse(worker, _last_job)) => worker.wake(),
                Effect::Refuse(job, error) => job.refuse(error),
                #[cfg(feature = "metrics")]
                Effect::Report(reading) => crate::Panic::contain(|| reading.report()),
            }
        }
    }
}
