//! Finds and deletes what dead and expired runs left.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;

use super::program::{self, KIND};
use super::remnants::Remnants;
use kubetrial_harness::azure::Arm;
use kubetrial_harness::context::record::{self, CreatedCluster, Entry, Found, RUN_LABEL};
use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::kubernetes::Kube;
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::{Settings, Wait};
use kubetrial_harness::wait::Waiting;
use kubetrial_harness::{Error, Result, ensure};

/// A dead run's management cluster is often gone too, and must not hold up the rest.
const PATIENCE_WITH_MANAGEMENT: Duration = Duration::from_secs(10);

/// A subscription and the state folder, to be searched for what runs left.
pub struct Sweep {
    settings: Settings,
    secrets: Secrets,
    arm: Arm,
    runs: PathBuf,
}

/// What one run left.
pub struct Remains {
    entry: Entry,
    /// The folder of its record, if it ran on this machine.
    folder: Option<PathBuf>,
    /// The groups that carry its tags.
    groups: Vec<String>,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Running,
    /// A live run tests one of its clusters, or provisions through its kind cluster.
    Borrowed,
    Kept,
    /// It has no record here, so it may be running elsewhere.
    Elsewhere,
    Named,
    Dead,
    Expired,
}

impl Remains {
    /// Whether it may be deleted.
    pub fn is_due(&self) -> bool {
        matches!(
            self.standing,
            Standing::Named | Standing::Dead | Standing::Expired
        )
    }
}

impl fmt::Display for Remains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entry { run, expires, .. } = &self.entry;
        write!(f, "run {run}: ")?;
        match self.standing {
            Standing::Running => write!(f, "still running; left alone"),
            Standing::Borrowed => write!(f, "a live run is using its cluster; left alone"),
            Standing::Kept => write!(f, "kept until {expires:.0}; left alone without --run {run}"),
            Standing::Elsewhere => write!(
                f,
                "may be running on another machine; left alone until {expires:.0}"
            ),
            Standing::Named => write!(f, "kept, and named by --run"),
            Standing::Dead => write!(f, "dead"),
            Standing::Expired => write!(f, "expired at {expires:.0}"),
        }?;
        for CreatedCluster {
            namespace, name, ..
        } in &self.entry.clusters
        {
            write!(f, "\n  Cluster {namespace}/{name}")?;
        }
        for group in &self.groups {
            write!(f, "\n  resource group {group}")?;
        }
        for remnant in &self.entry.remnants {
            write!(f, "\n  {remnant}")?;
        }
        match &self.entry.kind_cluster {
            Some(name) => write!(f, "\n  kind cluster {name}"),
            None => Ok(()),
        }
    }
}

impl Sweep {
    /// Calls nothing yet.
    pub fn new(settings: Settings, secrets: Secrets) -> Result<Self, UsageError> {
        settings.variables.disclose_to(&secrets);
        Ok(Self {
            arm: Arm::new(&settings.variables, &settings.timeouts, &secrets)?,
            runs: record::runs_folder(&settings.variables)?,
            settings,
            secrets,
        })
    }

    /// What every run has in this subscription, or `only` one run.
    pub async fn find(&self, only: Option<&str>, warn: &dyn Fn(String)) -> Result<Vec<Remains>> {
        // The groups come first: a run writes its record before it creates any.
        let groups = self.arm.groups().await?;
        let records = self.records(warn)?;
        let live = records.iter().filter(|found| found.alive);
        let managing: Vec<PathBuf> = (live.clone())
            .filter_map(|found| found.entry.management_kubeconfig.clone())
            .collect();
        let borrowed: Vec<String> = live
            .flat_map(|found| &found.entry.borrowed_groups)
            .map(|group| group.to_lowercase())
            .collect();
        let now = Timestamp::now();
        let mut runs = BTreeMap::new();
        for found in records {
            let standing = match &found.entry {
                _ if found.alive => Standing::Running,
                entry if entry.expires <= now => Standing::Expired,
                entry if !entry.kept || entry.clusters.is_empty() => Standing::Dead,
                _ if only.is_some() => Standing::Named,
                _ => Standing::Kept,
            };
            let remains = Remains {
                entry: found.entry,
                folder: Some(found.folder),
                groups: Vec::new(),
                standing,
            };
            runs.insert(remains.entry.run.clone(), remains);
        }
        for group in &groups {
            let Some((run, expires)) = record::creator_of(group) else {
                continue;
            };
            let unrecorded = || Remains {
                entry: Entry {
                    run: run.to_owned(),
                    expires,
                    management_kubeconfig: (self.settings.variables)
                        .path("KUBETRIAL_MANAGEMENT_KUBECONFIG"),
                    ..Entry::default()
                },
                folder: None,
                groups: Vec::new(),
                standing: Standing::Expired,
            };
            let remains = runs.entry(run.to_owned()).or_insert_with(unrecorded);
            remains.groups.push(group.name.clone());
            if remains.folder.is_none() && expires > now {
                (remains.standing, remains.entry.expires) = (Standing::Elsewhere, expires);
            }
        }
        for remains in runs.values_mut().filter(|remains| remains.is_due()) {
            let recorded = remains.entry.clusters.iter().map(|cluster| &cluster.group);
            let mut groups = remains.groups.iter().chain(recorded);
            let kind = remains.entry.kind_cluster.as_ref();
            let kind = kind.and(remains.entry.management_kubeconfig.as_ref());
            if groups.any(|group| borrowed.contains(&group.to_lowercase()))
                || kind.is_some_and(|kubeconfig| managing.contains(kubeconfig))
            {
                remains.standing = Standing::Borrowed;
            }
        }
        runs.retain(|run, _| only.is_none_or(|only| only == run));
        Ok(runs.into_values().collect())
    }

