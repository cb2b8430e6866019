//! Machines that are stopped and started.

use kubetrial_arm_emulator::PowerState::{Deallocated, Running, Stopped};
use reqwest::Method;
use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn a_power_action_shows_in_the_instance_view_and_to_the_hypervisor() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(2, &[])).await;
    let first = format!("{SET}/virtualMachines/0");
    for (path, body, shown, powers) in [
        (
            format!("{first}/powerOff"),
            json!({}),
            "stopped",
            [Stopped, Running],
        ),
        (
            format!("{SET}/deallocate"),
            json!({}),
            "deallocated",
            [Deallocated; 2],
        ),
        (
            format!("{SET}/start"),
            json!({"instanceIds": ["0"]}),
            "running",
            [Running, Deallocated],
        ),
    ] {
        arm.write(Method::POST, &path, body).await;
        let view = arm.get(&format!("{first}/instanceView")).await;
        assert_eq!(view["statuses"][1]["code"], format!("PowerState/{shown}"));
        assert_eq!(
            Vec::from_iter(arm.emulator.machines().iter().map(|vm| vm.power)),
            powers
        );
    }
    let restart = format!("{SET}/virtualMachines/1/restart");
    let refused = arm.send(Method::POST, &restart, json!({})).await;
    refused.is_error(409, "OperationNotAllowed");
}
