//! `--controllers`: on a folder whose one controller is this test program, and on the real ones.

pub mod impostor;
mod real;
mod specs;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial::{JsonExt, Value, json};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::{Lab, children_of, kube_get, kube_send, kubetrial, only_if, wait_for};

const CAPZ: &str = "capz-controller-manager";
const POD: &str = "/api/v1/namespaces/capz-system/pods/capz-controller-manager-lab-0";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let mut tests = tests![
        a_folder_that_lacks_something_is_told_what,
        flags_that_contradict_are_refused,
    ];
    let unshare = std::process::Command::new("unshare")
        .args(["-rn", "true"])
        .output();
    tests.extend(only_if(
        unshare.is_ok_and(|output| output.status.success()),
        tests![a_controller_runs_from_its_components_file_behind_the_lab],
    ));
    tests.extend(real::tests());
    tests.extend(specs::tests());
    tests
}

/// A folder for `--controllers`, saved as on Windows, with the definition of the operator apart.
fn folder() -> TempDir {
    let folder = tempfile::Builder::new()
        .prefix("my controllers")
        .tempdir()
        .unwrap();
    let components = include_str!("controllers/components.yaml").replace('\n', "\r\n");
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("components.yaml", &format!("\u{feff}{components}"));
    write("metadata.yaml", "kind: Metadata\nreleaseSeries: []\n");
    write(
        "core.yaml",
        &definition("cluster.x-k8s.io", "Cluster", "clusters"),
    );
    let others = [
        definition(
            "bootstrap.cluster.x-k8s.io",
            "KubeadmConfig",
            "kubeadmconfigs",
        ),
        definition(
            "controlplane.cluster.x-k8s.io",
            "KubeadmControlPlane",
            "kubeadmcontrolplanes",
        ),
        definition(INFRASTRUCTURE, "AzureCluster", "azureclusters"),
        definition(
            INFRASTRUCTURE,
            "AzureClusterIdentity",
            "azureclusteridentities",
        ),
    ];
    write(
        "machines.yaml",
        &definition(
            INFRASTRUCTURE,
            "AzureMachineTemplate",
            "azuremachinetemplates",
        ),
    );
    write("others.yml", &others.join("\n---\n"));
    fs::create_dir(folder.path().join("crds")).unwrap();
    for (kind, plural) in [("NatGateway", "natgateways"), ("RouteTable", "routetables")] {
        let text = definition("network.azure.com", kind, plural);
        write(&format!("crds/crd_{plural}.network.azure.com.yaml"), &text);
    }
    symlink(std::env::current_exe().unwrap(), folder.path().join(CAPZ)).unwrap();
    folder
}

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn definition(group: &str, kind: &str, plural: &str) -> String {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    });
    definition.to_string()
}

fn a_folder_that_lacks_something_is_told_what() {
    let refusal = |spoil: &dyn Fn(&Path), words: &str| {
        let folder = folder();
        spoil(folder.path());
        let call = kubetrial("run --exact vmss::lb::external --controllers").arg(folder.path());
        call.run().exits(2).says(words);
    };
    let without =
        |name: &'static str| move |folder: &Path| fs::remove_file(folder.join(name)).unwrap();
    refusal(
        &without(CAPZ),
        "the Deployment capz-controller-manager needs the executable",
    );
    refusal(
        &without("core.yaml"),
        "defines Cluster; add the core-components.yaml",
    );
    refusal(
        &without("crds/crd_natgateways.network.azure.com.yaml"),
        "needs the definition of network.azure.com/natgateway; copy the folder /crds",
    );
    let twice = |folder: &Path| {
        drop(fs::copy(
            folder.join("components.yaml"),
            folder.join("old.yaml"),
        ))
    };
    refusal(
        &twice,
        "old.yaml have the Deployment capz-controller-manager; keep one",
    );
    let broken = |folder: &Path| fs::write(folder.join("core.yaml"), "a: b\nc: [\n").unwrap();
    refusal(&broken, "core.yaml:");
}

fn flags_that_contradict_are_refused() {
    let folder = folder();
    let folder = shell_words::quote(folder.path().to_str().unwrap());
    for (flags, words) in [
        ("--controllers reel", "takes `standin`, `real` or a folder"),
        (
            "--controllers standin --capz mine",
            "cannot go with --controllers standin",
        ),
        (
            "--controllers real --target azure",
            "--controllers works only in the lab",
        ),
        (
            "--controllers real --fault vmss-no-ipv6",
            "give --capz a build that has it",
        ),
        (
            &format!("--controllers {folder} --kubernetes-version 1.21.2"),
            "older than 1.22",
        ),
    ] {
        kubetrial(&format!("run {flags}"))
            .run()
            .exits(2)
            .says(words);
    }
}