    fn records(&self, warn: &dyn Fn(String)) -> Result<Vec<Found>> {
        let folders = match std::fs::read_dir(&self.runs) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.map_err(|cause| Error::from(cause).context(self.runs.display()))?,
        };
        let mut records = Vec::new();
        for folder in folders.flatten().map(|entry| entry.path()) {
            match Found::read(&folder) {
                Ok(Some(found)) if found.entry.concerns(&self.arm) => records.push(found),
                Ok(Some(Found { entry, alive, .. })) if !alive => warn(format!(
                    "run {} left something in subscription {} at {}; sweep with those settings",
                    entry.run, entry.subscription, entry.resource_manager
                )),
                Ok(_) => {}
                Err(cause) => warn(format!("cannot read {}: {cause}", folder.display())),
            }
        }
        Ok(records)
    }

    /// Deletes what runs that [are due](Remains::is_due) left, side by side. Returns the failures.
    pub async fn delete_all(&self, due: &[&Remains], tell: &dyn Fn(String)) -> Vec<Error> {
        // These come first, since they may be in a cluster that another of the runs kept.
        let objects = due
            .iter()
            .map(async |remains| match self.remnants(remains, tell) {
                Some(remnants) => remnants.delete_objects().await,
                None => Vec::new(),
            });
        let left = join_all(objects).await;
        let deletions = due.iter().zip(left).map(async |(remains, left)| {
            let error = self.delete(remains, left, tell).await.err()?;
            Some(error.context(format!("run {}", remains.entry.run)))
        });
        join_all(deletions).await.into_iter().flatten().collect()
    }

    fn remnants<'a>(
        &'a self,
        remains: &'a Remains,
        tell: &'a dyn Fn(String),
    ) -> Option<Remnants<'a>> {
        Some(Remnants {
            entry: &remains.entry,
            folder: remains.folder.as_deref().filter(|_| remains.is_due())?,
            arm: &self.arm,
            timeouts: &self.settings.timeouts,
            secrets: &self.secrets,
            tell,
        })
    }

    /// `left` names the run's objects that could not be deleted.
    async fn delete(
        &self,
        remains: &Remains,
        mut left: Vec<String>,
        tell: &dyn Fn(String),
    ) -> Result {
        let entry = &remains.entry;
        ensure!(remains.is_due(), "run {} is not due", entry.run);
        let mut clusters_are_gone = true;
        // While its Cluster exists, CAPZ would create a deleted group again.
        if let Some(kubeconfig) = &entry.management_kubeconfig
            && let Err(error) = self.delete_clusters(kubeconfig, remains, tell).await
        {
            clusters_are_gone = false;
            tell(format!(
                "the Clusters of run {} were not deleted, so its groups are deleted directly: {error}",
                entry.run
            ));
        }
        let recorded = entry.clusters.iter().filter(|cluster| cluster.group_is_new);
        let mut groups: Vec<&String> = recorded.map(|cluster| &cluster.group).collect();
        groups.extend(&remains.groups);
        groups.sort();
        groups.dedup();
        let deletions = groups
            .iter()
            .map(|name| self.delete_group(name, entry, tell));
        join_all(deletions).await.into_iter().collect::<Result>()?;
        for cluster in entry
            .clusters
            .iter()
            .filter(|cluster| !cluster.group_is_new)
        {
            let tag = kubetrial_harness::cluster::owned_tag(&cluster.name);
            let left = self.arm.tagged_in(&cluster.group, &tag).await?;
            ensure!(
                clusters_are_gone || left.is_empty(),
                "kubetrial did not create resource group {}; delete these in it yourself: {}",
                cluster.group,
                left.join(" ")
            );
        }
        if let Some((name, kubeconfig)) =
            (entry.kind_cluster.as_ref()).zip(entry.management_kubeconfig.as_ref())
        {
            let kind = KIND.find(&self.settings.variables)?;
            program::delete_kind_cluster(&kind, name, kubeconfig).await?;
            tell(format!("deleted kind cluster {name}"));
        }
        if let Some(remnants) = self.remnants(remains, tell) {
            left.extend(remnants.delete_resources().await);
            ensure!(
                left.is_empty(),
                "this remains:\n  {}\nSweep again, or deal with it yourself and then delete the run's record, {}",
                Vec::from_iter(left.iter().map(|line| line.replace('\n', "; "))).join("\n  "),
                remnants.folder.display()
            );
        }
        match remains.folder.as_ref().map(std::fs::remove_dir_all) {
            Some(Err(cause)) if cause.kind() != std::io::ErrorKind::NotFound => Err(cause.into()),
            _ => Ok(()),
        }
    }

    /// The tags are read again, since the name may have passed to another group meanwhile.
    async fn delete_group(&self, name: &str, entry: &Entry, tell: &dyn Fn(String)) -> Result {
        let Some(group) = self.arm.group(name).await? else {
            return Ok(());
        };
        if record::creator_of(&group).is_some_and(|(run, _)| run == entry.run) {
            self.arm.delete_group(name).await?;
            tell(format!("deleted resource group {name}"));
        } else {
            tell(format!(
                "resource group {name} lacks the tags of run {}, so it is left alone",
                entry.run
            ));
        }
        Ok(())
    }

    async fn delete_clusters(
        &self,
        kubeconfig: &Path,
        remains: &Remains,
        tell: &dyn Fn(String),
    ) -> Result {
        if remains.entry.clusters.is_empty() && remains.groups.is_empty() {
            return Ok(());
        }
        let kube = Kube::from_file(kubeconfig, PATIENCE_WITH_MANAGEMENT, &self.secrets).await?;
        let run = remains.entry.run.as_str();
        let group = kube.get("/apis/cluster.x-k8s.io").await?;
        let Some(version) = group
            .as_ref()
            .and_then(|group| group.text("/preferredVersion/groupVersion"))
        else {
            return Ok(());
        };
        let kind = kube.kind(version, "Cluster").await?;
        let is_ours = |object: &Value| object["metadata"]["labels"][RUN_LABEL] == run;
        let ours = async || {
            let mut clusters = kube.list(&kind, "").await?;
            clusters.retain(is_ours);
            Result::<_>::Ok(clusters)
        };
        let clusters = ours().await?;
        for cluster in &clusters {
            let (namespace, name) = (namespace_of(cluster), cluster.name());
            tell(format!("deleting Cluster {namespace}/{name}"));
            kube.delete(&kind.path(namespace, name)).await?;
        }
        let gone = || async {
            let left = ours().await?;
            let names: Vec<&str> = left.iter().map(JsonExt::name).collect();
            ensure!(names.is_empty(), "these exist: {}", names.join(", "));
            Ok(())
        };
        let what = "the Clusters to be deleted";
        Waiting::new(&self.settings.timeouts, Wait::DeleteCluster, what)
            .until(gone)
            .await?;
        let recorded = remains.entry.clusters.iter();
        let recorded = recorded.map(|cluster| cluster.namespace.as_str());
        for namespace in recorded.chain(clusters.iter().map(namespace_of)) {
            let path = format!("/api/v1/namespaces/{namespace}");
            let created = kube.get(&path).await?.is_some_and(|found| {
                is_ours(&found) && found.pointer("/metadata/deletionTimestamp").is_none()
            });
            // Another run may have put a cluster there since.
            if created && kube.list(&kind, namespace).await?.is_empty() {
                kube.delete(&path).await?;
            }
        }
        Ok(())
    }
}
