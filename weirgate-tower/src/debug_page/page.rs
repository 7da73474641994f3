//! A dump as HTML. `html!` escapes all that is spliced into it, but for the style sheet.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use weirgate::Dump;
use weirgate::dump::{Entry, Load};

const STYLE: &str = include_str!("page.css");

/// Allows only `STYLE`, by its hash. When that changes, a test fails and gives the new one.
pub(super) const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; \
    style-src 'sha256-BSMXOJPtke0LOpycKjVsN1RW5AgNAI4qA6+bqr9Tso0='; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// How a root is doing. The page has a section for each, in this order.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Stalled,
    Queueing,
    Calm,
}

impl State {
    fn of(entry: &Entry) -> Self {
        match entry.load {
            Some(load) if load.stalled_for.is_some() => Self::Stalled,
            Some(load) if load.waiting > 0 => Self::Queueing,
            _ => Self::Calm,
        }
    }

    fn class_and_heading(self) -> (&'static str, &'static str) {
        match self {
            Self::Stalled => ("stalled", "Stalled: callers are held up and nothing moves"),
            Self::Queueing => ("queueing", "Callers are waiting"),
            Self::Calm => ("calm", "Running or idle"),
        }
    }
}

pub(super) fn page(dump: &Dump) -> Markup {
    let stalled = dump
        .entries
        .iter()
        .filter(|it| State::of(it) == State::Stalled);
    let summary = match stalled.map(|entry| entry.count).sum::<usize>() {
        0 => "nothing is stalled".to_owned(),
        count => format!("{count} stalled"),
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "weirgate: " (summary) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "weirgate: " (summary) }
                    nav { a href="?format=text" { "Text" } " " a href="?format=json" { "JSON" } }
                }
                main {
                    @for state in [State::Stalled, State::Queueing, State::Calm] {
                        (section(dump, state))
                    }
                    @if dump.entries.is_empty() {
                        p { "This process has no limiters, pools, subjects or live work." }
                    }
                    @if dump.omitted > 0 { p { "and " (dump.omitted) " more" } }
                }
            }
        }
    }
}

fn section(dump: &Dump, state: State) -> Markup {
    let roots = Vec::from_iter(dump.entries.iter().filter(|it| State::of(it) == state));
    let (class, heading) = state.class_and_heading();
    html! {
        @if !roots.is_empty() {
            section class=(class) {
                h2 { (heading) }
                @for root in roots { article { (tree(root)) } }
            }
        }
    }
}

fn tree(entry: &Entry) -> Markup {
    html! {
        div.title {
            span {
                @if entry.count > 1 { (entry.count) " × " }
                (entry.kind.as_str())
                // `bdi` keeps a right-to-left name from reordering the rest of the line.
                @if let Some(name) = &entry.name { " " bdi { (name) } }
            }
            @if let Some(site) = entry.site { " " code { (site.file()) ":" (site.line()) } }
        }
        @if let Some(load) = entry.load { (bar(load)) }
        div.facts { (format!("{entry:#}")) }
        @if !entry.children.is_empty() || entry.omitted > 0 {
            ul {
                @for child in &entry.children { li { (tree(child)) } }
                @if entry.omitted > 0 { li.facts { "and " (entry.omitted) " more" } }
            }
        }
    }
}

fn bar(load: Load) -> Markup {
    html! {
        @if load.limit != usize::MAX {
            progress aria-label="in use" value=(load.used) max=(load.limit.max(1)) {}
        }
    }
}
