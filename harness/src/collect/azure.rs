//! What Azure knows of a cluster: its activity log, and each machine's state and boot log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, machine_of};
use kubetrial_model::{ArmId, Os};
use serde_json::Value;
use url::Url;

use super::ClusterParts;
use crate::artifacts::Folder;
use crate::azure::{Arm, api_version};
use crate::cluster::owned_tag;
use crate::cluster::workload::{Workload, is_control_plane, os_of};
use crate::context::RunContext;
use crate::http::download;
use crate::settings::Wait;
use crate::{Error, Result};

/// How far the activity log reaches back before the run, for a cluster that is older.
const HISTORY: Duration = Duration::from_secs(2 * 3600);

/// A machine of the cluster, as Azure or Kubernetes or both know it.
pub(super) struct Machine {
    pub id: Option<ArmId>,
    pub hostname: String,
    pub os: Os,
    pub node: Option<Arc<Value>>,
    /// Whether CAPZ made it for the cluster. Only then may a command be run on it.
    pub owned: bool,
}

impl Machine {
    /// As the CAPZ suite lays them out.
    pub fn folder(&self, cluster: &Folder) -> Folder {
        match (&self.id, self.id.as_ref().and_then(ArmId::parent)) {
            (_, Some(scale_set)) => cluster
                .join("machine-pools")
                .join(scale_set.name())
                .join(&self.hostname),
            (Some(vm), None) => cluster.join("machines").join(vm.name()),
            (None, None) => cluster.join("machines").join(&self.hostname),
        }
    }

    /// Lowest for the machines that are likeliest to explain a failure.
    fn rank(&self) -> u8 {
        match &self.node {
            Some(node) if is_control_plane(node) => 0,
            None => 1,
            Some(node) if !has_condition(node, "Ready") => 1,
            Some(_) => 2,
        }
    }
}

/// The `most` machines that are likeliest to explain a failure. Equals are taken from each pool in turn.
pub(super) fn most_telling(mut machines: Vec<Machine>, most: usize) -> Vec<Machine> {
    let mut taken = BTreeMap::<_, usize>::new();
    machines.sort_by_cached_key(|machine| {
        let pool = machine.id.as_ref().and_then(ArmId::parent);
        let place = taken
            .entry((machine.rank(), pool, machine.os == Os::Windows))
            .or_default();
        *place += 1;
        (machine.rank(), *place)
    });
    machines.truncate(most);
    machines
}

/// The cluster's Nodes, as machines.
pub(super) fn joined(workload: Option<&Workload>) -> Vec<Machine> {
    let nodes = workload.iter().flat_map(|workload| workload.nodes.all());
    nodes
        .map(|node| Machine {
            id: machine_of(&node),
            hostname: node.name().to_lowercase(),
            os: os_of(&node),
            owned: false,
            node: Some(node),
        })
        .collect()
}

/// Adds the machines that CAPZ made for `cluster`. A group may hold other people's too.
pub(super) async fn add_owned(
    arm: &Arm,
    group: &str,
    cluster: &str,
    machines: &mut Vec<Machine>,
) -> Result {
    let list = |path: String| arm.list(arm.url(&path, api_version(&path)));
    let tag = owned_tag(cluster);
    let owned = async |kind: &str| {
        let mut found = list(format!(
            "{}/providers/Microsoft.Compute/{kind}",
            arm.group_id(group)
        ))
        .await?;
        found.retain(|resource| resource["tags"][&tag] == "owned");
        Result::<_>::Ok(found)
    };
    let (vms, scale_sets) =
        try_join(owned("virtualMachines"), owned("virtualMachineScaleSets")).await?;
    // The machines of a Flexible scale set are among the VMs.
    let uniform = scale_sets
        .iter()
        .filter(|set| !set.is("/properties/orchestrationMode", "Flexible"));
    let instances =
        uniform.filter_map(|set| Some(list(format!("{}/virtualMachines", set.text("/id")?))));
    for vm in try_join_all(instances).await?.iter().flatten().chain(&vms) {
        let hostname = vm
            .text("/properties/osProfile/computerName")
            .unwrap_or(vm.name())
            .to_lowercase();
        // A Node has no providerID until the cloud provider has seen it.
        match machines
            .iter_mut()
            .find(|machine| machine.hostname == hostname)
        {
            Some(machine) => (machine.id, machine.owned) = (vm.arm_id("/id"), true),
            None => machines.push(Machine {
                id: vm.arm_id("/id"),
                os: Os::named(
                    vm.text("/properties/storageProfile/osDisk/osType")
                        .unwrap_or_default(),
                ),
                node: None,
                owned: true,
                hostname,
            }),
        }
    }
    Ok(())
}

