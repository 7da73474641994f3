//! A binary heap in which any member's rank can change.

/// Members are named by small numbers, such as the keys of a slab. The least rank comes first.
pub(super) struct Heap<R> {
    /// No entry has a lower rank than its parent.
    entries: Vec<(R, usize)>,
    /// Where each member is in `entries`.
    positions: Vec<Option<usize>>,
}

impl<R> Default for Heap<R> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            positions: Vec::new(),
        }
    }
}

impl<R: Ord + Copy> Heap<R> {
    pub(super) fn first(&self) -> Option<R> {
        self.entries.first().map(|&(rank, _)| rank)
    }

    /// Adds or moves a member, or removes it if it has no rank.
    pub(super) fn set(&mut self, member: usize, rank: Option<R>) {
        match (self.positions.get(member).copied().flatten(), rank) {
            (Some(position), Some(rank)) if rank != self.entries[position].0 => {
                self.settle(position, (rank, member));
            }
            (Some(position), None) => {
                self.positions[member] = None;
                self.entries.swap_remove(position);
                if let Some(&moved) = self.entries.get(position) {
                    self.settle(position, moved);
                }
            }
            (None, Some(rank)) => {
                if self.positions.len() <= member {
                    self.positions.resize(member + 1, None);
                }
                self.entries.push((rank, member));
                self.settle(self.entries.len() - 1, (rank, member));
            }
            _ => {}
        }
    }

    /// Overwrites the entry at `hole`, moving others up or down to keep the order.
    fn settle(&mut self, mut hole: usize, entry: (R, usize)) {
        while let Some(other) = self.out_of_order(hole, &entry.0) {
            self.put(hole, self.entries[other]);
            hole = other;
        }
        self.put(hole, entry);
    }

    /// The parent or child that would have to change places with `rank` at `position`.
    fn out_of_order(&self, position: usize, rank: &R) -> Option<usize> {
        let rank_at = |position: usize| self.entries.get(position).map(|(rank, _)| rank);
        if position > 0 && rank < rank_at((position - 1) / 2)? {
            return Some((position - 1) / 2);
        }
        let left = 2 * position + 1;
        let left_rank = rank_at(left)?;
        match rank_at(left + 1) {
            Some(right_rank) if right_rank < left_rank => (right_rank < rank).then_some(left + 1),
            _ => (left_rank < rank).then_some(left),
        }
    }

    fn put(&mut self, position: usize, entry: (R, usize)) {
        self.entries[position] = entry;
        self.positions[entry.1] = Some(position);
    }
}

impl<R: Ord + Copy> FromIterator<(usize, Option<R>)> for Heap<R> {
    fn from_iter<I: IntoIterator<Item = (usize, Option<R>)>>(members: I) -> Self {
        let mut heap = Self::default();
        for (member, rank) in members {
            heap.set(member, rank);
        }
        heap
    }
}
