//! Size hints of operators that hold items.

use futures_core::Stream;

/// `hint_plus`, for a stream whose `Stream` impl has no bounds.
pub(super) type Hint<S> = fn(Option<&S>, usize) -> (usize, Option<usize>);

/// The size hint of an input that may have ended, plus the items already taken from it.
pub(super) fn hint_plus(input: Option<&impl Stream>, held: usize) -> (usize, Option<usize>) {
    let (least, most) = input.map_or((0, Some(0)), Stream::size_hint);
    (
        least.saturating_add(held),
        most.and_then(|most| most.checked_add(held)),
    )
}
