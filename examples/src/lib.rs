//! The plumbing of the examples, kept here so that each example shows only its use of weirgate.

mod client;
mod load;
mod manual;
mod plot;
mod printer;
mod queue;
mod slow_server;
mod table;
mod trial;
mod uploads;
mod url_list;

pub use client::{Client, Page};
pub use load::Load;
pub use plot::goodput_plot;
pub use printer::Printer;
pub use queue::{Event, Queue};
pub use slow_server::SlowServer;
pub use table::Table;
pub use trial::Trial;
pub use uploads::Uploads;
pub use url_list::{Line, UrlList};
