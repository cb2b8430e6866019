//! A booted machine, as its pods see it.

use std::net::IpAddr;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::dns_cache::DnsCache;

pub struct Host {
    /// The name of its Node.
    pub name: String,
    pub addresses: Vec<IpAddr>,
    console: String,
    booted: Timestamp,
    pub(super) dns: DnsCache,
    /// Cancelled when the machine is gone.
    pub off: CancellationToken,
}

impl Host {
    pub fn boot(
        name: String,
        addresses: Vec<IpAddr>,
        console: String,
        off: CancellationToken,
    ) -> Self {
        Self {
            name,
            addresses,
            console,
            booted: Timestamp::now(),
            dns: DnsCache::default(),
            off,
        }
    }

    pub fn journal(&self, unit: &str) -> String {
        let time = self.booted.strftime("%b %d %H:%M:%S");
        let name = &self.name;
        format!("{time} {name} {unit}[1]: This node is simulated, so {unit} has logged nothing.\n")
    }

    /// A machine has every log file, and no other.
    pub fn file(&self, path: &str) -> Option<String> {
        let path = path.to_lowercase();
        if path.contains("cloud-init") || path.contains("cloudbase-init") {
            return Some(self.console.clone());
        }
        let is_log = path.contains("log");
        is_log.then(|| format!("Node {} is simulated, so this log is empty.\n", self.name))
    }
}
