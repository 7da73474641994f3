//! The rates that a member was built with.

use std::time::Duration;

use weirgate::Rate;

/// The script's numbers are exact up to well past these.
const MOST_STARTS: u64 = 1 << 48;
const LONGEST_PERIOD: Duration = Duration::from_secs(20 * 365 * 24 * 60 * 60);

/// Whose starts are counted: those of one key, or else all.
pub(super) type Name = Option<u64>;

/// No two rates in a list have the same period.
#[derive(Debug, Clone, Default)]
pub(crate) struct Rules {
    pub(super) of_all: Vec<Rate>,
    pub(super) of_keys: Vec<Rate>,
}

impl Rules {
    pub(crate) fn add_rate(&mut self, rate: Rate) {
        add(&mut self.of_all, rate);
    }

    pub(crate) fn add_key_rate(&mut self, rate: Rate) {
        add(&mut self.of_keys, rate);
    }

    /// The accounts that work with this key has to pass.
    pub(super) fn names(&self, key: Option<u64>) -> impl Iterator<Item = Name> + Clone + use<> {
        let own = key.filter(|_| !self.of_keys.is_empty()).map(Some);
        own.into_iter()
            .chain((!self.of_all.is_empty()).then_some(None))
    }

    pub(super) fn periods(&self) -> impl Iterator<Item = Duration> {
        self.of_all.iter().chain(&self.of_keys).map(Rate::period)
    }
}

fn add(rates: &mut Vec<Rate>, rate: Rate) {
    let micros = rate.period().min(LONGEST_PERIOD).as_nanos().div_ceil(1000);
    let period = Duration::from_micros(micros as u64);
    let (mut count, mut burst) = (rate.count().min(MOST_STARTS), rate.max_burst());
    if let Some(index) = rates.iter().position(|it| it.period() == period) {
        let other = rates.remove(index);
        (count, burst) = (count.min(other.count()), burst.min(other.max_burst()));
    }
    rates.push(Rate::new(count, period).burst(burst));
}
