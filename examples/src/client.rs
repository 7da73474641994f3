//! An HTTP client that counts a body's bytes without keeping them.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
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
    /// If `url` is not an HTTP URL, or no whole answer comes in time.
    pub fn fetch(&self, url: &str) -> impl Future<Output = anyhow::Result<Page>> + use<> {
        let request = parse(url).map(|url| self.route(&url).get(url));
        async {
            let mut response = request?.send().await.map_err(reqwest::Error::without_url)?;
            let mut bytes = 0;
            while let Some(chunk) = response.chunk().await? {
                bytes += chunk.len() as u64;
            }
            let status = response.status();
            Ok(Page { status, bytes })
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

fn parse(text: &str) -> anyhow::Result<Url> {
    // `Url` would escape these or drop them, and so fetch something that nobody listed.
    ensure!(
        !text.contains(char::REPLACEMENT_CHARACTER) && !text.contains('\0'),
        "not valid text; save the list as UTF-8"
    );
    ensure!(
        !text.contains(char::is_whitespace),
        "white space inside a URL; put one URL on a line, with %20 for a space"
    );
    let url = Url::parse(text).context("not a full URL, such as https://host/path")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the URL must start with http:// or https://"
    );
    Ok(url)
}
