//! How far a cluster has come. The workers write it, and the statuses are derived from it.

use std::collections::BTreeMap;

use crate::kinds::Kind;

/// An object in the cluster's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
        }
    }
}

/// Why a condition is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub severity: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn waiting(what: &str) -> Self {
        Self {
            severity: "Info",
            reason: "Waiting",
            message: format!("waiting for {what}"),
        }
    }

    pub fn unless(done: bool, what: &str) -> Option<Self> {
        (!done).then(|| Self::waiting(what))
    }

    pub fn failed(message: String) -> Self {
        Self {
            severity: "Error",
            reason: "Failed",
            message,
        }
    }
}

/// A VM or a scale-set instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub provider_id: String,
    /// Azure has created it and, for a VM, its extensions.
    pub provisioned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub ready: bool,
}

#[derive(Default)]
pub struct Progress {
    pub infrastructure_ready: bool,
    /// Azure has accepted the first control-plane VM.
    pub control_plane_started: bool,
    /// The workload API server has answered.
    pub control_plane_initialized: bool,
    pub problems: BTreeMap<Key, Problem>,
    /// By KubeadmControlPlane, MachineDeployment or MachinePool.
    pub members: BTreeMap<Key, Vec<Member>>,
    /// By providerID in lower case.
    pub nodes: BTreeMap<String, Node>,
}

impl Progress {
    pub fn members(&self, group: &Key) -> &[Member] {
        self.members.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn node(&self, member: &Member) -> Option<&Node> {
        self.nodes.get(&member.provider_id.to_lowercase())
    }
}
