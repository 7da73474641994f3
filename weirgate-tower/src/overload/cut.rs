//! When a response's body is cut short.

use std::future::{IntoFuture, pending};
use std::pin::Pin;
use std::sync::Arc;

use tokio::time::{Instant, sleep_until};
use weirgate::Admit;

use super::error::Cut;
use super::policy::Policy;
use super::progress::{Progress, stalled};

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
        self.download.wait_for_first_poll();
        Box::pin(async move {
            let late = async {
                match self.deadline {
                    Some(deadline) => sleep_until(deadline).await,
                    None => pending().await,
                }
            };
            let both = [self.upload.as_ref(), Some(&self.download)];
            let cut = tokio::select! {
                biased;
                () = self.revoked => Cut::Revoked,
                () = late => Cut::Late,
                () = stalled(&self.policy.limiter, self.policy.client_timeout, &both) => Cut::Stalled,
            };
            self.upload.inspect(|upload| upload.cut(cut));
            cut
        })
    }
}
