//! A lane of a concurrent map goes idle as the consumer sends it an item.

use futures::{StreamExt, stream};
use loom::future::block_on;
use weirgate::FlowExt;

use crate::model;

#[test]
fn an_item_sent_as_its_lane_goes_idle_always_runs() {
    model(|| {
        let results = stream::iter(0..3).map_concurrent(1, async |n| n);
        assert_eq!(block_on(results.collect::<Vec<_>>()), [0, 1, 2]);
    });
}
