use kubetrial_model::arm::Resources;
use kubetrial_model::check::wiring::Miswired::{self, *};
use kubetrial_model::check::wiring::Unchecked::{self, *};
use kubetrial_model::check::wiring::{Gaps, Wiring};
use serde_json::{Value, json};

use crate::world::{World, in_tree, link, out_of_tree, several};

const NIC: &str = "virtualMachines/1/*ipConfig0";
const PROBE: &str = "azure-load-balancer-health-probe";
const SHARED_PROBE: &str = "loadBalancers/demo/probes/cluster-service-shared-health-probe";
const EXCLUDE: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

impl World {
    fn judge<T>(&self, name: &str, check: impl Fn(&Wiring) -> T) -> T {
        check(&Wiring {
            arm: Resources::of(&self.arm()).unwrap(),
            kube: &self.kube(),
            config: &self.config,
            is_foreign: &|_| false,
            service: &self.service(name),
        })
    }

    fn faults(&self, name: &str) -> Vec<Miswired> {
        Vec::from_iter(self.judge(name, |wiring| wiring.check()).err())
    }

    fn pool_faults(&self, name: &str) -> Vec<Miswired> {
        Vec::from_iter(
            self.judge(name, |wiring| wiring.check_pools_exactly())
                .err(),
        )
    }

    fn gaps(&self, name: &str) -> Vec<Unchecked> {
        Vec::from_iter(self.judge(name, |wiring| wiring.check()).unwrap())
    }

    #[track_caller]
    fn is_wired(&self, name: &str) {
        assert_eq!(self.judge(name, |wiring| wiring.check()), Ok(Gaps::new()));
    }

    fn label(self, node: &str, label: &str) -> Self {
        self.patch(node, json!({"metadata": {"labels": {label: ""}}}))
    }

    fn leave_pools(self, address: &str) -> Self {
        self.set(address, json!({"loadBalancerBackendAddressPools": []}))
    }

    fn pool_of(self, pool: &str, addresses: &[&str]) -> Self {
        let entry = |address| json!({"properties": {"ipAddress": address}});
        let entries = Vec::from_iter(addresses.iter().map(entry));
        self.set(pool, json!({"loadBalancerBackendAddresses": entries}))
    }

    fn balancers(self, balancers: Value) -> Self {
        self.settings(json!({
            "clusterServiceLoadBalancerHealthProbeMode": "shared",
            "loadBalancerBackendPoolConfigurationType": "nodeIP",
            "multipleStandardLoadBalancerConfigurations": balancers,
        }))
    }
}

#[test]
fn what_the_providers_made_is_wired() {
    for world in [in_tree(), out_of_tree(), several()] {
        for service in world.kube().services() {
            world.is_wired(service.name());
            assert_eq!(world.pool_faults(service.name()), []);
        }
    }
}

