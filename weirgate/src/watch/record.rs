//! What a dump sees of one caller of a limiter.
//!
//! There is one for each call that waits or holds a slot, so it has to cost next to nothing. Records
//! stay listed while they are spare, each thread keeps some for reuse, and their fields are written
//! with plain stores. A dump may therefore mix two calls in one row, if one ends as it is read.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::atomic::AtomicCell;
use tracing::Metadata;

use super::activity::{Activity, Origin};
use super::entry::Kind;
use super::registry::{Listed, Listing};
use super::row::{Row, Site};
use super::stamp::Stamp;
use crate::sync::lock;

const MOST_SPARES: usize = 512;

thread_local! {
    static SPARES: RefCell<Vec<Arc<Fields>>> = const { RefCell::new(Vec::new()) };
}

/// Shows a caller in dumps until it is recycled or dropped.
pub(crate) struct Record(Arc<Fields>);

struct Fields {
    /// `NONE` while the record is spare.
    limiter: AtomicCell<Activity>,
    id: AtomicCell<Activity>,
    kind: AtomicCell<Kind>,
    is_waiting: AtomicCell<bool>,
    site: AtomicCell<Site>,
    since: AtomicCell<Stamp>,
    creator: AtomicCell<Activity>,
    span: AtomicCell<Option<&'static Metadata<'static>>>,
    /// Means something only while the kind is `Request`.
    label: Mutex<String>,
    _listing: Listing,
}

impl Record {
    /// A `run` gives its `id`. A permit moves, so it is known by its record.
    #[inline]
    pub(crate) fn new(
        limiter: Activity,
        id: Option<Activity>,
        site: Site,
        is_waiting: bool,
    ) -> Self {
        let origin = Origin::here();
        let spare = SPARES.try_with(|spares| spares.borrow_mut().pop());
        let fields = spare.ok().flatten().unwrap_or_else(|| Fields::new(site));
        fields.id.store(id.unwrap_or(Activity::at(&*fields)));
        fields.kind.store(id.map_or(Kind::Permit, |_| Kind::Run));
        fields.is_waiting.store(is_waiting);
        fields.site.store(site);
        fields.since.store(origin.since);
        fields.creator.store(origin.creator);
        fields.span.store(origin.span);
        fields.limiter.store(limiter);
        Self(fields)
    }

    #[inline]
    pub(crate) fn id(&self) -> Activity {
        Activity::at(&*self.0)
    }

    pub(crate) fn since(&self) -> Stamp {
        self.0.since.load()
    }

    /// Makes a waiter a holder, whose age starts now.
    #[inline]
    pub(crate) fn end_wait(&self) {
        self.0.since.store(Stamp::now());
        self.0.is_waiting.store(false);
    }

    pub(crate) fn set_label(&self, label: String) {
        let fields = &self.0;
        *lock(&fields.label) = label;
        fields.kind.store(Kind::Request);
    }

    #[inline]
    pub(crate) fn recycle(self) {
        self.0.limiter.store(Activity::NONE);
        _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < MOST_SPARES {
                let room = MOST_SPARES - spares.len();
                spares.reserve_exact(room);
                spares.push(self.0);
            }
        });
    }
}

impl Fields {
    #[cold]
    fn new(site: Site) -> Arc<Self> {
        Arc::new_cyclic(|me: &Weak<Self>| Self {
            limiter: Activity::NONE.into(),
            id: Activity::NONE.into(),
            kind: Kind::Run.into(),
            is_waiting: false.into(),
            site: site.into(),
            since: Stamp::now().into(),
            creator: Activity::NONE.into(),
            span: None.into(),
            label: Mutex::default(),
            _listing: Listing::new(me.clone()),
        })
    }
}

impl Listed for Fields {
    fn list(&self, rows: &mut Vec<Row>) {
        let (limiter, kind) = (self.limiter.load(), self.kind.load());
        let origin = Origin {
            since: self.since.load(),
            creator: self.creator.load(),
            span: self.span.load(),
        };
        let mut row = Row::new(kind, self.id.load(), self.site.load()).begun(&origin);
        if self.is_waiting.load() {
            row = row.waiting(origin.creator);
        } else if kind == Kind::Request {
            row = row.named(&lock(&self.label));
        }
        if limiter != Activity::NONE && limiter == self.limiter.load() {
            rows.push(row.under(limiter));
        }
    }
}
