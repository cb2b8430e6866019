//! Flexible scale sets.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

fn flexible(capacity: u32, pools: &[&str]) -> Value {
    let mut set = scale_set(capacity, pools);
    let properties = &mut set["properties"];
    properties["orchestrationMode"] = "Flexible".into();
    properties["platformFaultDomainCount"] = 1.into();
    properties["virtualMachineProfile"]["networkProfile"]["networkApiVersion"] =
        "2020-11-01".into();
    set
}

/// As the cloud provider lists them.
async fn members(arm: &Arm) -> Vec<Value> {
    let vms = format!("{GROUP}/providers/Microsoft.Compute/virtualMachines");
    arm.list(&format!(
        "{vms}?$filter='virtualMachineScaleSet/id' eq '{SET}'"
    ))
    .await
}

#[tokio::test]
async fn its_machines_are_ordinary_vms_that_come_and_go_with_its_capacity() {
    let arm = Arm::start().await;
    let (pool, card) = (
        arm.balancer("lb", false).await,
        network("networkInterfaces/nic"),
    );
    arm.put(&card, nic(&[])).await;
    arm.put(VM, vm(&card)).await;
    let before = arm.emulator.resources("rg").len();

    arm.put(SET, flexible(2, &[])).await;
    arm.put(SET, model_in(&[&pool])).await;
    arm.write(Method::PATCH, SET, capacity(3)).await;
    let vms = members(&arm).await;
    assert_eq!((vms.len(), arm.emulator.machines().len()), (3, 4));
    let in_pool = arm.properties(&pool).await["backendIPConfigurations"].take();
    assert_eq!(count(&in_pool), 1, "only a new VM gets the new model");
    assert!(in_pool[0]["id"].as_str().unwrap().starts_with(&card));
    let listed = arm.list(&format!("{SET}/virtualMachines")).await;
    assert_eq!(listed[0]["instanceId"], vms[0]["name"]);

    arm.delete(vms[0]["id"].as_str().unwrap()).await;
    assert_eq!(arm.get(SET).await["sku"]["capacity"], 2);
    arm.write(Method::PATCH, SET, capacity(1)).await;
    assert_eq!(members(&arm).await.len(), 1);
    arm.delete(SET).await;
    assert_eq!(
        arm.emulator.resources("rg").len(),
        before,
        "NICs and disks go too"
    );
}

#[tokio::test]
async fn a_vm_can_join_only_a_flexible_scale_set() {
    let arm = Arm::start().await;
    let (card, uniform) = (network("networkInterfaces/nic"), format!("{SET}2"));
    arm.put(&card, nic(&[])).await;
    arm.put(SET, flexible(0, &[])).await;
    arm.put(&uniform, scale_set(0, &[])).await;
    let joining = |set: &str| {
        let mut body = vm(&card);
        body["properties"]["virtualMachineScaleSet"] = json!({"id": set});
        body
    };
    arm.try_put(VM, joining(&uniform))
        .await
        .is_error(400, "BadRequest");
    arm.put(VM, joining(SET)).await;
    assert_eq!(arm.get(SET).await["sku"]["capacity"], 1);
}

#[tokio::test]
async fn what_only_uniform_scale_sets_have_is_refused() {
    let arm = Arm::start().await;
    let mut spares = flexible(1, &[]);
    spares["properties"]["overprovision"] = true.into();
    arm.try_put(SET, spares)
        .await
        .is_error(400, "InvalidParameter");
    arm.put(SET, flexible(1, &[])).await;
    let view = arm.try_get(&format!("{SET}/instanceView")).await;
    view.is_error(400, "BadRequest");
    let uniform = json!({"properties": {"orchestrationMode": "Uniform"}});
    arm.try_put(SET, uniform)
        .await
        .is_error(409, "PropertyChangeNotAllowed");
}
