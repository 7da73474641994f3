//! Lists of waiters, linked through one table, so that a new list allocates nothing and a waiter
//! can leave from anywhere in it.

use foldhash::HashMap;

use crate::limit::terms::Terms;
use crate::queue::Ticket;
use crate::sparse::shrink_map_if_sparse;

/// The waiters of one key and priority. The ends mean nothing while it is empty.
#[derive(Default)]
pub(super) struct WaitList {
    pub(super) len: usize,
    pub(super) cost: u128,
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
        list.cost += u128::from(terms.cost);
    }

    pub(super) fn remove(&mut self, list: &mut WaitList, ticket: Ticket) {
        let Node {
            older,
            newer,
            terms,
        } = self.nodes.remove(&ticket).expect("it is in the list");
        list.len -= 1;
        list.cost -= u128::from(terms.cost);
        if ticket == list.oldest {
            list.oldest = newer;
        } else if ticket == list.newest {
            list.newest = older;
        } else {
            self.node(older).newer = newer;
            self.node(newer).older = older;
        }
        shrink_map_if_sparse(&mut self.nodes);
    }

    fn node(&mut self, ticket: Ticket) -> &mut Node {
        self.nodes.get_mut(&ticket).expect("it is in a list")
    }
}
