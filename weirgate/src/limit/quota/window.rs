//! What has been spent of one rate.
//!
//! 1. Spending is logged, and comes back a period later. A long log merges entries that are close,
//!    under the later time, so it is never too lenient and has a bounded length.
//! 2. The log holds at most the rate's count. The rest is debt, which takes the place of what comes back.
//! 3. A burst adds a second test, which spaces spending evenly.

use std::collections::VecDeque;

use super::rate::Rate;
use super::time::{Nanos, nanos};

/// The log is exact up to this length. Past it, an entry covers up to this part of a period.
const ENTRIES: usize = 128;
/// How late a timer can be expected to fire, and the spacing below which that would cost 3%.
const TIMER_LAG: Nanos = 3_000_000;
const SHORT_SPACING: Nanos = 100_000_000;

#[derive(Default)]
pub(super) struct Window {
    /// When each amount was spent, oldest first.
    log: VecDeque<(Nanos, u64)>,
    logged: u64,
    debt: u64,
    /// When the newest entry was begun.
    newest_began: Nanos,
    /// When all that has been spent would have been, at an even pace.
    paced_until: Nanos,
}

/// The time that `amount` takes at an even pace.
fn pace(rate: &Rate, amount: u64) -> Nanos {
    let time =
        (u128::from(nanos(rate.period())) * u128::from(amount)).div_ceil(rate.count().into());
    time.try_into().unwrap_or(Nanos::MAX)
}

impl Window {
    /// The earliest that `amount` can be spent, if `ahead` is spent first.
    #[inline(always)]
    pub(super) fn ready_at(
        &mut self,
        rate: &Rate,
        now: Nanos,
        ahead: u64,
        amount: u64,
        is_backlog: bool,
    ) -> Nanos {
        self.expire(rate, now);
        if amount == 0 {
            return now;
        }
        let (count, period, burst) = (rate.count(), nanos(rate.period()), rate.max_burst());
        let needed = self
            .debt
            .saturating_add(ahead)
            .saturating_add(amount.min(count));
        let mut ready = now;
        if needed > count.saturating_sub(self.logged) {
            let periods = (needed - 1) / count;
            let (may_stay, mut logged) = (count - (needed - periods * count), self.logged);
            for &(time, amount) in &self.log {
                if logged <= may_stay {
                    break;
                }
                (ready, logged) = (time.saturating_add(period), logged - amount);
            }
            ready = ready.saturating_add(periods.saturating_mul(period));
        }
        if burst < count {
            let (from, needed) = (
                self.paced_from(rate, now, is_backlog),
                ahead.saturating_add(amount.min(burst)),
            );
            ready = ready.max(match needed.checked_sub(burst) {
                Some(beyond) => from.saturating_add(pace(rate, beyond)),
                None => from.saturating_sub(pace(rate, burst - needed)),
            });
        }
        ready
    }

    #[inline(always)]
    pub(super) fn spend(&mut self, rate: &Rate, now: Nanos, amount: u64, is_backlog: bool) {
        self.expire(rate, now);
        self.debt = self.debt.saturating_add(amount);
        self.pay(rate, now);
        if rate.max_burst() < rate.count() {
            self.paced_until = self
                .paced_from(rate, now, is_backlog)
                .saturating_add(pace(rate, amount));
        }
    }

    /// Takes back `amount` of what was `spent` at `time`, unless that has come back by itself.
    pub(super) fn refund(&mut self, rate: &Rate, now: Nanos, time: Nanos, spent: u64, amount: u64) {
        self.expire(rate, now);
        let periods = spent.div_ceil(rate.count());
        if time.saturating_add(periods.saturating_mul(nanos(rate.period()))) <= now {
            // Any debt is that of other work.
            return;
        }
        let from_debt = amount.min(self.debt);
        self.debt -= from_debt;
        let is_logged = time.saturating_add(nanos(rate.period())) > now;
        let first = self.log.partition_point(|entry| entry.0 < time);
        let mut left = if is_logged { amount - from_debt } else { 0 };
        let mut refunded = from_debt;
        for (_, logged) in self.log.range_mut(first..) {
            let part = left.min(*logged);
            (*logged, self.logged) = (*logged - part, self.logged - part);
            (left, refunded) = (left - part, refunded + part);
        }
        self.paced_until = self.paced_until.saturating_sub(pace(rate, refunded));
    }

