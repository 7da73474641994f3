//! The forms in which a dump is served, and which of them a request asks for.

use http::Request;
use http::header::ACCEPT;
use weirgate::Dump;

use super::page::page;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Html,
    Json,
    Text,
}

impl Format {
    /// The query decides, and then `Accept`. Gives `None` if the query names an unknown format.
    pub(super) fn of<B>(request: &Request<B>) -> Option<Self> {
        let mut pairs = request.uri().query().unwrap_or_default().split('&');
        match pairs.find_map(|pair| pair.strip_prefix("format=")) {
            Some("html") => Some(Self::Html),
            Some("json") => Some(Self::Json),
            Some("text") => Some(Self::Text),
            Some(_) => None,
            None => Some(Self::accepted_by(request).unwrap_or(Self::Json)),
        }
    }

    /// The one with the highest weight, and of those the first.
    fn accepted_by<B>(request: &Request<B>) -> Option<Self> {
        let headers = request.headers().get_all(ACCEPT).iter();
        let ranges = headers.flat_map(|it| it.to_str().unwrap_or_default().split(','));
        let known = ranges.filter_map(Self::with_weight).filter(|it| it.1 > 0.0);
        let (best, _) = known.reduce(|best, next| if next.1 > best.1 { next } else { best })?;
        Some(best)
    }

    /// Reads one range of an `Accept` header, such as `text/html;q=0.9`.
    fn with_weight(range: &str) -> Option<(Self, f32)> {
        let range = range.to_ascii_lowercase();
        let mut parts = range.split(';').map(str::trim);
        let format = match parts.next()? {
            "text/html" => Self::Html,
            "application/json" | "*/*" => Self::Json,
            "text/plain" => Self::Text,
            _ => return None,
        };
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
        Some((format, weight.unwrap_or(1.0)))
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Html => "text/html; charset=utf-8",
            Self::Json => "application/json",
            Self::Text => "text/plain; charset=utf-8",
        }
    }

    pub(super) fn render(self, dump: &Dump) -> String {
        match self {
            Self::Html => page(dump).into_string(),
            Self::Json => serde_json::to_string_pretty(dump).expect("a dump is plain data") + "\n",
            Self::Text => dump.to_string(),
        }
    }
}
