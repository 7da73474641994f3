//! Answers a request with a dump.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use tokio::sync::{Mutex, oneshot};
use tower_service::Service;

use super::format::Format;
use super::page::CONTENT_SECURITY_POLICY;

/// A service that answers `GET` and `HEAD`, on any path, with [`weirgate::dump()`].
///
/// | Form | `Accept` | Or the query |
/// |---|---|---|
/// | a page with no scripts | `text/html`, as from a browser | `?format=html` |
/// | the tree as it prints | `text/plain` | `?format=text` |
/// | JSON | anything else, as from curl | `?format=json` |
///
/// It shows names, source paths and the paths of other people's requests, and asks for no password.
/// **Keep it off the public port**, and outside any layer that could refuse it.
///
/// Dumps are taken one at a time, on a thread of their own. So a large one holds up no async worker,
/// and the page answers while Tokio's blocking pool is full.
///
/// ```no_run
/// # async fn serve() -> std::io::Result<()> {
/// use weirgate_tower::DebugPage;
///
/// let admin = axum::Router::new().route_service("/debug", DebugPage::new());
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:9000").await?;
/// axum::serve(listener, admin).await
/// # }
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DebugPage {}

impl DebugPage {
    /// Makes the service. Nothing is served until you mount it.
    pub fn new() -> Self {
        Self {}
    }
}

impl<B> Service<Request<B>> for DebugPage {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (method, format) = (request.method().clone(), Format::of(&request));
        Box::pin(async move {
            let mut response = answer(&method, format).await;
            if method == Method::HEAD {
                *response.body_mut() = String::new();
            }
            Ok(response)
        })
    }
}

async fn answer(method: &Method, format: Option<Format>) -> Response<String> {
    let error = |status, why: &str| response(status, Format::Text, format!("{why}\n"));
    if method != Method::GET && method != Method::HEAD {
        return error(StatusCode::METHOD_NOT_ALLOWED, "use GET or HEAD");
    }
    let Some(format) = format else {
        return error(StatusCode::BAD_REQUEST, "format must be html, json or text");
    };
    match render_on_a_thread(format).await {
        Some(body) => response(StatusCode::OK, format, body),
        None => error(
            StatusCode::SERVICE_UNAVAILABLE,
            "no thread could take the dump",
        ),
    }
}

/// Not `spawn_blocking`: a pool full of stuck calls is one of the hangs that the page is for.
async fn render_on_a_thread(format: Format) -> Option<String> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

    // The thread keeps the guard, so callers who hang up cannot pile up threads.
    let guard = ONE_AT_A_TIME.lock().await;
    let (sender, rendered) = oneshot::channel();
    let render = move || {
        let _guard = guard;
        _ = sender.send(format.render(&weirgate::dump()));
    };
    let thread = thread::Builder::new().name("weirgate-dump".to_owned());
    thread.spawn(render).ok()?;
    rendered.await.ok()
}

fn response(status: StatusCode, format: Format, body: String) -> Response<String> {
    let length = body.len();
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_LENGTH, length.into());
    for (name, value) in [
        (header::CONTENT_TYPE, format.content_type()),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::VARY, "accept"),
        (header::ALLOW, "GET, HEAD"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
