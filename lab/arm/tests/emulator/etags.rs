//! When an etag moves, and when a write is done at once.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn a_write_that_changes_nothing_keeps_only_some_etags() {
    let arm = Arm::start().await;
    let (card, ip) = (
        network("networkInterfaces/nic"),
        network("publicIPAddresses/ip"),
    );
    for (id, body, moves) in [
        (network("virtualNetworks/net"), virtual_network(), false),
        (card.clone(), nic(&[]), false),
        (SET.into(), scale_set(1, &[]), false),
        (ip, public_ip(), true),
        (VM.into(), vm(&card), true),
    ] {
        let first = arm.put(&id, body.clone()).await;
        let again = arm.put(&id, body).await;
        assert_eq!(first["etag"] != again["etag"], moves, "{id}");
        let echoed = arm.put(&id, again.clone()).await;
        assert_eq!(
            again["etag"] != echoed["etag"],
            moves,
            "{id}, as it was read"
        );
    }
}

#[tokio::test]
async fn the_end_of_an_operation_replaces_the_etag_of_its_first_answer() {
    let arm = Arm::start().await;
    let (ip, lb) = (network("publicIPAddresses/ip"), network("loadBalancers/lb"));
    for (id, body, state) in [
        (&ip, public_ip(), "Updating"),
        (&lb, balancer(&[public_frontend("a", &ip)]), "Succeeded"),
        (
            &format!("{lb}2"),
            balancer(&[private_frontend("a", None)]),
            "Updating",
        ),
    ] {
        let accepted = arm.try_put(id, body).await;
        assert_eq!(accepted.body["properties"]["provisioningState"], state);
        arm.outcome(&accepted).await;
        let moved = arm.get(id).await["etag"] != accepted.body["etag"];
        assert_eq!(moved, state == "Updating", "{id}");
    }
}

#[tokio::test]
async fn the_etag_of_a_nic_moves_with_its_vm_and_its_load_balancer() {
    let arm = Arm::start().await;
    let (pool, card) = (
        arm.balancer("lb", false).await,
        network("networkInterfaces/nic"),
    );
    let alone = arm.put(&card, nic(&[&pool])).await;
    arm.put(VM, vm(&card)).await;
    let attached = arm.get(&card).await;
    assert_ne!(attached["etag"], alone["etag"]);
    assert!(alone["properties"]["macAddress"].is_null());
    assert!(attached["properties"]["macAddress"].is_string());

    let mut changed = balancer(&[private_frontend("front", None)]);
    changed["properties"]["loadBalancingRules"] = json!([rule("r", "front", 80)]);
    arm.put(&network("loadBalancers/lb"), changed).await;
    assert_ne!(arm.get(&card).await["etag"], attached["etag"]);
}
