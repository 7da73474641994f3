//! The quotas of one thing, which is a whole limiter or one key, and what it has used of them.

use smallvec::SmallVec;

use super::breaker::Breaker;
use super::circuit::Circuit;
use super::rate::Rate;
use super::time::Nanos;
use super::window::Window;

/// What a rate counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Starts,
    Cost,
}

/// Some work, in each unit.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) starts: u64,
    /// Wide enough for any sum.
    pub(crate) cost: u128,
}

impl Amount {
    #[inline]
    pub(crate) fn one(cost: u64) -> Self {
        Self {
            starts: 1,
            cost: cost.into(),
        }
    }

    #[inline]
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            starts: self.starts + other.starts,
            cost: self.cost + other.cost,
        }
    }

    #[inline]
    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            starts: self.starts - other.starts,
            cost: self.cost - other.cost,
        }
    }

    #[inline]
    fn of(self, unit: Unit) -> u64 {
        match unit {
            Unit::Starts => self.starts,
            Unit::Cost => self.cost.try_into().unwrap_or(u64::MAX),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Rules {
    pub(crate) rates: Vec<(Unit, Rate)>,
    pub(crate) breaker: Option<Breaker>,
}

impl Rules {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.rates.is_empty() && self.breaker.is_none()
    }
}

pub(super) struct Account {
    /// One for each of the rates.
    pub(super) windows: SmallVec<[Window; 1]>,
    pub(super) circuit: Option<Box<Circuit>>,
    pub(super) paused_until: Nanos,
    /// Work that has its slot and has yet to start. It will spend when it does.
    pub(super) reserved: Amount,
}

impl Account {
    pub(super) fn new(rules: &Rules) -> Self {
        Self {
            windows: rules.rates.iter().map(|_| Window::default()).collect(),
            circuit: rules.breaker.map(|_| Box::default()),
            paused_until: 0,
            reserved: Amount::default(),
        }
    }

    #[inline]
    pub(super) fn refuses(&self, now: impl FnOnce() -> Nanos) -> bool {
        self.circuit.as_ref().is_some_and(|it| it.refuses(now))
    }

    /// The earliest that the rates and a pause let `work` start, after what is `ahead` of it.
    #[inline(always)]
    pub(super) fn ready_at(
        &mut self,
        rules: &Rules,
        now: Nanos,
        ahead: Amount,
        work: Amount,
        is_backlog: bool,
    ) -> Nanos {
        let (ahead, mut ready) = (ahead.plus(self.reserved), now.max(self.paused_until));
        for ((unit, rate), window) in rules.rates.iter().zip(&mut self.windows) {
            ready =
                ready.max(window.ready_at(rate, now, ahead.of(*unit), work.of(*unit), is_backlog));
        }
        ready
    }

    #[inline]
    pub(super) fn reserve(&mut self, now: Nanos, work: Amount) {
        self.reserved = self.reserved.plus(work);
        if let Some(circuit) = &mut self.circuit {
            circuit.let_through(now);
        }
    }

    /// Reserved work will not start.
    pub(super) fn withdraw(&mut self, work: Amount) {
        self.reserved = self.reserved.minus(work);
        if let Some(circuit) = self.circuit.as_mut().filter(|_| self.reserved.starts == 0) {
            circuit.forget_unstarted_trial();
        }
    }

    #[inline(always)]
    pub(super) fn spend(&mut self, rules: &Rules, now: Nanos, work: Amount, is_backlog: bool) {
        for ((unit, rate), window) in rules.rates.iter().zip(&mut self.windows) {
            window.spend(rate, now, work.of(*unit), is_backlog);
        }
    }

    /// Takes back `part` of what was `spent`.
    pub(super) fn refund(
        &mut self,
        rules: &Rules,
        now: Nanos,
        spent_at: Nanos,
        spent: Amount,
        part: Amount,
    ) {
        for ((unit, rate), window) in rules.rates.iter().zip(&mut self.windows) {
            window.refund(rate, now, spent_at, spent.of(*unit), part.of(*unit));
        }
    }

    /// Until when it differs from a new one, if no work comes after `now`.
    pub(super) fn matters_until(&self, rules: &Rules, now: Nanos) -> Nanos {
        let windows = rules.rates.iter().zip(&self.windows);
        let times = windows.map(|((_, rate), window)| window.matters_until(rate));
        let circuit = self.circuit.as_ref().map(|it| it.matters_until(now));
        times.chain(circuit).fold(self.paused_until, Nanos::max)
    }
}
