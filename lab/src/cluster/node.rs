//! A machine's Node, as kubeadm and the kubelet register it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kubetrial_arm_emulator::Machine;
use kubetrial_model::ArmId;
use kubetrial_model::version::Version;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::kube_api::now;
use crate::kubelet::{self, Host};
use crate::machines::Registration;

/// cloud-node-manager removes this taint as soon as it has filled in the Node.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// A machine that is, or is about to be, a Node.
pub struct Member {
    pub machine: Machine,
    pub registration: Registration,
    pub host: Arc<Host>,
    /// False while the machine is stopped or deallocated.
    pub running: watch::Receiver<bool>,
    /// False only for the Node of the fault `node-without-vm`.
    pub has_vm: bool,
}

impl Member {
    pub fn new(
        machine: Machine,
        registration: Registration,
        console: String,
        running: watch::Receiver<bool>,
        off: CancellationToken,
    ) -> Self {
        let name = machine.computer_name.to_lowercase();
        let host = Arc::new(Host::boot(name, machine.addresses.clone(), console, off));
        Self {
            machine,
            registration,
            host,
            running,
            has_vm: true,
        }
    }

    /// A sibling that ARM never had. It has room for no pod, so that it breaks only the provider.
    pub fn imaginary_sibling(&self, off: CancellationToken) -> Self {
        let mut machine = self.machine.clone();
        let name = &self.machine.computer_name;
        let parent = self.machine.id.rsplit_once('/').unwrap_or_default().0;
        if parent.to_lowercase().contains("/virtualmachinescalesets/") {
            // An instance's name ends in its id, as six digits of base 36.
            let prefix = name.get(..name.len().saturating_sub(6)).unwrap_or_default();
            machine.computer_name = format!("{prefix}000100");
            machine.id = format!("{parent}/1296");
        } else {
            let prefix = name
                .rsplit_once('-')
                .map_or(&name[..], |(prefix, _)| prefix);
            machine.computer_name = format!("{prefix}-x7k2p");
            machine.id = format!("{parent}/{}", machine.computer_name);
        }
        machine.vm_id = uuid::Uuid::new_v4().to_string();
        for address in &mut machine.addresses {
            *address = match *address {
                IpAddr::V4(v4) => IpAddr::V4((v4.to_bits() & !0xff | 250).into()),
                IpAddr::V6(v6) => IpAddr::V6((v6.to_bits() & !0xff | 250).into()),
            };
        }
        let mut registration = self.registration.clone();
        registration.kubelet.insert("max-pods".into(), "0".into());
        let (_, always_running) = watch::channel(true);
        Self {
            has_vm: false,
            ..Self::new(machine, registration, String::new(), always_running, off)
        }
    }

    /// Its roles are spelt as the control plane's `release` spells them.
    pub fn node(&self, release: &Version, kubelet: &Version) -> Value {
        let Self { machine, host, .. } = self;
        let internal =
            (host.addresses.iter()).map(|ip| json!({"type": "InternalIP", "address": ip}));
        let hostname = json!({"type": "Hostname", "address": host.name});
        let (image, kernel) = match machine.windows {
            true => ("Windows Server (simulated)", "10.0.17763"),
            false => ("Linux (simulated)", "5.15.0"),
        };
        json!({
            "metadata": {"name": host.name, "labels": self.labels(release)},
            "spec": {"taints": self.taints(release)},
            "status": {
                "addresses": internal.chain([hostname]).collect::<Vec<_>>(),
                "capacity": self.capacity(),
                "allocatable": self.capacity(),
                "conditions": conditions(true),
                "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet::PORT}},
                "nodeInfo": {
                    "architecture": "amd64",
                    "operatingSystem": self.os(),
                    "osImage": image,
                    "kernelVersion": kernel,
                    "containerRuntimeVersion": "simulated://1",
                    "kubeletVersion": format!("v{kubelet}"),
                    "kubeProxyVersion": format!("v{kubelet}"),
                    "machineID": machine.vm_id.replace('-', ""),
                    "systemUUID": machine.vm_id,
                    "bootID": machine.vm_id,
                },
            },
        })
    }

    /// Fills in what cloud-node-manager, or a kubelet with the in-tree provider, would.
    pub fn initialize(&self, node: &mut Value) {
        let Machine { location, size, .. } = &self.machine;
        // Outside a zone, the label holds the fault domain.
        let zone =
            (self.machine.zone.as_ref()).map_or("0".into(), |zone| format!("{location}-{zone}"));
        for (label, value) in [
            ("node.kubernetes.io/instance-type", size),
            ("topology.kubernetes.io/region", location),
            ("topology.kubernetes.io/zone", &zone),
            ("beta.kubernetes.io/instance-type", size),
            ("failure-domain.beta.kubernetes.io/region", location),
            ("failure-domain.beta.kubernetes.io/zone", &zone),
        ] {
            node["metadata"]["labels"][label] = value.as_str().into();
        }
        node["spec"]["providerID"] = self.provider_id().into();
    }

