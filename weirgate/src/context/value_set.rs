//! The typed values of one context.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::{iter, slice};

type Value = Arc<Typed<dyn Any + Send + Sync>>;

/// A value whose type can be read without a dynamic call.
#[derive(Debug)]
pub(super) struct Typed<T: ?Sized> {
    pub(super) id: TypeId,
    pub(super) value: T,
}

pub(super) type Values = Option<Set>;

/// At most one value of each type, innermost first.
///
/// No set points to an outer one, so a line of tasks keeps none of the values that it has hidden.
#[derive(Debug, Clone)]
pub(super) enum Set {
    One(Value),
    Many(Arc<[Value]>),
}

impl Set {
    #[inline]
    pub(super) fn address(&self) -> usize {
        match self {
            Self::One(value) => Arc::as_ptr(value).addr(),
            Self::Many(values) => Arc::as_ptr(values).addr(),
        }
    }

    #[inline]
    pub(super) fn as_slice(&self) -> &[Value] {
        match self {
            Self::One(value) => slice::from_ref(value),
            Self::Many(values) => values,
        }
    }

    /// The innermost value of this set, and those of `outer` that it does not hide.
    pub(super) fn over(&self, outer: &Values) -> Self {
        let own = &self.as_slice()[0];
        let outer = outer.as_ref().map_or(&[][..], Self::as_slice);
        // Unlike a filter, two slices have a known length, which saves an allocation.
        let (before, after) = match outer.iter().position(|other| other.id == own.id) {
            Some(hidden) => (&outer[..hidden], &outer[hidden + 1..]),
            None => (outer, &[][..]),
        };
        if before.is_empty() && after.is_empty() {
            return Self::One(own.clone());
        }
        let values = iter::once(own).chain(before).chain(after);
        Self::Many(values.cloned().collect())
    }
}

#[inline]
pub(super) fn is_same(a: &Values, b: &Values) -> bool {
    a.as_ref().map(Set::address) == b.as_ref().map(Set::address)
}
