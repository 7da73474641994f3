//! Makes the Rust blocks of the manual into doctests. Each page under `docs/` gets a line here.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] #[doc = include_str!(concat!("../../", $path))] struct $name;)*
    };
}

pages! {
    Readme: "README.md",
    Limiter: "docs/limiter.md",
    Fairness: "docs/fairness.md",
    Quotas: "docs/quotas.md",
    Retries: "docs/retries.md",
    Metrics: "docs/metrics.md",
    Adaptive: "docs/adaptive.md",
    Overload: "docs/overload.md",
    Scopes: "docs/scopes.md",
    FanOut: "docs/fan-out.md",
    Tasks: "docs/tasks.md",
    Subjects: "docs/subjects.md",
    Context: "docs/context.md",
    Operators: "docs/operators.md",
    Streams: "docs/streams.md",
    Fleet: "docs/fleet.md",
    Cancellation: "docs/cancellation.md",
    Recipes: "docs/recipes.md",
    Troubleshooting: "docs/troubleshooting.md",
    Shutdown: "docs/shutdown.md",
    Http: "docs/http.md",
    Kubernetes: "docs/kubernetes.md",
}
