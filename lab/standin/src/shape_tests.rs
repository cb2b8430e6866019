//! The names and shapes that cloud providers and specs rely on, from spec to ARM body.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::Fault;
use crate::arm::Credentials;
use crate::bootstrap::{Bootstrap, Step};
use crate::cloud_config::azure_json;
use crate::compute::Blueprint;
use crate::json::Json;
use crate::network::layout::{Layout, Resource};
use crate::network::spec::{ClusterSpec, Role};
use crate::pki::Authority;

fn layout(network: Value) -> Layout {
    let spec = json!({
        "subscriptionID": "s",
        "location": "eastus",
        "additionalTags": {"jobName": "nightly"},
        "networkSpec": network,
    });
    let spec = ClusterSpec::defaulted("c", &spec).unwrap();
    Layout {
        cluster: "c".into(),
        spec,
        api_port: 6443,
    }
}

fn dual_stack() -> Layout {
    layout(json!({
        "vnet": {"cidrBlocks": ["10.0.0.0/8", "fd00:1::/56"]},
        "subnets": [{"role": "node", "cidrBlocks": ["10.1.0.0/16", "fd00:1::/64"]}],
    }))
}

fn blueprint<'a>(layout: &'a Layout, machine: &'a Value, role: Role) -> Blueprint<'a> {
    Blueprint {
        layout,
        machine,
        role,
        image: &Value::Null,
        accelerated: false,
        custom_data: "",
        zones: vec![],
    }
}

fn last(id: &str) -> &str {
    id.rsplit('/').next().unwrap()
}

/// Everything that the network consists of but its subnets, sorted.
fn network_names(layout: &Layout) -> Vec<String> {
    let balancers = layout
        .spec
        .network
        .load_balancers()
        .map(|spec| layout.load_balancer(spec));
    let steps = layout.vnet_steps().into_iter().take(2).flatten();
    let resources = steps.chain(layout.balancer_addresses()).chain(balancers);
    let mut names: Vec<_> = resources
        .map(|resource| last(&resource.id).to_owned())
        .collect();
    names.sort();
    names
}

/// Each ipConfiguration's name, followed by its backend pools.
fn memberships(nic: &Value) -> Vec<Vec<&str>> {
    let configurations = nic.items("/properties/ipConfigurations").iter();
    configurations
        .map(|configuration| {
            let pools = configuration
                .items("/properties/loadBalancerBackendAddressPools")
                .iter();
            let pools = pools.map(|pool| last(pool.text_or_empty("/id")));
            [configuration.name()].into_iter().chain(pools).collect()
        })
        .collect()
}

fn model_nic(scale_set: &Resource) -> &Value {
    let profile = scale_set.body.at("/properties/virtualMachineProfile");
    profile.at("/networkProfile/networkInterfaceConfigurations/0")
}

#[test]
fn an_ipv4_network_leaves_through_a_nat_gateway() {
    let expected = "c-controlplane-nsg c-node-natgw c-node-nsg c-node-routetable c-public-lb \
                    c-vnet pip-c-apiserver pip-c-node-natgw";
    assert_eq!(network_names(&layout(Value::Null)).join(" "), expected);
    let declared = layout(json!({"subnets": [{"name": "nodes", "role": "node"}]}));
    assert!(network_names(&declared).contains(&"pip-c-node-natgw-1".to_owned()));
}

#[test]
fn an_ipv6_network_leaves_through_a_load_balancer_named_after_the_cluster() {
    let expected = "c c-controlplane-nsg c-node-nsg c-node-routetable c-public-lb c-vnet \
                    pip-c-apiserver pip-c-node-outbound";
    assert_eq!(network_names(&dual_stack()).join(" "), expected);
}

#[test]
fn a_private_api_server_has_no_public_address() {
    let layout = layout(json!({"apiServerLB": {"type": "Internal"}}));
    let Resource { id, body } = layout.load_balancer(&layout.spec.network.api_server_lb);
    let frontend = body.at("/properties/frontendIPConfigurations/0/properties");
    assert_eq!(last(&id), "c-internal-lb");
    assert_eq!(frontend["privateIPAddress"], "10.0.0.100");
    assert_eq!(
        last(frontend.text_or_empty("/subnet/id")),
        "c-controlplane-subnet"
    );
    assert!(layout.balancer_addresses().is_empty());
}

#[test]
fn resources_carry_the_owner_and_the_additional_tags() {
    let group = layout(Value::Null).group("c").body;
    let expected = json!({
        "jobName": "nightly",
        "sigs.k8s.io_cluster-api-provider-azure_cluster_c": "owned",
        "sigs.k8s.io_cluster-api-provider-azure_role": "common",
        "Name": "c",
    });
    assert_eq!(group["tags"], expected);
}

#[test]
fn defaulting_keeps_the_fields_that_it_does_not_read() {
    let layout = layout(json!({"subnets": [{"role": "node", "serviceEndpoints": ["kept"]}]}));
    let written = json!(layout.spec);
    assert_eq!(
        written.text_or_empty("/networkSpec/subnets/0/serviceEndpoints/0"),
        "kept"
    );
}

#[test]
fn a_vm_joins_the_outbound_pool_only_without_a_nat_gateway() {
    let nic = |layout: &Layout, role| {
        blueprint(layout, &Value::Null, role)
            .virtual_machine("vm", 0)
            .nic
            .body
    };
    let both = layout(json!({"nodeOutboundLB": {"frontendIPsCount": 1}}));
    assert_eq!(memberships(&nic(&both, Role::Node)), [["pipConfig"]]);
    assert_eq!(
        memberships(&nic(&both, Role::ControlPlane)),
        [["pipConfig", "c-public-lb-backendPool"]]
    );
    assert_eq!(
        memberships(&nic(&dual_stack(), Role::Node)),
        [
            vec!["pipConfig", "c-outboundBackendPool"],
            vec!["ipConfigv6"]
        ]
    );
}

