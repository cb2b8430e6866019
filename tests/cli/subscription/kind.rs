//! A run without a management cluster. Scripts take the places of kind, clusterctl and Docker.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use tempfile::TempDir;

use super::records;
use crate::support::{Call, Lab, kubetrial};

/// Notes its call. As kind it hands out the lab's kubeconfig, and as clusterctl it copies the repository.
const PROGRAM: &str = r#"#!/bin/sh
here=${0%/*} name=${0##*/} PATH=/usr/bin:/bin
echo "$name $*" >>"$here/calls"
[ "$(cut -d' ' -f5 /proc/$$/stat)" = $$ ] || { echo "not in a process group of its own" >&2; exit 1; }
after() { flag=$1; shift; while [ "$1" != "$flag" ]; do shift; done; echo "$2"; }
case "$name $1" in
  "kind create") cp "$LAB_KUBECONFIG" "$(after --kubeconfig "$@")" ;;
  "clusterctl init") cp -r "$(dirname "$(after --config "$@")")" "$here/"; echo "gates $EXP_MACHINE_POOL $EXP_EDGEZONE" ;;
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
    tests![a_kind_cluster_is_made_first_and_removed_last]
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
    let start = "kubectl kustomize, kind create, docker image, docker save, kind load, docker image, docker pull";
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
            .contains("--core cluster-api:v1.10.0 --infrastructure azure:v1.27.99 --addon helm")
    );
    assert_eq!(verbs(), format!("{start}, clusterctl init"));
    let log = fs::read_to_string(
        ran.artifacts()
            .join("clusters/bootstrap/clusterctl-init.log"),
    )
    .unwrap();
    assert!(log.contains("gates true false"), "{log}");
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
