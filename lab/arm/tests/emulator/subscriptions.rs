//! What lies outside a cluster's own group.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn each_subscription_has_its_own_groups_lists_and_quota() {
    let arm = Arm::with(|config| config.quota.public_ips = 1).await;
    let there = |id: &str| id.replace("/sub/", "/second/");
    let ip = network("publicIPAddresses/ip");
    arm.put(&ip, public_ip()).await;
    let early = arm.try_put(&there(&ip), public_ip()).await;
    early.is_error(404, "ResourceGroupNotFound");
    arm.put(&there(GROUP), located(json!({}))).await;
    arm.put(&there(&ip), public_ip()).await;

    for (list, only) in [
        ("resourceGroups", there(GROUP)),
        ("resources", there(&ip)),
        ("providers/Microsoft.Network/publicIPAddresses", there(&ip)),
    ] {
        let found = arm.list(&format!("/subscriptions/second/{list}")).await;
        assert_eq!(
            Vec::from_iter(found.iter().map(|found| &found["id"])),
            [&only]
        );
    }
    assert_eq!(arm.emulator.resources("rg").len(), 3);
    arm.result(arm.try_delete(&there(GROUP)).await).await;
    assert_eq!(arm.try_get(&there(&ip)).await.status, 404);
    arm.get(&ip).await;
}