#[test]
fn a_scale_set_has_ipv6_unless_the_fault_takes_it() {
    let layout = dual_stack();
    let scale_set = |faults| blueprint(&layout, &Value::Null, Role::Node).scale_set("p", 2, faults);
    let ipv4 = vec!["ipConfig0", "c-outboundBackendPool"];
    assert_eq!(
        memberships(model_nic(&scale_set(&[]))),
        [ipv4.clone(), vec!["ipConfigv6"]]
    );
    assert_eq!(
        memberships(model_nic(&scale_set(&[Fault::VmssNoIpv6]))),
        [ipv4]
    );
}

#[test]
fn only_the_fault_overprovisions_and_only_windows() {
    let layout = layout(Value::Null);
    for (os, faults, expected) in [
        ("Windows", &[][..], false),
        ("Linux", &[Fault::VmssOverprovision], false),
        ("Windows", &[Fault::VmssOverprovision], true),
    ] {
        let machine = json!({"osDisk": {"osType": os}});
        let body = blueprint(&layout, &machine, Role::Node)
            .scale_set("p", 2, faults)
            .body;
        assert_eq!(
            body["properties"]["overprovision"], expected,
            "{os} {faults:?}"
        );
    }
}

#[test]
fn the_bootstrap_extension_comes_only_when_asked_for() {
    let layout = layout(Value::Null);
    for (machine, expected) in [
        (json!({}), 0),
        (json!({"disableVMBootstrapExtension": true}), 0),
        (json!({"disableVMBootstrapExtension": false}), 1),
    ] {
        let blueprint = blueprint(&layout, &machine, Role::Node);
        let model = blueprint.scale_set("p", 1, &[]).body;
        let in_model = model.items("/properties/virtualMachineProfile/extensionProfile/extensions");
        let on_vm = blueprint.virtual_machine("vm", 0).extensions;
        assert_eq!([in_model.len(), on_vm.len()], [expected; 2], "{machine}");
    }
}

#[test]
fn the_api_server_has_a_computed_name_unless_it_is_given_one() {
    let host = layout(Value::Null).api_host();
    assert!(
        host.starts_with("c-") && host.ends_with(".eastus.cloudapp.azure.com"),
        "{host}"
    );
    let address = json!({"name": "ip", "dnsName": "own.eastus.cloudapp.azure.com"});
    let named =
        layout(json!({"apiServerLB": {"frontendIPs": [{"name": "f", "publicIP": address}]}}));
    assert_eq!(named.api_host(), address["dnsName"]);
    let settings = &named.balancer_addresses()[0].body["properties"]["dnsSettings"];
    assert_eq!(settings["domainNameLabel"], "own");
}

#[test]
fn azure_json_holds_the_secret_only_for_machines_without_an_identity() {
    let principal = Credentials {
        tenant: "t".into(),
        client_id: "id".into(),
        secret: "secret".into(),
        is_service_principal: true,
    };
    let mut spec = dual_stack().spec;
    spec.cloud_provider_config_overrides = json!({
        "rateLimits": [{"name": "routeRateLimit", "config": {"cloudProviderRateLimitQPS": "1500m"}}],
        "backOffs": {"cloudProviderBackoff": true},
    });
    let plain = azure_json(&spec, &principal, &Value::Null);
    assert_eq!(plain["aadClientSecret"], "secret");
    assert_eq!(plain["loadBalancerName"], "c");
    assert_eq!(plain["subnetName"], "c-node-subnet-1");
    assert_eq!(plain["routeRateLimit"]["cloudProviderRateLimitQPS"], 1.5);
    assert_eq!(plain["cloudProviderBackoff"], true);

    let managed = azure_json(&spec, &principal, &json!({"identity": "SystemAssigned"}));
    assert_eq!(managed.get("aadClientSecret"), None);
    assert_eq!(managed["useManagedIdentityExtension"], true);
}

#[test]
fn workers_get_the_endpoint_but_not_the_authority() {
    let network = json!({"pods": {"cidrBlocks": ["192.168.0.0/16", "fd00:2::/58"]}});
    let bootstrap = Bootstrap {
        cluster: json!({"metadata": {"name": "c"}, "spec": {"clusterNetwork": network}}).into(),
        endpoint: "c.invalid:6443".into(),
        authority: Authority::generate().unwrap(),
    };
    let config = json!({"joinConfiguration": {"controlPlane": {"localAPIEndpoint": {}}}});
    let files = |step| {
        let text = bootstrap
            .custom_data(step, &config, "v1.29.4", vec![])
            .unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()["write_files"].take()
    };

    let first = files(Step::Init);
    assert_eq!(first[1]["content"], bootstrap.authority.key());
    let kubeadm: Vec<Value> =
        serde_saphyr::from_multiple(first.text_or_empty("/2/content")).unwrap();
    assert_eq!(
        kubeadm[0]["networking"],
        json!({"podSubnet": "192.168.0.0/16,fd00:2::/58"})
    );
    assert_eq!(kubeadm[1]["kind"], "InitConfiguration");

    let worker = files(Step::JoinWorker);
    assert_eq!(worker.items("").len(), 1);
    let join: Value = serde_saphyr::from_str(worker.text_or_empty("/0/content")).unwrap();
    assert_eq!(
        join.text_or_empty("/discovery/bootstrapToken/apiServerEndpoint"),
        "c.invalid:6443"
    );
    assert_eq!(join.get("controlPlane"), None);
}
