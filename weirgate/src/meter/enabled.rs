//! The series of one name, kept alive in the recorder.
//!
//! An exporter may drop a series that has been idle, and its handles then write to nothing. The
//! facade does not tell of that.
//!
//! 1. A report uses handles that were registered in the last `RENEW_AFTER`. Renewing them writes to
//!    every gauge and counter, so no longer idle timeout can drop one while it is in use.
//! 2. Things of one kind, name and recorder share one meter. It keeps each gauge's sum, and only ever
//!    sets the gauge to that, so a gauge that comes back is right.
//! 3. The facade only lends its recorder, so one is known by its address. Where another is current,
//!    the old handles stay in use.
//!
//! The locks and atomics are std's under loom too, which has no statics.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{mem, ptr};

use metrics::{Histogram, Recorder, with_recorder};

use super::handles::{Handles, Keys};
use super::schema::Schema;
use crate::error::Panic;
use crate::sync::lock;
use crate::watch::Stamp;

const RENEW_AFTER: Duration = Duration::from_millis(100);
const CACHE_SLOTS: usize = 64;

/// The recorder's address, the schema's prefix and the name.
type Identity = (usize, &'static str, String);

static METERS: Mutex<BTreeMap<Identity, Weak<Series>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Spares a report the lock around a meter's handles.
    static CACHE: [RefCell<Option<Cached>>; CACHE_SLOTS] =
        const { [const { RefCell::new(None) }; CACHE_SLOTS] };
}

struct Cached {
    number: usize,
    until: Stamp,
    handles: Arc<Handles>,
}

#[derive(Clone)]
pub(crate) struct Meter(Arc<Series>);

struct Series {
    identity: Identity,
    /// Never used again, unlike an address.
    number: usize,
    keys: Keys,
    /// One may be below 0 for a moment, as changes arrive in any order.
    sums: Box<[AtomicI64]>,
    handles: Mutex<Arc<Handles>>,
}

/// Writes to a meter's series, by their indexes in its schema.
pub(crate) struct Report<'a>(&'a Series, &'a Handles);

impl Meter {
    /// The meter for `name` in the current recorder, if there is a name.
    pub(crate) fn new(schema: &'static Schema, name: Option<&str>) -> Option<Self> {
        let name = name?;
        let meter = Self(with_recorder(|it| Series::find_or_add(schema, name, it)));
        meter.refresh();
        Some(meter)
    }

    /// Call outside any lock, as a recorder is user code.
    #[inline(always)]
    pub(crate) fn report(&self, write: impl Fn(&Report<'_>)) {
        let (series, now) = (&*self.0, Stamp::now());
        Panic::contain(|| {
            let was_written = CACHE.try_with(|cache| {
                let cached = cache[series.number % CACHE_SLOTS].borrow();
                let fresh = cached
                    .as_ref()
                    .filter(|it| it.number == series.number && now < it.until);
                fresh.map(|it| write(&Report(series, &it.handles)))
            });
            if was_written != Ok(Some(())) {
                series.renew_and_write(now, &write);
            }
        });
    }

    /// Keeps the series in the exporter, or brings them back. It is mostly one look at the clock.
    pub(crate) fn refresh(&self) {
        self.report(|_| {});
    }
}

impl Report<'_> {
    /// Notes that one thing's part of a gauge has gone from `before` to `after`.
    #[inline]
    pub(crate) fn change(&self, gauge: usize, before: usize, after: usize) {
        if before != after {
            // Sums of limits such as `usize::MAX` would overflow.
            let part = |level| i64::from(u32::try_from(level).unwrap_or(u32::MAX));
            let change = part(after) - part(before);
            let sum = self.0.sums[gauge].fetch_add(change, Ordering::SeqCst);
            self.set(gauge, sum + change);
        }
    }

    #[inline]
    pub(crate) fn count(&self, counter: usize, count: u64) {
        if count > 0 {
            self.1.counters[counter].increment(count);
        }
    }

