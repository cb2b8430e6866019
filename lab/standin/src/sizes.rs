//! What the resource SKUs API says of VM sizes.

use std::collections::HashMap;

use kubetrial_model::json::JsonExt;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::network::Cloud;

/// Whether a size has accelerated networking, by location and size. The list is long, so all
/// clusters share what was read of it.
#[derive(Default)]
pub struct Sizes(Mutex<HashMap<(String, String), bool>>);

impl Sizes {
    /// A size that is not listed has none, and is left for ARM to judge.
    pub async fn is_accelerated(&self, cloud: &Cloud, size: &str) -> anyhow::Result<bool> {
        let spec = &cloud.layout.spec;
        let key = |size: &str| (spec.location.clone(), size.to_owned());
        let mut known = self.0.lock().await;
        let mut next = Some(cloud.arm.skus_url(&spec.subscription, &spec.location));
        while let Some(url) = next.filter(|_| !known.contains_key(&key(size))) {
            let skus;
            (skus, next) = cloud.arm.page(url).await?;
            known.extend(skus.iter().map(|sku| (key(sku.name()), accelerates(sku))));
        }
        Ok(*known.entry(key(size)).or_default())
    }
}

fn accelerates(sku: &Value) -> bool {
    let mut capabilities = sku.items("/capabilities").iter();
    capabilities.any(|has| has["name"] == "AcceleratedNetworkingEnabled" && has["value"] == "True")
}
