//! A member's options.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use weirgate::{Limiter, LimiterBuilder, Rate};

use crate::fleet::Handle;
use crate::link::{Deployment, Link};
use crate::member::Member;
use crate::rate::{self, Rules};
use crate::script::{MOST_SLOTS, key_prefix};
use crate::shared::Shared;
use crate::{ConnectError, FleetLimiter};

const DEFAULT_LEASE: Duration = Duration::from_secs(5);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// Options for a [`FleetLimiter`], from [`FleetLimiter::builder`].
#[derive(Debug, Clone)]
#[must_use = "call `connect` to join the fleet"]
pub struct FleetBuilder {
    name: String,
    limit: usize,
    queue: usize,
    local: LimiterBuilder,
    rates: Rules,
    lease: Duration,
    outage_share: Option<usize>,
}

impl FleetBuilder {
    #[track_caller]
    pub(crate) fn new(name: String, limit: usize, queue: usize) -> Self {
        Self {
            local: Limiter::builder(limit, queue).name(&name),
            name,
            limit: limit.min(MOST_SLOTS),
            queue,
            rates: Rules::default(),
            lease: DEFAULT_LEASE,
            outage_share: None,
        }
    }

    /// How long the server keeps the slots of a member that has gone silent. The default is 5 s.
    ///
    /// Give all members the same. Each renews six times a lease, and stops its work when four fifths
    /// of one have passed without a renewal. A longer lease rides out longer hitches, and leaves a
    /// dead member's slots unused for longer.
    ///
    /// # Panics
    ///
    /// If `lease` is under 100 ms or over a day.
    #[track_caller]
    pub fn lease(mut self, lease: Duration) -> Self {
        let is_sound = (SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease);
        assert!(is_sound, "`lease` must be between 100 ms and a day");
        self.lease = lease;
        self
    }

    /// As [`LimiterBuilder::max_wait`].
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.local = self.local.max_wait(wait);
        self
    }

    /// Starts work no faster than `rate` in the whole fleet. Give several, and each is kept.
    ///
    /// It is as strict as [`LimiterBuilder::rate`], and counts the starts of all members that have a
    /// rate of the same period. While the server cannot be reached, work that has a rate to pass gets
    /// [`Unavailable`](crate::FleetError::Unavailable), even under an
    /// [`outage_share`](Self::outage_share).
    pub fn rate(mut self, rate: Rate) -> Self {
        self.local = self.local.rate(rate);
        self.rates.add_rate(rate);
        self
    }

    /// Gives each [`key`](crate::Request::key) a [`rate`](Self::rate) of its own in the whole fleet.
    /// Give several, and each is kept.
    ///
    /// Members know a key by its [`Hash`], so all have to use one type for it.
    pub fn key_rate(mut self, rate: Rate) -> Self {
        self.local = self.local.key_rate(rate);
        self.rates.add_key_rate(rate);
        self
    }

    /// Runs up to `slots` calls while the server cannot be reached, and does not refuse them.
    ///
    /// The member also starts while the server is down or loading, and keeps this share until the
    /// fleet admits work again.
    ///
    /// This trades the fleet's limit for availability: such a member never loses its lease, so the
    /// limit can be passed while it is cut off or paused.
    ///
    /// # Panics
    ///
    /// If `slots` is 0.
    #[track_caller]
    pub fn outage_share(mut self, slots: usize) -> Self {
        assert!(slots > 0, "`slots` must be at least 1");
        self.outage_share = Some(slots);
        self
    }

    /// Joins the fleet. `url` is `redis://[user:password@]host[:port][/db]`, or `rediss://` for TLS.
    ///
    /// The lease is renewed by a task on the current runtime.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, or the server does not let this member in within 5 s.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<FleetLimiter, ConnectError> {
        self.connect_with(Deployment::server(url)).await
    }

    /// Joins the fleet on the primary that the sentinels know as `master`, and follows failovers.
    ///
    /// [`Deployment::sentinel`] says how the URLs are read.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub fn connect_sentinel(
        self,
        urls: impl IntoIterator<Item: AsRef<str>>,
        master: impl Into<String>,
    ) -> impl Future<Output = Result<FleetLimiter, ConnectError>> {
        self.connect_with(Deployment::sentinel(urls, master))
    }

    /// Joins the fleet on the cluster that has these nodes, and follows failovers and resharding.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub fn connect_cluster(
        self,
        urls: impl IntoIterator<Item: AsRef<str>>,
    ) -> impl Future<Output = Result<FleetLimiter, ConnectError>> {
        self.connect_with(Deployment::cluster(urls))
    }

    /// Joins the fleet with certificates, or with credentials that change.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect), and if a certificate or a key is not valid.
    pub async fn connect_with(self, deployment: Deployment) -> Result<FleetLimiter, ConnectError> {
        let link = Link::new(deployment, &self.name, self.lease)?;
        let shared = Arc::new(Shared::new(self.local.build(), self.queue));
        let primary = link.primary();
        let member = Member::join(
            shared.clone(),
            link,
            self.limit,
            self.lease,
            self.outage_share,
        )
        .await?;
        let (changes, receiver) = mpsc::channel(1);
        tokio::spawn(member.run(receiver));
        #[cfg(feature = "metrics")]
        crate::gauges::start(shared.clone());
        let (prefix, left) = (key_prefix(&self.name), shared.left.clone());
        let rates = rate::spawn(self.rates, primary, &prefix, self.lease, left);
        Ok(FleetLimiter(Arc::new(Handle {
            shared,
            changes,
            rates,
        })))
    }
}