    fn os(&self) -> &'static str {
        if self.machine.windows {
            "windows"
        } else {
            "linux"
        }
    }

    /// The provider writes the resource group in lower case.
    fn provider_id(&self) -> String {
        let id = &self.machine.id;
        let parsed = id.parse::<ArmId>().ok();
        let group = parsed.as_ref().map(ArmId::group).unwrap_or_default();
        let lower = format!("/{}/providers/", group.to_lowercase());
        format!(
            "azure://{}",
            id.replacen(&format!("/{group}/providers/"), &lower, 1)
        )
    }

    /// The items of a kubelet flag that takes a list.
    fn listed(&self, flag: &str) -> impl Iterator<Item = &str> {
        let list = self.registration.kubelet.get(flag).into_iter();
        let items = list.flat_map(|list| list.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty())
    }

    fn labels(&self, release: &Version) -> BTreeMap<String, String> {
        let mut labels = vec![
            ("kubernetes.io/hostname", self.host.name.as_str()),
            ("kubernetes.io/os", self.os()),
            ("kubernetes.io/arch", "amd64"),
            ("beta.kubernetes.io/os", self.os()),
            ("beta.kubernetes.io/arch", "amd64"),
        ];
        if self.machine.windows {
            labels.push(("node.kubernetes.io/windows-build", "10.0.17763"));
        }
        if self.registration.control_plane {
            labels.push(("node-role.kubernetes.io/control-plane", ""));
            labels.push((
                "node.kubernetes.io/exclude-from-external-load-balancers",
                "",
            ));
            if release.minor <= 23 {
                labels.push(("node-role.kubernetes.io/master", ""));
            }
        }
        let own = self.listed("node-labels");
        labels.extend(own.map(|label| label.split_once('=').unwrap_or((label, ""))));
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        labels.into_iter().map(owned).collect()
    }

    fn taints(&self, release: &Version) -> Vec<Value> {
        let role = if release.minor <= 23 {
            "master"
        } else {
            "control-plane"
        };
        let standard =
            json!({"key": format!("node-role.kubernetes.io/{role}"), "effect": "NoSchedule"});
        let standard = self.registration.control_plane.then_some(standard);
        let mut taints =
            (self.registration.taints.clone()).unwrap_or(standard.into_iter().collect());
        taints.extend(self.listed("register-with-taints").map(|taint| {
            let (pair, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            json!({"key": key, "value": value, "effect": effect})
        }));
        taints.retain(|taint| taint["key"] != UNINITIALIZED);
        taints
    }

    fn capacity(&self) -> Value {
        // The first number in a size's name, as in Standard_D4s_v3, counts its cores.
        let mut numbers = self.machine.size.split(|c: char| !c.is_ascii_digit());
        let cores: u16 = numbers.find_map(|number| number.parse().ok()).unwrap_or(2);
        json!({
            "cpu": cores.to_string(),
            "memory": format!("{}Gi", u32::from(cores) * 4),
            "ephemeral-storage": "30Gi",
            "pods": self.listed("max-pods").next().unwrap_or("110"),
        })
    }
}

/// Taints a Node as a kubelet with `--cloud-provider=external` does.
pub fn leave_to_provider(node: &mut Value) {
    if let Value::Array(taints) = &mut node["spec"]["taints"] {
        taints.push(json!({"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}));
    }
}

/// The type, status and reason of each condition that a kubelet writes.
fn own_conditions(up: bool) -> [(&'static str, &'static str, &'static str); 4] {
    let ready = match up {
        true => ("Ready", "True", "KubeletReady"),
        false => ("Ready", "False", "KubeletNotReady"),
    };
    [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ready,
    ]
}

/// Whether the kubelet's own conditions are as it left them. Others are not its business.
pub fn looks_healthy(node: &Node) -> bool {
    let shown = || (node.status.iter()).flat_map(|status| status.conditions.iter().flatten());
    own_conditions(true).into_iter().all(|(kind, status, _)| {
        shown().any(|condition| condition.type_ == kind && condition.status == status)
    })
}

/// The conditions of a Node that is up, or is shutting down.
pub fn conditions(up: bool) -> Value {
    let now = now();
    let entry = |(kind, status, reason)| {
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": null,
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        })
    };
    own_conditions(up).into_iter().map(entry).collect()
}
