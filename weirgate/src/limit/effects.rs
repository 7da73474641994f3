//! What an edit of the ledger leaves to be done once the lock is released.

use std::sync::Arc;
use std::task::Waker;

use super::gate::Gate;
use super::timers::SharedTimer;
use crate::error::{Panic, TaskError};
use crate::sync::wake;
use crate::task::{JobRef, Start};

type Errand = Box<dyn FnOnce(&Arc<Gate>)>;

pub(super) enum Effect {
    Wake(Waker),
    Start(Start),
    Refuse(JobRef, TaskError),
    Drop(Box<SharedTimer>),
    Errand(Errand),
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

    #[inline]
    pub(super) fn push(&mut self, effect: Effect) {
        match self.first {
            None => self.first = Some(effect),
            Some(_) => self.rest.push(effect),
        }
    }

    /// For what is too rare or too slow for its allocation to matter.
    pub(super) fn later(&mut self, errand: impl FnOnce(&Arc<Gate>) + 'static) {
        self.push(Effect::Errand(Box::new(errand)));
    }

    #[inline]
    pub(super) fn apply(&mut self, gate: &Gate) {
        wake(self.waker.take());
        if self.first.is_some() {
            self.apply_others(gate);
        }
    }

    fn apply_others(&mut self, gate: &Gate) {
        if let Some(first) = self.first.take() {
            first.apply(gate);
        }
        for effect in self.rest.drain(..) {
            effect.apply(gate);
        }
    }
}

impl Effect {
    #[inline]
    fn apply(self, gate: &Gate) {
        match self {
            Self::Wake(waker) => wake(Some(waker)),
            Self::Start(start) => start.apply(),
            Self::Refuse(job, error) => job.refuse(error),
            Self::Drop(timer) => drop(timer),
            Self::Errand(errand) => Panic::contain(|| errand(&gate.shared())),
        }
    }
}
