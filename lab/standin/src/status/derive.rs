//! A Cluster's and an AzureCluster's v1beta1 status, as a function of the cluster's progress.

use serde_json::{Value, json};

use super::Update;
use super::census::Census;
use super::conditions::Conditions;
use crate::cluster::infrastructure;
use crate::group::Group;
use crate::json::Json;
use crate::kinds;
use crate::management::Objects;
use crate::network::layout::ZONES;
use crate::progress::{Problem, Progress};

pub fn refused(cluster: &Value, message: &str) -> Update {
    let problem = Problem {
        severity: "Error",
        reason: "Unsupported",
        message: message.to_owned(),
    };
    let status = json!({
        "phase": "Failed",
        "failureReason": "InvalidConfiguration",
        "failureMessage": message,
        "conditions": Conditions::default().judged(&["Ready"], Some(&problem)).v1beta1(),
        "v1beta2": {"conditions": Conditions::default().judged(&["Available"], Some(&problem)).v1beta2()},
    });
    Update::of(kinds::CLUSTER, cluster, status)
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
    let newer = Conditions::default().judged(&["Available"], Some(&problem));
    let status = json!({
        "phase": "Deleting",
        "conditions": Conditions::default().judged(&["Ready"], Some(&problem)).v1beta1(),
        "v1beta2": {"conditions": newer.activity(&["Deleting"], true).v1beta2()},
    });
    Update::of(kinds::CLUSTER, cluster, status)
}

pub fn all(cluster: &Value, objects: &Objects, progress: &Progress) -> Vec<Update> {
    let groups = Group::all(objects, cluster);
    let censuses: Vec<_> = groups
        .iter()
        .map(|group| Census::new(group, progress))
        .collect();
    let mut updates: Vec<_> = censuses
        .iter()
        .flat_map(|census| census.updates(objects))
        .collect();

    let key = infrastructure(cluster);
    let network = progress.problems.get(&key).cloned();
    let network =
        network.or_else(|| Problem::unless(progress.infrastructure_ready, "the cluster's network"));
    if let Some(object) = objects.get(key.kind, &key.name) {
        updates.push(Update::of(
            key.kind,
            &object,
            of_azure_cluster(network.as_ref()),
        ));
    }
    let status = of_cluster(cluster, progress, network.as_ref(), &censuses);
    updates.push(Update::of(kinds::CLUSTER, cluster, status));
    updates
}

fn failure_domains(known: bool) -> Option<Value> {
    let domains = ZONES.map(|zone| (zone, json!({"controlPlane": true})));
    known.then(|| domains.into_iter().collect())
}

fn of_azure_cluster(network: Option<&Problem>) -> Value {
    let parts = [
        "BastionHostReady",
        "LoadBalancersReady",
        "NATGatewaysReady",
        "PrivateEndpointsReady",
        "PublicIPsReady",
        "ResourceGroupReady",
        "RouteTablesReady",
        "SecurityGroupsReady",
        "SubnetsReady",
        "VNetReady",
    ];
    let conditions = Conditions::default()
        .judged(&["Ready", "NetworkInfrastructureReady"], network)
        .once(network.is_none(), &parts);
    json!({
        "ready": network.is_none(),
        "failureDomains": failure_domains(network.is_none()),
        "conditions": conditions.v1beta1(),
    })
}

fn of_cluster(
    cluster: &Value,
    progress: &Progress,
    network: Option<&Problem>,
    censuses: &[Census],
) -> Value {
    let of_kind = |kind| {
        let censuses = censuses.iter();
        Vec::from_iter(censuses.filter(|census| census.group.key.kind == kind))
    };
    // A real Cluster was seen to count no MachinePool among its workers.
    let (planes, workers) = (of_kind(kinds::CONTROL_PLANE), of_kind(kinds::DEPLOYMENT));
    let counted = || planes.iter().chain(&workers);
    let name = cluster.text_or_empty("/spec/controlPlaneRef/name");
    let absent = Problem::waiting(&format!("KubeadmControlPlane {name}"));
    let control_plane = planes
        .first()
        .map_or(Some(&absent), |plane| plane.problem.as_ref());
    let unready = workers.iter().find_map(|census| census.problem.as_ref());
    let answers = progress.control_plane_initialized;
    let initialized = Problem::unless(answers, "the API server to answer");
    let older = Conditions::default()
        .judged(&["Ready"], network.or(control_plane))
        .judged(&["InfrastructureReady"], network)
        .judged(&["ControlPlaneInitialized"], initialized.as_ref())
        .judged(&["ControlPlaneReady"], control_plane);
    let newer = Conditions::default()
        .judged(&["Available"], network.or(control_plane).or(unready))
        .judged(&["InfrastructureReady"], network)
        .judged(&["ControlPlaneInitialized"], initialized.as_ref())
        .judged(&["ControlPlaneAvailable"], control_plane)
        .judged(&["WorkersAvailable"], unready)
        .once(answers, &["RemoteConnectionProbe"])
        .once(
            control_plane.is_none(),
            &["ControlPlaneMachinesReady", "ControlPlaneMachinesUpToDate"],
        )
        .once(
            unready.is_none(),
            &["WorkerMachinesReady", "WorkerMachinesUpToDate"],
        )
        .activity(
            &["ScalingUp"],
            counted().any(|census| census.is_scaling_up()),
        )
        .activity(
            &["ScalingDown"],
            counted().any(|census| census.is_scaling_down()),
        )
        .activity(&["RollingOut", "Remediating", "Paused", "Deleting"], false);
    json!({
        "phase": if progress.infrastructure_ready { "Provisioned" } else { "Provisioning" },
        "observedGeneration": cluster.at("/metadata/generation"),
        "infrastructureReady": progress.infrastructure_ready,
        "controlPlaneReady": answers,
        "failureDomains": failure_domains(progress.infrastructure_ready),
        "conditions": older.v1beta1(),
        "v1beta2": {"conditions": newer.v1beta2(), "controlPlane": totals(&planes), "workers": totals(&workers)},
    })
}

fn totals(censuses: &[&Census]) -> Value {
    let sum = |count: fn(&Census) -> usize| censuses.iter().copied().map(count).sum::<usize>();
    let (existing, ready) = (
        sum(|census| census.members.len()),
        sum(|census| census.ready),
    );
    json!({
        "desiredReplicas": sum(|census| census.group.replicas()),
        "replicas": existing,
        "upToDateReplicas": existing,
        "readyReplicas": ready,
        "availableReplicas": ready,
    })
}
