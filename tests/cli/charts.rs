//! The add-ons of the built-in flavors. `rendered` puts them through Helm; these tests need no Helm.

mod helm;
mod rendered;
mod schema;

use std::collections::BTreeMap;
use std::fs;

use kubetrial::{JsonExt, Value, json};
use kubetrial_model::providers::{KUBERNETES_MINOR, PROVIDER_CHART, PROVIDER_CHART_MINORS};
use kubetrial_model::{template, yaml};
use libtest_mimic::Trial;

use crate::support::checkout;

const FLAVORS: [&str; 5] = [
    "vmss",
    "vmss-dual-stack",
    "vmss-ipv6",
    "windows-pool",
    "standalone-vms",
];
const WITH_WINDOWS: [&str; 2] = ["windows-pool", "standalone-vms"];
const CALICO: &str = "tigera-operator";
const PROVIDER: &str = "cloud-provider-azure";

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![
        nothing_holds_up_a_drain,
        charts_are_pinned_and_calico_avoids_docker_hub,
        pods_are_kept_from_the_wireserver_where_there_is_windows,
    ];
    tests.extend(rendered::tests());
    tests
}

/// A flavor's objects, for the cluster `demo`.
fn objects_of(flavor: &str, variables: &[(&str, &str)]) -> Vec<Value> {
    let required = [
        ("CLUSTER_NAME", "demo"),
        ("KUBERNETES_VERSION", "v1.35.1"),
        ("AZURE_LOCATION", "eastus"),
        ("AZURE_SUBSCRIPTION_ID", "subscription"),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_SSH_PUBLIC_KEY", "key"),
        ("AZURE_SSH_PUBLIC_KEY_B64", "a2V5"),
    ];
    let variables: BTreeMap<String, String> = (required.iter().chain(variables))
        .map(|(name, value)| ((*name).into(), (*value).into()))
        .collect();
    let file = checkout().join(format!("templates/cluster-template-{flavor}.yaml"));
    template::render(flavor, &fs::read_to_string(file).unwrap(), &variables, None).unwrap()
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let mut objects = objects.iter();
    let found = objects.find(|object| object.is("/kind", kind) && object.name() == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

fn chart<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let mut specs = objects.iter().map(|object| &object["spec"]);
    specs.find(|spec| spec.is("/chartName", name)).unwrap()
}

fn documents(text: &str) -> Vec<Value> {
    let documents = yaml::documents("text", text).unwrap().into_iter();
    documents.map(|document| document.value).collect()
}

/// Those of Calico's values that are the same for every cluster.
fn fixed_calico_values(objects: &[Value]) -> Value {
    let text = chart(objects, CALICO).text("/valuesTemplate").unwrap();
    let lines = text.lines().take_while(|line| line.trim() != "cni:");
    let lines = Vec::from_iter(lines.filter(|line| !line.contains("{{")));
    documents(&lines.join("\n")).remove(0)
}

/// What the flavor's ClusterResourceSet applies.
fn windows_objects(objects: &[Value]) -> Vec<Value> {
    let files = find(objects, "ConfigMap", "demo-windows-networking")["data"].as_object();
    let files = files.unwrap().values();
    files
        .flat_map(|text| documents(text.as_str().unwrap()))
        .collect()
}

/// Whether a pod may be scheduled on a Node that has the `NoSchedule` taint `key`.
fn tolerates(pod: &Value, key: &str) -> bool {
    pod.items("/tolerations").iter().any(|toleration| {
        let fits = |field, value| toleration.text(field).is_none_or(|given| given == value);
        fits("/key", key) && fits("/effect", "NoSchedule")
    })
}

#[track_caller]
fn assert_starts_first_and_leaves_when_drained(pod: &Value) {
    for taint in [
        "node-role.kubernetes.io/control-plane",
        "node.kubernetes.io/not-ready",
        "node.cloudprovider.kubernetes.io/uninitialized",
    ] {
        assert!(tolerates(pod, taint), "{taint} keeps off {pod}");
    }
    assert!(!tolerates(pod, "node.kubernetes.io/unschedulable"), "{pod}");
}

fn nothing_holds_up_a_drain() {
    for flavor in FLAVORS {
        let objects = objects_of(flavor, &[]);
        let values = fixed_calico_values(&objects);
        assert_starts_first_and_leaves_when_drained(&values);
        let typha = &values["installation"]["typhaDeployment"]["spec"]["template"]["spec"];
        assert_starts_first_and_leaves_when_drained(typha);
        for object in &objects {
            let machine = match object.text("/kind").unwrap() {
                "KubeadmControlPlane" => &object["spec"]["machineTemplate"],
                "MachinePool" | "MachineDeployment" => &object["spec"]["template"]["spec"],
                _ => continue,
            };
            assert_eq!(machine["nodeDrainTimeout"], "5m", "{}", object.name());
        }
    }
}

fn charts_are_pinned_and_calico_avoids_docker_hub() {
    assert!(PROVIDER_CHART_MINORS.contains(&KUBERNETES_MINOR));
    for flavor in FLAVORS {
        let objects = objects_of(flavor, &[]);
        assert_eq!(chart(&objects, PROVIDER)["version"], PROVIDER_CHART);
        assert_eq!(chart(&objects, CALICO)["version"], "v3.29.4");
        for (given, registry) in [("", "quay.io"), ("mine.example.com", "mine.example.com")] {
            let values = fixed_calico_values(&objects_of(flavor, &[("CALICO_REGISTRY", given)]));
            assert_eq!(values["installation"]["registry"], registry);
            assert_eq!(values["tigeraOperator"]["registry"], registry);
        }
    }
}

fn pods_are_kept_from_the_wireserver_where_there_is_windows() {
    for flavor in WITH_WINDOWS {
        let objects = windows_objects(&objects_of(flavor, &[]));
        // Calico takes a policy's tier from its name, and NetworkPolicies are in the tier of order 1,000,000.
        let policy = &find(&objects, "GlobalNetworkPolicy", "kubetrial.wireserver")["spec"];
        let tier = find(&objects, "Tier", policy.text("/tier").unwrap());
        assert_eq!(tier.name(), "kubetrial");
        assert!(tier.number("/spec/order").unwrap() < 1_000_000);
        assert_eq!(policy["selector"], "all()");
        assert_eq!(policy["types"], json!(["Egress"]));
        // Port 53 of that address is Azure's DNS, and must stay open.
        let wireserver = json!({"nets": ["168.63.129.16/32"], "ports": [80, 32526]});
        let deny = json!({"action": "Deny", "protocol": "TCP", "destination": wireserver});
        assert_eq!(policy["egress"], json!([deny, {"action": "Pass"}]));
    }
}
