//! What ARM fills in, and the provider reads back.

use serde_json::json;

use crate::{bodies::*, client::*};

#[tokio::test]
async fn a_pool_lists_the_nics_and_instances_that_name_it() {
    let arm = Arm::start().await;
    let (pool, id) = (
        arm.balancer("lb", false).await,
        network("networkInterfaces/nic"),
    );
    arm.put(&id, nic(&[&pool.to_uppercase()])).await;
    arm.put(SET, scale_set(1, &[&pool])).await;
    let members = json!([
        {"id": format!("{SET}/virtualMachines/0/networkInterfaces/nic/ipConfigurations/IPv4")},
        {"id": format!("{id}/ipConfigurations/IPv4")},
    ]);
    assert_eq!(
        arm.properties(&pool).await["backendIPConfigurations"],
        members
    );

    // What a client sends back of them is ignored.
    let lb = network("loadBalancers/lb");
    let read = arm.get(&lb).await;
    arm.delete(&id).await;
    arm.put(&lb, read).await;
    let pool = arm.properties(&pool).await;
    assert_eq!(pool["backendIPConfigurations"], json!([members[0]]));
    assert_eq!(count(&pool["loadBalancerBackendAddresses"]), 1);
}

#[tokio::test]
async fn a_pool_of_addresses_survives_a_write_of_its_load_balancer() {
    let arm = Arm::start().await;
    let pool = arm.balancer("lb", false).await;
    let addresses = json!([{"name": "n", "properties": {"ipAddress": "10.1.0.9"}}]);
    arm.put(
        &pool,
        json!({"properties": {"loadBalancerBackendAddresses": addresses}}),
    )
    .await;
    arm.balancer("lb", false).await;
    assert_eq!(
        arm.properties(&pool).await["loadBalancerBackendAddresses"],
        addresses
    );
    let emptied = arm.put(&pool, json!({"properties": {}})).await;
    assert_eq!(
        count(&emptied["properties"]["loadBalancerBackendAddresses"]),
        0
    );
}

#[tokio::test]
async fn frontends_get_addresses_and_keep_them() {
    let arm = Arm::start().await;
    let addresses = async |frontends: &[_]| {
        let lb = arm
            .put(&network("loadBalancers/lb"), balancer(frontends))
            .await;
        let frontends = lb["properties"]["frontendIPConfigurations"]
            .as_array()
            .unwrap();
        frontends
            .iter()
            .map(|f| f["properties"]["privateIPAddress"].clone())
            .collect::<Vec<_>>()
    };
    let [a, b, mut c] = ["a", "b", "c"].map(|name| private_frontend(name, None));
    let fixed = private_frontend("fixed", Some("10.1.0.4"));
    c["properties"]["privateIPAddressVersion"] = "IPv6".into();
    assert_eq!(
        addresses(&[a, fixed, b.clone()]).await,
        ["10.1.0.5", "10.1.0.4", "10.1.0.6"]
    );
    assert_eq!(addresses(&[c.clone(), b]).await, ["fd00::4", "10.1.0.6"]);
    assert_eq!(addresses(&[c]).await, ["fd00::4"]);
}

#[tokio::test]
async fn rules_get_defaults_and_show_on_what_they_use() {
    let arm = Arm::start().await;
    let id = network("loadBalancers/lb");
    let mut body = balancer(&[private_frontend("a", None)]);
    body["properties"]["loadBalancingRules"] = json!([rule("r", "a", 80)]);
    let lb = &arm.put(&id, body).await["properties"];
    let rule = &lb["loadBalancingRules"][0]["properties"];
    assert_eq!(rule["idleTimeoutInMinutes"], 4);
    assert_eq!(rule["loadDistribution"], "Default");
    let rules = json!([{"id": format!("{id}/loadBalancingRules/r")}]);
    for used in ["frontendIPConfigurations", "backendAddressPools"] {
        assert_eq!(lb[used][0]["properties"]["loadBalancingRules"], rules);
    }
    assert_eq!(lb["probes"], json!([]));
}

#[tokio::test]
async fn a_public_address_is_stable_and_not_reused() {
    let arm = Arm::start().await;
    let id = network("publicIPAddresses/ip");
    let mut body = public_ip();
    body["properties"]["dnsSettings"] = json!({"domainNameLabel": "web"});
    arm.put(&id, body.clone()).await;
    let ip = &arm.put(&id, body.clone()).await["properties"];
    assert_eq!(ip["ipAddress"], "203.0.113.1");
    assert_eq!(ip["dnsSettings"]["fqdn"], "web.westus2.cloudapp.invalid");
    arm.try_put(&format!("{id}2"), body.clone())
        .await
        .is_error(400, "DnsRecordInUse");
    arm.delete(&id).await;
    assert_ne!(
        arm.put(&id, body).await["properties"]["ipAddress"],
        ip["ipAddress"]
    );
}