fn a_controller_runs_from_its_components_file_behind_the_lab() {
    let folder = folder();
    let lab = Lab::up(&format!("--controllers '{}'", folder.path().display()));
    let kubeconfig = &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"];

    let seen = kube_get(kubeconfig, &format!("{POD}/log"));
    assert_eq!(seen["interfaces"], json!(["lo"]));
    assert_ne!(
        seen["network"],
        fs::read_link("/proc/self/ns/net")
            .unwrap()
            .to_str()
            .unwrap()
    );
    assert_eq!(seen["azure"], 401, "the emulator answers in Azure's name");
    assert_eq!(seen["setting"], "from its Secret");
    let args = seen.texts("/args");
    assert_eq!(
        args[..2],
        [
            "--leader-elect",
            "--feature-gates=Topology=true,Other=false"
        ]
    );
    assert!(args.contains(&"--leader-elect=false"), "{args:?}");
    assert!(
        !args.iter().any(|arg| arg.contains("debouncing")),
        "it has no such flag"
    );

    let operator = kube_get(kubeconfig, "/apis/network.azure.com/v1beta1");
    let kinds: Vec<&str> = operator
        .items("/resources")
        .iter()
        .map(JsonExt::name)
        .collect();
    assert_eq!(kinds, ["natgateways"]);

    let refusal = |group: &str, kind: &str, plural: &str, spec: Value| {
        let api_version = format!("{group}/v1beta1");
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "one"}, "spec": spec});
        let path = format!("/apis/{api_version}/namespaces/default/{plural}");
        kube_send("POST", kubeconfig, &path, &object).unwrap_err()
    };
    let by_its_webhook = || refusal(INFRASTRUCTURE, "AzureCluster", "azureclusters", json!({}));
    assert!(by_its_webhook().contains(impostor::REFUSAL));
    let managed = json!({"type": "UserAssignedMSI"});
    let message = refusal(
        INFRASTRUCTURE,
        "AzureClusterIdentity",
        "azureclusteridentities",
        managed,
    );
    assert!(
        message.contains("the lab signs in only service principals"),
        "{message}"
    );
    let k0s = json!({"controlPlaneRef": {"kind": "K0sControlPlane"}});
    let message = refusal("cluster.x-k8s.io", "Cluster", "clusters", k0s);
    assert!(
        message.contains("the lab boots only kubeadm machines"),
        "{message}"
    );

    let value = BASE64_STANDARD.encode("clusters:\n- cluster: {server: 'https://one.invalid'}\n");
    let secret = json!({"metadata": {"name": "one-kubeconfig"}, "data": {"value": value}});
    let stored = kube_send(
        "POST",
        kubeconfig,
        "/api/v1/namespaces/default/secrets",
        &secret,
    )
    .unwrap();
    let stored = BASE64_STANDARD
        .decode(stored.text("/data/value").unwrap())
        .unwrap();
    let stored = String::from_utf8(stored).unwrap();
    assert!(
        stored.contains(&lab.exports["KUBETRIAL_HTTP_PROXY"]),
        "{stored}"
    );

    let identity =
        "/resourceGroups/ci/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes";
    let id = format!(
        "azure:///subscriptions/{}{identity}",
        lab.exports["AZURE_SUBSCRIPTION_ID"]
    );
    let spec = json!({"template": {"spec": {"userAssignedIdentities": [{"providerID": id}]}}});
    let template = json!({"apiVersion": format!("{INFRASTRUCTURE}/v1beta1"), "kind": "AzureMachineTemplate", "metadata": {"name": "one"}, "spec": spec});
    let templates =
        format!("/apis/{INFRASTRUCTURE}/v1beta1/namespaces/default/azuremachinetemplates");
    for (query, status) in [("?dryRun=All", 404), ("", 200)] {
        kube_send(
            "POST",
            kubeconfig,
            &format!("{templates}{query}"),
            &template,
        )
        .unwrap();
        assert_eq!(
            lab.arm("GET", &format!("{identity}?api-version=2023-01-31"), None)
                .0,
            status
        );
    }

    let configs = "/apis/bootstrap.cluster.x-k8s.io/v1beta1/namespaces/default/kubeadmconfigs";
    let waiting = json!({"apiVersion": "bootstrap.cluster.x-k8s.io/v1beta1", "kind": "KubeadmConfig", "metadata": {"name": "one"}});
    kube_send("POST", kubeconfig, configs, &waiting).unwrap();
    wait_for("a configuration without data to be nudged", || {
        let config = kube_get(kubeconfig, &format!("{configs}/one"));
        config
            .text("/metadata/annotations/kubetrial.io~1nudged")
            .map(drop)
    });

    let children = children_of(lab.process().id());
    let (pid, _) = children
        .iter()
        .find(|(_, program)| program.ends_with(CAPZ))
        .unwrap();
    kill_process(Pid::from_raw(*pid as i32).unwrap(), Signal::KILL).unwrap();
    wait_for("the controller to be restarted", || {
        let restarts = kube_get(kubeconfig, POD).number("/status/containerStatuses/0/restartCount");
        (restarts == Some(1) && by_its_webhook().contains(impostor::REFUSAL)).then_some(())
    });
}
