//! Compares rendering with what clusterctl made of CAPZ's templates and of single expressions,
//! and reads the statuses that the real controllers wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kubetrial_model::json::JsonExt;
use kubetrial_model::{status, substitution, template, text, yaml};
use libtest_mimic::{Arguments, Failed, Trial};
use serde::Deserialize;

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let shared = env::var_os("KUBETRIAL_SHARED").map_or("../shared".into(), PathBuf::from);
    let upstream = root.join(shared).join("upstream");
    let trial = |name, test: fn(&Path) -> Result<(), Failed>| {
        let folder = upstream.clone();
        Trial::test(name, move || test(&folder)).with_ignored_flag(!upstream.is_dir())
    };
    let trials = vec![
        trial("templates_render_as_with_clusterctl", templates),
        trial("expressions_expand_as_with_clusterctl", expressions),
        trial("the_capz_config_reads_with_nothing_set", config),
        trial("the_real_statuses_read_as_ready", statuses),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn statuses(upstream: &Path) -> Result<(), Failed> {
    let mut seen = BTreeMap::<String, usize>::new();
    for flavor in [
        "vmss",
        "vmss-dual-stack",
        "vmss-ipv6",
        "standalone-vms",
        "windows-pool",
    ] {
        let file = text::read(upstream.join(format!("../real-capz/{flavor}.yaml")))?;
        for document in yaml::documents(flavor, &file)? {
            let mut object = document.value;
            // Most were recorded without their spec.
            if object.get("spec").is_none() {
                object["spec"]["replicas"] = object["status"]["replicas"].clone();
            }
            let (object, mut worse) = (&object, object.clone());
            let (kind, described) = (
                object.text("/kind").unwrap_or_default(),
                status::describe(object),
            );
            assert_eq!(status::terminal_failure(object), None);
            let ready = match kind {
                "Cluster" => {
                    worse["status"].take();
                    |cluster: &_| {
                        status::infrastructure_ready(cluster)
                            && status::control_plane_initialized(cluster)
                    }
                }
                "KubeadmControlPlane" => {
                    let list = ["/status/v1beta2/conditions", "/status/conditions"]
                        .into_iter()
                        .find(|list| object.pointer(list).is_some());
                    let conditions = list
                        .and_then(|list| worse.pointer_mut(list)?.as_array_mut())
                        .ok_or("no conditions")?;
                    let available = conditions
                        .iter_mut()
                        .find(|condition| condition.is("/type", "Available"));
                    available.ok_or("no condition Available")?["status"] = "False".into();
                    status::replicas_ready
                }
                "MachinePool" | "MachineDeployment" => {
                    worse["spec"]["replicas"] = 9.into();
                    status::replicas_ready
                }
                _ => continue,
            };
            assert!(ready(object) && !ready(&worse), "{flavor}: {described}");
            assert!(!described.contains("no status"), "{flavor}: {described}");
            *seen
                .entry(format!("{kind} {}", object["apiVersion"]))
                .or_default() += 1;
        }
    }
    assert_eq!(seen.len(), 8, "four kinds in two versions: {seen:?}");
    Ok(())
}

fn templates(upstream: &Path) -> Result<(), Failed> {
    let variables = text::read(upstream.join("variables.env"))?
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let mut compared = 0;
    for release in fs::read_dir(upstream.join("templates"))? {
        let release = release?;
        for file in fs::read_dir(release.path())? {
            let file = file?;
            let name = file.path().display().to_string();
            let ours = template::render(&name, &text::read(file.path())?, &variables, None)?;
            let rendered = upstream
                .join("rendered")
                .join(release.file_name())
                .join(file.file_name());
            let theirs = yaml::documents("rendered", &text::read(rendered)?)?;
            assert_eq!(ours.len(), theirs.len(), "{name}");
            for (ours, theirs) in ours.iter().zip(theirs) {
                assert_eq!(*ours, theirs.value, "{name}");
                assert_eq!(
                    yaml::documents("written", &yaml::to_string(ours)?)?[0].value,
                    *ours,
                    "{name}"
                );
            }
            compared += 1;
        }
    }
    assert!(compared > 0);
    Ok(())
}

fn expressions(upstream: &Path) -> Result<(), Failed> {
    #[derive(Deserialize)]
    struct Cases {
        variables: BTreeMap<String, String>,
        cases: Vec<Case>,
    }
    #[derive(Deserialize)]
    struct Case {
        text: String,
        result: Option<String>,
        error: Option<String>,
    }
    let Cases { variables, cases } =
        serde_json::from_slice(&fs::read(upstream.join("substitution-cases.json"))?)?;
    assert!(!cases.is_empty());
    for case in cases {
        match (
            substitution::substitute("case", &case.text, &variables),
            case.error.as_deref(),
        ) {
            (Err(error), Some("syntax")) => {
                assert!(error.message.starts_with("bad substitution"), "{error}")
            }
            (Err(error), Some(kind)) => assert!(error.message.starts_with(kind), "{error}"),
            (result, _) => assert_eq!(Some(result?), case.result, "{}", case.text),
        }
    }
    Ok(())
}

fn config(upstream: &Path) -> Result<(), Failed> {
    let filled = substitution::lenient(
        "config",
        &text::read(upstream.join("azure-dev.yaml"))?,
        &BTreeMap::new(),
    )?;
    assert!(yaml::documents("config", &filled)?[0].value["intervals"].is_object());
    Ok(())
}
