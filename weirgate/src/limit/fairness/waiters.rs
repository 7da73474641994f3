//! Lists of waiters, linked through one table, so that a new list allocates nothing and a waiter
//! can leave from anywhere in it.

use std::hash::Hash;

use foldhash::HashMap;

use crate::limit::terms::Terms;
use crate::queue::Ticket;

/// The waiters of one key and priority. The ends mean nothing while it is empty.
#[derive(Default)]
pub(super) struct WaitList {
    pub(super) len: usize,
    pub(super) oldest: Ticket,
    pub(super) newest: Ticket,
}

/// A link that points past an end of the list means nothing.
struct Node {
    terms: Terms,
    older: Ticket,
    newer: Ticket,
}

#[derive(Default)]
pub(super) struct Waiters {
    nodes: HashMap<Ticket, Node>,
}

impl Waiters {
    pub(super) fn terms(&self, ticket: Ticket) -> Option<Terms> {
        self.nodes.get(&ticket).map(|node| node.terms)
    }

    pub(super) fn push(&mut self, list: &mut WaitList, ticket: Ticket, terms: Terms) {
        let (mut older, mut newer) = (list.newest, ticket);
        if list.len == 0 {
            (list.oldest, list.newest) = (ticket, ticket);
        } else if ticket > list.newest {
            (self.node(older).newer, list.newest) = (ticket, ticket);
        } else {
            // It returns to its old place, which is near the front.
            newer = list.oldest;
            while newer < ticket {
                newer = self.node(newer).newer;
            }
            older = std::mem::replace(&mut self.node(newer).older, ticket);
            match newer == list.oldest {
                true => list.oldest = ticket,
                false => self.node(older).newer = ticket,
            }
        }
        self.nodes.insert(
            ticket,
            Node {
                terms,
                older,
                newer,
            },
        );
        list.len += 1;
    }

    pub(super) fn remove(&mut self, list: &mut WaitList, ticket: Ticket) {
        let Node { older, newer, .. } = self.nodes.remove(&ticket).expect("it is in the list");
        list.len -= 1;
        if ticket == list.oldest {
            list.oldest = newer;
        } else if ticket == list.newest {
            list.newest = older;
        } else {
            self.node(older).newer = newer;
            self.node(newer).older = older;
        }
        shrink_if_sparse(&mut self.nodes);
    }

    fn node(&mut self, ticket: Ticket) -> &mut Node {
        self.nodes.get_mut(&ticket).expect("it is in a list")
    }
}

/// Gives memory back after a burst, once the removals have paid for moving what is left.
pub(super) fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 8 * map.len().max(8) {
        map.shrink_to(2 * map.len());
    }
}
