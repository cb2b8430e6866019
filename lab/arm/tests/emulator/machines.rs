//! What machines tell, and what they keep to themselves.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

async fn with_vm() -> Arm {
    let arm = Arm::start().await;
    let id = network("networkInterfaces/nic");
    let both = [configuration("IPv4", &[]), configuration("IPv6", &[])];
    arm.put(&id, located(json!({"ipConfigurations": both})))
        .await;
    arm.put(VM, vm(&id)).await;
    arm
}

fn bootstrap() -> Value {
    json!({"name": "CAPZ.Linux.Bootstrapping", "properties": {"protectedSettings": {"key": "hunter2"}}})
}

fn bootstrapped_set(capacity: u32) -> Value {
    let mut body = scale_set(capacity, &[]);
    body["properties"]["virtualMachineProfile"]["extensionProfile"] =
        json!({"extensions": [bootstrap()]});
    body
}

#[tokio::test]
async fn only_the_hypervisor_sees_secrets() {
    let arm = with_vm().await;
    let extension = arm
        .try_put(&format!("{VM}/extensions/other"), bootstrap())
        .await;
    let set = arm.try_put(SET, bootstrapped_set(1)).await;
    assert_eq!((extension.status, set.status), (201, 201));
    let shown = json!([
        extension.body,
        set.body,
        arm.get(VM).await,
        arm.emulator.resources("RG")
    ])
    .to_string();
    assert!(
        !shown.contains("hunter2") && !shown.contains("aGVsbG8="),
        "{shown}"
    );

    let machine = &arm.emulator.machines()[0];
    assert_eq!(
        (&*machine.id, &*machine.group, &*machine.custom_data),
        (VM, "rg", "hello")
    );
    assert_eq!(
        Vec::from_iter(machine.addresses.iter().map(ToString::to_string)),
        ["10.1.0.4", "fd00::4"]
    );
}

#[tokio::test]
async fn the_bootstrap_extension_waits_for_the_boot_and_fails_with_it() {
    let arm = with_vm().await;
    let id = format!("{VM}/extensions/CAPZ.Linux.Bootstrapping");
    let accepted = arm.try_put(&id, bootstrap()).await;
    assert_eq!(
        arm.get(accepted.header("azure-asyncoperation")).await["status"],
        "InProgress"
    );
    arm.emulator
        .report_boot(VM, "", Err("kubeadm failed".into()));
    assert_eq!(
        arm.outcome(&accepted).await["error"]["code"],
        "VMExtensionProvisioningError"
    );
    assert_eq!(arm.properties(&id).await["provisioningState"], "Failed");
    let view = arm.get(&format!("{VM}/instanceView")).await;
    assert_eq!(
        view["extensions"][0]["statuses"][0]["message"],
        "Enable failed: kubeadm failed"
    );
}

#[tokio::test]
async fn one_failed_instance_fails_its_scale_set_but_not_its_neighbour() {
    let arm = Arm::start().await;
    let accepted = arm.try_put(SET, bootstrapped_set(2)).await;
    let [good, bad] = [0, 1].map(|n| format!("{SET}/virtualMachines/{n}"));
    arm.emulator.report_boot(&good, "", Ok(()));
    arm.emulator.report_boot(&bad, "", Err("no".into()));
    assert_eq!(
        arm.outcome(&accepted).await["error"]["code"],
        "VMExtensionProvisioningError"
    );
    for (id, state) in [(SET, "Failed"), (&good, "Succeeded"), (&bad, "Failed")] {
        assert_eq!(arm.properties(id).await["provisioningState"], state);
    }
}

#[tokio::test]
async fn boot_diagnostics_are_whole_and_run_command_is_cut() {
    let arm = with_vm().await;
    let console = format!("first\n{}last!", "é".repeat(3000));
    arm.emulator.report_boot(VM, &console, Ok(()));

    let links = arm
        .send(
            Method::POST,
            &format!("{VM}/retrieveBootDiagnosticsData"),
            Value::Null,
        )
        .await;
    let url = links.body["serialConsoleLogBlobUri"].as_str().unwrap();
    assert_eq!(Answer::to(arm.http.get(url)).await.body, console);
    assert_eq!(
        Answer::to(arm.http.get(format!("{url}0"))).await.status,
        403
    );

    let command = json!({"commandId": "RunShellScript", "script": ["journalctl"]});
    let result = arm
        .result(
            arm.send(Method::POST, &format!("{VM}/runCommand"), command)
                .await,
        )
        .await;
    let output = result.body["value"][0]["message"].as_str().unwrap();
    assert!(
        output.contains("last!") && !output.contains("first"),
        "{output}"
    );
}
