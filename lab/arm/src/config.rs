//! What an emulator is started with.

use std::{sync::Arc, time::Duration};

use uuid::Uuid;

/// The Azure that an [`Emulator`](crate::Emulator) serves.
#[derive(Clone)]
pub struct Config {
    /// The id of the subscription that holds the clusters.
    pub subscription: String,
    /// The id of another, for what a cluster keeps outside its own. Every principal may use both.
    pub second_subscription: String,
    /// The id of their tenant. The tenant `adfs` is accepted too.
    pub tenant: String,
    /// Who can sign in.
    pub principals: Vec<Principal>,
    /// The server's certificate, which must be valid for 127.0.0.1.
    pub tls: Arc<rustls::ServerConfig>,
    /// The ways in which this Azure misbehaves.
    pub faults: Vec<Fault>,
    /// The limits of each location.
    pub quota: Quota,
    /// How long an access token is valid.
    pub token_lifetime: Duration,
}

impl Config {
    /// A healthy Azure with random ids, a roomy quota and one Contributor.
    pub fn new(tls: Arc<rustls::ServerConfig>) -> Self {
        let random = || Uuid::new_v4().to_string();
        Self {
            subscription: random(),
            second_subscription: random(),
            tenant: random(),
            principals: vec![Principal::new(random(), random())],
            tls,
            faults: Vec::new(),
            quota: Quota::default(),
            token_lifetime: Duration::from_secs(3599),
        }
    }
}

/// A service principal.
#[derive(Clone, Default)]
pub struct Principal {
    /// Its application id.
    pub client_id: String,
    /// Its client secret, which is also the client assertion that it may present.
    pub secret: String,
    /// Whether the secret has expired, so that signing in fails with AADSTS7000222.
    pub expired: bool,
    /// Whether it is a Reader, not a Contributor.
    pub read_only: bool,
    /// What the record of calls names it. Without one, its user agent tells.
    pub name: Option<String>,
    /// The resource group of the cluster that it serves, among whose calls all of its own are listed.
    pub home: Option<String>,
}

impl Principal {
    /// A Contributor whose secret is valid.
    pub fn new(client_id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self {
            client_id: client_id.into(),
            secret: secret.into(),
            ..Self::default()
        }
    }

    /// The name of the principals whose calls a spec's faults act on.
    pub const PROVIDER: &str = "cloud-provider";

    pub(crate) fn is_provider(&self) -> bool {
        self.name.as_deref() == Some(Self::PROVIDER)
    }
}

/// What a subscription may hold in one location.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// Virtual CPUs, in all and in each family of sizes.
    pub cores: u64,
    /// Public IP addresses.
    pub public_ips: u64,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            cores: 20_000,
            public_ips: 5_000,
        }
    }
}

/// A way in which Azure misbehaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A scale set that left one of two load balancers cannot leave the other once the first is
    /// deleted.
    StaleLbReference,
    /// Some calls get 429, as do retries that come too early.
    Throttling,
    /// Operations take a second.
    SlowOperations,
    /// There is no public IP address left for a Service.
    QuotaExhausted,
}