#[tokio::test]
async fn a_prefix_hands_out_its_own_addresses() {
    let arm = Arm::start().await;
    let prefix = network("publicIPPrefixes/p");
    let made = arm.put(&prefix, located(json!({"prefixLength": 31}))).await;
    assert_eq!(made["properties"]["ipPrefix"], "198.19.0.0/31");
    let mut body = public_ip();
    body["properties"]["publicIPPrefix"] = json!({"id": prefix});
    for (name, address) in [("a", "198.19.0.0"), ("b", "198.19.0.1")] {
        let ip = arm
            .put(&network(&format!("publicIPAddresses/{name}")), body.clone())
            .await;
        assert_eq!(ip["properties"]["ipAddress"], address);
    }
    let third = arm.try_put(&network("publicIPAddresses/c"), body).await;
    third.is_error(400, "PublicIpPrefixOutOfIpAddressesForPublicIp");
}

#[tokio::test]
async fn a_private_zone_holds_records_and_links() {
    let arm = Arm::start().await;
    let zone = network("privateDnsZones/c.example");
    arm.put(&zone, json!({"location": "global"})).await;
    let link = json!({"properties": {"virtualNetwork": {"id": network("virtualNetworks/net")}}});
    let link = arm
        .put(&format!("{zone}/virtualNetworkLinks/l"), link)
        .await;
    assert_eq!(link["properties"]["virtualNetworkLinkState"], "Completed");
    let record = format!("{zone}/A/api");
    arm.put(
        &record,
        json!({"properties": {"aRecords": [{"ipv4Address": "10.1.0.4"}]}}),
    )
    .await;
    assert_eq!(arm.list(&format!("{zone}/A")).await.len(), 1);
    assert_eq!(arm.properties(&zone).await["numberOfRecordSets"], 2);
    arm.try_delete(&zone)
        .await
        .is_error(409, "CannotDeleteResource");
    arm.delete(&format!("{zone}/virtualNetworkLinks/l")).await;
    arm.delete(&zone).await;
    assert_eq!(arm.emulator.resources("rg").len(), 1);
}

#[tokio::test]
async fn a_dns_label_serves_one_address_of_each_family() {
    let arm = Arm::start().await;
    for (name, version, status) in [("a", "IPv4", 201), ("b", "IPv6", 201), ("c", "IPv6", 400)] {
        let mut body = public_ip();
        body["properties"]["publicIPAddressVersion"] = version.into();
        body["properties"]["dnsSettings"] = json!({"domainNameLabel": "web"});
        let id = network(&format!("publicIPAddresses/{name}"));
        assert_eq!(arm.try_put(&id, body).await.status, status, "{name}");
    }
}

#[tokio::test]
async fn an_address_is_available_unless_it_is_reserved_or_in_use() {
    let arm = Arm::start().await;
    arm.put(&network("networkInterfaces/nic"), nic(&[])).await;
    let ask = async |address: &str| {
        let path = format!("virtualNetworks/net/CheckIPAddressAvailability?ipAddress={address}");
        arm.try_get(&network(&path)).await
    };
    for (address, available) in [
        ("10.1.0.3", false),
        ("10.1.0.4", false),
        ("10.1.0.5", true),
        ("fd00::4", true),
    ] {
        assert_eq!(ask(address).await.body["available"], available, "{address}");
    }
    assert_eq!(
        ask("10.1.0.4").await.body["availableIPAddresses"][0],
        "10.1.0.5"
    );
    ask("10.2.0.9")
        .await
        .is_error(400, "PrivateIPAddressNotInAnySubnet");
    ask("").await.is_error(400, "PrivateIPAddressIsNullOrEmpty");
}

#[tokio::test]
async fn each_instance_gets_a_rule_from_its_nat_pool() {
    let arm = Arm::start().await;
    let lb = network("loadBalancers/lb");
    let mut body = balancer(&[private_frontend("a", None)]);
    body["properties"]["inboundNatPools"] = json!([{"name": "ssh", "properties": {
        "frontendIPConfiguration": {"id": format!("{lb}/frontendIPConfigurations/a")},
        "frontendPortRangeStart": 5000, "frontendPortRangeEnd": 5099, "backendPort": 22,
    }}]);
    arm.put(&lb, body).await;
    let mut user = configuration("IPv4", &[]);
    user["properties"]["loadBalancerInboundNatPools"] =
        json!([{"id": format!("{lb}/inboundNatPools/ssh")}]);
    arm.put(SET, scale_set(0, &[])).await;
    arm.put(SET, model_with(&[user])).await;
    arm.put(SET, capacity(2)).await;

    let rules = arm.put(&lb, arm.get(&lb).await).await["properties"]["inboundNatRules"].take();
    assert_eq!(
        count(&rules),
        2,
        "what a client sends back of them is ignored"
    );
    assert_eq!(rules[1]["properties"]["frontendPort"], 5001);
    let nics = arm
        .list(&format!("{SET}/virtualMachines/1/networkInterfaces"))
        .await;
    let configuration = &nics[0]["properties"]["ipConfigurations"][0]["properties"];
    assert_eq!(
        configuration["loadBalancerInboundNatRules"][0]["id"],
        rules[1]["id"]
    );
}
