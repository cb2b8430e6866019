//! What is read about the subscription, not its resources.

use serde_json::{Value, json};

use crate::{bodies::*, client::*};

const COMPUTE: &str = "/subscriptions/sub/providers/Microsoft.Compute";

#[tokio::test]
async fn skus_and_zones_describe_a_location() {
    let arm = Arm::start().await;
    let skus = arm
        .list(&format!("{COMPUTE}/skus?$filter=location eq 'uksouth'"))
        .await;
    assert!(
        skus.iter()
            .all(|sku| sku["locations"] == json!(["uksouth"]))
    );
    let sku = skus
        .iter()
        .find(|sku| sku["name"] == "Standard_D4s_v3")
        .unwrap();
    assert_eq!(
        sku["capabilities"][0],
        json!({"name": "vCPUs", "value": "4"})
    );
    let usages = arm
        .list(&format!("{COMPUTE}/locations/uksouth/usages"))
        .await;
    assert!(
        usages
            .iter()
            .any(|usage| usage["name"]["value"] == sku["family"])
    );

    let provider = arm.get(COMPUTE).await;
    assert!(arm.pages("/subscriptions/sub/providers").await[0].contains(&provider));
    let mappings = provider["resourceTypes"][0]["zoneMappings"]
        .as_array()
        .unwrap();
    assert!(mappings.contains(&json!({"location": "uksouth", "zones": ["1", "2", "3"]})));
}

#[tokio::test]
async fn the_newest_images_are_for_linux_only() {
    let arm = Arm::start().await;
    let gallery = "communityGalleries/ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019";
    let [linux, windows] = ["capi-ubun2-2404", "capi-win-2022-containerd"]
        .map(|image| format!("{COMPUTE}/locations/westus2/{gallery}/images/{image}/versions"));
    assert_eq!(arm.get(&format!("{linux}/1.35.2")).await["name"], "1.35.2");
    arm.try_get(&format!("{windows}/1.35.2"))
        .await
        .is_error(404, "NotFound");
    assert!(
        arm.list(&windows)
            .await
            .iter()
            .any(|version| version["name"] == "1.35.1")
    );
}

#[tokio::test]
async fn the_activity_log_holds_each_write_of_a_group_newest_first() {
    let arm = Arm::start().await;
    arm.put(&format!("{GROUP}2"), located(json!({}))).await;
    arm.try_put(&network("loadBalancers/lb"), json!({})).await;
    let log = "/subscriptions/sub/providers/Microsoft.Insights/eventtypes/management/values";
    let since = |time: &str| {
        format!("{log}?$filter=eventTimestamp ge '{time}' and resourceGroupName eq 'RG'")
    };
    let events = arm.list(&since("2020-01-01T00:00:00Z")).await;
    let summary = |event: &Value| {
        json!([
            event["operationName"]["value"],
            event["status"]["value"],
            event["caller"]
        ])
    };
    assert_eq!(
        Value::from_iter(events.iter().map(summary)),
        json!([
            ["Microsoft.Network/loadBalancers/write", "Failed", "app"],
            [
                "Microsoft.Network/virtualNetworks/write",
                "Succeeded",
                "app"
            ],
            ["Microsoft.Network/virtualNetworks/write", "Accepted", "app"],
            [
                "Microsoft.Resources/subscriptions/resourceGroups/write",
                "Succeeded",
                "app"
            ],
        ])
    );
    assert!(
        events[0]["properties"]["statusMessage"]
            .as_str()
            .unwrap()
            .contains("LocationRequired")
    );
    assert!(arm.list(&since("2999-01-01T00:00:00Z")).await.is_empty());
    arm.try_get(log).await.is_error(400, "BadRequest");
}

#[tokio::test]
async fn a_client_can_discover_the_cloud() {
    let arm = Arm::start().await;
    let metadata = arm.get("/metadata/endpoints?api-version=2015-01-01").await;
    assert_eq!(
        metadata["authentication"]["loginEndpoint"],
        arm.emulator.endpoint().as_str()
    );
    assert_eq!(arm.list("/tenants").await[0]["tenantId"], "tenant");
    assert_eq!(arm.list("/subscriptions").await[0]["subscriptionId"], "sub");
}

#[tokio::test]
async fn an_identity_keeps_its_client_id() {
    let arm = Arm::start().await;
    let id = format!("{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes");
    let first = arm.put(&id, located(json!({}))).await["properties"]["clientId"].take();
    assert!(first.is_string());
    assert_eq!(
        arm.put(&id, located(json!({}))).await["properties"]["clientId"],
        first
    );
}