/// The cluster's group, and those of its Nodes, which on AKS is another.
pub(super) fn groups(parts: &ClusterParts<'_>) -> Vec<String> {
    let of_nodes = joined(parts.workload)
        .into_iter()
        .filter_map(|machine| Some(machine.id?.group().to_owned()));
    let mut seen = BTreeSet::new();
    let all = parts.group.map(str::to_owned).into_iter().chain(of_nodes);
    all.filter(|group| seen.insert(group.to_lowercase()))
        .collect()
}

/// One entry a line, the oldest first.
pub(super) async fn activity_log(context: &RunContext, group: &str, folder: &Folder) -> Result {
    folder.write_json_lines(&format!("{group}.log"), &activity(context, group).await?);
    Ok(())
}

pub(super) async fn activity(context: &RunContext, group: &str) -> Result<Vec<Value>> {
    let arm = context.arm()?;
    let path = format!(
        "/subscriptions/{}/providers/Microsoft.Insights/eventtypes/management/values",
        arm.subscription()
    );
    let filter = format!(
        "eventTimestamp ge '{:.0}' and eventTimestamp le '{:.0}' and resourceGroupName eq '{group}'",
        context.started - HISTORY,
        // Azure's clock may be ahead of ours.
        jiff::Timestamp::now() + Duration::from_secs(300)
    );
    let mut url = arm.url(&path, "2015-04-01");
    url.query_pairs_mut().append_pair("$filter", &filter);
    let mut entries = arm.list(url).await?;
    entries.reverse();
    entries.sort_by_cached_key(|entry| {
        entry
            .text("/eventTimestamp")?
            .parse::<jiff::Timestamp>()
            .ok()
    });
    for entry in &mut entries {
        // They name the caller and their address, and are half of each entry.
        entry
            .as_object_mut()
            .map(|fields| fields.shift_remove("claims"));
    }
    Ok(entries)
}

pub(super) async fn instance_view(arm: &Arm, id: &ArmId, folder: &Folder) -> Result {
    let url = arm.url(&format!("{id}/instanceView"), api_version(id.as_str()));
    let view = arm
        .get(url)
        .await?
        .ok_or_else(|| Error::new(format!("{id} does not exist")))?;
    folder.write_json("instance-view.json", &view);
    Ok(())
}

/// `storage` is the client for blobs, which has no token and which all machines share.
pub(super) async fn boot_log(
    context: &RunContext,
    id: &ArmId,
    storage: &OnceLock<reqwest::Client>,
) -> Result<Vec<u8>> {
    let compute = context.arm()?.compute()?;
    let (group, name, subscription) = (id.group(), id.name(), id.subscription());
    let links = match id.parent() {
        Some(scale_set) => {
            let client = compute.virtual_machine_scale_set_v_ms_client();
            let request =
                client.retrieve_boot_diagnostics_data(group, scale_set.name(), name, subscription);
            request.sas_uri_expiration_time_in_minutes(10).await?
        }
        None => {
            let request = compute
                .virtual_machines_client()
                .retrieve_boot_diagnostics_data(group, name, subscription);
            request.sas_uri_expiration_time_in_minutes(10).await?
        }
    };
    let link = links.serial_console_log_blob_uri;
    let url: Url = link
        .ok_or_else(|| Error::new("Azure has no serial log of this machine"))?
        .parse()?;
    for (_, signature) in url.query_pairs().filter(|(name, _)| name == "sig") {
        context.secrets.add(&signature);
    }
    let client = match storage.get() {
        Some(client) => client,
        None => {
            let client = crate::http::client(&url, &context.settings.variables)?;
            storage.get_or_init(|| client)
        }
    };
    let mut log = Vec::from(download(client, &url, context.settings.timeouts.of(Wait::Api)).await?);
    // A page blob is padded with zeros.
    log.retain(|byte| *byte != 0);
    Ok(log)
}
