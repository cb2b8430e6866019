//! Scale sets and their instances.

use reqwest::Method;
use serde_json::json;

use crate::{bodies::*, client::*};

async fn members(arm: &Arm, pool: &str) -> usize {
    count(&arm.properties(pool).await["backendIPConfigurations"])
}

async fn is_latest(arm: &Arm, instance: u32) -> bool {
    let instance = format!("{SET}/virtualMachines/{instance}");
    arm.properties(&instance).await["latestModelApplied"] == true
}

#[tokio::test]
async fn a_model_reaches_new_and_upgraded_instances_only() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", false).await;
    arm.put(SET, scale_set(2, &[])).await;
    arm.put(SET, model_in(&[&pool])).await;
    assert_eq!(
        (members(&arm, &pool).await, is_latest(&arm, 0).await),
        (0, false)
    );
    arm.write(Method::PATCH, SET, capacity(3)).await;
    assert_eq!(
        (members(&arm, &pool).await, is_latest(&arm, 2).await),
        (1, true)
    );

    let before = arm.emulator.machines();
    arm.write(
        Method::POST,
        &format!("{SET}/manualupgrade"),
        json!({"instanceIds": ["0"]}),
    )
    .await;
    assert_eq!(
        (members(&arm, &pool).await, is_latest(&arm, 0).await),
        (2, true)
    );
    assert!(!is_latest(&arm, 1).await);
    arm.put(
        SET,
        json!({"properties": {"upgradePolicy": {"mode": "Automatic"}}}),
    )
    .await;
    assert_eq!(
        (members(&arm, &pool).await, is_latest(&arm, 1).await),
        (3, true)
    );
    assert_eq!(arm.emulator.machines(), before);
}

#[tokio::test]
async fn a_partial_put_keeps_what_it_omits_and_applies_a_stale_capacity() {
    let arm = Arm::start().await;
    let mut body = scale_set(1, &[]);
    body["tags"] = json!({"pool": "a"});
    let cached = arm.put(SET, body).await;
    arm.write(Method::PATCH, SET, capacity(3)).await;
    assert_eq!(arm.put(SET, model_in(&[])).await["tags"]["pool"], "a");
    assert_eq!(arm.instances().await, [0, 1, 2]);
    arm.put(SET, cached).await;
    assert_eq!(arm.instances().await, [0]);

    arm.put(SET, capacity(2)).await;
    let machines = arm.emulator.machines();
    let seen = machines
        .iter()
        .map(|m| (&*m.computer_name, &*m.custom_data, m.scaled_out));
    assert_eq!(
        Vec::from_iter(seen),
        [("set000000", "hello", false), ("set000003", "hello", true)]
    );
}

#[tokio::test]
async fn deleting_instances_lowers_the_capacity() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(4, &[])).await;
    arm.delete(&format!("{SET}/virtualMachines/1")).await;
    let delete = format!("{SET}/delete");
    arm.write(Method::POST, &delete, json!({"instanceIds": ["0", "3"]}))
        .await;
    arm.send(Method::POST, &delete, json!({"instanceIds": ["9"]}))
        .await
        .is_error(400, "InvalidParameter");
    assert_eq!(arm.instances().await, [2]);
    assert_eq!(arm.get(SET).await["sku"]["capacity"], 1);
    let nics = arm.list(&format!("{SET}/networkInterfaces")).await;
    assert_eq!(
        nics,
        arm.list(&format!("{SET}/virtualMachines/2/networkInterfaces"))
            .await
    );
    assert_eq!(
        nics[0]["properties"]["virtualMachine"]["id"],
        format!("{SET}/virtualMachines/2")
    );
}

#[tokio::test]
async fn computer_names_count_in_base_36() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(37, &[])).await;
    for (id, name) in [(10, "set00000A"), (36, "set000010")] {
        let instance = arm.get(&format!("{SET}/virtualMachines/{id}")).await;
        assert_eq!(instance["properties"]["osProfile"]["computerName"], name);
        assert_eq!(instance["name"], format!("set_{id}"));
    }
}

#[tokio::test]
async fn a_windows_prefix_has_nine_characters() {
    let arm = Arm::start().await;
    let named = |prefix: &str| {
        let mut body = scale_set(1, &[]);
        body["properties"]["virtualMachineProfile"]["osProfile"] =
            json!({"computerNamePrefix": prefix, "windowsConfiguration": {}});
        body
    };
    arm.try_put(SET, named("win-p-win2"))
        .await
        .is_error(400, "InvalidParameter");
    arm.put(SET, named("win-p-win")).await;
    assert!(arm.emulator.machines()[0].windows);
    arm.try_put(SET, named("other"))
        .await
        .is_error(409, "PropertyChangeNotAllowed");
}

#[tokio::test]
async fn ten_models_can_be_in_use() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(0, &[])).await;
    let version = |n: u32| {
        let mut body = capacity(n);
        body["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"]["version"] =
            n.into();
        body
    };
    for n in 1..=10 {
        arm.put(SET, version(n)).await;
    }
    arm.try_put(SET, version(11))
        .await
        .is_error(409, "VMScaleSetActiveModelsCountLimitReached");
}

#[tokio::test]
async fn spare_instances_boot_and_then_leave_gaps() {
    let arm = Arm::start().await;
    let mut body = scale_set(2, &[]);
    body["properties"]["overprovision"] = true.into();
    assert_eq!(arm.put(SET, body).await["sku"]["capacity"], 2);
    let machines = arm.emulator.machines();
    assert_eq!(machines.len(), 4);
    for machine in machines {
        arm.emulator.report_boot(&machine.id, "", Ok(()));
    }
    arm.until(|emulator| emulator.machines().len() == 2).await;
    assert_eq!(arm.instances().await, [1, 3]);
}

#[tokio::test]
async fn an_extension_written_alone_changes_the_model() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(1, &[])).await;
    let id = format!("{SET}/extensions/health");
    let secret = json!({"properties": {"type": "Health", "protectedSettings": {"key": "hunter2"}}});
    let shown = arm.put(&id, secret).await;
    assert_eq!(shown["properties"]["type"], "Health");
    assert!(!shown.to_string().contains("hunter2"));
    assert!(!is_latest(&arm, 0).await);
    arm.delete(&id).await;
    assert!(arm.list(&format!("{SET}/extensions")).await.is_empty());
}
