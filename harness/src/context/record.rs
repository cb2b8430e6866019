//! The record of what a run has created, from which `sweep` cleans up after a run that died.
//!
//! Each run has a folder in the state folder. It holds a lock there for as long as it lives.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use kubetrial_model::ArmId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::azure::{Arm, Group};
use crate::error::UsageError;
use crate::kubernetes::Kube;
use crate::settings::{Settings, Variables};
use crate::{Error, Result};

/// Version 1 had no remnants.
const FORMAT_VERSION: u32 = 2;
const RECORD_FILE: &str = "record.json";
const LOCK_FILE: &str = "lock";

pub const RUN_TAG: &str = "kubetrial-run";
const EXPIRY_TAG: &str = "kubetrial-expires";
/// Holds the group's own name. AKS, policies and people copy tags to other groups.
const GROUP_TAG: &str = "kubetrial-group";

/// The label of a run's Clusters and namespaces, whose names a later run may use again.
pub const RUN_LABEL: &str = "kubetrial.io/run";

/// What cleaning up may take after a run's timeout.
const TIME_FOR_CLEANUP: Duration = Duration::from_secs(3600);

/// The contents of `record.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub version: u32,
    pub run: String,
    pub subscription: String,
    pub resource_manager: String,
    pub expires: Timestamp,
    pub kept: bool,
    pub management_kubeconfig: Option<PathBuf>,
    pub kind_cluster: Option<String>,
    pub clusters: Vec<CreatedCluster>,
    /// Groups that the run tests in, but did not create.
    pub borrowed_groups: Vec<String>,
    /// Oldest first.
    pub remnants: Vec<Remnant>,
}

/// Something that a spec did and has not taken back, and that may outlast the run's own clusters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Remnant {
    /// A namespace or another object, in a cluster that the run did not create.
    Object { server: String, path: String },
    /// An ARM resource, and the namespace of the test that created it.
    Resource { id: String, namespace: String },
    /// A change to what was there before the run, in words.
    Change { what: String },
}

impl Remnant {
    pub fn object(kube: &Kube, path: &str) -> Self {
        Self::Object {
            server: kube.server.clone(),
            path: path.to_owned(),
        }
    }
}

impl std::fmt::Display for Remnant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Object { server, path } => write!(f, "{}{path}", server.trim_end_matches('/')),
            Self::Resource { id: text, .. } | Self::Change { what: text } => f.write_str(text),
        }
    }
}

