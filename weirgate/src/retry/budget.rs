//! A bound on retries, as a share of first tries.

use std::fmt;
use std::sync::Arc;

use crate::meter::{Meter, Metric, Schema};
use crate::sync::{AtomicU64, Ordering};

/// The parts of one retry. Every ratio with six decimals, and every third, seventh, ninth, eleventh
/// and thirteenth, is a whole number of them, so no rounding builds up.
const PARTS: u64 = 1_000_000 * 9 * 7 * 11 * 13;

static SCHEMA: Schema = Schema {
    prefix: "weirgate_retry_budget",
    label: "budget",
    gauges: &[Metric::new(
        "available",
        "Retries that could be paid for now.",
    )],
    counters: &[
        Metric::new("spent_total", "Retries and hedges that were paid for."),
        Metric::new("denied_total", "Retries and hedges that were denied."),
    ],
    histograms: &[],
};
const AVAILABLE: usize = 0;
const SPENT: usize = 0;
const DENIED: usize = 1;

/// Lets retries add only a set share to the load on a dependency.
///
/// Each first try earns `ratio` of a retry. The budget starts with `reserve` retries and saves up no
/// more than that, so a long healthy spell cannot pay for a storm. Share one budget, or clones of
/// it, among all calls to one dependency.
///
/// [`Retry`](crate::Retry) and [`hedge`](crate::hedge) may nest on one budget. The first call inside
/// a try is that same try, and earns nothing more. Any further calls inside it earn as usual.
///
/// ```
/// let budget = weirgate::RetryBudget::new(0.1, 0);
/// for _ in 0..10 {
///     budget.count_first_try();
/// }
/// assert!(budget.try_spend());
/// assert!(!budget.try_spend());
/// ```
#[derive(Clone)]
pub struct RetryBudget(Arc<Account>);

struct Account {
    balance: AtomicU64,
    denied: AtomicU64,
    earned_per_try: u64,
    /// Zero if there is no limit.
    spent_per_retry: u64,
    most_saved: u64,
    meter: Option<Meter>,
}

/// Options for a [`RetryBudget`], from [`RetryBudget::builder`].
#[derive(Debug, Clone)]
#[must_use = "call `build` to get the budget"]
pub struct RetryBudgetBuilder {
    ratio: f64,
    reserve: usize,
    name: Option<String>,
}

impl RetryBudgetBuilder {
    /// With the `metrics` feature, a named budget reports to the recorder that is installed when it
    /// is built.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Makes the budget.
    pub fn build(self) -> RetryBudget {
        let (ratio, reserve) = (self.ratio, self.reserve as u64);
        // Whatever the reserve, there is room to earn a whole retry, and for the part left over.
        let most_whole = reserve.max(ratio.ceil() as u64);
        let balance = reserve.saturating_mul(PARTS);
        let account = Account {
            balance: AtomicU64::new(balance),
            denied: AtomicU64::new(0),
            earned_per_try: (ratio * PARTS as f64).round() as u64,
            spent_per_retry: PARTS,
            most_saved: most_whole.saturating_mul(PARTS).saturating_add(PARTS - 1),
            meter: Meter::new(&SCHEMA, self.name.as_deref()),
        };
        account.report(0, balance, None);
        RetryBudget(Arc::new(account))
    }
}

impl Account {
    /// Reports a change of the balance, and adds one to `counter`.
    #[inline]
    fn report(&self, before: u64, after: u64, counter: Option<usize>) {
        let whole = |balance| usize::try_from(balance / PARTS).unwrap_or(usize::MAX);
        if let Some(meter) = &self.meter {
            meter.report(|report| {
                report.change(AVAILABLE, whole(before), whole(after));
                if let Some(counter) = counter {
                    report.count(counter, 1);
                }
            });
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.report(self.balance.load(Ordering::Relaxed), 0, None);
    }
}

impl RetryBudget {
    /// A budget of `ratio` retries for each first try, with `reserve` to start with.
    ///
    /// # Panics
    ///
    /// If `ratio` is negative or not finite.
    #[track_caller]
    pub fn new(ratio: f64, reserve: usize) -> Self {
        Self::builder(ratio, reserve).build()
    }

    /// A budget that never runs out, so that only the delays bound the retries.
    ///
    /// It suits a script or a single connection. A service needs a real one, or its retries multiply
    /// the load on a dependency that is failing.
    pub fn unlimited() -> Self {
        Self(Arc::new(Account {
            balance: AtomicU64::new(0),
            denied: AtomicU64::new(0),
            earned_per_try: 0,
            spent_per_retry: 0,
            most_saved: 0,
            meter: None,
        }))
    }

    /// As [`new`](Self::new), with options.
    ///
    /// ```
    /// let budget = weirgate::RetryBudget::builder(0.1, 10).name("payments").build();
    /// ```
    ///
    /// # Panics
    ///
    /// If `ratio` is negative or not finite.
    #[track_caller]
    pub fn builder(ratio: f64, reserve: usize) -> RetryBudgetBuilder {
        assert!(
            ratio.is_finite() && ratio >= 0.0,
            "`ratio` must be a finite number, at least 0"
        );
        RetryBudgetBuilder {
            ratio,
            reserve,
            name: None,
        }
    }

    /// Earns one first try's share. [`Retry`](crate::Retry) and [`hedge`](crate::hedge) do this
    /// themselves.
    #[inline]
    pub fn count_first_try(&self) {
        let Account {
            earned_per_try,
            most_saved,
            ..
        } = *self.0;
        // A full budget is only read, so a healthy dependency's callers do not contend for it.
        let earn = |balance: u64| balance.saturating_add(earned_per_try).min(most_saved);
        let before = self.update(|balance| (balance < most_saved).then(|| earn(balance)));
        let (before, after) = before.map_or((0, 0), |before| (before, earn(before)));
        self.0.report(before, after, None);
    }

    /// Pays for one retry, or counts it as denied.
    #[must_use = "retry only if this is true"]
    pub fn try_spend(&self) -> bool {
        let price = self.0.spent_per_retry;
        let before = self.update(|balance| balance.checked_sub(price));
        match before {
            Some(before) => self.0.report(before, before - price, Some(SPENT)),
            None => {
                self.0.denied.fetch_add(1, Ordering::Relaxed);
                self.0.report(0, 0, Some(DENIED));
            }
        }
        before.is_some()
    }

    /// The retries that could be paid for now: `u64::MAX` if there is no limit.
    pub fn available(&self) -> u64 {
        let balance = self.0.balance.load(Ordering::Relaxed);
        balance
            .checked_div(self.0.spent_per_retry)
            .unwrap_or(u64::MAX)
    }

    /// The retries that have been denied so far.
    pub fn denied(&self) -> u64 {
        self.0.denied.load(Ordering::Relaxed)
    }

    /// Whether a first try would add to the balance.
    #[inline]
    pub(super) fn can_earn(&self) -> bool {
        self.0.earned_per_try > 0 && self.0.balance.load(Ordering::Relaxed) < self.0.most_saved
    }

    /// For a first try that earns nothing.
    #[inline]
    pub(super) fn refresh_meter(&self) {
        self.0.meter.iter().for_each(Meter::refresh);
    }

    /// Whether `other` is this budget or a clone of it.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Gives the balance before, if it was changed.
    #[inline]
    fn update(&self, f: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        let balance = &self.0.balance;
        let updated = balance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, f);
        updated.ok()
    }
}

impl fmt::Debug for RetryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryBudget")
            .field("available", &self.available())
            .field("denied", &self.denied())
            .finish()
    }
}