#[test]
fn each_fault_gets_its_verdict() {
    let (old, new) = (in_tree, out_of_tree);
    let (rule, probe) = ("loadBalancingRules/{web}-TCP-80", "probes/{web}-TCP-80");
    let (pool, own_pool) = (
        "loadBalancers/demo/backendAddressPools/demo",
        "{namespace}-local",
    );
    let unassigned = json!([{"name": "demo"}, {"name": "lb-2"}]);
    let selective = json!([{"name": "demo", "serviceLabelSelector": {"matchLabels": {"team": "a"}}}, {"name": "lb-2"}]);
    let (link_service, ip) = (
        "privateLinkServices/link",
        "publicIPAddresses/demo-{tagged}",
    );
    let by_address = json!({"loadBalancerBackendPoolConfigurationType": "nodeIP"});
    verdicts! { Miswired:
        NoAddress, "wiring", "has no address" => old().addresses("web", &[]).faults("web");
        NoAddressOf(_), "wiring", "no IPv6 address" => new().addresses("both", &["203.0.113.3"]).faults("both");
        NoFrontend(_), "wiring", "address 203.0.113.3" => old().remove("frontendIPConfigurations/{web}").faults("web");
        WrongExposure { .. }, "wiring", "is public" => old().annotate("web", "azure-load-balancer-internal", "true").faults("web");
        WrongExposure { .. }, "wiring", "is internal" => new().annotate("linked", "azure-load-balancer-internal", "false").faults("linked");
        WrongAddress { .. }, "wiring", "not 203.0.113.9" => old().spec("web", json!({"loadBalancerIP": "203.0.113.9"})).faults("web");
        WrongAddress { .. }, "wiring", "not 2001:db8::9" => new().annotate("both", "azure-load-balancer-ipv6", "2001:db8::9").faults("both");
        WrongBalancer { .. }, "wiring", "only on lb-2" => several().annotate("web", "azure-load-balancer-configurations", "lb-2").faults("web");
        WrongBalancer { .. }, "wiring", "on load balancer lb-2" => several().balancers(json!([{"name": "demo"}])).annotate("local", "azure-load-balancer-configurations", "").faults("local");

        AnnotationIgnored { .. }, "wiring", "azure-pip-name asks for other, but ARM has mine" => old().annotate("web", "azure-pip-name", "other").faults("web");
        AnnotationIgnored { .. }, "wiring", "azure-pip-name asks" => new().annotate("both", "azure-pip-name", "other").faults("both");
        AnnotationIgnored { .. }, "wiring", "azure-pip-name-ipv6 asks" => new().annotate("both", "azure-pip-name-ipv6", "other").faults("both");
        AnnotationIgnored { .. }, "wiring", "azure-pip-name asks" => new().addresses("both", &["2001:db8:1::4"]).spec("both", json!({"ipFamilies": ["IPv6"]})).annotate("both", "azure-pip-name", "other").faults("both");
        AnnotationIgnored { .. }, "wiring", "label, but ARM has nothing" => old().set("publicIPAddresses/mine", json!({"dnsSettings": null})).faults("web");
        AnnotationIgnored { .. }, "wiring", "has node-subnet" => old().annotate("all-ports", "azure-load-balancer-internal-subnet", "other").faults("all-ports");
        AnnotationIgnored { .. }, "wiring", "floating-ip asks for true" => new().set("loadBalancingRules/{direct}-TCP-80", json!({"enableFloatingIP": true})).faults("direct");
        AnnotationIgnored { .. }, "wiring", "idle-timeout asks for 5" => old().set(rule, json!({"idleTimeoutInMinutes": 4})).faults("web");
        AnnotationIgnored { .. }, "wiring", "protocol asks for Http" => old().set(probe, json!({"protocol": "Tcp"})).faults("web");
        AnnotationIgnored { .. }, "wiring", "health-probe-request-path asks for" => old().set(probe, json!({"requestPath": "/"})).faults("web");
        AnnotationIgnored { .. }, "wiring", "probe-interval asks for 7" => new().set("probes/{tuned}-TCP-80", json!({"intervalInSeconds": 5})).faults("tuned");
        AnnotationIgnored { .. }, "wiring", "port_8081_health-probe_interval asks for 9" => new().set("probes/{tuned}-TCP-8081", json!({"intervalInSeconds": 7})).faults("tuned");
        AnnotationIgnored { .. }, "wiring", "num-of-probe asks for 3, but ARM has 2" => new().set("probes/{tuned}-TCP-80", json!({"probeThreshold": 2})).faults("tuned");
        AnnotationIgnored { .. }, "wiring", "port_80_health-probe_protocol asks" => old().port("web", json!({"appProtocol": "http"})).annotate("web", "port_80_health-probe_protocol", "Tcp").faults("web");
        AnnotationIgnored { .. }, "wiring", "disable-tcp-reset asks for true" => new().annotate("tagged", "azure-load-balancer-disable-tcp-reset", "true").faults("tagged");
        AnnotationIgnored { .. }, "wiring", "resource-group asks for other, but ARM has demo" => new().annotate("tagged", "azure-load-balancer-resource-group", "other").faults("tagged");
        AnnotationIgnored { .. }, "wiring", "prefix-id asks for /a, but ARM has nothing" => new().annotate("tagged", "azure-pip-prefix-id", "/a").faults("tagged");
        AnnotationIgnored { .. }, "wiring", "prefix-id-ipv6 asks" => new().annotate("both", "azure-pip-prefix-id-ipv6", "/a").faults("both");
        AnnotationIgnored { .. }, "wiring", "pls-name asks for other, but ARM has link" => new().annotate("linked", "azure-pls-name", "other").faults("linked");
        AnnotationIgnored { .. }, "wiring", "pls-resource-group asks" => new().annotate("linked", "azure-pls-resource-group", "other").faults("linked");
        AnnotationIgnored { .. }, "wiring", "proxy-protocol asks for true" => new().annotate("linked", "azure-pls-proxy-protocol", "true").faults("linked");
        AnnotationIgnored { .. }, "wiring", "count asks for 2, but ARM has 1" => new().annotate("linked", "azure-pls-ip-configuration-ip-address-count", "2").faults("linked");
        AnnotationIgnored { .. }, "wiring", "subnet asks for other, but ARM has node-subnet" => new().annotate("linked", "azure-pls-ip-configuration-subnet", "other").faults("linked");
        AnnotationIgnored { .. }, "wiring", "asks for 10.1.0.9, but ARM has 10.1.0.8" => new().annotate("linked", "azure-pls-ip-configuration-ip-address", "10.1.0.9").faults("linked");
        AnnotationIgnored { .. }, "wiring", "fqdns asks for a, but ARM has a b" => new().annotate("linked", "azure-pls-fqdns", "a").set(link_service, json!({"fqdns": ["a", "b"]})).faults("linked");
        AnnotationIgnored { .. }, "wiring", "visibility asks for *" => new().annotate("linked", "azure-pls-visibility", "*").faults("linked");
        AnnotationIgnored { .. }, "wiring", "auto-approval asks for a" => new().annotate("linked", "azure-pls-auto-approval", "a").faults("linked");
        NoPrivateLink(_), "wiring", "has none" => new().remove(link_service).faults("linked");
        NoPrivateLink(_), "wiring", "has none" => new().remove(link_service).annotate("linked", "azure-pls-resource-group", "DEMO").faults("linked");
        TagMissing { .. }, "wiring", "lacks the tag team=blue" => new().annotate("tagged", "azure-pip-tags", "team=blue").patch(ip, json!({"tags": {"team": "red"}})).faults("tagged");
        TagMissing { .. }, "wiring", "lacks the IP tag RoutingPreference=Internet" => new().annotate("tagged", "azure-pip-ip-tags", "RoutingPreference=Internet").faults("tagged");
        TagMissing { .. }, "wiring", "loadBalancers/demo-internal lacks the tag cost=1" => new().settings(json!({"tagsMap": {"cost": "1"}})).faults("linked");
        WrongGroup(..), "wiring", "in resource group demo, not in other" => new().settings(json!({"loadBalancerResourceGroup": "other"})).faults("tagged");
        WrongBalancer { .. }, "wiring", "only on lb-2" => several().balancers(selective).annotate("web", "azure-load-balancer-configurations", "").faults("web");
        AdditionalKeptOut(_), "wiring", "asks for 192.0.2.1" => new().annotate("tagged", "azure-additional-public-ips", "192.0.2.1").faults("tagged");

        NoRule { .. }, "wiring", "no rule for TCP port 80" => old().remove(rule).faults("web");
        NoRule { .. }, "wiring", "no rule for UDP port 53" => old().set("loadBalancingRules/{udp}-UDP-53", json!({"protocol": "Tcp"})).faults("udp");
        UnwantedRule { .. }, "wiring", "takes port 80" => new().annotate("tuned", "port_80_no_lb_rule", "true").faults("tuned");
        WrongHaPorts { .. }, "wiring", "is an HA-ports rule" => old().annotate("all-ports", "azure-load-balancer-enable-high-availability-ports", "false").faults("all-ports");
        WrongHaPorts { .. }, "wiring", "is not an HA-ports rule" => new().annotate("linked", "azure-load-balancer-enable-high-availability-ports", "true").faults("linked");
        WrongBackendPort { .. }, "wiring", "port 81 of the nodes, not to 80" => old().set(rule, json!({"backendPort": 81})).faults("web");
        WrongBackendPort { .. }, "wiring", "port 80 of the nodes" => new().set("loadBalancingRules/{direct}-TCP-80", json!({"backendPort": 80})).faults("direct");

        NoProbe(_), "wiring", "has no health probe" => old().remove(probe).faults("web");
        UnwantedProbe(_), "wiring", "wants none" => new().annotate("tuned", "port_80_no_probe_rule", "true").faults("tuned");
        WrongProbePort { .. }, "wiring", "port 10256, not the Service's nodePort" => old().set(probe, json!({"port": 10256})).faults("web");
        WrongProbePort { .. }, "wiring", "port 1, not the Service's nodePort" => old().settings(Value::Null).set(probe, json!({"port": 1})).faults("web");
        WrongProbePort { .. }, "wiring", "healthCheckNodePort" => old().set("probes/{local}-TCP-81", json!({"port": 10256})).faults("local");
        WrongProbePort { .. }, "wiring", "not the Service's nodePort" => linked_local().annotate("local", "azure-pls-proxy-protocol", "true").faults("local");
        WrongProbePort { .. }, "wiring", "the annotated port 10256" => new().annotate("tuned", "port_8081_health-probe_port", "10256").faults("tuned");
        WrongProbePort { .. }, "wiring", "the annotated port" => new().annotate("tuned", "port_8081_health-probe_port", "tcp-443").faults("tuned");
        NotTheSharedProbe { .. }, "wiring", "is Http :10256/, and the shared probe is Http :10256/healthz" => several().set(SHARED_PROBE, json!({"requestPath": "/"})).faults("web");
        NotTheSharedProbe { .. }, "wiring", "is Tcp :" => new().settings(json!({"clusterServiceLoadBalancerHealthProbeMode": "shared"})).faults("both");

        Unreachable { .. }, "unreachable, traced", "stop at the security group" => old().remove("{web}-TCP-80-Internet").faults("web");
        Unreachable { .. }, "unreachable, traced", "[2001:db8:1::4]:80" => new().remove("allow_IPv6_d39*77").faults("both");
        Unreachable { .. }, "unreachable, traced", "from 192.0.2.128" => old().remove("192.0.2.128_25").faults("ranged");
        Unreachable { .. }, "unreachable, traced", "stop at the pool" => new().set("loadBalancingRules/{tagged}-TCP-80", json!({"backendAddressPool": null})).faults("tagged");
        Unreachable { .. }, "unreachable, traced", "is empty" => several().pool_of(pool, &[]).faults("web");
        TagKeptOut { .. }, "wiring", "allows TCP from AzureCloud" => new().remove("allow_IPv4_802*cd").faults("tagged");
        StrangerLetIn(_), "exposed, traced", "outside the source ranges" => old().set("192.0.2.128_25", json!({"sourceAddressPrefix": "Internet"})).faults("ranged");
        StrangerLetIn(_), "exposed, traced", "in to 203.0.113.7:80" => new().set("allow_IPv4_802*cd", json!({"sourceAddressPrefix": "*"})).faults("tagged");
        StrangerLetIn(_), "exposed, traced", "in to 10.1.0.6:80" => new().remove("deny-all_IPv4").faults("guarded");
        SurplusSource { .. }, "surplus", "lets 192.0.2.64/26 in" => old().copy("192.0.2.128_25", "more").set("securityRules/more", json!({"sourceAddressPrefix": "192.0.2.64/26"})).faults("ranged");
        SurplusSource { .. }, "surplus", "lets Storage in" => new().copy("allow_IPv4_802*cd", "more").set("securityRules/more", json!({"sourceAddressPrefix": "Storage"})).faults("tagged");
        SurplusSource { .. }, "surplus", "lets Internet in" => new().copy("allow_IPv4_d39*77", "more").set("securityRules/more", json!({"sourceAddressPrefix": "0.0.0.0/0"})).faults("both");
        SurplusDenial(_), "surplus", "deny-all_IPv4 denies" => new().annotate("guarded", "azure-deny-all-except-load-balancer-source-ranges", "false").faults("guarded");
        IdleProbe(_), "surplus", "no rule uses loadBalancers/demo/probes/spare" => several().copy(SHARED_PROBE, "spare").faults("web");
        RuleNotShared(..), "wiring", "both 203.0.113.7 and 203.0.113.8" => unshared().faults("first");

        NodesMissing { .. }, "pool-membership", "IPv4 address of demo-mp-0000001" => old().leave_pools(NIC).faults("web");
        NodesMissing { .. }, "pool-membership", "IPv6 address of demo-mp-0000001" => new().leave_pools("virtualMachines/1/*ipConfigv6").pool_faults("both");
        NodesMissing { .. }, "pool-membership", "of demo-mp-0000001" => several().pool_of(pool, &["10.1.0.4"]).faults("web");
        NodesMissing { .. }, "pool-membership", "-local lacks" => several().pool_of(own_pool, &[]).pool_faults("local");
        NodesLinger { .. }, "pool-membership", "virtualMachines/1, whose Node is excluded or deleted" => old().label("Node/demo-mp-0000001", EXCLUDE).pool_faults("web");
        NodesLinger { .. }, "pool-membership", "virtualMachines/1, whose" => old().remove("Node/demo-mp-0000001").pool_faults("web");
        NodesLinger { .. }, "pool-membership", "holds 10.1.0.99," => several().pool_of(pool, &["10.1.0.4", "10.1.0.5", "10.1.0.99"]).pool_faults("web");
        NodesWithoutPods(..), "pool-membership", "which runs no pod" => several().pool_of(own_pool, &["10.1.0.4", "10.1.0.5"]).pool_faults("local");
        NodeTwice(..), "pool-membership", "10.1.0.5 is behind two" => several().rename("backendAddressPools/{namespace}-local", "demo").faults("web");
        AddressWithoutNetwork(..), "wiring", "10.1.0.4 without a virtual network" => several().set(pool, json!({"virtualNetwork": null})).faults("web");
        WrongPoolType(..), "wiring", "lists NICs" => new().settings(by_address).pool_faults("tagged");
        WrongPoolType(..), "wiring", "lists addresses" => several().settings(json!({"clusterServiceLoadBalancerHealthProbeMode": "shared"})).pool_faults("web");
        BalancerWithoutNodes(_), "blocked", "give no Node" => several().balancers(unassigned).pool_of(pool, &[]).faults("web");
    }
}

