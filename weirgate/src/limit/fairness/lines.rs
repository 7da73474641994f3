//! Lines of waiters, linked through one table, so that a new line allocates nothing and a waiter
//! can leave from anywhere in it.

use super::table::{Table, is_sparse};
use crate::limit::{Terms, Ticket};

/// The waiters of one key and priority. The ends mean nothing while it is empty.
#[derive(Default)]
pub(super) struct Line {
    pub(super) len: usize,
    pub(super) oldest: Ticket,
    pub(super) newest: Ticket,
}

/// A link that points past an end of the line means nothing.
struct Place {
    terms: Terms,
    older: Ticket,
    newer: Ticket,
}

#[derive(Default)]
pub(super) struct Lines {
    places: Table<Place>,
}

impl Lines {
    pub(super) fn terms(&self, ticket: Ticket) -> Option<Terms> {
        self.places.get(&ticket).map(|place| place.terms)
    }

    pub(super) fn join(&mut self, line: &mut Line, ticket: Ticket, terms: Terms) {
        if line.len == 0 {
            line.oldest = ticket;
        } else {
            self.place(line.newest).newer = ticket;
        }
        let place = Place {
            terms,
            older: line.newest,
            newer: ticket,
        };
        self.places.insert(ticket, place);
        line.newest = ticket;
        line.len += 1;
    }

    pub(super) fn leave(&mut self, line: &mut Line, ticket: Ticket) {
        let Place { older, newer, .. } = self.places.remove(&ticket).expect("it is in the line");
        line.len -= 1;
        if ticket == line.oldest {
            line.oldest = newer;
        } else if ticket == line.newest {
            line.newest = older;
        } else {
            self.place(older).newer = newer;
            self.place(newer).older = older;
        }
        if is_sparse(self.places.len(), self.places.capacity()) {
            self.places.shrink_to(2 * self.places.len());
        }
    }

    fn place(&mut self, ticket: Ticket) -> &mut Place {
        self.places.get_mut(&ticket).expect("it is in a line")
    }
}
