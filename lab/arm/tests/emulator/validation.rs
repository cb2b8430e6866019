//! Bodies that ARM refuses.

use serde_json::{Value, json};

use crate::{bodies::*, client::*};

async fn put_balancer(arm: &Arm, field: &str, items: Value) -> Answer {
    let mut body = balancer(&[private_frontend("a", None), private_frontend("b", None)]);
    body["properties"][field] = items;
    arm.try_put(&network("loadBalancers/lb"), body).await
}

#[tokio::test]
async fn what_a_rule_references_must_exist() {
    let arm = Arm::start().await;
    for field in ["frontendIPConfiguration", "backendAddressPool", "probe"] {
        let mut rule = rule("r", "a", 80);
        rule["properties"][field] =
            json!({"id": network(&format!("loadBalancers/lb/{field}s/gone"))});
        put_balancer(&arm, "loadBalancingRules", json!([rule]))
            .await
            .is_error(400, "InvalidResourceReference");
    }
    let mut rule = rule("r", "a", 80);
    rule["properties"]["probe"] = json!({"id": SUBNET});
    put_balancer(&arm, "loadBalancingRules", json!([rule]))
        .await
        .is_error(400, "LinkedInvalidPropertyId");
}

#[tokio::test]
async fn a_public_ip_serves_one_frontend() {
    let arm = Arm::start().await;
    arm.balancer("lb", true).await;
    let ip = network("publicIPAddresses/lb");
    let both = [public_frontend("a", &ip), public_frontend("b", &ip)];
    let twice = arm
        .try_put(&network("loadBalancers/lb"), balancer(&both))
        .await;
    twice.is_error(400, "PublicIPReferencedByMultipleIPConfigs");
    let elsewhere = arm
        .try_put(&network("loadBalancers/other"), balancer(&both[..1]))
        .await;
    elsewhere.is_error(400, "PublicIPAddressInUse");
}

#[tokio::test]
async fn skus_must_match() {
    let arm = Arm::start().await;
    let ip = network("publicIPAddresses/basic");
    arm.put(&ip, located(json!({}))).await;
    let answer = arm
        .try_put(
            &network("loadBalancers/lb"),
            balancer(&[public_frontend("a", &ip)]),
        )
        .await;
    answer.is_error(400, "PublicIPAndLBSkuDoNotMatch");
}

#[tokio::test]
async fn a_nic_or_scale_set_joins_one_load_balancer_of_each_type() {
    let arm = Arm::start().await;
    let (a, b) = (
        arm.balancer("a", false).await,
        arm.balancer("b", false).await,
    );
    let (public, id) = (
        arm.balancer("c", true).await,
        network("networkInterfaces/nic"),
    );
    arm.try_put(&id, nic(&[&a, &b]))
        .await
        .is_error(400, "NetworkInterfaceUsesMultipleLoadBalancersOfSameType");
    arm.try_put(SET, scale_set(0, &[&a, &b]))
        .await
        .is_error(400, "VMScaleSetCannotUseMultipleLoadBalancersOfSameType");
    arm.put(&id, nic(&[&a, &public])).await;
    arm.put(SET, scale_set(1, &[&a, &public])).await;
}

#[tokio::test]
async fn a_pool_s_addresses_need_different_names() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", false).await;
    let addresses = |names: [&str; 2]| {
        let entries = names.iter().zip(["10.1.0.8", "10.1.0.9"]);
        let entries =
            entries.map(|(name, ip)| json!({"name": name, "properties": {"ipAddress": ip}}));
        json!({"loadBalancerBackendAddresses": entries.collect::<Vec<_>>()})
    };
    arm.try_put(&pool, json!({"properties": addresses(["node", "Node"])}))
        .await
        .is_error(400, "DuplicateResourceName");
    let pools = json!([{"name": "pool", "properties": addresses(["node", "node"])}]);
    put_balancer(&arm, "backendAddressPools", pools)
        .await
        .is_error(400, "DuplicateResourceName");
    arm.put(&pool, json!({"properties": addresses(["a", "b"])}))
        .await;
}

