//! A run without a management cluster. Scripts take the places of kind, clusterctl and Docker.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use tempfile::TempDir;

use super::{records, vmss_with};
use crate::support::{Call, Lab, kubetrial};

/// Notes its call. As kind it hands out the lab's kubeconfig, and as clusterctl it copies the repository.
const PROGRAM: &str = r#"#!/bin/sh
here=${0%/*} name=${0##*/} PATH=/usr/bin:/bin
echo "$name $*" >>"$here/calls"
[ "$(cut -d' ' -f5 /proc/$$/stat)" = $$ ] || { echo "not in a process group of its own" >&2; exit 1; }
after() { flag=$1; shift; while [ "$1" != "$flag" ]; do shift; done; echo "$2"; }
case "$name $1" in
  "kind create") cp "$LAB_KUBECONFIG" "$(after --kubeconfig "$@")" ;;
  "clusterctl init") cp -r "$(dirname "$(after --config "$@")")" "$here/"; echo "gates $EXP_MACHINE_POOL $EXP_EDGEZONE ilb=$EXP_APISERVER_ILB skip=$EXP_SKIP_MACHINE_POOL_MODEL_RECONCILIATION." ;;
  "clusterctl version") [ "$CLUSTERCTL_DISABLE_VERSIONCHECK" = true ] && echo "${CLUSTERCTL_RELEASE:-v1.13.4}" ;;
  "docker info") [ -z "$DOCKER_IS_DOWN" ] || { echo "Cannot connect to the Docker daemon" >&2; exit 1; } ;;
  "kubectl kustomize") echo "args: [--v=0] # of $2" ;;
  "docker image") [ "$3" = capz:dev ] ;;
  "docker pull") echo "no such image" >&2; exit 1 ;;
esac
"#;

const CONFIG: &str = r#"
managementClusterName: mine
images: [{name: "capz:dev"}, {name: "${OTHER_IMAGE:=absent:1}", loadBehavior: "${OTHER:=tryLoad}"}]
providers:
  - name: cluster-api
    type: CoreProvider
    versions:
      - {name: v1.10.0, type: url, value: core.yaml, contract: v1beta2}
      - {name: v1.9.0, type: url, value: absent.yaml}
  - name: azure
    type: InfrastructureProvider
    versions:
      - name: v1.27.99
        value: source
        files: [{sourcePath: mine.yaml, targetName: metadata.yaml}]
        replacements: [{old: "--v=\\d", new: --v=2}]
variables: {EXP_EDGEZONE: "false", KUBETRIAL_ANY_IMAGES: "true", WORKER_MACHINE_COUNT: "1"}
"#;

pub fn tests() -> Vec<Trial> {
    tests![
        a_kind_cluster_is_made_first_and_removed_last,
        what_would_spoil_the_kind_cluster_is_found_first
    ]
}

