//! What the dump and the watchdog see of a subject.
//!
//! It is apart from the subject's state, whose values need be neither `Send` nor `'static`.

use std::sync::Arc;
use std::time::Duration;

use super::cursor::Cursor;
use super::meter::{SCHEMA, STALLS};
use crate::meter::Meter;
use crate::queue::{Chunks, Queue, Ticket};
use crate::sync::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Gap, Mutex, Ordering};
use crate::watch::{Activity, Age, Details, Inline, Kind, Listed, Listing, Load, Origin, Row};
use crate::watch::{Site, Stall, Title, Watched, fold, watch};

const UNWATCHED: u8 = 0;
const WATCHED: u8 = 1;
/// Watched, and a producer has found no room since the last check.
const HELD_UP: u8 = 2;

#[repr(C)]
pub(super) struct Monitor {
    /// A copy of the log's, on a cache line that only producers write to.
    tail: AtomicU64,
    _gap: Gap,
    waiting: AtomicUsize,
    /// False for a lossy subject, and for one that has ended.
    can_stall: AtomicBool,
    watch: AtomicU8,
    readers: Mutex<Queue<ReaderInfo>>,
    stall: Mutex<Stall>,
    pub(super) capacity: usize,
    pub(super) is_lossy: bool,
    pub(super) meter: Option<Meter>,
    name: Option<String>,
    site: Site,
    _listing: Listing,
}

#[derive(Clone)]
struct ReaderInfo {
    cursor: Arc<Cursor>,
    site: Site,
    origin: Origin,
}

impl Monitor {
    pub(super) fn new(
        name: Option<String>,
        site: Site,
        capacity: usize,
        is_lossy: bool,
        stall_after: Duration,
    ) -> Arc<Self> {
        let meter = Meter::new(&SCHEMA, name.as_deref());
        Arc::<Self>::new_cyclic(|this| Self {
            tail: AtomicU64::new(0),
            _gap: Gap::default(),
            waiting: AtomicUsize::new(0),
            can_stall: AtomicBool::new(!is_lossy),
            watch: AtomicU8::new(UNWATCHED),
            readers: Mutex::new(Queue::new()),
            stall: Mutex::new(Stall::new(stall_after)),
            capacity,
            is_lossy,
            meter,
            name,
            site,
            _listing: Listing::new(this.clone()),
        })
    }

    #[inline]
    pub(super) fn set_tail(&self, tail: u64) {
        self.tail.store(tail, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn set_waiting(&self, producers: usize) {
        if self.waiting.load(Ordering::Relaxed) != producers {
            self.waiting.store(producers, Ordering::Relaxed);
        }
    }

    pub(super) fn note_end(&self) {
        self.can_stall.store(false, Ordering::Relaxed);
    }

    /// Notes that a producer has found no room. Hold no lock.
    #[inline]
    pub(super) fn note_held_up(self: &Arc<Self>) {
        if self.watch.load(Ordering::Relaxed) != HELD_UP
            && self.watch.swap(HELD_UP, Ordering::AcqRel) == UNWATCHED
        {
            watch(Arc::<Self>::downgrade(self));
        }
    }

    /// Gives the key to remove it by.
    pub(super) fn add_reader(&self, cursor: Arc<Cursor>, site: Site, origin: Origin) -> Ticket {
        self.readers.lock().push(ReaderInfo {
            cursor,
            site,
            origin,
        })
    }

    pub(super) fn remove_reader(&self, key: Ticket) {
        self.readers.lock().remove(key);
    }

    /// Each reader's row, and how far it is behind `tail`.
    fn readers(&self, tail: u64) -> impl Iterator<Item = (Row, usize)> {
        let (mut chunks, mut readers) = (Chunks::default(), Vec::new());
        while !chunks.are_read() {
            chunks.read(&self.readers.lock(), |_, it| readers.push(it.clone()));
        }
        readers.into_iter().map(move |it| {
            let row = Row::new(Kind::Reader, Activity::NONE, it.site).begun(&it.origin);
            let behind = tail.saturating_sub(it.cursor.position());
            let behind = behind.min(self.capacity as u64) as usize;
            (row.under(Activity::at(self)), behind)
        })
    }

    fn holds_up(&self, behind: usize) -> bool {
        behind == self.capacity && self.can_stall.load(Ordering::Relaxed)
    }

    /// Call while producers are held up. A reader that moves makes room, and so moves the tail.
    fn warn_if_stalled(&self) {
        let tail = self.tail.load(Ordering::Relaxed);
        let mut stall = self.stall.lock();
        stall.note_callers(tail);
        let Some(stalled_for) = stall.take_warning(tail) else {
            return;
        };
        drop(stall);
        let holders = self.readers(tail).filter(|it| self.holds_up(it.1));
        let (holders, omitted) = fold(&Vec::from_iter(holders.map(|it| it.0)));
        if holders.is_empty() {
            return;
        }
        if let Some(meter) = &self.meter {
            meter.report(|report| report.count(STALLS, 1));
        }
        tracing::warn!(
            subject = %Title(Kind::Subject, self.name.as_deref(), Some(self.site)),
            stalled_for = %Age(stalled_for),
            waiting = self.waiting.load(Ordering::Relaxed),
            holders = %Inline(&holders, omitted),
            "stalled: producers are held up by readers that do not read"
        );
    }
}

impl Watched for Monitor {
    fn check(&self) -> Option<Duration> {
        let was_held_up = self.watch.swap(WATCHED, Ordering::AcqRel) == HELD_UP;
        if was_held_up || self.waiting.load(Ordering::Relaxed) > 0 {
            self.meter.iter().for_each(Meter::refresh);
            self.warn_if_stalled();
        } else if (self.watch)
            .compare_exchange(WATCHED, UNWATCHED, Ordering::AcqRel, Ordering::Acquire)
            .is_ok()
        {
            return None;
        }
        Some(self.stall.lock().period())
    }
}

impl Listed for Monitor {
    fn list(&self, rows: &mut Vec<Row>) {
        let tail = self.tail.load(Ordering::Relaxed);
        let stalled_for = self.stall.lock().stalled_for(tail);
        let load = |behind| Load {
            used: behind,
            limit: self.capacity,
            stalled_for: stalled_for.filter(|_| self.holds_up(behind)),
            ..Load::default()
        };
        let (mut readers, mut most_behind) = (0, 0);
        for (row, behind) in self.readers(tail) {
            (readers, most_behind) = (readers + 1, most_behind.max(behind));
            rows.push(row.with(Details {
                load: Some(load(behind)),
                ..Details::default()
            }));
        }
        let row = Row::new(Kind::Subject, Activity::at(self), self.site);
        rows.push(row.with(Details {
            name: self.name.clone(),
            running: Some(readers),
            load: Some(Load {
                waiting: self.waiting.load(Ordering::Relaxed),
                ..load(most_behind)
            }),
            ..Details::default()
        }));
    }
}
