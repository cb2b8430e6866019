//! The releases that the lab finds by itself: the provider's, Kubernetes' and the controllers'.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use kubetrial::JsonExt;
use kubetrial_model::providers::{CAPZ, CLUSTER_API};
use libtest_mimic::Trial;

use super::registry::{Image, Registry};
use super::{Cache, build, is_silent_on, ran_build};
use crate::support::{Call, Lab, NOWHERE, children_of, files_in};

pub fn tests() -> Vec<Trial> {
    tests![
        a_provider_release_is_found_in_either_repository,
        a_lab_runs_on_images_and_names_them,
        the_real_controllers_become_a_folder,
    ]
}

fn through(registry: &Registry, call: Call) -> Call {
    call.env("KUBETRIAL_IMAGE_MIRROR", &registry.host)
}

fn a_provider_release_is_found_in_either_repository() {
    const NAME: &str = "kubernetes/azure-cloud-controller-manager";
    let (mut registry, cache) = (Registry::open(), Cache::new());
    registry.push(&format!("oss/v2/{NAME}:v1.34.3"), &build("new"));
    registry.push(&format!("oss/{NAME}:v1.34.3"), &build("old"));
    registry.push(&format!("oss/{NAME}:v1.34.4"), &build("only old"));
    let run = |registry: &Registry, release| through(registry, cache.try_out(release)).run();
    let missing = run(&registry, "v1.34.99").says("does not have it").exits(2);
    missing.says(&format!("mcr.microsoft.com/oss/v2/{NAME}:v1.34.99"));
    for _online_then_offline in 0..2 {
        is_silent_on(ran_build(run(&registry, "v1.34.3"), "new"), "warning");
        is_silent_on(ran_build(run(&registry, "1.34.4"), "only old"), "warning");
        registry.stop();
    }
}

/// The folders of the default release's etcd and Kubernetes.
fn pinned_folders() -> [PathBuf; 2] {
    let lab = Lab::up("");
    let programs = children_of(lab.process().id());
    ["/etcd", "/kube-apiserver"].map(|name| {
        let (_, program) = programs
            .iter()
            .find(|(_, path)| path.ends_with(name))
            .unwrap();
        program.strip_suffix(name).unwrap().into()
    })
}

fn a_lab_runs_on_images_and_names_them() {
    let (mut registry, cache) = (Registry::open(), Cache::new());
    let [etcd, kubernetes] = pinned_folders();
    symlink(&etcd, cache.path().join("etcd-3.4.16-ha8f183a_0")).unwrap();
    // conda-forge's programs stand in for those of 1.28.10. Any other release would not start.
    for program in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ] {
        let script = format!(
            "#!/bin/sh\nexec '{}/{program}' \"$@\"\n",
            kubernetes.display()
        );
        let image = Image::new("/go-runner")
            .layer(&[("go-runner", "")])
            .layer(&[(&format!("usr/local/bin/{program}"), &script)]);
        registry.push_index(&format!("{program}:v1.28.10"), &[image]);
    }
    for tag in ["v1.28.9", "v1.28.11-rc.0", "v1.29.20"] {
        registry.push(
            &format!("kube-apiserver:{tag}"),
            &Image::new("/none").layer(&[]),
        );
    }
    let provider = "#!/bin/sh\necho Kubernetes v1.28.4 --cloud-config\n";
    let provider = Image::new("/ccm").layer(&[("ccm", provider)]);
    let digest = registry.push("team/ccm:pr7", &provider);
    let ccm = "example.invalid/team/ccm:pr7";
    let origin = format!("v1.28.4, from {ccm}@{}", digest.text("/digest").unwrap());

    let call = |registry: &Registry, release: &str| {
        let line = format!("lab up --dir lab --ccm {ccm} --kubernetes-version {release}");
        through(registry, cache.call(&line))
    };
    let missing = call(&registry, "v1.35.4").run().exits(2);
    missing
        .says("cannot pull registry.k8s.io/kube-")
        .says("does not have it");
    call(&registry, "1.35")
        .run()
        .says("is tagged v1.35.N")
        .exits(2);

    for (release, is_offline) in [("stable-1.28", false), ("1.28", true)] {
        let mut lab = call(&registry, release).start();
        let exports = lab.await_text("lab/env", "export");
        assert!(
            exports.contains("KUBERNETES_VERSION=v1.28.10\n"),
            "{exports}"
        );
        assert!(exports.contains(&origin), "{exports}");
        assert_eq!(exports.contains("its registry did not answer"), is_offline);
        let said = fs::read_to_string(lab.dir().join(".stderr")).unwrap();
        assert_eq!(
            said.contains("1.28.10, the newest in the cache"),
            is_offline
        );
        registry.stop();
    }
}

