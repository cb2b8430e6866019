//! One workload cluster's objects in the management cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubetrial_model::json::JsonExt;
use kubetrial_model::status;
use kubetrial_model::topology::PoolKind;
use serde_json::Value;
use tokio::time::Instant;

use super::Management;
use super::troubles::{Stage, Troubles};
use crate::artifacts::Folder;
use crate::context::RunContext;
use crate::kubernetes::{EventLog, Kind, Kube, Mirror, Selection};
use crate::settings::{Timeouts, Wait};
use crate::wait::Waiting;
use crate::{Error, Result};

/// The objects of one workload cluster.
pub struct Objects {
    pub kube: Kube,
    pub namespace: String,
    pub name: String,
    pub cluster_path: String,
    /// The API versions of the template's Cluster API objects.
    pub api_versions: BTreeSet<String>,
    pub troubles: Troubles,
    pub secrets: Mirror,
    pub folder: Folder,
    mirrors: Vec<(Kind, Mirror)>,
    /// When the first wait began. Until then the template was not applied in full, so errors were to be expected.
    since: OnceLock<Instant>,
}

impl Objects {
    /// Starts watching, in the API versions that `documents` use.
    pub async fn watch(
        management: &Management,
        context: &RunContext,
        namespace: &str,
        name: &str,
        documents: &[Value],
    ) -> Result<Self> {
        let kube = management.kube.clone();
        let selection = Selection {
            namespace,
            labels: "",
        };
        let api_version_of = |kind: &str| {
            documents
                .iter()
                .find(|document| document.is("/kind", kind))?
                .text("/apiVersion")
        };
        let core = api_version_of("Cluster").unwrap_or_default();
        let from_class = (documents.iter()).any(|one| one.pointer("/spec/topology").is_some());
        let mut mirrors = Vec::new();
        for name in [
            "Cluster",
            "KubeadmControlPlane",
            "MachineDeployment",
            "MachinePool",
            "Machine",
        ] {
            // Cluster API makes Machines, and from a class all the rest too.
            let group = if name == "KubeadmControlPlane" {
                "controlplane."
            } else {
                ""
            };
            let made = (from_class || name == "Machine").then(|| format!("{group}{core}"));
            if let Some(api_version) = api_version_of(name).or(made.as_deref()) {
                let kind = kube.kind(api_version, name).await?;
                mirrors.push((kind.clone(), Mirror::start(&kube, kind, selection)));
            }
        }
        let known = context.secrets.clone();
        documents.iter().for_each(|object| known.add_object(object));
        let secrets = Mirror::observed(&kube, Kind::core("Secret"), selection, move |secret| {
            known.add_stored_secret(secret)
        });
        let folder = management.folder.join("resources").join(namespace);
        let api_versions = documents
            .iter()
            .filter_map(|document| document.text("/apiVersion"))
            .filter(|version| version.contains("x-k8s.io"));
        let events = EventLog::start(&kube, namespace, folder.create("events.log"));
        Ok(Self {
            cluster_path: kube.kind(core, "Cluster").await?.path(namespace, name),
            api_versions: api_versions.map(str::to_owned).collect(),
            troubles: Troubles::watch(&kube, namespace, name, events, management.abandoned.clone())
                .await?,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            since: OnceLock::new(),
            kube,
            secrets,
            folder,
            mirrors,
        })
    }

