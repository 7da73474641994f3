//! The calls that have slots, and which of them cannot be counted on to end soon.
//!
//! The limit moves when calls end, so it must not wait for the end of one that may last for hours.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::queue::Ticket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    Recent,
    /// It was running when the limit last fell, or when calls had stopped ending.
    Earlier,
    /// It has outlasted a whole window, as a stream does.
    LongHeld,
}

pub(super) struct Call {
    pub(super) since: Instant,
    pub(super) age: Age,
    weight: usize,
    /// The number of the window in which it started.
    window: u64,
}

/// Calls go by the `id` in their terms.
#[derive(Default)]
pub(super) struct Calls {
    /// A waiter with no other terms is known by its ticket alone when it starts.
    pub(super) queued: BTreeMap<Ticket, u64>,
    running: BTreeMap<u64, Call>,
    window: u64,
    /// The slots of calls that are not recent.
    pub(super) old_slots: usize,
    /// The part of those that is long-held.
    pub(super) long_held_slots: usize,
}

impl Calls {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(super) fn start(&mut self, id: u64, weight: usize, since: Instant) {
        let call = Call {
            since,
            age: Age::Recent,
            weight,
            window: self.window,
        };
        self.running.insert(id, call);
    }

    pub(super) fn end(&mut self, id: u64) -> Call {
        let call = self.running.remove(&id).expect("the call has started");
        if call.age != Age::Recent {
            self.old_slots -= call.weight;
        }
        if call.age == Age::LongHeld {
            self.long_held_slots -= call.weight;
        }
        call
    }

    /// Gives `age` to each call that is not long-held.
    pub(super) fn mark(&mut self, age: Age) {
        self.set_ages(|_| age);
    }

    /// Gives the slots that have become long-held in the window.
    pub(super) fn close_window(&mut self) -> usize {
        let (window, before) = (self.window, self.long_held_slots);
        self.set_ages(|call| match call.window < window {
            true => Age::LongHeld,
            false => call.age,
        });
        self.window += 1;
        self.long_held_slots - before
    }

    fn set_ages(&mut self, age_of: impl Fn(&Call) -> Age) {
        self.old_slots = self.long_held_slots;
        for call in self.running.values_mut() {
            if call.age == Age::LongHeld {
                continue;
            }
            call.age = age_of(call);
            if call.age != Age::Recent {
                self.old_slots += call.weight;
            }
            if call.age == Age::LongHeld {
                self.long_held_slots += call.weight;
            }
        }
    }
}
