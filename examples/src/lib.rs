//! The plumbing of the examples, kept here so that each example shows only its use of weirgate.

mod client;
mod manual;
mod printer;
mod slow_server;
mod url_list;

pub use client::{Client, Page};
pub use printer::Printer;
pub use slow_server::SlowServer;
pub use url_list::{Line, UrlList};
