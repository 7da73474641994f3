//! Runs each row of the operator tables and of the bluetape4k table in
//! `docs/porting.md`. A test is named for the foreign operator, and expects what that one gives
//! unless the manual notes a difference.

mod bluetape4k;
mod buffers;
mod combining;
mod endings;
mod sequences;
mod sharing;
mod time;
mod timeline;
