//! The v1beta1 statuses of a group and its machines.

use serde_json::{Value, json};

use super::Update;
use super::conditions::Conditions;
use crate::context::CLUSTER_LABEL;
use crate::group::Group;
use crate::json::{Json, merged};
use crate::management::Objects;
use crate::progress::{Key, Member, Node, Problem, Progress};
use crate::{image, kinds};

/// What KubeadmControlPlane reports on each of its Machines.
const COMPONENTS: [&str; 5] = [
    "APIServerPodHealthy",
    "ControllerManagerPodHealthy",
    "SchedulerPodHealthy",
    "EtcdPodHealthy",
    "EtcdMemberHealthy",
];

/// How a group stands.
pub struct Census<'a> {
    pub group: &'a Group,
    progress: &'a Progress,
    pub members: &'a [Member],
    pub ready: usize,
    /// What keeps its machines from existing.
    trouble: Option<Problem>,
    /// That, or else the wait for its Nodes.
    pub problem: Option<Problem>,
}

fn node_ref(node: &Node) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "name": node.name})
}

impl<'a> Census<'a> {
    pub fn new(group: &'a Group, progress: &'a Progress) -> Self {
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
        let waiting = Problem::unless(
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

    pub fn is_scaling_up(&self) -> bool {
        self.members.len() < self.group.replicas()
    }

    pub fn is_scaling_down(&self) -> bool {
        self.members.len() > self.group.replicas()
    }

    pub fn updates(&self, objects: &Objects) -> Vec<Update> {
        let status = match self.group.key.kind {
            kinds::POOL => return self.pool(objects),
            kinds::CONTROL_PLANE => self.control_plane(),
            _ => self.deployment(),
        };
        let machines = self.members.iter().flat_map(|member| self.machine(member));
        machines.chain([self.update(status)]).collect()
    }

    /// The group's own status: `status` and the counters that all kinds have.
    fn update(&self, status: Value) -> Update {
        let (existing, ready) = (self.members.len(), self.ready);
        let counts = json!({
            "observedGeneration": self.group.object.at("/metadata/generation"),
            "replicas": existing,
            "readyReplicas": ready,
            "unavailableReplicas": existing - ready,
            "v1beta2": {"readyReplicas": ready, "availableReplicas": ready, "upToDateReplicas": existing},
        });
        Update::of(
            self.group.key.kind,
            &self.group.object,
            merged(counts, status),
        )
    }

    fn phase(&self) -> &'static str {
        match self.problem {
            None => "Running",
            _ if self.is_scaling_down() => "ScalingDown",
            _ => "ScalingUp",
        }
    }

    fn selector(&self, own: &str) -> String {
        let cluster = self.group.object["metadata"]["labels"][CLUSTER_LABEL].text_or_empty("");
        format!("{CLUSTER_LABEL}={cluster},cluster.x-k8s.io/{own}")
    }

    /// The v1beta2 conditions that a control plane and a deployment share.
    fn conditions(&self, unavailable: Option<&Problem>) -> Conditions {
        Conditions::default()
            .judged(&["Available"], unavailable)
            .judged(&["MachinesReady"], self.problem.as_ref())
            .judged(&["MachinesUpToDate"], None)
            .activity(&["ScalingUp"], self.is_scaling_up())
            .activity(&["ScalingDown"], self.is_scaling_down())
            .activity(&["RollingOut", "Remediating", "Paused", "Deleting"], false)
    }

    /// In v1beta1 it is Available once initialized, in v1beta2 while etcd has a quorum.
    fn control_plane(&self) -> Value {
        let initialized = self.progress.control_plane_initialized;
        let init = Problem::unless(initialized, "kubeadm init");
        let joined = self
            .members
            .iter()
            .filter_map(|member| self.progress.node(member));
        let quorum = self.ready > joined.count() / 2;
        let no_quorum = Problem::unless(quorum, "a quorum of healthy machines");
        let healthy = ["EtcdClusterHealthy", "ControlPlaneComponentsHealthy"];
        let older = Conditions::default()
            .judged(&["Ready"], self.problem.as_ref())
            .judged(&["Available"], init.as_ref())
            .once(
                self.progress.infrastructure_ready,
                &["CertificatesAvailable"],
            )
            .once(quorum, &healthy)
            .once(
                self.problem.is_none(),
                &["MachinesCreated", "MachinesReady", "Resized"],
            );
        let newer = self
            .conditions(init.as_ref().or(no_quorum.as_ref()))
            .judged(&["Initialized"], init.as_ref())
            .once(
                self.progress.infrastructure_ready,
                &["CertificatesAvailable"],
            )
            .once(quorum, &healthy);
        json!({
            "initialized": initialized,
            "ready": self.ready > 0,
            "version": initialized.then(|| self.group.version()),
            "selector": self.selector("control-plane"),
            "updatedReplicas": self.members.len(),
            "conditions": older.v1beta1(),
            "v1beta2": {"conditions": newer.v1beta2()},
        })
    }

    fn deployment(&self) -> Value {
        let older = Conditions::default()
            .judged(&["Ready", "Available"], self.problem.as_ref())
            .once(self.problem.is_none(), &["MachineSetReady"]);
        json!({
            "phase": self.phase(),
            "selector": self.selector(&format!("deployment-name={}", self.group.key.name)),
            "availableReplicas": self.ready,
            "updatedReplicas": self.members.len(),
            "conditions": older.v1beta1(),
            "v1beta2": {"conditions": self.conditions(self.problem.as_ref()).v1beta2()},
        })
    }

    fn machine(&self, member: &Member) -> [Update; 2] {
        let key = Key::new(kinds::AZURE_MACHINE, &member.name);
        let vm = self.progress.problems.get(&key).cloned();
        let vm = vm.or_else(|| Problem::unless(member.provisioned, "the VM"));
        let node = self.progress.node(member);
        let health = Problem::unless(node.is_some_and(|node| node.ready), "a Ready Node");
        let (vm, health) = (vm.as_ref(), health.as_ref());
        let leads = self.group.is_control_plane();
        let conditions = Conditions::default()
            .judged(&["Ready", "VMRunning"], vm)
            .once(
                member.provisioned,
                &["DisksReady", "NetworkInterfacesReady"],
            )
            .once(member.provisioned && leads, &["InboundNATRulesReady"]);
        let azure_machine = json!({
            "ready": member.provisioned,
            "vmState": if member.provisioned { "Succeeded" } else { "Creating" },
            "conditions": conditions.v1beta1(),
        });
        let older = Conditions::default()
            .judged(&["Ready", "InfrastructureReady"], vm)
            .judged(&["BootstrapReady"], None)
            .judged(&["NodeHealthy"], health)
            .once(leads && health.is_none(), &COMPONENTS);
        let newer = Conditions::default()
            .judged(&["Available", "Ready"], vm.or(health))
            .judged(&["UpToDate", "BootstrapConfigReady"], None)
            .judged(&["InfrastructureReady"], vm)
            .judged(&["NodeHealthy", "NodeReady"], health)
            .once(leads && node.is_some(), &["NodeKubeadmLabelsAndTaintsSet"])
            .once(leads && health.is_none(), &COMPONENTS)
            .activity(&["Updating", "Paused", "Deleting"], false);
        let machine = json!({
            "phase": match (member.provisioned, node) {
                (true, Some(_)) => "Running",
                (true, None) => "Provisioned",
                (false, _) => "Provisioning",
            },
            "bootstrapReady": true,
            "infrastructureReady": member.provisioned,
            "nodeRef": node.map(node_ref),
            "conditions": older.v1beta1(),
            "v1beta2": {"conditions": newer.v1beta2()},
        });
        let machine_key = Key::new(kinds::MACHINE, &member.name);
        [
            Update::new(key, false, azure_machine),
            Update::new(machine_key, self.group.object.is_v1beta2(), machine),
        ]
    }

    fn pool(&self, objects: &Objects) -> Vec<Update> {
        let exists = self.progress.members.contains_key(&self.group.key);
        let scale_set = (self.trouble.clone()).or_else(|| Problem::unless(exists, "the scale set"));
        let scale_set = scale_set.as_ref();
        let ids = self
            .members
            .iter()
            .map(|member| member.provider_id.as_str());
        let spec = json!(exists.then(|| json!({"providerIDList": ids.collect::<Value>()})));
        let nodes = self
            .members
            .iter()
            .filter_map(|member| self.progress.node(member));
        let conditions = Conditions::default()
            .judged(&["Ready"], scale_set.or(self.problem.as_ref()))
            .judged(&["InfrastructureReady"], scale_set)
            .judged(&["ReplicasReady"], self.problem.as_ref())
            .once(exists, &["BootstrapReady"]);
        let status = json!({
            "phase": if exists { self.phase() } else { "Provisioning" },
            "availableReplicas": self.ready,
            "bootstrapReady": exists,
            "infrastructureReady": scale_set.is_none(),
            "nodeRefs": nodes.map(node_ref).collect::<Value>(),
            "conditions": conditions.v1beta1(),
            "v1beta2": {"conditions": Conditions::default().activity(&["Paused"], false).v1beta2()},
        });
        let mut updates = vec![Update {
            spec: spec.clone(),
            ..self.update(status)
        }];
        if let Ok(machine) = self.group.machine(objects) {
            let annotations = self.group.annotations(objects);
            let conditions = Conditions::default()
                .judged(&["Ready", "ScaleSetRunning"], scale_set)
                .once(
                    scale_set.is_none(),
                    &["BootstrapSucceeded", "ScaleSetModelUpdated"],
                )
                .once(self.problem.is_none(), &["ScaleSetDesiredReplicas"]);
            let status = json!({
                "ready": scale_set.is_none(),
                "provisioningState": scale_set.is_none().then_some("Succeeded"),
                "replicas": self.members.len(),
                "image": image::chosen(&machine, &annotations, self.group.version()),
                "conditions": conditions.v1beta1(),
            });
            updates.push(Update {
                spec,
                ..Update::new(self.group.infrastructure(), false, status)
            });
        }
        updates
    }
}
