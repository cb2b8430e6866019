//! What depends on the api-version, and the case in which ids come back.

use serde_json::{Value, json};

use crate::{bodies::*, client::*};

fn at(id: &str, version: &str) -> String {
    format!("{id}?api-version={version}")
}

#[tokio::test]
async fn an_api_version_shows_what_it_has() {
    let arm = Arm::start().await;
    let (card, net) = (
        network("networkInterfaces/nic"),
        network("virtualNetworks/net"),
    );
    arm.put(&card, nic(&[])).await;
    arm.put(SET, scale_set(0, &[])).await;
    for (id, pointer, old, new) in [
        (
            &*card,
            "/properties/nicType",
            Value::Null,
            json!("Standard"),
        ),
        (
            &net,
            "/properties/enableVmProtection",
            json!(false),
            Value::Null,
        ),
        (SET, "/etag", Value::Null, json!("\"1\"")),
    ] {
        for (version, wanted) in [("2019-09-01", old), ("2024-05-01", new)] {
            let body = arm.get(&at(id, version)).await;
            assert_eq!(
                body.pointer(pointer).unwrap_or(&Value::Null),
                &wanted,
                "{pointer} at {version}"
            );
        }
    }
}

#[tokio::test]
async fn some_ids_come_back_in_upper_case() {
    let arm = Arm::start().await;
    let card = network("networkInterfaces/nic");
    let set = format!("{GROUP}/providers/Microsoft.Compute/availabilitySets/as");
    arm.put(&card, nic(&[])).await;
    arm.put(&set, located(json!({}))).await;
    let mut body = vm(&card);
    body["properties"]["availabilitySet"] = json!({"id": set});
    let shown = arm.put(VM, body).await;
    assert_eq!(
        shown["properties"]["availabilitySet"]["id"],
        set.replace("/as", "/AS")
    );
    assert_eq!(
        arm.properties(SUBNET).await["ipConfigurations"][0]["id"],
        "/subscriptions/sub/resourceGroups/RG/providers/Microsoft.Network/networkInterfaces/NIC/ipConfigurations/IPV4"
    );
}
