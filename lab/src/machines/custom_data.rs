//! What a machine's customData tells it to become.

use std::io::read_to_string;

use anyhow::{Context as _, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use ipnet::IpNet;
use kubetrial_model::json::JsonExt;
use kubetrial_model::yaml;
use serde_json::Value;

use crate::cloud_config::Settings;
use crate::control_plane::flags::ExtraArgs;
use crate::pki::Authority;

const API_PORT: u16 = 6443;
/// Flags that add up when they are repeated.
const LISTS: [&str; 3] = ["feature-gates", "node-labels", "register-with-taints"];

pub struct Bootstrap {
    /// The `host:port` of the cluster's API server.
    pub endpoint: String,
    pub registration: Registration,
    /// Only the machine that runs `kubeadm init` has it.
    pub cluster: Option<ClusterConfiguration>,
}

/// How a machine registers its Node.
#[derive(Clone)]
pub struct Registration {
    pub control_plane: bool,
    /// Where a control-plane machine's API server would listen.
    pub api_port: u16,
    /// Where it is absent, kubeadm taints a control-plane Node.
    pub taints: Option<Vec<Value>>,
    pub kubelet: ExtraArgs,
}

pub struct ClusterConfiguration {
    /// All of it, as kubeadm got it.
    pub document: Value,
    pub name: String,
    pub kubernetes_version: String,
    pub authority: Authority,
    pub azure_json: Settings,
    pub pod_subnet: Option<String>,
    pub service_subnet: String,
    pub api_server: ExtraArgs,
    pub controller_manager: ExtraArgs,
    pub scheduler: ExtraArgs,
}

impl ClusterConfiguration {
    pub fn pod_subnets(&self) -> anyhow::Result<Vec<IpNet>> {
        let flag = self.controller_manager.get("cluster-cidr");
        let list = (flag.filter(|list| !list.is_empty())).or(self.pod_subnet.as_ref());
        subnets(list.map_or("192.168.0.0/16", String::as_str))
    }

    /// Whether each Node gets a pod range. kubeadm turns that on wherever there is a pod subnet.
    pub fn allocates_node_cidrs(&self) -> bool {
        let flag = self.controller_manager.get("allocate-node-cidrs");
        flag.map_or(self.pod_subnet.is_some(), |value| value == "true")
    }

    /// Whether the provider keeps a route to each Node's pod range.
    pub fn has_cloud_routes(&self) -> bool {
        let flag = self.controller_manager.get("configure-cloud-routes");
        self.allocates_node_cidrs() && flag.is_none_or(|value| value != "false")
    }
}

fn subnets(list: &str) -> anyhow::Result<Vec<IpNet>> {
    let parse =
        |cidr: &str| (cidr.trim().parse()).with_context(|| format!("`{cidr}` is not a CIDR"));
    list.split(',').map(parse).collect()
}

impl Bootstrap {
    pub fn parse(custom_data: &str) -> anyhow::Result<Self> {
        let files = Files(yaml::parse("customData", custom_data)?);
        if files.0.get("ignition").is_some() {
            bail!("the lab boots only from cloud-config, and this is Ignition");
        }
        if let Some(join) = files.get("/run/kubeadm/kubeadm-join-config.yaml")? {
            let join = document(&join, "JoinConfiguration")?;
            return Ok(Self {
                endpoint: endpoint(&join, "/discovery/bootstrapToken/apiServerEndpoint")?,
                registration: registration(&join, join.get("controlPlane").is_some()),
                cluster: None,
            });
        }
        let kubeadm = files.require("/run/kubeadm/kubeadm.yaml")?;
        let cluster = document(&kubeadm, "ClusterConfiguration")?;
        let subnet = |pointer| {
            let list = cluster.text(pointer).filter(|list| !list.is_empty());
            list.map(|list| subnets(list).map(|_| list.to_owned()))
                .transpose()
        };
        let azure_json = files.require("/etc/kubernetes/azure.json")?;
        Ok(Self {
            endpoint: endpoint(&cluster, "/controlPlaneEndpoint")?,
            registration: registration(&document(&kubeadm, "InitConfiguration")?, true),
            cluster: Some(ClusterConfiguration {
                name: required(&cluster, "/clusterName")?,
                kubernetes_version: required(&cluster, "/kubernetesVersion")?,
                authority: Authority::from_pem(
                    &files.require("/etc/kubernetes/pki/ca.crt")?,
                    &files.require("/etc/kubernetes/pki/ca.key")?,
                )?,
                azure_json: yaml::parse("azure.json", &azure_json)?,
                pod_subnet: subnet("/networking/podSubnet")?,
                service_subnet: subnet("/networking/serviceSubnet")?
                    .unwrap_or_else(|| "10.96.0.0/12".into()),
                api_server: extra_args(&cluster, "/apiServer/extraArgs"),
                controller_manager: extra_args(&cluster, "/controllerManager/extraArgs"),
                scheduler: extra_args(&cluster, "/scheduler/extraArgs"),
                document: cluster,
            }),
        })
    }
}

/// A cloud-config document.
struct Files(Value);

impl Files {
    fn get(&self, path: &str) -> anyhow::Result<Option<String>> {
        let mut files = self.0.items("/write_files").iter();
        let Some(file) = files.rfind(|file| file.text("/path") == Some(path)) else {
            return Ok(None);
        };
        let content = file.text("/content").unwrap_or_default();
        let decoded = || BASE64_STANDARD.decode(content.split_whitespace().collect::<String>());
        match file.text("/encoding") {
            None => Ok(Some(content.to_owned())),
            Some("base64") => Ok(Some(String::from_utf8(decoded()?)?)),
            Some("gzip+base64") => Ok(Some(read_to_string(GzDecoder::new(&*decoded()?))?)),
            Some(other) => bail!("the lab cannot read {path} in the encoding {other}"),
        }
    }

    fn require(&self, path: &str) -> anyhow::Result<String> {
        (self.get(path)?).with_context(|| format!("the machine's customData has no {path}"))
    }
}

fn document(text: &str, kind: &str) -> anyhow::Result<Value> {
    let documents = yaml::documents("kubeadm's configuration", text)?;
    let mut values = documents.into_iter().map(|document| document.value);
    (values.find(|value| value.is("/kind", kind)))
        .with_context(|| format!("kubeadm's configuration has no {kind}"))
}

fn required(document: &Value, pointer: &str) -> anyhow::Result<String> {
    let text = document.text(pointer).map(str::to_owned);
    text.with_context(|| format!("kubeadm's configuration has no {pointer}"))
}

/// In one spelling, since machines find their cluster by it.
fn endpoint(document: &Value, pointer: &str) -> anyhow::Result<String> {
    let given = required(document, pointer)?.to_lowercase();
    let port = given.rsplit_once(':').map(|(_, port)| port.parse::<u16>());
    Ok(match port {
        Some(Ok(_)) => given,
        _ => format!("{given}:{API_PORT}"),
    })
}

fn registration(document: &Value, control_plane: bool) -> Registration {
    let taints = document.pointer("/nodeRegistration/taints");
    let local = document.get("controlPlane").unwrap_or(document);
    let port = local
        .number("/localAPIEndpoint/bindPort")
        .filter(|port| *port != 0);
    Registration {
        control_plane,
        api_port: port
            .and_then(|port| port.try_into().ok())
            .unwrap_or(API_PORT),
        taints: taints.and_then(Value::as_array).cloned(),
        kubelet: extra_args(document, "/nodeRegistration/kubeletExtraArgs"),
    }
}

/// Reads a map, or the list of names and values that newer APIs have.
fn extra_args(document: &Value, pointer: &str) -> ExtraArgs {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    if let Some(Value::Object(map)) = document.pointer(pointer) {
        return map
            .iter()
            .map(|(name, value)| (name.clone(), text(value)))
            .collect();
    }
    let mut args = ExtraArgs::new();
    for arg in document.items(pointer) {
        let value = match args.get(arg.name()).filter(|_| LISTS.contains(&arg.name())) {
            Some(before) => format!("{before},{}", text(&arg["value"])),
            None => text(&arg["value"]),
        };
        args.insert(arg.name().to_owned(), value);
    }
    args
}

#[cfg(test)]
#[path = "custom_data_tests.rs"]
mod tests;
