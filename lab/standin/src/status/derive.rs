//! Cluster API's v1beta1 statuses, as a function of a cluster's progress.

use serde_json::{Value, json};

use crate::cluster::infrastructure;
use crate::group::Group;
use crate::json::{Json, merged};
use crate::kinds;
use crate::management::Objects;
use crate::progress::{Key, Member, Node, Problem, Progress};

#[derive(PartialEq)]
pub struct Update {
    pub key: Key,
    /// Null, or the fields of the spec that a controller owns.
    pub spec: Value,
    pub status: Value,
}

fn update(key: Key, status: Value) -> Update {
    Update {
        key,
        spec: Value::Null,
        status,
    }
}

pub fn condition(name: &str, problem: Option<&Problem>) -> Value {
    match problem {
        None => json!({"type": name, "status": "True"}),
        Some(Problem {
            severity,
            reason,
            message,
        }) => {
            json!({
                "type": name,
                "status": "False",
                "severity": severity,
                "reason": reason,
                "message": message,
            })
        }
    }
}

fn unless(done: bool, what: &str) -> Option<Problem> {
    (!done).then(|| Problem::waiting(what))
}

fn node_ref(node: &Node) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "name": node.name})
}

pub fn deleting(cluster: &Value, progress: &Progress) -> Update {
    let problem = match progress.problems.values().next() {
        Some(problem) => Problem {
            reason: "DeletionFailed",
            ..problem.clone()
        },
        None => Problem {
            reason: "Deleting",
            ..Problem::waiting("Azure to delete the cluster's resources")
        },
    };
    let status = json!({"phase": "Deleting", "conditions": [condition("Ready", Some(&problem))]});
    update(Key::new(kinds::CLUSTER, cluster.name()), status)
}

pub fn all(cluster: &Value, objects: &Objects, progress: &Progress) -> Vec<Update> {
    let mut updates = Vec::new();
    let azure_cluster = infrastructure(cluster);
    let network = progress.problems.get(&azure_cluster).cloned();
    let network =
        network.or_else(|| unless(progress.infrastructure_ready, "the cluster's network"));
    if objects
        .get(azure_cluster.kind, &azure_cluster.name)
        .is_some()
    {
        let conditions =
            ["Ready", "NetworkInfrastructureReady"].map(|name| condition(name, network.as_ref()));
        updates.push(update(
            azure_cluster,
            json!({"ready": network.is_none(), "conditions": conditions}),
        ));
    }

    let name = cluster.text("/spec/controlPlaneRef/name");
    let mut control_plane = Some(Problem::waiting(&format!("KubeadmControlPlane {name}")));
    for group in Group::all(objects, cluster) {
        let census = Census::new(&group, progress);
        match group.key.kind {
            kinds::POOL => updates.extend(census.pool(objects)),
            _ => updates.extend(census.machines()),
        }
        if group.is_control_plane() {
            control_plane = census.problem;
        }
    }

    let initialized = unless(
        progress.control_plane_initialized,
        "the API server to answer",
    );
    let status = json!({
        "phase": if progress.infrastructure_ready { "Provisioned" } else { "Provisioning" },
        "observedGeneration": cluster.at("/metadata/generation"),
        "infrastructureReady": progress.infrastructure_ready,
        "controlPlaneReady": control_plane.is_none(),
        "conditions": [
            condition("Ready", network.as_ref().or(control_plane.as_ref())),
            condition("InfrastructureReady", network.as_ref()),
            condition("ControlPlaneInitialized", initialized.as_ref()),
            condition("ControlPlaneReady", control_plane.as_ref()),
        ],
    });
    updates.push(update(Key::new(kinds::CLUSTER, cluster.name()), status));
    updates
}

/// How a group stands.
struct Census<'a> {
    group: &'a Group,
    progress: &'a Progress,
    members: &'a [Member],
    ready: usize,
    /// What keeps its machines from existing.
    trouble: Option<Problem>,
    /// That, or else the wait for its Nodes.
    problem: Option<Problem>,
}

impl<'a> Census<'a> {
    fn new(group: &'a Group, progress: &'a Progress) -> Self {
        let members = progress.members(&group.key);
        let ready = members
            .iter()
            .filter(|member| progress.node(member).is_some_and(|node| node.ready))
            .count();
        let machines = members
            .iter()
            .map(|member| Key::new(kinds::AZURE_MACHINE, &member.name));
        let mut subjects = [group.key.clone(), group.infrastructure()]
            .into_iter()
            .chain(machines);
        let trouble = subjects.find_map(|key| progress.problems.get(&key).cloned());
        let wanted = group.replicas();
        let waiting = unless(
            ready == wanted && members.len() == wanted,
            &format!(
                "{wanted} Ready Nodes: {} machines exist, and {ready} are Ready",
                members.len()
            ),
        );
        Self {
            problem: trouble.clone().or(waiting),
            group,
            progress,
            members,
            ready,
            trouble,
        }
    }

