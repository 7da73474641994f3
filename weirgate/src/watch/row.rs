//! What a live thing says of itself, before it is put in a tree.

use std::panic::Location;
use std::time::Duration;

use super::activity::{Activity, Origin};
use super::entry::{Kind, Load};
use super::stamp::Stamp;

/// The line of the user's code that started the work.
pub(crate) type Site = &'static Location<'static>;

/// Small, as there may be millions.
pub(crate) struct Row {
    pub(crate) id: Activity,
    /// A row whose parent is not listed is a root.
    pub(crate) parent: Activity,
    pub(crate) kind: Kind,
    /// Whether it only says that the work `id` waits in its parent's queue.
    pub(crate) is_waiting: bool,
    pub(crate) site: Option<Site>,
    pub(crate) since: Option<Stamp>,
    pub(crate) span: Option<&'static str>,
    pub(crate) details: Option<Box<Details>>,
}

/// What few rows have. The fields are those of an `Entry`.
#[derive(Default)]
pub(crate) struct Details {
    pub(crate) name: Option<String>,
    pub(crate) deadline_in: Option<Duration>,
    pub(crate) running: Option<usize>,
    pub(crate) load: Option<Load>,
    /// How many holders a limiter has, with or without a row.
    pub(crate) holders: usize,
}

impl Row {
    /// A root with no age.
    pub(crate) fn new(kind: Kind, id: Activity, site: Site) -> Self {
        Self {
            id,
            parent: Activity::NONE,
            kind,
            is_waiting: false,
            site: Some(site),
            since: None,
            span: None,
            details: None,
        }
    }

    /// Adds an age and a span, and puts the row beneath its creator.
    pub(crate) fn begun(self, origin: &Origin) -> Self {
        Self {
            parent: origin.creator,
            since: Some(origin.since),
            span: origin.span.map(|span| span.name()),
            ..self
        }
    }

    pub(crate) fn under(self, parent: Activity) -> Self {
        Self { parent, ..self }
    }

    pub(crate) fn with(self, details: Details) -> Self {
        let details = Some(Box::new(details));
        Self { details, ..self }
    }

    /// Makes it the row of a wait, which holds up the work `id`.
    pub(crate) fn waiting(self, id: Activity) -> Self {
        Self {
            id,
            is_waiting: true,
            ..self
        }
    }

    pub(super) fn named(self, name: &str) -> Self {
        self.with(Details {
            name: Some(name.to_owned()),
            ..Details::default()
        })
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.details.as_ref()?.name.as_deref()
    }

    pub(super) fn load(&self) -> Option<&Load> {
        self.details.as_ref()?.load.as_ref()
    }
}
