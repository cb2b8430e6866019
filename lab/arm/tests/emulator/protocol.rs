//! Etags, operations, paging and case.

use kubetrial_arm_emulator::Fault;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{bodies::*, client::*};

async fn put_back(arm: &Arm, read: &Value) -> Answer {
    let request = arm.request(Method::PUT, read["id"].as_str().unwrap());
    Answer::to(
        request
            .header("if-match", read["etag"].as_str().unwrap())
            .json(read),
    )
    .await
}

#[tokio::test]
async fn a_stale_network_etag_is_refused() {
    let arm = Arm::start().await;
    let read = arm.get(SUBNET).await;
    assert!(read["etag"].as_str().unwrap().starts_with("W/\""));
    assert_eq!(put_back(&arm, &read).await.status, 200);
    let stale = put_back(&arm, &read).await;
    let error = stale.is_error(412, "PreconditionFailed");
    assert_eq!(
        error["details"][0]["code"],
        "PreconditionFailedEtagMismatch"
    );
}

#[tokio::test]
async fn attaching_changes_the_etag_of_the_target() {
    let arm = Arm::start().await;
    let (ip, lb) = (network("publicIPAddresses/ip"), network("loadBalancers/lb"));
    let unattached = arm.put(&ip, public_ip()).await;
    let empty = arm.put(&lb, balancer(&[public_frontend("a", &ip)])).await;
    put_back(&arm, &unattached)
        .await
        .is_error(412, "PreconditionFailed");
    arm.put(
        SET,
        scale_set(1, &[&format!("{lb}/backendAddressPools/pool")]),
    )
    .await;
    put_back(&arm, &empty)
        .await
        .is_error(412, "PreconditionFailed");
}

#[tokio::test]
async fn updating_an_instance_changes_the_etag_of_its_scale_set() {
    let arm = Arm::start().await;
    let read = arm.put(SET, scale_set(1, &[])).await;
    assert_eq!(read["etag"], "\"1\"");
    let accepted = arm
        .try_put(&format!("{SET}/virtualMachines/0"), instance_in(&[]))
        .await;
    assert_eq!(
        (accepted.status, &accepted.body["instanceId"]),
        (200, &json!("0"))
    );
    arm.outcome(&accepted).await;
    put_back(&arm, &read)
        .await
        .is_error(412, "PreconditionFailed");
}

#[tokio::test]
async fn an_operation_is_polled_until_it_ends() {
    let arm = Arm::start().await;
    let id = network("publicIPAddresses/ip");
    let accepted = arm.try_put(&id, public_ip()).await;
    assert_eq!(accepted.status, 201);
    assert_eq!(accepted.body["properties"]["provisioningState"], "Updating");
    assert_eq!(
        (
            accepted.header("retry-after"),
            accepted.header("retry-after-ms")
        ),
        ("0", "10")
    );
    assert_eq!(arm.outcome(&accepted).await["status"], "Succeeded");
    assert_eq!(arm.properties(&id).await["provisioningState"], "Succeeded");

    // It also ends when nobody polls.
    assert_eq!(arm.try_delete(&id).await.status, 202);
    arm.until(|emulator| emulator.resources("rg").len() == 1)
        .await;
}

#[tokio::test]
async fn slow_operations_ask_for_a_pause() {
    let arm = Arm::empty(|config| config.faults.push(Fault::SlowOperations)).await;
    arm.put(GROUP, located(json!({}))).await;
    let accepted = arm.try_delete(GROUP).await;
    assert_eq!(accepted.header("retry-after"), "1");
    assert!(!accepted.headers.contains_key("retry-after-ms"));
    assert_eq!(arm.result(accepted).await.status, 200);
}

#[tokio::test]
async fn lists_come_in_pages_of_which_one_is_empty() {
    let arm = Arm::start().await;
    arm.put(SET, scale_set(15, &[])).await;
    let pages = arm
        .pages(&format!("{SET}/virtualMachines?$expand=instanceView"))
        .await;
    assert_eq!(
        pages.iter().map(Vec::len).collect::<Vec<_>>(),
        [3, 0, 10, 2]
    );
    assert!(pages[3][1]["properties"]["instanceView"].is_object());
    assert_eq!(arm.instances().await, Vec::from_iter(0..15));
}

#[tokio::test]
async fn ids_match_in_any_case() {
    let arm = Arm::start().await;
    assert_eq!(arm.get(&SUBNET.to_uppercase()).await["id"], SUBNET);
    let shouted = SET.replace("/rg/", "/RG/");
    assert_eq!(arm.put(&shouted, scale_set(0, &[])).await["id"], SET);
    let everywhere = "/subscriptions/sub/providers/Microsoft.Compute/virtualMachineScaleSets";
    assert_eq!(arm.list(everywhere).await[0]["id"], shouted);
}

#[tokio::test]
async fn groups_are_tagged_and_found_by_tag() {
    let arm = Arm::start().await;
    arm.put(&format!("{GROUP}2"), located(json!({}))).await;
    arm.write(Method::PATCH, GROUP, json!({"tags": {"run": "7"}}))
        .await;
    let merge = json!({"operation": "Merge", "properties": {"tags": {"job": "x"}}});
    arm.write(
        Method::PATCH,
        &format!("{GROUP}/providers/Microsoft.Resources/tags/default"),
        merge,
    )
    .await;
    let found = arm
        .list("/subscriptions/sub/resourcegroups?$filter=tagName eq 'run' and tagValue eq '7'")
        .await;
    assert_eq!(
        Vec::from_iter(found.iter().map(|group| &group["tags"])),
        [&json!({"run": "7", "job": "x"})]
    );
    assert_eq!(
        Answer::to(arm.request(Method::HEAD, GROUP)).await.status,
        204
    );
    assert_eq!(
        Answer::to(arm.request(Method::HEAD, &format!("{GROUP}3")))
            .await
            .status,
        404
    );
}

#[tokio::test]
async fn patching_a_network_resource_changes_only_its_tags() {
    let arm = Arm::start().await;
    let id = network("virtualNetworks/net");
    arm.write(
        Method::PATCH,
        &id,
        json!({"tags": {"a": "b"}, "properties": {"subnets": []}}),
    )
    .await;
    let patched = arm.get(&id).await;
    assert_eq!(
        (
            &patched["tags"]["a"],
            count(&patched["properties"]["subnets"])
        ),
        (&json!("b"), 1)
    );
}
