//! Faults, each beside the healthy behaviour.

use std::time::Duration;

use kubetrial_arm_emulator::Fault;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

/// Leaves one of two load balancers, deletes it, and tries to leave the other.
async fn leave_both(faults: &[Fault], public_first: bool) -> (Arm, Value) {
    let arm = Arm::with(|config| config.faults = faults.to_vec()).await;
    let first = arm.balancer("first", public_first).await;
    let second = arm.balancer("second", !public_first).await;
    arm.put(SET, scale_set(0, &[&first, &second])).await;
    arm.put(SET, model_in(&[&second])).await;
    arm.delete(&network("loadBalancers/first")).await;
    let outcome = arm.outcome(&arm.try_put(SET, model_in(&[])).await).await;
    (arm, outcome)
}

#[tokio::test]
async fn a_stale_reference_keeps_the_second_load_balancer_for_ever() {
    for public_first in [true, false] {
        assert_eq!(leave_both(&[], public_first).await.1["status"], "Succeeded");
        let (arm, outcome) = leave_both(&[Fault::StaleLbReference], public_first).await;
        assert_eq!(outcome["error"]["code"], "NotFound");
        assert!(
            outcome["error"]["message"]
                .as_str()
                .unwrap()
                .contains("loadBalancers/first")
        );
        assert_eq!(arm.properties(SET).await["provisioningState"], "Failed");
        assert_eq!(
            arm.outcome(&arm.try_put(SET, model_in(&[])).await).await["status"],
            "Failed"
        );
        let refused = arm.try_delete(&network("loadBalancers/second")).await;
        refused.is_error(400, "LoadBalancerInUseByVirtualMachineScaleSet");
        arm.delete(SET).await;
    }
}

#[tokio::test]
async fn a_stale_reference_spares_load_balancers_that_never_met() {
    let arm = Arm::with(|config| config.faults.push(Fault::StaleLbReference)).await;
    for name in ["first", "second"] {
        let pool = arm.balancer(name, false).await;
        arm.put(SET, scale_set(0, &[&pool])).await;
        arm.put(SET, model_in(&[])).await;
        arm.delete(&network(&format!("loadBalancers/{name}"))).await;
    }
}

#[tokio::test]
async fn a_throttled_client_that_waits_gets_through() {
    let arm = Arm::empty(|config| config.faults.push(Fault::Throttling)).await;
    arm.put(GROUP, located(json!({}))).await;
    arm.get(GROUP).await;
    arm.get(GROUP).await;
    let refused = arm.try_get(SET).await;
    assert_eq!(
        refused.is_error(429, "OperationNotAllowed")["details"][0]["code"],
        "TooManyRequests"
    );
    assert_eq!(
        refused.header("x-ms-ratelimit-remaining-subscription-reads"),
        "0"
    );
    tokio::time::sleep(Duration::from_secs(
        refused.header("retry-after").parse().unwrap(),
    ))
    .await;
    assert_eq!(arm.try_get(SET).await.status, 404);
}

#[tokio::test]
async fn exhausted_quota_refuses_only_the_addresses_of_services() {
    let arm = Arm::with(|config| config.faults.push(Fault::QuotaExhausted)).await;
    arm.put(&network("publicIPAddresses/api"), public_ip())
        .await;
    for tag in ["service", "k8s-azure-service"] {
        let mut body = public_ip();
        body["tags"] = json!({tag: "default/web"});
        arm.try_put(&network("publicIPAddresses/web"), body)
            .await
            .is_error(400, "PublicIPCountLimitReached");
    }
}