    /// Keeps the pace that `new` asks for, after what was spent at `old`.
    pub(super) fn change_rate(&mut self, old: &Rate, new: &Rate, now: Nanos) {
        self.expire(old, now);
        let spent_at = self.log.back().map_or(0, |entry| entry.0);
        let unpaced = match old.max_burst() < old.count() {
            true => self
                .paced_until
                .saturating_sub(spent_at)
                .div_ceil(pace(old, 1)),
            false => self.logged,
        };
        self.paced_until = spent_at.saturating_add(pace(new, unpaced.min(new.max_burst())));
    }

    /// From when it is as good as new.
    pub(super) fn matters_until(&self, rate: &Rate) -> Nanos {
        let periods = self.debt.div_ceil(rate.count()).saturating_add(1);
        let wait = periods.saturating_mul(nanos(rate.period()));
        let logged_until = self
            .log
            .back()
            .map_or(0, |entry| entry.0.saturating_add(wait));
        logged_until.max(self.paced_until)
    }

    #[inline]
    fn paced_from(&self, rate: &Rate, now: Nanos, is_backlog: bool) -> Nanos {
        let is_timers_fault = now.saturating_sub(self.paced_until) <= TIMER_LAG;
        match is_backlog && is_timers_fault && pace(rate, 1) < SHORT_SPACING {
            true => self.paced_until,
            false => self.paced_until.max(now),
        }
    }

    #[inline(always)]
    fn expire(&mut self, rate: &Rate, now: Nanos) {
        let is_old = |oldest: &(Nanos, u64)| now.saturating_sub(oldest.0) >= nanos(rate.period());
        if self.debt > 0 || self.log.front().is_some_and(is_old) {
            self.expire_and_pay(rate, now);
        }
    }

    #[inline(never)]
    fn expire_and_pay(&mut self, rate: &Rate, now: Nanos) {
        let period = nanos(rate.period());
        while let Some(&(time, amount)) = self.log.front()
            && now.saturating_sub(time) >= period
        {
            self.log.pop_front();
            self.logged -= amount;
            if self.debt > 0 {
                self.pay(rate, time + period);
                self.skip_periods(rate, now);
            }
        }
        if self.debt > 0 {
            self.pay(rate, now);
        }
    }

    /// Logs as much of the debt as there is room for.
    #[inline(always)]
    fn pay(&mut self, rate: &Rate, time: Nanos) {
        let amount = self.debt.min(rate.count().saturating_sub(self.logged));
        (self.debt, self.logged) = (self.debt - amount, self.logged + amount);
        let is_long = self.log.len() >= ENTRIES;
        let is_close =
            || time.saturating_sub(self.newest_began) < nanos(rate.period()) / ENTRIES as u64;
        match self.log.back_mut() {
            _ if amount == 0 => {}
            Some(newest) if newest.0 >= time || (is_long && is_close()) => {
                *newest = (newest.0.max(time), newest.1 + amount);
            }
            _ => {
                self.log.push_back((time, amount));
                self.newest_began = time;
            }
        }
    }

    /// Pays for whole periods in one step, so that a huge debt takes no longer.
    #[cold]
    fn skip_periods(&mut self, rate: &Rate, now: Nanos) {
        let (newest, period) = (
            self.log.back().map_or(now, |entry| entry.0),
            nanos(rate.period()),
        );
        if self.logged == rate.count() {
            let periods = (self.debt / rate.count()).min(now.saturating_sub(newest) / period);
            self.debt -= periods * rate.count();
            self.log
                .iter_mut()
                .for_each(|entry| entry.0 += periods * period);
        }
    }
}
