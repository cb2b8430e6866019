//! What provisioning waits for, and what ends its waits.

use std::fs;

use kubetrial::{JsonExt, json};
use libtest_mimic::Trial;
use tokio::runtime::Runtime;

use crate::support::{Lab, files_in, kube_client, kube_get, kubetrial, wait_for};

const TEMPLATE: &str = include_str!("templates/identity-ref-namespace.yaml");
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub fn tests() -> Vec<Trial> {
    tests![
        schemas_and_the_operators_conditions_are_heeded,
        an_autoscaled_instance_that_cannot_join_is_removed,
    ]
}

/// A deprecated ResourceGroup of Azure Service Operator, whose status a template can set.
fn define_resource_groups(lab: &Lab) {
    let policy = json!({"type": "string", "enum": ["Oldest"]});
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": {"diskSizeGB": {"type": "integer"}, "deletePolicy": policy}},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let name = "resourcegroups.resources.azure.com";
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {
            "group": "resources.azure.com", "scope": "Namespaced",
            "names": {"kind": "ResourceGroup", "plural": "resourcegroups"},
            "versions": [{"name": "v1", "served": true, "storage": true, "deprecated": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let kubeconfig = &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"];
    let request = http::Request::post(DEFINITIONS).header("content-type", "application/json");
    let request = request.body(definition.to_string().into_bytes()).unwrap();
    let create = async { kube_client(kubeconfig).await.request_text(request).await };
    Runtime::new().unwrap().block_on(create).unwrap();
    wait_for("the definition to be served", || {
        let groups = kube_get(kubeconfig, "/apis");
        let mut groups = groups.items("/groups").iter();
        groups
            .any(|group| group.name() == "resources.azure.com")
            .then_some(())
    });
}

fn schemas_and_the_operators_conditions_are_heeded() {
    let lab = Lab::up("");
    define_resource_groups(&lab);
    let with_group = |fields: &str| {
        let group =
            "apiVersion: resources.azure.com/v1\nkind: ResourceGroup\nmetadata: {name: group}";
        kubetrial("run --target azure --template t.yaml --exact t::lb::external")
            .file("t.yaml", format!("{TEMPLATE}---\n{group}\n{fields}\n"))
            .against(&lab)
    };

    // With this patience, a client that took the refusal for a passing error would never end.
    for (fields, named) in [
        (
            "spec: {diskSizeGb: 1}",
            ".spec.diskSizeGb: field not declared in schema",
        ),
        (
            "spec: {deletePolicy: Oldst}",
            r#"spec.deletePolicy: Unsupported value: "Oldst""#,
        ),
    ] {
        let ran = with_group(fields)
            .env("KUBETRIAL_WAIT_API", "1h")
            .run()
            .exits(101)
            .says(named);
        let files = files_in(&ran.artifacts());
        assert!(
            !files
                .iter()
                .any(|file| file.parent().unwrap().ends_with("Cluster")),
            "it was applied"
        );
    }

    let refused = "status: {conditions: [{type: Ready, status: 'False', severity: Warning, reason: RequestDisallowedByPolicy, message: a tag is missing}]}";
    let ran = with_group(refused)
        .env("KUBETRIAL_WAIT_GRACE", "100ms")
        .run();
    let ran = ran
        .exits(101)
        .says("keeps coming: ResourceGroup group is not Ready (RequestDisallowedByPolicy): a tag is missing");
    let notices = ran.results()["notices"].to_string();
    assert_eq!(
        notices
            .matches("resources.azure.com/v1 ResourceGroup is deprecated")
            .count(),
        1,
        "{notices}"
    );
    assert!(
        files_in(&ran.artifacts())
            .iter()
            .any(|file| file.ends_with("ResourceGroup/group.yaml"))
    );
    assert_eq!(ran.results()["clusters"][0]["end"], "deleted");
    assert_eq!(lab.groups(), [""; 0]);
}

/// Bootstrap data that does not work stands for a join token that has expired.
fn an_autoscaled_instance_that_cannot_join_is_removed() {
    let spec = "
version: 1
name: pools::stale
steps:
  - change-resource:
      id: ${cluster.scale-set}
      patch: {properties: {virtualMachineProfile: {osProfile: {customData: c3RhbGU=}}}}
  - scale: {by: 1, via: autoscaler}
";
    let ran = kubetrial("run --flavor vmss --spec stale.yaml")
        .file("stale.yaml", spec)
        .run()
        .exits(0);
    let events = fs::read_to_string(ran.artifacts().join("events.jsonl")).unwrap();
    assert_eq!(events.matches("which has no Node").count(), 1, "{events}");
}
