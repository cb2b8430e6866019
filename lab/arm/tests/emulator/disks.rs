//! Managed disks.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn a_disk_serves_one_vm_and_outlives_it_unless_told_otherwise() {
    let arm = Arm::start().await;
    let disks = format!("{GROUP}/providers/Microsoft.Compute/disks");
    let data = format!("{disks}/data");
    let with_disk = async |name: &str| {
        let card = network(&format!("networkInterfaces/{name}"));
        arm.put(&card, nic(&[])).await;
        let mut body = vm(&card);
        body["properties"]["storageProfile"] = json!({
            "osDisk": {"deleteOption": "Delete"},
            "dataDisks": [{"lun": 0, "createOption": "Attach", "managedDisk": {"id": data}}],
        });
        body
    };
    arm.try_put(VM, with_disk("a").await)
        .await
        .is_error(404, "NotFound");
    arm.put(&data, located(json!({"diskSizeGB": 64}))).await;
    let machine = arm.put(VM, with_disk("a").await).await;
    assert_eq!(
        machine["properties"]["storageProfile"]["dataDisks"][0]["diskSizeGB"],
        64
    );
    assert_eq!(arm.get(&data).await["managedBy"], VM);
    let second = arm.try_put(&format!("{VM}2"), with_disk("b").await).await;
    second.is_error(409, "OperationNotAllowed");
    assert_eq!(arm.list(&disks).await.len(), 2);

    arm.delete(VM).await;
    let left = arm.list(&disks).await;
    assert_eq!(Vec::from_iter(left.iter().map(|disk| &disk["id"])), [&data]);
    assert_eq!(left[0]["properties"]["diskState"], "Unattached");
    let shrunk = arm.try_put(&data, located(json!({"diskSizeGB": 32}))).await;
    shrunk.is_error(400, "BadRequest");
}