/// Serves `files` by their paths on loopback, and gives its URL.
fn serve(files: Vec<(String, String)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = lines
                .take_while(|line| !line.is_empty())
                .collect::<String>();
            let file = files
                .iter()
                .find(|(path, _)| head.starts_with(&format!("GET {path} ")));
            let (status, body) = file.map_or((404, ""), |(_, text)| (200, text));
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}"
            );
        }
    });
    url
}

/// A Deployment with a sidecar. `more` are further fields of its manager.
fn deployment(name: &str, more: &str) -> String {
    format!(
        "---\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  template:\n    spec:\n      containers:
      - {{name: sidecar, image: 'example.invalid/sidecar:v1'}}
      - name: manager
        image: example.invalid/{name}:v1
        env:
        - name: GATES
          value: MachinePool=${{EXP_MACHINE_POOL:=true}}
        {more}\n"
    )
}

fn the_real_controllers_become_a_folder() {
    const CAPZ_MANAGER: &str = "capz-controller-manager";
    let (mut registry, cache) = (Registry::open(), Cache::new());
    let file = |repository: &str, release: &str, name: &str, deployments: String| {
        let path = format!(
            "/kubernetes-sigs/{repository}/releases/download/{release}/{name}-components.yaml"
        );
        (path, format!("kind: Namespace\n{deployments}"))
    };
    let mut files = Vec::new();
    for name in ["core", "bootstrap", "control-plane"] {
        let deployment = deployment(name, "command: [/manager]");
        files.push(file("cluster-api", CLUSTER_API, name, deployment));
        let image = Image::new("/other").layer(&[("other", ""), ("manager", name)]);
        registry.push(&format!("{name}:v1"), &image);
    }
    let two = deployment("aso", "args: [--crd-pattern=a/*]") + &deployment(CAPZ_MANAGER, "");
    files.push(file(
        "cluster-api-provider-azure",
        CAPZ,
        "infrastructure",
        two,
    ));
    let aso =
        Image::new("/aso-controller").layer(&[("aso-controller", "aso"), ("crds/a.yaml", "a")]);
    registry.push("aso:v1", &aso);
    let capz = Image::new("/manager").layer(&[("manager", CAPZ_MANAGER)]);
    registry.push("own-capz:dev", &capz);

    let run = |registry: &Registry, github: &str, flags: &str| {
        let call = through(registry, cache.call(&format!("lab up --dir lab {flags}")));
        call.env("KUBETRIAL_GITHUB_MIRROR", github).run()
    };
    // The cache has no etcd, so a lab that has its controllers goes no further.
    let next_step = "KUBETRIAL_MIRROR names another copy of conda-forge";
    let real = "--controllers real";
    run(&registry, "http://example.invalid", real)
        .says("or http on loopback")
        .exits(2);
    let pages = files
        .iter()
        .map(|(path, _)| (path.clone(), "<html>".into()));
    run(&registry, &serve(pages.collect()), real)
        .says("holds no Deployment")
        .exits(101);

    let github = serve(files.clone());
    run(&registry, &github, "--capz example.invalid/own-capz:dev").says(next_step);
    run(&registry, &github, real)
        .says("capz-controller-manager:v1")
        .exits(2);
    registry.push(&format!("{CAPZ_MANAGER}:v1"), &capz);
    run(&registry, &github, real).says(next_step);
    registry.stop();
    fs::remove_dir_all(cache.path().join("images")).unwrap();
    run(&registry, &format!("http://{NOWHERE}"), real).says(next_step);

    let folder = cache
        .path()
        .join(format!("controllers-{CLUSTER_API}-{CAPZ}"));
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    for (path, text) in &files {
        assert_eq!(read(path.rsplit('/').next().unwrap()), *text);
    }
    for name in ["core", "bootstrap", "control-plane", "aso", CAPZ_MANAGER] {
        assert_eq!(read(name), name);
        assert_ne!(
            fs::metadata(folder.join(name))
                .unwrap()
                .permissions()
                .mode()
                & 0o100,
            0
        );
    }
    assert_eq!(read("crds/a.yaml"), "a");
    // These ten, and the cache's note of their sizes.
    assert_eq!(files_in(&folder).len(), 11);
}
