//! Makes the Rust blocks of the manual into doctests. Each page under `docs/` gets a line here.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] #[doc = include_str!(concat!("../../", $path))] struct $name;)*
    };
}

pages! {
    Readme: "README.md",
    Start: "docs/start.md",
    Limiter: "docs/limiter.md",
    Quotas: "docs/quotas.md",
    Scopes: "docs/scopes.md",
    Deadlines: "docs/deadlines.md",
    Streams: "docs/streams.md",
    Subjects: "docs/subjects.md",
    Http: "docs/http.md",
    Shutdown: "docs/shutdown.md",
    Fleet: "docs/fleet.md",
    Metrics: "docs/metrics.md",
    Troubleshooting: "docs/troubleshooting.md",
    Porting: "docs/porting.md",
}