#[tokio::test]
async fn rules_must_differ() {
    let arm = Arm::start().await;
    let put =
        async |rules: [Value; 2]| put_balancer(&arm, "loadBalancingRules", json!(rules)).await;
    let code = "RulesUseSameBackendPortProtocolAndPoolAndFrontendIPWithFloatingIPEnabled";
    put([rule("x", "a", 0), rule("y", "a", 0)])
        .await
        .is_error(400, code);
    put([rule("x", "a", 80), rule("X", "a", 81)])
        .await
        .is_error(400, "DuplicateResourceName");

    let mut same_port = [rule("x", "a", 80), rule("y", "a", 80)];
    same_port[1]["properties"]["backendPort"] = 81.into();
    put(same_port)
        .await
        .is_error(400, "RulesUseSameFrontendPortAndProtocol");

    let mut rules = [rule("x", "a", 80), rule("y", "b", 80)];
    assert_eq!(put(rules.clone()).await.status, 201);
    for rule in &mut rules {
        rule["properties"]["enableFloatingIP"] = false.into();
    }
    put(rules)
        .await
        .is_error(400, "RulesUseSameBackendPortProtocolAndPool");
}

#[tokio::test]
async fn only_an_http_probe_has_a_path() {
    let arm = Arm::start().await;
    let put = async |protocol: &str, path: &str| {
        let probe = json!({"name": "p", "properties": {"protocol": protocol, "port": 80, "requestPath": path}});
        put_balancer(&arm, "probes", json!([probe])).await
    };
    put("Tcp", "/healthz")
        .await
        .is_error(400, "ProbeRequestPathIsNotNull");
    put("Http", "")
        .await
        .is_error(400, "ProbeRequestPathIsRequired");
    assert_eq!(put("Tcp", "").await.status, 201);
}

#[tokio::test]
async fn priorities_are_unique_in_each_direction() {
    let arm = Arm::start().await;
    let id = network("networkSecurityGroups/nsg");
    let rules = [
        security_rule("a", 500, "Inbound"),
        security_rule("b", 500, "Outbound"),
    ];
    arm.put(&id, located(json!({"securityRules": rules}))).await;
    let child = format!("{id}/securityRules/c");
    arm.try_put(&child, security_rule("c", 500, "Inbound"))
        .await
        .is_error(400, "SecurityRuleConflict");
    arm.try_put(&child, security_rule("c", 99, "Inbound"))
        .await
        .is_error(400, "SecurityRuleInvalidPriority");
    assert_eq!(count(&arm.properties(&id).await["securityRules"]), 2);
}

#[tokio::test]
async fn a_static_address_must_be_free_and_in_its_subnet() {
    let arm = Arm::start().await;
    arm.put(&network("networkInterfaces/nic"), nic(&[])).await;
    for (address, code) in [
        ("10.1.0.4", "PrivateIPAddressIsAllocated"),
        ("10.1.0.3", "PrivateIPAddressInReservedRange"),
        ("10.2.0.9", "PrivateIPAddressNotInSubnet"),
    ] {
        let frontends = json!([private_frontend("a", Some(address))]);
        put_balancer(&arm, "frontendIPConfigurations", frontends)
            .await
            .is_error(400, code);
    }
}

#[tokio::test]
async fn a_full_subnet_refuses_the_whole_scale_out() {
    let arm = Arm::start().await;
    arm.put(
        SUBNET,
        json!({"properties": {"addressPrefix": "10.1.0.0/29"}}),
    )
    .await;
    let before = arm.put(SET, scale_set(1, &[])).await;
    arm.try_put(SET, capacity(4))
        .await
        .is_error(400, "SubnetIsFull");
    assert_eq!(arm.get(SET).await, before);
    arm.put(SET, capacity(3)).await;
    assert_eq!(arm.instances().await, [0, 1, 2]);
}

