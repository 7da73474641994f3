//! An HTTP client that counts a body's bytes without keeping them.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{StatusCode, Url};

/// Fetches `http` and `https` URLs, following redirects and the usual proxy variables.
#[derive(Clone, Debug)]
pub struct Client {
    remote: reqwest::Client,
    /// Never uses a proxy, whose loopback is not ours.
    loopback: reqwest::Client,
}

/// What a server answered.
#[derive(Debug)]
pub struct Page {
    /// The status, after any redirects.
    pub status: StatusCode,
    /// The length of the body.
    pub bytes: u64,
    /// How long a 429 or 503 asks us to stay away.
    pub retry_after: Option<Duration>,
}

impl Client {
    /// Makes a client that gives each request `timeout`, from connecting to the end of the body.
    ///
    /// # Errors
    ///
    /// If the system's root certificates cannot be loaded.
    pub fn new(timeout: Duration) -> anyhow::Result<Self> {
        // This fails only if a provider is installed already, which serves as well.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds quickly"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            reqwest::Client::builder()
                .user_agent("weirgate-fetch-all")
                .timeout(timeout)
                // The pool has no overall bound, and a list of many hosts would fill it with sockets.
                .pool_idle_timeout(Duration::from_millis(500))
        };
        Ok(Self {
            remote: builder().build()?,
            loopback: builder().no_proxy().build()?,
        })
    }

    /// Gets `url`. The future borrows nothing, and its timeout starts at its first poll.
    ///
    /// # Errors
    ///
    /// If no whole answer comes in time.
    pub fn fetch(&self, url: Url) -> impl Future<Output = anyhow::Result<Page>> + use<> {
        let request = self.route(&url).get(url);
        async {
            let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
            let mut bytes = 0;
            while let Some(chunk) = response.chunk().await? {
                bytes += chunk.len() as u64;
            }
            let status = response.status();
            let retry_after = weirgate_tower::retry_after(response.headers())
                .filter(|_| matches!(status.as_u16(), 429 | 503));
            Ok(Page {
                status,
                bytes,
                retry_after,
            })
        }
    }

    fn route(&self, url: &Url) -> &reqwest::Client {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            &self.loopback
        } else {
            &self.remote
        }
    }
}
