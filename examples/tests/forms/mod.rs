//! What the tests of call forms share: the two places to call from, and some work to call.

use std::time::Duration;

pub const LONG: Duration = Duration::from_secs(60);

/// Makes each body into two tests, with its text pasted into the task and into the handler.
macro_rules! call_forms {
    ($($name:ident $body:block)*) => {$(
        mod $name {
            use axum::{Router, body::Body, http::Request, routing::get};
            use tower::ServiceExt;

            use super::*;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn in_a_spawned_task() -> anyhow::Result<()> {
                tokio::spawn(async {
                    $body
                    anyhow::Ok(())
                })
                .await?
            }

            #[tokio::test]
            async fn in_an_axum_handler() -> anyhow::Result<()> {
                async fn handler() -> Result<&'static str, $crate::forms::Failure> {
                    $body
                    Ok("done")
                }
                let app = Router::new().route("/", get(handler));
                let response = app.oneshot(Request::new(Body::empty())).await?;
                assert_eq!(axum::body::to_bytes(response.into_body(), 1024).await?, "done");
                Ok(())
            }
        }
    )*};
}
pub(crate) use call_forms;

/// A handler's error, whose text becomes the response.
pub struct Failure(String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl axum::response::IntoResponse for Failure {
    fn into_response(self) -> axum::response::Response {
        self.0.into_response()
    }
}

pub type AppError = std::num::ParseIntError;

pub fn database() -> Vec<String> {
    ["10", "11", "broken"].map(String::from).into()
}

pub async fn load(db: &[String], id: usize) -> Result<u32, AppError> {
    tokio::task::yield_now().await;
    db[id].parse()
}

pub async fn render(data: String) -> Result<u32, AppError> {
    data.parse()
}