/// Where the record in `folder` keeps the kubeconfig of a cluster, by its name or its server.
pub fn kubeconfig_of(folder: &Path, cluster: &str) -> PathBuf {
    folder.join(format!(
        "{}.kubeconfig",
        crate::artifacts::file_name(cluster)
    ))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CreatedCluster {
    pub name: String,
    pub namespace: String,
    pub group: String,
    pub group_is_new: bool,
}

impl Entry {
    /// A run without Azure credentials names no subscription, so any sweep may take it.
    pub fn concerns(&self, arm: &Arm) -> bool {
        self.subscription.is_empty()
            || self.subscription.eq_ignore_ascii_case(arm.subscription())
                && self.resource_manager == arm.cloud().resource_manager.as_str()
    }
}

/// The run that created `group`, and when that expires. Tags copied from another group do not count.
pub fn creator_of(group: &Group) -> Option<(&str, Timestamp)> {
    group
        .tag(GROUP_TAG)
        .filter(|name| name.eq_ignore_ascii_case(&group.name))?;
    Some((group.tag(RUN_TAG)?, group.tag(EXPIRY_TAG)?.parse().ok()?))
}

/// Whether a template's object has CAPZ tag what it creates as ours.
pub fn passes_on_tags(document: &Value) -> bool {
    document["spec"]["additionalTags"].get(GROUP_TAG).is_some()
}

/// The folder that holds a folder for each run.
pub fn runs_folder(variables: &Variables) -> Result<PathBuf, UsageError> {
    let state = variables
        .path("KUBETRIAL_STATE_DIR")
        .or_else(|| Some(variables.path("XDG_STATE_HOME")?.join("kubetrial")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state/kubetrial")));
    state
        .and_then(|state| std::path::absolute(state.join("runs")).ok())
        .ok_or_else(|| UsageError::new("there is no home folder; set KUBETRIAL_STATE_DIR"))
}

/// The record of the run that is going on.
pub struct RunRecord {
    folder: PathBuf,
    job: String,
    entry: Mutex<Entry>,
    lock: Mutex<Option<File>>,
}

impl RunRecord {
    /// Writes nothing yet.
    pub fn new(
        id: &str,
        settings: &Settings,
        arm: Option<&Arm>,
        timeout: Duration,
    ) -> Result<Self, UsageError> {
        let variables = &settings.variables;
        let entry = Entry {
            version: FORMAT_VERSION,
            run: id.to_owned(),
            subscription: arm.map(Arm::subscription).unwrap_or_default().to_owned(),
            resource_manager: arm
                .map(|arm| arm.cloud().resource_manager.to_string())
                .unwrap_or_default(),
            expires: Timestamp::now() + settings.lifetime.max(timeout + TIME_FOR_CLEANUP),
            kept: settings.keep,
            management_kubeconfig: (settings.options.management_kubeconfig.as_ref())
                .and_then(|path| std::path::absolute(path).ok()),
            ..Entry::default()
        };
        Ok(Self {
            folder: runs_folder(variables)?.join(id),
            job: variables.get("JOB_NAME").unwrap_or_default().to_owned(),
            entry: Mutex::new(entry),
            lock: Mutex::default(),
        })
    }

    /// A private folder that lasts as long as anything that the run created.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Changes the record, and has it on disk before it returns.
    pub fn write(&self, change: impl FnOnce(&mut Entry)) -> Result {
        let mut entry = self.entry.lock();
        change(&mut entry);
        let text = serde_json::to_string_pretty(&*entry)? + "\n";
        self.claim()
            .and_then(|()| write_privately(&self.folder.join(RECORD_FILE), &text))
            .map_err(|cause| {
                Error::new(format!(
                    "cannot write the run's record in {}: {cause}; name another folder in KUBETRIAL_STATE_DIR",
                    self.folder.display()
                ))
            })
    }

    fn claim(&self) -> io::Result<()> {
        let mut held = self.lock.lock();
        if held.is_none() {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&self.folder)?;
            let lock = File::create(self.folder.join(LOCK_FILE))?;
            lock.lock()?;
            *held = Some(lock);
        }
        Ok(())
    }

    /// The tags for all that the run creates in Azure. Only a `new_group` is marked as ours to delete.
    pub fn tags(&self, new_group: Option<&str>) -> Value {
        let entry = self.entry.lock();
        let mut tags = json!({
            RUN_TAG: entry.run,
            EXPIRY_TAG: format!("{:.0}", entry.expires),
            "jobName": self.job,
            "creationTimestamp": format!("{:.0}", Timestamp::now()),
        });
        if let Some(group) = new_group {
            tags[GROUP_TAG] = group.into();
        }
        tags
    }

    pub fn owns(&self, group: &Group) -> bool {
        creator_of(group).is_some_and(|(run, _)| run == self.entry.lock().run)
    }

    /// Notes a cluster before it is created.
    pub fn add_cluster(&self, cluster: CreatedCluster) -> Result {
        self.write(|entry| entry.clusters.push(cluster))
    }

    /// A failed write is ignored: `sweep` would find that the cluster is gone.
    pub fn remove_cluster(&self, name: &str) {
        let _ = self.write(|entry| {
            let removed = entry.clusters.extract_if(.., |cluster| cluster.name == name);
            for cluster in removed.filter(|cluster| cluster.group_is_new) {
                let is_in_group = |id: ArmId| id.group().eq_ignore_ascii_case(&cluster.group);
                entry.remnants.retain(|remnant| {
                    !matches!(remnant, Remnant::Resource { id, .. } if id.parse().is_ok_and(is_in_group))
                });
            }
        });
    }

    /// Notes a remnant before it is made. The user's kubeconfig may change, so `sweep` gets a copy.
    pub fn add_remnant(&self, remnant: Remnant, kube: &Kube) -> Result {
        if let Remnant::Object { server, .. } = &remnant {
            self.claim()?;
            write_privately(&kubeconfig_of(&self.folder, server), &kube.kubeconfig()?)?;
        }
        self.write(|entry| entry.remnants.push(remnant))
    }

    pub fn remove_remnant(&self, remnant: &Remnant) {
        let _ = self.write(|entry| {
            if let Some(index) = entry.remnants.iter().rposition(|noted| noted == remnant) {
                entry.remnants.remove(index);
            }
        });
    }

    /// Keeps `sweep` away from another run's group while this one tests in it.
    pub fn borrow_group(&self, group: &str) -> Result {
        self.write(|entry| entry.borrowed_groups.push(group.to_owned()))
    }

    pub fn entry(&self) -> Entry {
        self.entry.lock().clone()
    }

    /// Leaves a cluster standing, and says how to reach, reuse and delete it.
    pub fn keep(&self, name: &str, kubeconfig: Option<&str>) -> String {
        let entry = self.entry();
        let quoted = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
        let mut lines = vec![format!(
            "cluster {name} is kept. It expires at {:.0}; `kubetrial sweep --yes` deletes it after that.",
            entry.expires
        )];
        let path = kubeconfig_of(&self.folder, name);
        match kubeconfig.map(|text| write_privately(&path, text)) {
            Some(Ok(())) => lines.extend([
                format!(
                    "reach it:  kubectl --kubeconfig {} get nodes",
                    quoted(&path)
                ),
                format!("reuse it:  kubetrial run --kubeconfig {}", quoted(&path)),
            ]),
            Some(Err(cause)) => lines.push(format!("its kubeconfig was not saved: {cause}")),
            None => lines.push("it has no kubeconfig yet".into()),
        }
        let cluster = entry.clusters.iter().find(|cluster| cluster.name == name);
        if let Some((cluster, management)) = cluster.zip(entry.management_kubeconfig.as_ref()) {
            lines.push(format!(
                "or, to scale it too, repeat this run with CLUSTER_NAME={name} CLUSTER_NAMESPACE={} and --management-kubeconfig {}",
                cluster.namespace,
                quoted(management)
            ));
        }
        lines.push(format!(
            "delete it: kubetrial sweep --run {} --yes",
            entry.run
        ));
        lines.join("\n  ")
    }

    /// Releases the lock. The record stays only if something is left.
    pub fn close(&self) {
        let entry = self.entry.lock();
        if let Some(_lock) = self.lock.lock().take()
            && entry.clusters.is_empty()
            && entry.remnants.is_empty()
            && entry.kind_cluster.is_none()
        {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

/// The record of another run.
pub struct Found {
    pub folder: PathBuf,
    pub entry: Entry,
    pub alive: bool,
}

impl Found {
    /// Nothing if `folder` holds no record, as when its run is just starting or ending.
    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        let read = || {
            // A lock that cannot be tested counts as held. A copied record may have none.
            let alive = match File::open(folder.join(LOCK_FILE)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
                lock => lock?.try_lock_shared().is_err(),
            };
            let entry: Entry = serde_json::from_slice(&fs::read(folder.join(RECORD_FILE))?)?;
            if !(1..=FORMAT_VERSION).contains(&entry.version) {
                return Err(io::Error::other(format!(
                    "this kubetrial reads format versions up to {FORMAT_VERSION}, not {}",
                    entry.version
                )));
            }
            let folder = folder.to_owned();
            Ok(Some(Self {
                folder,
                entry,
                alive,
            }))
        };
        match read() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            outcome => outcome,
        }
    }
}

/// The file appears whole, and only its owner can read it.
fn write_privately(path: &Path, content: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(content.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{ClusterArgs, Target};

    fn record(state: &Path) -> RunRecord {
        let environment = [("KUBETRIAL_STATE_DIR", state.to_str().unwrap())];
        let settings = Settings::new(
            &ClusterArgs::default(),
            Target::default(),
            &environment.into_iter().collect(),
        );
        RunRecord::new("one", &settings.unwrap(), None, Duration::ZERO).unwrap()
    }

    #[test]
    fn a_record_is_locked_while_its_run_lives_and_stays_while_something_is_left() {
        let state = tempfile::tempdir().unwrap();
        let record = record(state.path());
        let alive = || Found::read(record.folder()).unwrap().map(|run| run.alive);
        assert_eq!(alive(), None);
        record.add_cluster(CreatedCluster::default()).unwrap();
        assert_eq!(alive(), Some(true));
        record.close();
        assert_eq!(alive(), Some(false));
        record.remove_cluster("");
        record.close();
        assert!(!record.folder().exists());
    }

    #[test]
    fn tags_count_only_on_the_group_that_they_were_made_for() {
        let record = record(Path::new("unused"));
        let owns = |name: &str, made_for| {
            record.owns(&Group {
                name: name.into(),
                tags: record.tags(made_for),
            })
        };
        assert!(owns("OURS", Some("ours")));
        assert!(!owns("copy", Some("ours")));
        assert!(!owns("theirs", None));
    }
}