    #[inline]
    pub(crate) fn time(&self, histogram: usize, time: Duration) {
        let handle = self.1.histograms[histogram].1.get();
        let handle = handle.unwrap_or_else(|| self.renew_histogram(histogram));
        handle.record(time);
    }

    #[inline]
    fn set(&self, gauge: usize, mut sum: i64) {
        loop {
            self.1.gauges[gauge].set(sum.max(0) as f64);
            // That may have overwritten another thread's newer sum.
            let newest = self.0.sums[gauge].load(Ordering::SeqCst);
            if mem::replace(&mut sum, newest) == newest {
                return;
            }
        }
    }

    /// Only a sample keeps a histogram alive, so it may have been dropped since it was registered.
    #[cold]
    fn renew_histogram(&self, index: usize) -> &Histogram {
        let (series, (old, new)) = (self.0, &self.1.histograms[index]);
        let handle = series.with_own_recorder(|it| series.keys.register_histogram(index, it));
        _ = new.set(handle.unwrap_or_else(|| old.clone()));
        new.get().unwrap_or(old)
    }
}

impl Series {
    fn find_or_add(schema: &'static Schema, name: &str, recorder: &dyn Recorder) -> Arc<Self> {
        static NUMBERS: AtomicUsize = AtomicUsize::new(0);
        let identity = (address(recorder), schema.prefix, name.to_owned());
        if let Some(known) = lock(&METERS).get(&identity).and_then(Weak::upgrade) {
            return known;
        }
        let keys = Keys::describe(schema, name, recorder);
        let new = Arc::new(Self {
            identity: identity.clone(),
            number: NUMBERS.fetch_add(1, Ordering::Relaxed),
            sums: schema.gauges.iter().map(|_| AtomicI64::new(0)).collect(),
            handles: Mutex::new(Arc::new(keys.register(recorder))),
            keys,
        });
        let mut meters = lock(&METERS);
        let entry = meters.entry(identity).or_default();
        let first = entry.upgrade().unwrap_or_else(|| new.clone());
        *entry = Arc::downgrade(&first);
        drop(meters);
        first
    }

    #[cold]
    fn renew_and_write(&self, now: Stamp, write: &dyn Fn(&Report<'_>)) {
        let renewed = self.renew(now);
        write(&Report(self, &renewed.handles));
        // The slot is in use if the recorder itself has called a named limiter.
        let _stale = CACHE.try_with(|cache| {
            let slot = cache[self.number % CACHE_SLOTS].try_borrow_mut();
            slot.ok()?.replace(renewed)
        });
    }

    fn renew(&self, now: Stamp) -> Cached {
        let mut handles = lock(&self.handles).clone();
        let mut until = handles.registered.after(RENEW_AFTER);
        if now >= until {
            until = now.after(RENEW_AFTER);
            let renewed = self.with_own_recorder(|it| Arc::new(self.keys.register(it)));
            handles = renewed.unwrap_or(handles);
            for (gauge, sum) in self.sums.iter().enumerate() {
                Report(self, &handles).set(gauge, sum.load(Ordering::SeqCst));
            }
            handles.counters.iter().for_each(|it| it.increment(0));
            let _stale = mem::replace(&mut *lock(&self.handles), handles.clone());
        }
        Cached {
            number: self.number,
            until,
            handles,
        }
    }

    fn with_own_recorder<R>(&self, f: impl FnOnce(&dyn Recorder) -> R) -> Option<R> {
        with_recorder(|current| (address(current) == self.identity.0).then(|| f(current)))
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        let mut meters = lock(&METERS);
        // The name may have a new meter by now.
        let entry = meters.get(&self.identity);
        if entry.is_some_and(|it| it.strong_count() == 0) {
            meters.remove(&self.identity);
        }
    }
}

fn address(recorder: &dyn Recorder) -> usize {
    ptr::from_ref(recorder).addr()
}
