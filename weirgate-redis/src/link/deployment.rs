//! Where the servers are, and how to be let in.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use super::error::ConnectError;

type Fetch = Pin<Box<dyn Future<Output = Result<Credentials, ConnectError>> + Send>>;
pub(super) type FetchCredentials = Arc<dyn Fn() -> Fetch + Send + Sync>;

/// The servers of a fleet, for [`FleetBuilder::connect_with`](crate::FleetBuilder::connect_with).
///
/// A URL is `redis://[user:password@]host[:port][/db]`, or `rediss://` for TLS. Nothing is checked
/// until the member connects.
#[derive(Clone)]
#[must_use = "pass it to `connect_with`"]
pub struct Deployment {
    pub(super) urls: Vec<String>,
    pub(super) topology: Topology,
    pub(super) credentials: Option<FetchCredentials>,
    #[cfg(feature = "tls")]
    pub(super) tls: super::tls::Options,
}

#[derive(Debug, Clone)]
pub(super) enum Topology {
    Server,
    Sentinel { master: String },
    Cluster,
}

impl Deployment {
    fn new(urls: impl IntoIterator<Item: AsRef<str>>, topology: Topology) -> Self {
        Self {
            urls: urls.into_iter().map(|url| url.as_ref().into()).collect(),
            topology,
            credentials: None,
            #[cfg(feature = "tls")]
            tls: Default::default(),
        }
    }

    /// One server, or one address that always leads to the primary.
    pub fn server(url: impl AsRef<str>) -> Self {
        Self::new([url], Topology::Server)
    }

    /// The primary that the sentinels at `urls` know as `master`.
    ///
    /// A sentinel's scheme, user and password serve for the primary too, unless
    /// [`credentials`](Self::credentials) gives others. The database is the primary's.
    pub fn sentinel(urls: impl IntoIterator<Item: AsRef<str>>, master: impl Into<String>) -> Self {
        let master = master.into();
        Self::new(urls, Topology::Sentinel { master })
    }

    /// The cluster that has the nodes at `urls`. The member learns of the others.
    pub fn cluster(urls: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::new(urls, Topology::Cluster)
    }

    /// Asks `fetch` for the user and password before each new connection to the primary.
    ///
    /// Its time counts towards the reconnection's, so have it cache what is slow to get. Its error
    /// is logged, and counts as an outage.
    pub fn credentials<F, E>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let explain = |error: E| ConnectError::outage(format!("no credentials: {}", error.into()));
        self.credentials = Some(Arc::new(move || {
            let fetched = fetch();
            Box::pin(async move { fetched.await.map_err(explain) })
        }));
        self
    }

    /// Trusts the certificates in `pem`, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// Shows the servers this certificate chain. Both it and its key are PEM.
    #[cfg(feature = "tls")]
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.identity = Some((chain.into(), key.into()));
        self
    }

    /// Uses `config` as it is, such as for a client certificate that is renewed while the member runs.
    ///
    /// It cannot be combined with the two calls that take PEM.
    #[cfg(feature = "tls")]
    pub fn tls_config(mut self, config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        self.tls.config = Some(config.into());
        self
    }
}

impl fmt::Debug for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Deployment");
        f.field("topology", &self.topology).finish_non_exhaustive()
    }
}

/// What [`Deployment::credentials`] fetches. `Debug` leaves out the password.
#[derive(Clone)]
pub struct Credentials {
    pub(super) user: String,
    pub(super) password: String,
}

impl Credentials {
    /// The user of a server that has only `requirepass` is `"default"`.
    pub fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        let (user, password) = (user.into(), password.into());
        Self { user, password }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Credentials");
        f.field("user", &self.user).finish_non_exhaustive()
    }
}