#[tokio::test]
async fn a_subnet_lies_in_its_network_and_beside_the_others() {
    let arm = Arm::start().await;
    for (prefix, code) in [
        ("172.16.0.0/24", "NetcfgSubnetRangeOutsideVnet"),
        ("10.1.2.0/24", "NetcfgSubnetRangesOverlap"),
        ("10.2.0.0", "InvalidAddressPrefixFormat"),
    ] {
        let body = json!({"properties": {"addressPrefix": prefix}});
        arm.try_put(&format!("{SUBNET}2"), body)
            .await
            .is_error(400, code);
    }
}

#[tokio::test]
async fn a_pool_holds_one_ip_version() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", false).await;
    arm.put(SET, scale_set(0, &[])).await;
    let code =
        "AllNicIpConfigurationsOfLbBackendPoolOnVMScaleSetMustHaveSamePrivateIpAddressVersion";
    let both = [
        configuration("IPv4", &[&pool]),
        configuration("IPv6", &[&pool]),
    ];
    arm.try_put(SET, model_with(&both))
        .await
        .is_error(400, code);

    let only_ipv6 = model_with(&[configuration("IPv4", &[]), configuration("IPv6", &[&pool])]);
    arm.put(&network("networkInterfaces/nic"), nic(&[&pool]))
        .await;
    arm.try_put(SET, only_ipv6.clone())
        .await
        .is_error(400, code);
    arm.delete(&network("networkInterfaces/nic")).await;
    arm.put(SET, only_ipv6).await;
}

#[tokio::test]
async fn quotas_are_enforced_and_reported() {
    let arm = Arm::with(|config| (config.quota.cores, config.quota.public_ips) = (5, 1)).await;
    let used = async |provider: &str| {
        let path = format!("/subscriptions/sub/providers/{provider}/locations/westus2/usages");
        let usage = &arm.list(&path).await[0];
        json!([
            usage["name"]["value"],
            usage["currentValue"],
            usage["limit"]
        ])
    };
    arm.put(&network("publicIPAddresses/a"), public_ip()).await;
    arm.put(&network("publicIPAddresses/a"), public_ip()).await;
    arm.try_put(&network("publicIPAddresses/b"), public_ip())
        .await
        .is_error(400, "PublicIPCountLimitReached");
    assert_eq!(
        used("Microsoft.Network").await,
        json!(["PublicIPAddresses", 1, 1])
    );

    arm.put(SET, scale_set(2, &[])).await;
    arm.try_put(SET, capacity(3))
        .await
        .is_error(409, "OperationNotAllowed");
    assert_eq!(used("Microsoft.Compute").await, json!(["cores", 4, 5]));
    arm.delete(SET).await;
    assert_eq!(used("Microsoft.Compute").await, json!(["cores", 0, 5]));
}

#[tokio::test]
async fn malformed_bodies_are_refused() {
    let arm = Arm::start().await;
    for (body, code) in [
        (json!([]), "InvalidRequestContent"),
        (located(json!(5)), "InvalidRequestContent"),
        (json!({}), "LocationRequired"),
        (
            json!({"location": "westus2", "tags": {"a/b": ""}}),
            "InvalidTagNameCharacters",
        ),
        (located(json!({"probes": "x"})), "InvalidRequestFormat"),
        (located(json!({"probes": [7]})), "InvalidResourceName"),
    ] {
        arm.try_put(&network("loadBalancers/lb"), body)
            .await
            .is_error(400, code);
    }
}

#[tokio::test]
async fn the_prefixes_of_a_security_rule_cannot_overlap() {
    let arm = Arm::start().await;
    let id = network("networkSecurityGroups/nsg");
    let from = |prefixes: [&str; 3]| {
        let mut rule = security_rule("a", 500, "Inbound");
        rule["properties"]["sourceAddressPrefix"].take();
        rule["properties"]["sourceAddressPrefixes"] = json!(prefixes);
        located(json!({"securityRules": [rule]}))
    };
    for inner in ["10.0.0.0/16", "10.9.9.9"] {
        let answer = arm
            .try_put(&id, from([inner, "192.0.2.0/24", "10.0.0.0/8"]))
            .await;
        answer.is_error(400, "OverlappingSubnetsNotPermittedInSecurityRule");
    }
    arm.put(&id, from(["10.0.0.0/16", "10.1.0.0/16", "10.2.0.1"]))
        .await;
}