/// The Service with the policy Local asks for a private link service, and has one.
fn linked_local() -> World {
    let frontend = link("loadBalancers/demo/frontendIPConfigurations/{local}");
    let mut service = link("privateLinkServices/link");
    service["properties"] = json!({"provisioningState": "Succeeded", "loadBalancerFrontendIpConfigurations": [frontend]});
    (in_tree().add(service)).annotate("local", "azure-pls-create", "true")
}

/// The two Services that ask to share a rule have one each.
fn unshared() -> World {
    let only = |address| json!({"destinationAddressPrefixes": [address]});
    in_tree()
        .copy("shared-TCP-80-Internet", "other")
        .set("shared-TCP-80-Internet", only("203.0.113.7"))
        .set("securityRules/other", only("203.0.113.8"))
}

#[test]
fn what_is_not_looked_at_is_said() {
    let (protocol, path) = (format!("{PROBE}-protocol"), format!("{PROBE}-request-path"));
    let not_ready = json!({"status": {"conditions": []}});
    verdicts! { Unchecked:
        UnderSharedProbe(_), "unchecked", "request-path: it does not apply" => several().annotate("web", &path, "/x").gaps("web");
        UnderSharedProbe(_), "unchecked", "request-path" => several().settings(Value::Null).annotate("web", &path, "/x").gaps("web");
        UnderLocalPolicy(_), "unchecked", "protocol: with the policy Local" => in_tree().annotate("local", &protocol, "tcp").gaps("local");
        BesideAppProtocol(_), "unchecked", "appProtocol" => in_tree().port("web", json!({"appProtocol": "https"})).gaps("web");
        NoNodePort(_), "unchecked", "behind port 53" => in_tree().port("udp", json!({"nodePort": null})).set("loadBalancingRules/{udp}-UDP-53", json!({"enableFloatingIP": false})).set("{udp}-UDP-53-Internet", json!({"destinationAddressPrefix": "*"})).gaps("udp");
        Sctp(_), "unchecked", "port 53" => in_tree().port("udp", json!({"protocol": "SCTP"})).gaps("udp");
        StrangersWithin, "unchecked", "strangers" => out_of_tree().annotate("guarded", "azure-deny-all-except-load-balancer-source-ranges", "false").remove("deny-all_IPv4").gaps("guarded");
        NoNodes, "unchecked", "no Node" => in_tree().patch("Node/demo-mp-0000000", not_ready).label("Node/demo-mp-0000001", EXCLUDE).gaps("web");
        NoNodes, "unchecked", "no Node" => several().remove("Pod/").pool_of("{namespace}-local", &[]).gaps("local");
        UnknownAnnotation(_), "unchecked", "azure-brand-new: the checks" => in_tree().annotate("web", "azure-brand-new", "1").gaps("web");
        UnknownAnnotation(_), "unchecked", "port_80_brand-new" => in_tree().annotate("web", "port_80_brand-new", "1").gaps("web");
        OwnSecurityRules, "unchecked", "to the user" => in_tree().annotate("web", "azure-disable-load-balancer-nsg-rule", "true").remove("{web}-TCP-80-Internet").gaps("web");
        LinkElsewhere(_), "unchecked", "group other is not read" => out_of_tree().remove("privateLinkServices/link").annotate("linked", "azure-pls-resource-group", "other").gaps("linked");
        Placement(_), "unchecked", "Node demo-mp-0000001" => several().balancers(json!([{"name": "demo"}])).pool_of("loadBalancers/demo/backendAddressPools/demo", &["10.1.0.4"]).gaps("web");
    }
}

