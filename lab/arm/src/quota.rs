//! Quotas, and the usage that counts against them.

use serde_json::json;

use crate::{
    Fault,
    cloud::Cloud,
    compute,
    draft::Draft,
    error::{ArmError, Result, refuse},
    json::Json,
    key::Key,
    message::{Reply, Request},
};

pub const CORES: &str = "cores";
pub const PUBLIC_IPS: &str = "PublicIPAddresses";
pub const STATIC_PUBLIC_IPS: &str = "StaticPublicIPAddresses";
pub const STANDARD_PUBLIC_IPS: &str = "StandardSkuPublicIpAddresses";
const NETWORK: [&str; 3] = [PUBLIC_IPS, STATIC_PUBLIC_IPS, STANDARD_PUBLIC_IPS];

/// What is counted, by its name in the usages API, and where.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Meter {
    name: String,
    subscription: Key,
    location: String,
}

impl Meter {
    /// `id` is any id in the subscription.
    pub fn new(name: &str, id: &str, location: &str) -> Self {
        Self {
            name: name.into(),
            subscription: Key::of_subscription(id),
            location: location.into(),
        }
    }
}

impl Cloud {
    pub fn check_quota(&self, draft: &Draft) -> Result<()> {
        for (meter, amount) in &draft.usage {
            let before = draft.old.iter().flat_map(|old| old.usage.iter());
            let held: u64 = before
                .filter(|(old, _)| old == meter)
                .map(|(_, held)| held)
                .sum();
            let (used, more) = (self.store.used(meter), amount.saturating_sub(held));
            if more == 0 {
                continue;
            }
            if NETWORK.contains(&meter.name.as_str()) {
                let for_service =
                    ["tags/k8s-azure-service", "tags/service"].map(|tag| draft.doc.has(tag));
                let exhausted = self.has(Fault::QuotaExhausted) && for_service.contains(&true);
                let limit = if exhausted {
                    used
                } else {
                    self.quota.public_ips
                };
                if used + more > limit {
                    let message = format!(
                        "Cannot create more than {limit} public IP addresses for this subscription in this region."
                    );
                    return refuse("PublicIPCountLimitReached", message);
                }
            } else if used + more > self.quota.cores {
                let limit = self.quota.cores;
                let message = format!(
                    "Operation results in exceeding quota limits of Core. Maximum allowed: {limit}, Current in use: {used}, Additional requested: {more}."
                );
                return Err(ArmError::new(409, "OperationNotAllowed", message));
            }
        }
        Ok(())
    }

    /// The usages of Compute or of Network in a location.
    pub fn usages(&self, request: &Request, of_compute: bool, location: &str) -> Reply {
        let (names, limit): (Vec<_>, _) = if of_compute {
            (
                [CORES].into_iter().chain(compute::families()).collect(),
                self.quota.cores,
            )
        } else {
            (NETWORK.to_vec(), self.quota.public_ips)
        };
        let usage = |name: &'static str| {
            let title = if name == CORES {
                "Total Regional vCPUs"
            } else {
                name
            };
            json!({
                "name": {"value": name, "localizedValue": title},
                "currentValue": self.store.used(&Meter::new(name, &request.path, location)),
                "limit": limit,
                "unit": "Count",
            })
        };
        Reply::ok(json!({"value": names.into_iter().map(usage).collect::<Vec<_>>()}))
    }
}