    fn counts(&self) -> Value {
        json!({
            "observedGeneration": self.group.object.at("/metadata/generation"),
            "replicas": self.members.len(),
            "readyReplicas": self.ready,
            "unavailableReplicas": self.members.len() - self.ready,
        })
    }

    fn phase(&self) -> &'static str {
        match self.problem {
            None => "Running",
            _ if self.members.len() > self.group.replicas() => "ScalingDown",
            _ => "ScalingUp",
        }
    }

    fn machines(&self) -> Vec<Update> {
        let ready = condition("Ready", self.problem.as_ref());
        let status = if self.group.is_control_plane() {
            let initialized = self.progress.control_plane_initialized;
            let init = unless(initialized, "kubeadm init");
            json!({
                "initialized": initialized,
                "ready": self.ready > 0,
                "version": initialized.then(|| self.group.version()),
                "conditions": [ready, condition("Available", init.as_ref())],
            })
        } else {
            json!({
                "phase": self.phase(),
                "availableReplicas": self.ready,
                "conditions": [ready, condition("Available", self.problem.as_ref())],
            })
        };
        let status = merged(
            merged(self.counts(), status),
            json!({"updatedReplicas": self.members.len()}),
        );
        let machines = self.members.iter().flat_map(|member| self.machine(member));
        machines
            .chain([update(self.group.key.clone(), status)])
            .collect()
    }

    fn machine(&self, member: &Member) -> [Update; 2] {
        let key = Key::new(kinds::AZURE_MACHINE, &member.name);
        let vm = self.progress.problems.get(&key).cloned();
        let vm = vm.or_else(|| unless(member.provisioned, "the VM to boot and join"));
        let node = self.progress.node(member);
        let health = unless(node.is_some_and(|node| node.ready), "a Ready Node");
        let azure_machine = json!({
            "ready": member.provisioned,
            "vmState": if member.provisioned { "Succeeded" } else { "Creating" },
            "conditions": [condition("Ready", vm.as_ref()), condition("VMRunning", vm.as_ref())],
        });
        let machine = json!({
            "phase": match (member.provisioned, node) {
                (true, Some(_)) => "Running",
                (true, None) => "Provisioned",
                (false, _) => "Provisioning",
            },
            "bootstrapReady": true,
            "infrastructureReady": member.provisioned,
            "nodeRef": node.map(node_ref),
            "conditions": [
                condition("Ready", vm.as_ref()),
                condition("InfrastructureReady", vm.as_ref()),
                condition("NodeHealthy", health.as_ref()),
            ],
        });
        [
            update(key, azure_machine),
            update(Key::new(kinds::MACHINE, &member.name), machine),
        ]
    }

    fn pool(&self, objects: &Objects) -> Vec<Update> {
        let exists = self.progress.members.contains_key(&self.group.key);
        let scale_set = self
            .trouble
            .clone()
            .or_else(|| unless(exists, "the scale set"));
        let ids: Value = self
            .members
            .iter()
            .map(|member| member.provider_id.as_str())
            .collect();
        let spec = if exists {
            json!({"providerIDList": ids})
        } else {
            Value::Null
        };
        let nodes = self
            .members
            .iter()
            .filter_map(|member| self.progress.node(member));
        let status = json!({
            "phase": if exists { self.phase() } else { "Provisioning" },
            "availableReplicas": self.ready,
            "bootstrapReady": exists,
            "infrastructureReady": scale_set.is_none(),
            "nodeRefs": nodes.map(node_ref).collect::<Value>(),
            "conditions": [
                condition("Ready", scale_set.as_ref().or(self.problem.as_ref())),
                condition("InfrastructureReady", scale_set.as_ref()),
                condition("ReplicasReady", self.problem.as_ref()),
            ],
        });
        let key = self.group.key.clone();
        let mut updates = vec![Update {
            key,
            spec: spec.clone(),
            status: merged(self.counts(), status),
        }];
        let key = self.group.infrastructure();
        if objects.get(key.kind, &key.name).is_some() {
            let conditions =
                ["Ready", "ScaleSetRunning"].map(|name| condition(name, scale_set.as_ref()));
            let status = json!({
                "ready": scale_set.is_none(),
                "replicas": self.members.len(),
                "conditions": conditions,
            });
            updates.push(Update { key, spec, status });
        }
        updates
    }
}
