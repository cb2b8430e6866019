//! The record of calls, and the faults that a spec sets.

use std::time::Duration;

use kubetrial_arm_emulator::Principal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

fn control(path: &str) -> String {
    format!("{GROUP}/providers/Kubetrial.Lab/{path}")
}

/// Signed in as the provider of the cluster in the group. `app` is somebody else.
async fn as_provider() -> Arm {
    let mut provider = Principal::new("provider", SECRET);
    provider.name = Some(Principal::PROVIDER.into());
    provider.home = GROUP.rsplit('/').next().map(Into::into);
    let mut arm = Arm::with(|config| config.principals.push(provider)).await;
    arm.become_principal("provider").await;
    arm
}

impl Arm {
    async fn inject(&self, method: &str, effect: Value) {
        let fault = json!({"method": method, "resource": "publicIPAddresses/*", "times": 1, "effect": effect});
        let answer = self.try_put(&control("faults/f"), fault).await;
        assert_eq!(answer.status, 200, "{}", answer.body);
    }

    async fn last_write(&self) -> Value {
        let calls = self.list(&control("calls")).await;
        let mut writes = calls.into_iter().filter(|call| call["method"] != "GET");
        writes.next_back().unwrap()
    }
}

#[tokio::test]
async fn a_write_is_recorded_with_its_caller_and_what_it_changed() {
    let (arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    let mut body = arm.put(&ip, public_ip()).await;
    body["properties"]["idleTimeoutInMinutes"] = 9.into();
    arm.put(&ip, body).await;
    let call = arm.last_write().await;
    assert_eq!(call["caller"], "cloud-provider");
    let change = json!({"path": "properties.idleTimeoutInMinutes", "before": 4, "after": 9});
    assert_eq!(call["changes"], json!([change]));

    arm.put(&network("networkInterfaces/nic"), nic(&[])).await;
    let mut machine = vm(&network("networkInterfaces/nic"));
    machine["properties"]["osProfile"]["customData"] = "c2VjcmV0".into();
    arm.put(VM, machine).await;
    assert!(!arm.last_write().await.to_string().contains("c2VjcmV0"));
}

#[tokio::test]
async fn a_stale_etag_is_the_callers_own_only_if_nobody_else_wrote() {
    let (mut arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    for (writer, is_own) in [("provider", json!(true)), ("app", Value::Null)] {
        let old = arm.put(&ip, public_ip()).await;
        arm.become_principal(writer).await;
        arm.put(&ip, public_ip()).await;
        arm.become_principal("provider").await;
        let write = arm.request(Method::PUT, &ip).json(&public_ip());
        let write = write.header("if-match", old["etag"].as_str().unwrap());
        Answer::to(write).await.is_error(412, "PreconditionFailed");
        assert_eq!(arm.last_write().await["own_stale_etag"], is_own, "{writer}");
    }
}

#[tokio::test]
async fn a_fault_hits_one_call_of_the_providers() {
    let (mut arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    let refusal = json!({"refuse": {"status": 409, "code": "Mine"}});
    arm.inject("WRITE", refusal).await;
    arm.become_principal("app").await;
    arm.put(&network("publicIPAddresses/other"), public_ip())
        .await;
    arm.become_principal("provider").await;
    arm.put(&network("networkInterfaces/nic"), nic(&[])).await;

    arm.try_put(&ip, public_ip()).await.is_error(409, "Mine");
    assert_eq!(arm.try_get(&ip).await.status, 404);
    assert_eq!(arm.last_write().await["injected"], true);
    arm.put(&ip, public_ip()).await;
    let hit = arm.get(&control("faults/f")).await["hit"].take();
    assert_eq!(hit, json!(["PUT publicIPAddresses/ip"]));
}

#[tokio::test]
async fn a_failed_operation_leaves_a_public_ip_without_an_address() {
    let (arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    arm.inject("PUT", json!({"fail-operation": {"code": "Mine"}}))
        .await;
    let outcome = arm.outcome(&arm.try_put(&ip, public_ip()).await).await;
    assert_eq!(outcome["error"]["code"], "Mine");
    assert_eq!(arm.last_write().await["error"]["code"], "Mine");
    let failed = arm.properties(&ip).await;
    assert_eq!(failed["provisioningState"], "Failed");
    assert_eq!(failed["ipAddress"], Value::Null);
    assert!(arm.put(&ip, public_ip()).await["properties"]["ipAddress"].is_string());
}

#[tokio::test]
async fn a_held_call_takes_effect_once_its_fault_is_lifted() {
    let (arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    arm.inject("PUT", json!({"hold": {}})).await;
    let lift = async {
        while arm.get(&control("faults/f")).await["hit"] == json!([]) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(arm.try_get(&ip).await.status, 404);
        arm.try_delete(&control("faults/f")).await;
    };
    let (answer, ()) = tokio::join!(arm.try_put(&ip, public_ip()), lift);
    assert_eq!(answer.status, 201);
}

#[tokio::test]
async fn a_lagging_read_shows_the_past() {
    let (arm, ip) = (as_provider().await, network("publicIPAddresses/ip"));
    arm.inject("GET", json!("lag")).await;
    arm.write(Method::PUT, &ip, public_ip()).await;
    assert_eq!(arm.try_get(&ip).await.status, 404);
    assert_eq!(arm.try_get(&ip).await.status, 200);

    let lagging_write = json!({"method": "PUT", "resource": "*", "effect": "lag"});
    let answer = arm.try_put(&control("faults/f"), lagging_write).await;
    answer.is_error(400, "InvalidRequestContent");
}
