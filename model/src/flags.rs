//! The flags that a template gives to Kubernetes' programs, and those that a release no longer takes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::json::JsonExt;
use crate::topology::TopologyError;
use crate::version;

/// Each program, and where a kubeadm configuration has its flags.
const PLACES: [(&str, &str); 5] = [
    (
        "kubelet",
        "/initConfiguration/nodeRegistration/kubeletExtraArgs",
    ),
    (
        "kubelet",
        "/joinConfiguration/nodeRegistration/kubeletExtraArgs",
    ),
    (
        "kube-apiserver",
        "/clusterConfiguration/apiServer/extraArgs",
    ),
    (
        "kube-controller-manager",
        "/clusterConfiguration/controllerManager/extraArgs",
    ),
    (
        "kube-scheduler",
        "/clusterConfiguration/scheduler/extraArgs",
    ),
];

/// By program and flag, the first minor release that refuses it.
static REMOVED: LazyLock<BTreeMap<(&str, &str), u64>> = LazyLock::new(|| {
    let rows = include_str!("../data/removed-flags.txt").lines();
    let rows = rows.filter_map(|row| {
        let mut words = row.split_whitespace();
        let (program, minor) = (
            words.next()?,
            words.next()?.strip_prefix("1.")?.parse().ok()?,
        );
        Some(words.map(move |flag| ((program, flag), minor)))
    });
    rows.flatten().collect()
});

/// The names and values in an `extraArgs`, which is a mapping in v1beta1 and a list in v1beta2.
pub fn extra_args(arguments: &Value) -> Vec<(&str, &str)> {
    let text = |value| Value::as_str(value).unwrap_or_default();
    match arguments {
        Value::Object(flags) => flags
            .iter()
            .map(|(name, value)| (&**name, text(value)))
            .collect(),
        Value::Array(flags) => flags
            .iter()
            .map(|flag| (flag.name(), text(&flag["value"])))
            .collect(),
        _ => Vec::new(),
    }
}

/// Fails if a machine would be given a flag that its release has removed. The program would
/// exit at once, and the machine never join. The error names every such flag.
pub fn check(documents: &[Value]) -> Result<(), TopologyError> {
    let (mut first, mut faults) = (None, Vec::new());
    for (index, document) in documents.iter().enumerate() {
        let Some((config, release)) = kubeadm_config(document).zip(release_of(document, documents))
        else {
            continue;
        };
        let Some(minor) = version::parse(release).map(|release| release.minor) else {
            continue;
        };
        for (program, place) in PLACES {
            for (name, value) in config.pointer(place).map(extra_args).unwrap_or_default() {
                let setting = format!("{name}={value}");
                let removal = [name, &setting].into_iter().find_map(|flag| {
                    Some((
                        flag,
                        *REMOVED
                            .get(&(program, flag))
                            .filter(|removed| **removed <= minor)?,
                    ))
                });
                let Some((flag, removed)) = removal else {
                    continue;
                };
                let fault = format!(
                    "{} gives {program} {release} the flag --{flag}, which 1.{removed} removed",
                    document.text("/kind").unwrap_or_default()
                );
                if !faults.contains(&fault) {
                    first.get_or_insert(index);
                    faults.push(fault);
                }
            }
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(TopologyError {
        document: first,
        message: format!(
            "no such machine can boot; take the flags out, or choose an older release:\n  {}",
            faults.join("\n  ")
        ),
    })
}

fn kubeadm_config(document: &Value) -> Option<&Value> {
    document.pointer(match document.text("/kind")? {
        "KubeadmControlPlane" => "/spec/kubeadmConfigSpec",
        "KubeadmControlPlaneTemplate" => "/spec/template/spec/kubeadmConfigSpec",
        "KubeadmConfig" => "/spec",
        "KubeadmConfigTemplate" => "/spec/template/spec",
        _ => return None,
    })
}

/// The release of the machines that `config` is for: its own, its pool's, or that of a Cluster with a class.
fn release_of<'a>(config: &'a Value, documents: &'a [Value]) -> Option<&'a str> {
    let of_pool = |pool: &'a Value| {
        let machine = pool.pointer("/spec/template/spec")?;
        let reference = machine.pointer("/bootstrap/configRef")?;
        let uses_it = reference["kind"] == config["kind"] && reference.name() == config.name();
        machine.text("/version").filter(|_| uses_it)
    };
    config
        .text("/spec/version")
        .or_else(|| documents.iter().find_map(of_pool))
        .or_else(|| {
            documents
                .iter()
                .find_map(|cluster| cluster.text("/spec/topology/version"))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pool(release: &str, flags: Value) -> Vec<Value> {
        let reference = json!({"kind": "KubeadmConfig", "name": "mp"});
        vec![
            json!({"kind": "MachinePool", "spec": {"template": {"spec": {"version": release, "bootstrap": {"configRef": reference}}}}}),
            json!({"kind": "KubeadmConfig", "metadata": {"name": "mp"},
                "spec": {"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}}}}),
        ]
    }

    #[test]
    fn a_flag_is_refused_from_the_release_that_removed_it_in_both_api_versions() {
        let flag = "azure-container-registry-config";
        for flags in [
            json!({flag: "x", "v": "2"}),
            json!([{"name": flag, "value": "x"}]),
        ] {
            assert!(check(&pool("v1.29.9", flags.clone())).is_ok());
            assert!(check(&pool("stable-1.35", flags.clone())).is_ok());
            let error = check(&pool("v1.30.0", flags)).unwrap_err();
            assert_eq!(error.document, Some(1));
            let named = format!(
                "KubeadmConfig gives kubelet v1.30.0 the flag --{flag}, which 1.30 removed"
            );
            assert!(error.message.ends_with(&named), "{error}");
        }
    }

    #[test]
    fn a_flag_counts_only_for_its_program_and_with_its_value() {
        let provider = |value| check(&pool("v1.34.3", json!({"cloud-provider": value})));
        assert!(provider("external").is_ok());
        assert!(
            provider("azure")
                .unwrap_err()
                .message
                .contains("--cloud-provider=azure")
        );
        let plane = |release| {
            let server = json!({"apiServer": {"extraArgs": {"cloud-provider": "external"}}});
            check(&[
                json!({"kind": "KubeadmControlPlane", "spec": {"version": release, "kubeadmConfigSpec": {"clusterConfiguration": server}}}),
            ])
        };
        assert!(plane("v1.32.3").is_ok());
        assert!(
            plane("v1.33.2")
                .unwrap_err()
                .message
                .contains("kube-apiserver")
        );
    }
}