fn programs(names: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for path in names.iter().map(|name| folder.path().join(name)) {
        fs::write(&path, PROGRAM).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

fn call(line: &str, lab: &Lab, programs: &TempDir) -> Call {
    let call = kubetrial(line).against(lab).env("PATH", programs.path());
    let call = call
        .file("config.yaml", CONFIG)
        .file("core.yaml", "core")
        .file("mine.yaml", "my metadata");
    call.env(
        "LAB_KUBECONFIG",
        &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"],
    )
    .env("KUBETRIAL_MANAGEMENT_KUBECONFIG", "")
}

fn a_kind_cluster_is_made_first_and_removed_last() {
    let lab = Lab::up("");
    let line = "run --target azure --config config.yaml --exact vmss::nodes::provider_ids";
    let ran = call(line, &lab, &programs(&["docker"])).run().exits(2);
    let ran = ran
        .says("kind is not on PATH; to install it")
        .says("clusterctl is not")
        .says("kustomize or kubectl is not");
    assert!(!ran.artifacts().exists());

    let programs = programs(&["kind", "clusterctl", "docker", "kubectl"]);
    let read = |file: &str| fs::read_to_string(programs.path().join(file)).unwrap();
    let verbs = || {
        let calls = read("calls");
        fs::remove_file(programs.path().join("calls")).unwrap();
        let verbs = calls
            .lines()
            .map(|call| Vec::from_iter(call.split(' ').take(2)).join(" "));
        Vec::from_iter(verbs).join(", ")
    };
    let start = "docker info, kind version, clusterctl version, kubectl kustomize, kind create, docker image, docker save, kind load, docker image, docker pull";
    call(line, &lab, &programs)
        .env("OTHER", "mustLoad")
        .run()
        .exits(101)
        .says("cannot load image absent:1");
    assert_eq!(
        (verbs(), records(&lab)),
        (format!("{start}, kind delete"), 0)
    );

    let ran = call(&format!("{line} --keep"), &lab, &programs)
        .run()
        .exits(0)
        .says("the kind cluster mine-");
    assert!(
        read("calls")
            .contains("--core cluster-api:v1.10.0 --infrastructure azure:v1.27.99 --bootstrap kubeadm:v1.10.0 --control-plane kubeadm:v1.10.0 --addon helm:v0.6.2")
    );
    assert_eq!(verbs(), format!("{start}, clusterctl init"));
    let log = fs::read_to_string(
        ran.artifacts()
            .join("clusters/bootstrap/clusterctl-init.log"),
    )
    .unwrap();
    assert!(log.contains("gates true false ilb= skip=."), "{log}");
    assert_eq!(
        read("repository/cluster-api/v1.10.0/components.yaml"),
        "core"
    );
    assert!(
        read("repository/cluster-api/v1.10.0/metadata.yaml")
            .contains(r#""minor":10,"contract":"v1beta2""#)
    );
    assert!(
        read("repository/infrastructure-azure/v1.27.99/components.yaml")
            .starts_with("args: [--v=2]")
    );
    assert_eq!(
        read("repository/infrastructure-azure/v1.27.99/metadata.yaml"),
        "my metadata"
    );

    let sweep = format!("sweep --yes --run {}", ran.results()["run"]);
    call(&sweep, &lab, &programs)
        .run()
        .exits(0)
        .says("deleting Cluster");
    assert_eq!(
        (verbs().as_str(), lab.groups().len(), records(&lab)),
        ("kind delete", 0, 0)
    );
}

fn what_would_spoil_the_kind_cluster_is_found_first() {
    let lab = Lab::up("");
    let programs = programs(&["kind", "clusterctl", "docker", "kubectl"]);
    let calls = || fs::read_to_string(programs.path().join("calls")).unwrap();
    let old = vmss_with(
        "apiVersion: cluster.x-k8s.io/v1beta1",
        "apiVersion: cluster.x-k8s.io/v1alpha4",
    );
    let reference = "    kind: AzureClusterIdentity\n    name: ";
    let borrows = vmss_with(reference, &format!("{reference}elsewhere # "));
    let absent = CONFIG.replace("core.yaml", "gone.yaml");
    for (flags, variable, value, expected) in [
        (
            "",
            "DOCKER_IS_DOWN",
            "1",
            "Cannot connect to the Docker daemon",
        ),
        (
            "",
            "CLUSTERCTL_RELEASE",
            "v1.10.4",
            "clusterctl is 1.10.4, and Cluster API 1.13.4 needs",
        ),
        (
            "--template old.yaml",
            "NONE",
            "",
            "Cluster of cluster.x-k8s.io/v1alpha4",
        ),
        (
            "--template borrows.yaml",
            "NONE",
            "",
            "needs the AzureClusterIdentity elsewhere",
        ),
        ("--config absent.yaml", "NONE", "", "gone.yaml"),
        (
            "--config config.yaml",
            "KUBETRIAL_ANY_IMAGES",
            "false",
            "capz:dev was asked for, but no manifest",
        ),
        ("", "MANAGER_IMAGE", "capz:dev", "make set-manifest-image"),
    ] {
        for command in ["doctor", "run --target azure"] {
            let call = call(&format!("{command} {flags}"), &lab, &programs);
            let call = call.file("old.yaml", &old).file("absent.yaml", &absent);
            let call = call.file("borrows.yaml", &borrows);
            call.env(variable, value).run().exits(101).says(expected);
        }
    }
    let doctor = |flags: &str| call(&format!("doctor {flags}"), &lab, &programs);
    doctor("")
        .run()
        .exits(0)
        .says("a kind cluster can be created");
    let older = doctor("--config config.yaml").env("CLUSTERCTL_RELEASE", "v1.10.4");
    let older = older.env("OTHER", "mustLoad").run().exits(0);
    older.says("if the run can pull absent:1");
    assert!(!calls().contains("kind create"));

    // The manifest names the image, but the cluster runs another.
    let run = call("run --target azure --config config.yaml", &lab, &programs);
    let run = run.file("core.yaml", "image: capz:dev");
    let ran = run.env("KUBETRIAL_ANY_IMAGES", "false").run().exits(101);
    let ran = ran.says("capz:dev was asked for, but the images that run are");
    assert_eq!(ran.results()["clusters"], kubetrial::json!([]));

    // An image with the tag of a default provider gets as far as that check too.
    let private =
        "  networkSpec:\n    apiServerLB: {frontendIPs: [{name: a, privateIP: 10.0.0.9}]}\n";
    let run = call("run --target azure --template t.yaml", &lab, &programs);
    let run = run.file("t.yaml", vmss_with("  networkSpec:\n", private));
    let ran = run.env("MANAGER_IMAGE", "capz:v1.26.0").run().exits(101);
    let ran = ran.says("the images that run are");
    let log = fs::read_to_string(
        ran.artifacts()
            .join("clusters/bootstrap/clusterctl-init.log"),
    );
    assert!(log.unwrap().contains("ilb=true"));
    let pinned = "--core cluster-api:v1.13.4 --bootstrap kubeadm:v1.13.4 --control-plane kubeadm:v1.13.4 \
                  --infrastructure azure:v1.26.0 --addon helm:v0.6.2 --wait-providers";
    assert!(calls().contains(pinned), "{}", calls());
    assert_eq!((lab.groups().len(), records(&lab)), (0, 0));
}
