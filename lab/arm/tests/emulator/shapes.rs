//! Bodies of a shape that no resource can have.

use serde_json::{Value, json};

use crate::{bodies::*, client::*};

/// `body` with `field` of the object at `pointer` set to `value`.
fn with(mut body: Value, pointer: &str, field: &str, value: impl Into<Value>) -> Value {
    body.pointer_mut(pointer).unwrap()[field] = value.into();
    body
}

#[tokio::test]
async fn impossible_network_resources_are_refused() {
    let arm = Arm::start().await;
    let (ip, lb, card) = (
        network("publicIPAddresses/ip"),
        network("loadBalancers/lb"),
        network("networkInterfaces/nic"),
    );
    arm.put(&ip, public_ip()).await;
    let mixed = balancer(&[private_frontend("a", None), public_frontend("b", &ip)]);
    let hasty = with(rule("r", "a", 80), "/properties", "idleTimeoutInMinutes", 3);
    let hasty = with(
        balancer(&[private_frontend("a", None)]),
        "/properties",
        "loadBalancingRules",
        vec![hasty],
    );
    let only_ipv6 = located(json!({"ipConfigurations": [configuration("IPv6", &[])]}));
    let dynamic = with(
        public_ip(),
        "/properties",
        "publicIPAllocationMethod",
        "Dynamic",
    );
    let other_version = with(public_ip(), "/properties", "publicIPAddressVersion", "IPv6");
    for (id, body, status, code) in [
        (
            &lb,
            mixed,
            400,
            "LoadBalancerHasBothPublicAndPrivateFrontends",
        ),
        (
            &lb,
            balancer(&[json!({"name": "a"})]),
            400,
            "FrontendIPConfigurationHasNoSubnetOrPublicIP",
        ),
        (&lb, hasty, 400, "LoadBalancingRuleIdleTimeoutOutOfRange"),
        (&card, only_ipv6, 400, "PrimaryIpConfigurationMustBeIPv4"),
        (&card, located(json!({})), 400, "SubnetIsRequired"),
        (
            &ip,
            dynamic,
            400,
            "StandardAndStaticPublicIPAllocationMethodRequired",
        ),
        (&ip, other_version, 409, "PropertyChangeNotAllowed"),
        (
            &ip,
            with(public_ip(), "", "location", "uksouth"),
            409,
            "InvalidResourceLocation",
        ),
    ] {
        arm.try_put(id, body).await.is_error(status, code);
    }
}

#[tokio::test]
async fn impossible_scale_sets_are_refused() {
    let arm = Arm::start().await;
    for (pointer, field, value, complaint) in [
        ("/sku", "name", json!("Standard_X1"), "VM size"),
        ("/sku", "capacity", json!(-1), "sku.capacity"),
        (
            "/properties/virtualMachineProfile",
            "networkProfile",
            json!({}),
            "network interface",
        ),
        (
            "/properties/virtualMachineProfile/osProfile",
            "customData",
            json!("#cloud"),
            "Base64",
        ),
    ] {
        let answer = arm
            .try_put(SET, with(scale_set(1, &[]), pointer, field, value))
            .await;
        let message = answer.is_error(400, "InvalidParameter")["message"].to_string();
        assert!(message.contains(complaint), "{message}");
    }
    assert_eq!(arm.try_get(SET).await.status, 404);
}

#[tokio::test]
async fn a_dns_label_cannot_hold_a_reserved_word() {
    let arm = Arm::start().await;
    let id = network("publicIPAddresses/ip");
    let labelled = |label| {
        with(
            public_ip(),
            "/properties",
            "dnsSettings",
            json!({"domainNameLabel": label}),
        )
    };
    for label in ["kt-windows-pool", "mymicrosoft", "login-1"] {
        let answer = arm.try_put(&id, labelled(label)).await;
        answer.is_error(400, "DomainNameLabelReserved");
    }
    arm.put(&id, labelled("kt-win-login")).await;
}