#[test]
fn what_the_documentation_allows_is_no_fault() {
    let (old, new) = (in_tree, out_of_tree);
    let earlier_field = json!({"numberOfProbes": 3, "probeThreshold": 1});
    (new().set("probes/{tuned}-TCP-80", earlier_field)).is_wired("tuned");
    (new().annotate("both", &format!("{PROBE}-request-path"), "/x")).is_wired("both");
    (new().port("both", json!({"appProtocol": "tcp"}))).is_wired("both");
    (new().annotate("both", "azure-pip-name", "demo-{both}")).is_wired("both");
    (new().annotate("both", "azure-dns-label-name", "")).is_wired("both");
    (new().spec("both", json!({"loadBalancerIP": "203.0.113.3"}))).is_wired("both");
    (old().annotate("all-ports", "port_80_no_probe_rule", "true")).is_wired("all-ports");
    linked_local().is_wired("local");
    (old().annotate("udp", "azure-load-balancer-tcp-idle-timeout", 9.to_string())).is_wired("udp");
    (new().annotate("both", "aws-load-balancer-type", "nlb")).is_wired("both");
    // A Service's tag replaces that of the settings, whatever their letter case.
    let tags = |value| json!({"tags": {"Team": value}});
    (new().settings(json!({"tags": "team=red"})))
        .annotate("tagged", "azure-pip-tags", " TEAM = blue")
        .patch("publicIPAddresses/demo-{tagged}", tags("blue"))
        .patch("loadBalancers/demo", tags("red"))
        .is_wired("tagged");
    // A Node whose machine is gone is the concern of the node specs.
    (old().leave_pools(NIC).remove("demo-mp-0/virtualMachines/1")).is_wired("web");
    // The control plane may be in a pool or not, whatever its labels.
    let joined = [link("loadBalancers/demo/backendAddressPools/demo")];
    let world = old().set(
        "pipConfig",
        json!({"loadBalancerBackendAddressPools": joined}),
    );
    let world = world.label("Node/demo-control-plane", EXCLUDE);
    assert_eq!(world.pool_faults("web"), []);
    // Nodes that belong to another load balancer.
    let elsewhere = json!([{"name": "demo"}, {"name": "lb-2", "primaryVMSet": "demo-mp-0"}]);
    let pool = "loadBalancers/demo/backendAddressPools/demo";
    (several().balancers(elsewhere).pool_of(pool, &["10.1.0.4"])).is_wired("web");
}

