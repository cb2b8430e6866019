//! The public address from which a machine's packets reach the Internet.

use std::net::IpAddr;

use kubetrial_model::json::JsonExt;
use serde_json::Value;

/// Azure's order: a NAT gateway, the machine's own public IP, an outbound rule, a load-balancing
/// rule. `None` if it has none of them. `resources` are those of its resource groups.
pub fn address_of(private: IpAddr, resources: &[Value]) -> Option<IpAddr> {
    let own = children(resources, "/properties/ipConfigurations").find(|configuration| {
        let address = configuration.text("/properties/privateIPAddress");
        address.is_some_and(|address| address.parse() == Ok(private))
    })?;
    // Security groups and gateways list their subnets too, but only by id.
    let subnet = children(resources, "/properties/subnets")
        .filter(|subnet| subnet["properties"].is_object())
        .find(|subnet| refers(&own["properties"]["subnet"], subnet));
    let gateway = (resources.iter()).find(|found| {
        subnet.is_some_and(|subnet| refers(&subnet["properties"]["natGateway"], found))
    });
    let of_gateway = gateway.map_or(&[][..], |found| {
        found.items("/properties/publicIpAddresses")
    });

    let takes_machine = |rule: &&Value| {
        let pool = &rule["properties"]["backendAddressPool"];
        let joined = own.items("/properties/loadBalancerBackendAddressPools");
        joined.iter().any(|one| refers(one, pool))
    };
    let outbound = children(resources, "/properties/outboundRules")
        .filter(takes_machine)
        .flat_map(|rule| rule.items("/properties/frontendIPConfigurations"));
    let balancing = children(resources, "/properties/loadBalancingRules")
        .filter(takes_machine)
        .filter(|rule| !rule.flag("/properties/disableOutboundSnat"))
        .map(|rule| &rule["properties"]["frontendIPConfiguration"]);
    let of_frontends = outbound.chain(balancing).filter_map(|reference| {
        let mut frontends = children(resources, "/properties/frontendIPConfigurations");
        let frontend = frontends.find(|frontend| refers(reference, frontend))?;
        Some(&frontend["properties"]["publicIPAddress"])
    });

    (of_gateway.iter())
        .chain([&own["properties"]["publicIPAddress"]])
        .chain(of_frontends)
        .filter_map(|reference| resources.iter().find(|ip| refers(reference, ip)))
        .filter_map(|ip| ip.text("/properties/ipAddress")?.parse().ok())
        .find(|public: &IpAddr| public.is_ipv4() == private.is_ipv4())
}

fn children<'a>(resources: &'a [Value], list: &'a str) -> impl Iterator<Item = &'a Value> {
    resources
        .iter()
        .flat_map(move |resource| resource.items(list))
}

fn refers(reference: &Value, to: &Value) -> bool {
    reference.text("/id").is_some_and(|id| to.is("/id", id))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_out_counts_only_where_the_ones_before_it_are_absent() {
        let to = |id| json!({"id": id});
        let ip = |id, address| json!({"id": id, "properties": {"ipAddress": address}});
        let frontend = |id, ip| json!({"id": id, "properties": {"publicIPAddress": to(ip)}});
        let mut resources = json!([
            {"properties": {"subnets": [to("subnet"), {"id": "subnet", "properties": {"natGateway": to("nat")}}]}},
            {"properties": {"ipConfigurations": [{"properties": {
                "privateIPAddress": "10.1.0.4",
                "subnet": to("SUBNET"),
                "publicIPAddress": to("own"),
                "loadBalancerBackendAddressPools": [to("pool")],
            }}]}},
            {"properties": {
                "frontendIPConfigurations": [frontend("out", "outbound"), frontend("in", "inbound")],
                "outboundRules": [{"properties": {
                    "backendAddressPool": to("pool"), "frontendIPConfigurations": [to("out")],
                }}],
                "loadBalancingRules": [{"properties": {
                    "backendAddressPool": to("pool"), "frontendIPConfiguration": to("in"),
                    "disableOutboundSnat": false,
                }}],
            }},
            {"id": "nat", "properties": {"publicIpAddresses": [to("gateway")]}},
            ip("gateway", "192.0.2.1"), ip("own", "192.0.2.2"),
            ip("outbound", "192.0.2.3"), ip("inbound", "192.0.2.4"),
        ]);
        let leaves_from =
            |resources: &Value| address_of("10.1.0.4".parse().unwrap(), resources.items(""));
        for (expected, then_remove) in [
            ("192.0.2.1", "/0/properties/subnets/1/properties/natGateway"),
            (
                "192.0.2.2",
                "/1/properties/ipConfigurations/0/properties/publicIPAddress",
            ),
            ("192.0.2.3", "/2/properties/outboundRules"),
            (
                "192.0.2.4",
                "/2/properties/loadBalancingRules/0/properties/disableOutboundSnat",
            ),
        ] {
            assert_eq!(leaves_from(&resources), expected.parse().ok());
            *resources.pointer_mut(then_remove).unwrap() = true.into();
        }
        assert_eq!(leaves_from(&resources), None);
    }
}
