//! A machine's customData, as the kubeadm bootstrap provider writes it.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::json::{Json, merged, non_empty, pruned};
use crate::kubeadm::Format;
use crate::management::Objects;
use crate::pki::Authority;
use crate::{kinds, names};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Init,
    JoinControlPlane,
    JoinWorker,
}

/// What every machine of a cluster is told about it.
pub struct Bootstrap {
    pub cluster: std::sync::Arc<Value>,
    /// `host:port`
    pub endpoint: String,
    pub authority: Authority,
}

pub fn yaml(value: &Value) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

/// A KubeadmConfig's files with their content, or the Secret that is still missing.
pub fn files(config: &Value, objects: &Objects) -> Result<Vec<Value>, String> {
    let resolve = |file: &Value| {
        let source = file.at("/contentFrom/secret");
        if source.is_null() {
            return Ok(file.clone());
        }
        let (name, key) = (source.name(), source.text_or_empty("/key"));
        let secret = objects.get(kinds::SECRET, name);
        let content = secret.and_then(|secret| secret["data"][key].decoded(""));
        let content = content.ok_or_else(|| format!("key {key} of Secret {name}"))?;
        Ok(merged(
            file.clone(),
            json!({"contentFrom": null, "content": content}),
        ))
    };
    config.items("/files").iter().map(resolve).collect()
}

impl Bootstrap {
    pub fn custom_data(
        &self,
        step: Step,
        config: &Value,
        version: &str,
        mut files: Vec<Value>,
    ) -> anyhow::Result<String> {
        let format = Format::of(version);
        let mut add = |path: &str, content: String| {
            files.push(json!({
                "path": path,
                "owner": "root:root",
                "permissions": "0640",
                "content": content,
            }));
        };
        if step != Step::JoinWorker {
            add("/etc/kubernetes/pki/ca.crt", self.authority.certificate());
            add("/etc/kubernetes/pki/ca.key", self.authority.key());
        }
        let command = if step == Step::Init {
            let init =
                format.document("InitConfiguration", &config["initConfiguration"], json!({}));
            let cluster = self.cluster_configuration(&config["clusterConfiguration"], version);
            add(
                "/run/kubeadm/kubeadm.yaml",
                format!("---\n{}---\n{}", yaml(&cluster)?, yaml(&init)?),
            );
            "kubeadm init --config /run/kubeadm/kubeadm.yaml"
        } else {
            let join = format.document(
                "JoinConfiguration",
                &config["joinConfiguration"],
                json!({
                    "discovery": {"bootstrapToken": {"apiServerEndpoint": self.endpoint, "token": names::join_token()}},
                    "controlPlane": (step == Step::JoinControlPlane).then(|| json!({})),
                }),
            );
            add("/run/kubeadm/kubeadm-join-config.yaml", yaml(&join)?);
            "kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml"
        };
        let (before, after) = (
            config.items("/preKubeadmCommands"),
            config.items("/postKubeadmCommands"),
        );
        let commands = [before, &[command.into()], after].concat();
        Ok(format!(
            "## template: jinja\n#cloud-config\n{}",
            yaml(&json!({"write_files": files, "runcmd": commands}))?
        ))
    }

    fn cluster_configuration(&self, given: &Value, version: &str) -> Value {
        let network = self.cluster.at("/spec/clusterNetwork");
        let blocks = |pointer| {
            let blocks: Vec<_> = network
                .items(pointer)
                .iter()
                .filter_map(Value::as_str)
                .collect();
            non_empty(&blocks.join(",")).map(str::to_owned)
        };
        let defaults = json!({
            "clusterName": self.cluster.name(),
            "kubernetesVersion": version,
            "networking": {
                "podSubnet": blocks("/pods/cidrBlocks"),
                "serviceSubnet": blocks("/services/cidrBlocks"),
                "dnsDomain": network["serviceDomain"],
            },
        });
        let settings = if given.is_object() {
            merged(defaults, pruned(given.clone()))
        } else {
            defaults
        };
        Format::of(version).document(
            "ClusterConfiguration",
            &settings,
            json!({"controlPlaneEndpoint": self.endpoint}),
        )
    }
}