#[test]
fn only_services_that_are_alike_must_share_a_rule() {
    for world in [
        unshared().annotate("second", "azure-shared-securityrule", "false"),
        unshared().spec(
            "second",
            json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]}),
        ),
        unshared().port("second", json!({"port": 81})),
        unshared().set("securityRules/other", json!({"access": "Deny"})),
        unshared().set("securityRules/other", json!({"destinationPortRange": "81"})),
        unshared().remove("securityRules/other"),
        out_of_tree().annotate("both", "azure-shared-securityrule", "true"),
    ] {
        world.is_wired(
            world
                .kube()
                .services()
                .iter()
                .map(|it| it.name())
                .find(|name| ["first", "both"].contains(name))
                .unwrap(),
        );
    }
}

#[test]
fn a_selector_decides_which_balancer_may_take_a_service() {
    let wanted = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "team", "operator": operator, "values": values}]});
    for (selector, selects) in [
        (json!({"matchLabels": {"team": "a"}}), true),
        (json!({"matchLabels": {"team": "b"}}), false),
        (wanted("In", &["a"]), true),
        (wanted("In", &["b"]), false),
        (wanted("NotIn", &["a"]), false),
        (wanted("NotIn", &["b"]), true),
        (wanted("Exists", &[]), true),
        (wanted("DoesNotExist", &[]), false),
    ] {
        let first =
            json!({"name": "demo", "primaryVMSet": "demo-mp-0", "serviceLabelSelector": selector});
        let world = (several().balancers(json!([first, {"name": "lb-2"}])))
            .annotate("web", "azure-load-balancer-configurations", "")
            .patch(
                "Service/web",
                json!({"metadata": {"labels": {"team": "a"}}}),
            );
        assert_eq!(world.faults("web").is_empty(), selects, "{selector}");
    }
}
