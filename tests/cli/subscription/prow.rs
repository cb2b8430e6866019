//! The sample job's script. Scripts take the places of Docker, its daemon and kubetrial.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kubetrial::JsonExt;
use kubetrial_model::yaml;
use libtest_mimic::Trial;

use crate::support::{Call, checkout};

const PROGRAMS: [(&str, &str); 3] = [
    ("docker", "[ -e started ]"),
    (
        "dockerd",
        r#"[ -z "$BROKEN" ] || { echo "no iptables" >&2; exit 1; }; sleep 0.3; touch started; sleep 1"#,
    ),
    (
        "kubetrial",
        r#"docker info && echo "up: $*" || echo "down: $*""#,
    ),
];

pub fn tests() -> Vec<Trial> {
    tests![the_script_starts_docker_where_kind_needs_it]
}

fn the_script_starts_docker_where_kind_needs_it() {
    let programs = tempfile::tempdir().unwrap();
    for (name, body) in PROGRAMS {
        let path = programs.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let script = |line: &str| {
        Call::of(checkout().join("scripts/ci-e2e.sh"), line)
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", programs.path().display()),
            )
            .env("AZURE_SUBSCRIPTION_ID", "mine")
            .env("KUBETRIAL", "kubetrial")
    };
    let ran = script("--flavor=vmss").run().exits(0);
    ran.says("up: run --target azure --flavor=vmss");
    let ran = script("").env("BROKEN", "1").run().exits(101);
    ran.says("ERROR: dockerd did not start").says("no iptables");
    let running = script("").file("started", "").env("BROKEN", "1");
    running.run().exits(0).says("up: ");
    for needless in [
        script("--management-kubeconfig=mine"),
        script("").env("E2E_ARGS", "--kubeconfig mine"),
        script("").env("KUBETRIAL_MANAGEMENT_KUBECONFIG", "mine"),
        script("").env("KIND_EXPERIMENTAL_PROVIDER", "podman"),
    ] {
        needless.run().exits(0).says("down: ");
    }

    let jobs = fs::read_to_string(checkout().join("scripts/prow-job.yaml")).unwrap();
    let jobs: kubetrial::Value = yaml::parse("jobs", &jobs).unwrap();
    let pod = &jobs["periodics"][0]["spec"];
    let mount = &pod["containers"][0]["volumeMounts"][0];
    assert!(mount.is("/mountPath", "/var/lib/docker"));
    let volume = &pod["volumes"][0];
    assert!(volume.name() == mount.name() && volume["emptyDir"].is_object());
}
