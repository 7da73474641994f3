//! What the dump, the log and the metrics see of a group.
//!
//! It is apart from the group, so that a dump never holds the last clone of one.

use std::sync::Arc;
use std::time::Duration;

use crate::meter::{ENDINGS, Meter, Metric, Schema};
use crate::owner::{Ending, NodeRef};
use crate::sync::{AtomicBool, Ordering};
use crate::watch::{Age, Details, Inline, Kind, Listed, Listing, Row, Title, fold};

static SCHEMA: Schema = Schema {
    prefix: "weirgate_group",
    label: "group",
    gauges: &[Metric::new("active", "Tasks that are running.")],
    counters: &[
        ENDINGS[0],
        ENDINGS[1],
        ENDINGS[2],
        ENDINGS[3],
        Metric::new("refused_total", "Tasks that never started.").with("reason", "closed"),
    ],
    histograms: &[],
};
const ACTIVE: usize = 0;
const REFUSED: usize = 4;

pub(super) struct Monitor {
    node: NodeRef,
    name: Option<String>,
    meter: Option<Meter>,
    has_warned: AtomicBool,
    _listing: Listing,
}

impl Monitor {
    pub(super) fn new(node: NodeRef, name: Option<String>) -> Arc<Self> {
        let meter = Meter::new(&SCHEMA, name.as_deref());
        if let Some(meter) = meter.clone() {
            node.on_ending(Arc::new(move |ending| report_ending(&meter, ending)));
        }
        Arc::<Self>::new_cyclic(|this| Self {
            node,
            name,
            meter,
            has_warned: AtomicBool::new(false),
            _listing: Listing::new(this.clone()),
        })
    }

    #[inline]
    pub(super) fn report_spawn(&self, has_joined: bool) {
        if let Some(meter) = &self.meter {
            meter.report(|report| match has_joined {
                true => report.change(ACTIVE, 0, 1),
                false => report.count(REFUSED, 1),
            });
        }
    }

    /// Call before the tasks are stopped. Several callers may run out of time together.
    pub(super) fn warn_of_live_tasks(&self, waited: Duration) {
        let mut rows = Vec::new();
        self.node.list_children(&mut rows);
        if rows.is_empty() || self.has_warned.swap(true, Ordering::Relaxed) {
            return;
        }
        let (tasks, omitted) = fold(&rows);
        tracing::warn!(
            group = %Title(Kind::Group, self.name.as_deref(), Some(self.node.site)),
            waited = %Age(waited),
            holders = %Inline(&tasks, omitted),
            "the drain ran out of time, so these tasks are aborted"
        );
    }
}

fn report_ending(meter: &Meter, ending: Ending) {
    let counter = match ending {
        Ending::Completed => 0,
        Ending::Failed | Ending::FailedUnread => 1,
        Ending::Panicked => 2,
        Ending::Aborted => 3,
    };
    meter.report(|report| {
        report.change(ACTIVE, 1, 0);
        report.count(counter, 1);
    });
}

impl Listed for Monitor {
    fn list(&self, rows: &mut Vec<Row>) {
        let running = self.node.list_children(rows);
        let row = Row::new(Kind::Group, self.node.id(), self.node.site);
        rows.push(row.with(Details {
            name: self.name.clone(),
            running: Some(running),
            ..Details::default()
        }));
    }
}
