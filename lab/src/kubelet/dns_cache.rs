//! A machine's memory of the names that its pods have looked up.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The time to live of a record in `cloudapp.azure.com`, as `dig` shows it.
const TIME_TO_LIVE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct DnsCache(Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>);

impl DnsCache {
    /// A name that has no address is looked up again each time.
    pub fn resolve(&self, host: &str, look_up: impl FnOnce() -> Vec<IpAddr>) -> Vec<IpAddr> {
        let mut known = self.0.lock();
        known.retain(|_, (since, addresses)| {
            since.elapsed() < TIME_TO_LIVE && !addresses.is_empty()
        });
        let entry = known.entry(host.to_lowercase());
        entry
            .or_insert_with(|| (Instant::now(), look_up()))
            .1
            .clone()
    }
}