    /// A wait that wakes when any of the objects changes. `since` is when the change that it waits
    /// for was asked for, and absent in provisioning.
    pub fn waiting<'a>(
        &'a self,
        timeouts: &'a Timeouts,
        wait: Wait,
        what: String,
        since: Option<Instant>,
    ) -> Waiting<'a> {
        let stage = match (wait, since) {
            (Wait::DeleteCluster, _) => Stage::Deletion,
            (_, Some(_)) => Stage::Change,
            (_, None) => Stage::Provisioning,
        };
        let mirrors = self
            .mirrors
            .iter()
            .map(|(_, mirror)| mirror)
            .chain([&self.secrets]);
        mirrors
            .fold(Waiting::new(timeouts, wait, what), Waiting::watching)
            .about(self.troubles.witness(
                stage,
                since.unwrap_or_else(|| *self.since.get_or_init(Instant::now)),
            ))
    }

    fn of_kind(&self, kind: &str) -> Result<Vec<Arc<Value>>> {
        let Some((_, mirror)) = self.mirrors.iter().find(|(known, _)| known.name == kind) else {
            return Ok(Vec::new());
        };
        let mut objects = mirror.current()?.all();
        objects.retain(|object| belongs_to(object, &self.name));
        Ok(objects)
    }

    pub fn cluster(&self) -> Result<Option<Arc<Value>>> {
        Ok(self
            .of_kind("Cluster")?
            .into_iter()
            .find(|cluster| cluster.name() == self.name))
    }

    /// Succeeds when the Cluster is `ready`.
    pub fn cluster_is(&self, ready: fn(&Value) -> bool) -> Result {
        let cluster = self
            .cluster()?
            .ok_or_else(|| Error::new("the Cluster does not exist"))?;
        if ready(&cluster) {
            return Ok(());
        }
        if let Some(failure) = status::terminal_failure(&cluster) {
            return Err(Error::for_good(failure));
        }
        self.none_has_failed("Machine")?;
        Err(Error::new(status::describe(&cluster)))
    }

    /// Succeeds when every pool of `kind` has its ready machines.
    pub fn pools_are_ready(&self, kind: PoolKind) -> Result {
        let pools = self.of_kind(object_kind(kind))?;
        let unready: Vec<String> = pools
            .iter()
            .filter(|pool| !status::replicas_ready(pool))
            .map(|pool| status::describe(pool))
            .collect();
        if unready.is_empty() {
            return Ok(());
        }
        self.none_has_failed(object_kind(kind))?;
        self.none_has_failed("Machine")?;
        Err(Error::new(unready.join("\n")))
    }

    /// How many machines its pools ask for in all.
    pub fn machines(&self) -> Result<u32> {
        let mut wanted = 0;
        for kind in [
            PoolKind::ControlPlane,
            PoolKind::StandaloneVms,
            PoolKind::ScaleSet,
        ] {
            let pools = self.of_kind(object_kind(kind))?;
            wanted += pools
                .iter()
                .filter_map(|pool| pool.number("/spec/replicas"))
                .sum::<i64>();
        }
        Ok(wanted.try_into().unwrap_or_default())
    }

    fn none_has_failed(&self, kind: &str) -> Result {
        self.of_kind(kind)?
            .iter()
            .find_map(|object| status::terminal_failure(object))
            .map_or(Ok(()), |failure| Err(Error::for_good(failure)))
    }

    /// A pool's object, and its path.
    pub fn pool(&self, kind: PoolKind, name: &str) -> Result<(Arc<Value>, String)> {
        let found = self
            .mirrors
            .iter()
            .filter(|(known, _)| known.name == object_kind(kind))
            .find_map(|(kind, mirror)| {
                Some((
                    mirror.get(&self.namespace, name)?,
                    kind.path(&self.namespace, name),
                ))
            });
        found.ok_or_else(|| {
            Error::skip(format!(
                "needs the {} of pool {name}, which is not in the template",
                object_kind(kind)
            ))
        })
    }

    /// The names of the Nodes that a pool's Machines stand for.
    pub fn nodes_of(&self, pool: &str) -> Result<Vec<String>> {
        let is_in_pool = |machine: &&Arc<Value>| {
            let labels = ["deployment-name", "pool-name"].into_iter();
            let mut labels =
                labels.map(|label| format!("/metadata/labels/cluster.x-k8s.io~1{label}"));
            labels.any(|label| machine.is(&label, pool))
        };
        let machines = self.of_kind("Machine")?;
        let nodes = machines.iter().filter(is_in_pool);
        let nodes = nodes.filter_map(|machine| machine.text("/status/nodeRef/name"));
        Ok(nodes.map(str::to_owned).collect())
    }

    /// The object that an `infrastructureRef` means, and its path.
    pub async fn follow(&self, reference: &Value) -> Result<(Value, String)> {
        // In v1beta2, a reference names only a group.
        let group = format!("{}/", reference.text("/apiGroup").unwrap_or_default());
        let mut known = self.api_versions.iter().map(String::as_str);
        let api_version = (reference.text("/apiVersion"))
            .or_else(|| known.find(|version| version.starts_with(&group)));
        let kind = reference.text("/kind").unwrap_or_default();
        let lacking = || Error::skip(format!("needs the {kind} {}", reference.name()));
        let kind = self
            .kube
            .kind(api_version.ok_or_else(lacking)?, kind)
            .await?;
        let path = kind.path(&self.namespace, reference.name());
        Ok((self.kube.get(&path).await?.ok_or_else(lacking)?, path))
    }

    pub fn kubeconfig(&self) -> Option<String> {
        self.secret(&format!("{}-kubeconfig", self.name), "value")
    }

    /// One value of a Secret.
    pub fn secret(&self, name: &str, key: &str) -> Option<String> {
        decode(
            self.secrets
                .get(&self.namespace, name)?
                .get("data")?
                .get(key)?,
        )
    }
}

/// A namespace that the user chose may hold other clusters.
pub fn belongs_to(object: &Value, cluster: &str) -> bool {
    object
        .text("/spec/clusterName")
        .or_else(|| object.text("/metadata/labels/cluster.x-k8s.io~1cluster-name"))
        .is_none_or(|name| name == cluster)
}

fn object_kind(kind: PoolKind) -> &'static str {
    match kind {
        PoolKind::ControlPlane => "KubeadmControlPlane",
        PoolKind::StandaloneVms => "MachineDeployment",
        _ => "MachinePool",
    }
}

fn decode(value: &Value) -> Option<String> {
    String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok()
}
