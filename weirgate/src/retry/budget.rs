//! A bound on retries, as a share of first tries.

use std::fmt;
use std::sync::Arc;

use crate::sync::{AtomicU64, Ordering};

/// The parts of one retry. Every ratio with six decimals, and every third, seventh, ninth, eleventh
/// and thirteenth, is a whole number of them, so no rounding builds up.
const PARTS: u64 = 1_000_000 * 9 * 7 * 11 * 13;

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
    most_saved: u64,
}

impl RetryBudget {
    /// A budget of `ratio` retries for each first try, with `reserve` to start with.
    ///
    /// # Panics
    ///
    /// If `ratio` is negative or not finite.
    #[track_caller]
    pub fn new(ratio: f64, reserve: usize) -> Self {
        assert!(
            ratio.is_finite() && ratio >= 0.0,
            "`ratio` must be a finite number, at least 0"
        );
        // Whatever the reserve, there is room to earn a whole retry, and for the part left over.
        let most_whole = (reserve as u64).max(ratio.ceil() as u64);
        Self(Arc::new(Account {
            balance: AtomicU64::new((reserve as u64).saturating_mul(PARTS)),
            denied: AtomicU64::new(0),
            earned_per_try: (ratio * PARTS as f64).round() as u64,
            most_saved: most_whole.saturating_mul(PARTS).saturating_add(PARTS - 1),
        }))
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
        self.update(|balance| {
            (balance < most_saved).then(|| balance.saturating_add(earned_per_try).min(most_saved))
        });
    }

    /// Pays for one retry, or counts it as denied.
    #[must_use = "retry only if this is true"]
    pub fn try_spend(&self) -> bool {
        let is_paid = self.update(|balance| balance.checked_sub(PARTS));
        if !is_paid {
            self.0.denied.fetch_add(1, Ordering::Relaxed);
        }
        is_paid
    }

    /// The retries that could be paid for now.
    pub fn available(&self) -> u64 {
        self.0.balance.load(Ordering::Relaxed) / PARTS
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

    /// Whether `other` is this budget or a clone of it.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    fn update(&self, f: impl FnMut(u64) -> Option<u64>) -> bool {
        let balance = &self.0.balance;
        let updated = balance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, f);
        updated.is_ok()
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
