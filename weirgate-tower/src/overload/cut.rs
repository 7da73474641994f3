//! What ends a request before its handler or its body does.

use std::future::{IntoFuture, pending};
use std::pin::Pin;
use std::sync::Arc;

use http::StatusCode;
use tokio::time::{Instant, sleep_until};
use weirgate::{Admit, DeadlineExceeded};

use super::policy::Policy;
use super::progress::{Progress, stalled};
use super::{BoxError, ClientStalled, PermitRevoked};

#[derive(Clone, Copy)]
pub(super) enum Cut {
    Revoked,
    Stalled,
    Late,
}

impl Cut {
    pub(super) fn status(self) -> StatusCode {
        match self {
            Self::Revoked => StatusCode::SERVICE_UNAVAILABLE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Late => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    pub(super) fn error(self) -> BoxError {
        match self {
            Self::Revoked => PermitRevoked.into(),
            Self::Stalled => ClientStalled.into(),
            Self::Late => DeadlineExceeded.into(),
        }
    }
}

/// Resolves when a response's body is to be cut. Most bodies end before anyone awaits this.
pub(super) struct BodyCut<A: Admit> {
    pub(super) policy: Arc<Policy<A>>,
    pub(super) revoked: A::Revoked,
    pub(super) deadline: Option<Instant>,
    pub(super) upload: Option<Arc<Progress>>,
    pub(super) download: Arc<Progress>,
}

impl<A: Admit> IntoFuture for BodyCut<A> {
    type Output = Cut;
    type IntoFuture = Pin<Box<dyn Future<Output = Cut> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let late = async {
                match self.deadline {
                    Some(deadline) => sleep_until(deadline).await,
                    None => pending().await,
                }
            };
            let waited = || {
                let upload = self.upload.as_deref().map(Progress::waited);
                self.download.waited().max(upload.unwrap_or_default())
            };
            tokio::select! {
                biased;
                () = self.revoked => Cut::Revoked,
                () = late => Cut::Late,
                () = stalled(&self.policy.limiter, self.policy.client_timeout, waited) => {
                    self.upload.inspect(|upload| upload.cut());
                    Cut::Stalled
                }
            }
        })
    }
}
