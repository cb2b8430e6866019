//! `kubetrial doctor`: the checks of a run, and a rehearsal of the steps that it can fail at.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kubetrial_model::json::JsonExt;

use super::checkup::{Check, Checkup, Finding};
use super::{Demands, management};
use crate::bootstrap::Bootstrap;
use kubetrial_harness::azure::Arm;
use kubetrial_harness::cluster::admission;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::cluster::names::Names;
use kubetrial_harness::context::record::RunRecord;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::kubernetes::Kube;
use kubetrial_harness::provision::check_group_is_free;
use kubetrial_harness::run::Plan;
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::{Settings, Wait};
use kubetrial_harness::{Error, Result};

/// How long `doctor` retries a call. A person is waiting for it, so it gives up sooner than a run.
const PATIENCE: Duration = Duration::from_secs(20);

/// Checks all that a run of `plan` needs, and creates nothing in Azure or in a cluster.
pub async fn doctor(mut plan: Plan, secrets: &Secrets) -> Result<Checkup, UsageError> {
    let timeout = plan.timeout();
    let mut demands = Demands::of(&plan)?;
    let settings = &mut plan.settings;
    settings.variables.disclose_to(secrets);
    let patience = settings.timeouts.of(Wait::Api).min(PATIENCE);
    settings.timeouts = settings.timeouts.with([(Wait::Api, patience)]);
    let mut checkup = Checkup::default();
    let arm = Arm::new(&settings.variables, &settings.timeouts, secrets);
    match &arm {
        Ok(arm) => checkup = demands.examine(arm, settings, secrets).await,
        Err(error) => checkup.add([Check::Credential.failed(error)], &[]),
    }
    let doctor = Doctor {
        demands: &demands,
        settings,
        secrets,
        arm: arm.as_ref().ok().filter(|_| demands.is_final),
    };
    let management = settings.options.management_kubeconfig.clone();
    let findings = match (&settings.clusters.kubeconfig, management) {
        (Some(kubeconfig), _) => vec![doctor.existing_cluster(kubeconfig).await],
        (None, _) if demands.blueprints.is_empty() => Vec::new(),
        (None, Some(kubeconfig)) => doctor.given_management(&kubeconfig).await,
        (None, None) => doctor.new_management().await,
    };
    checkup.add(findings, &[]);
    let writable = check_record(settings, timeout).and(check_artifacts(settings));
    checkup.add(
        writable.err().map(|error| Check::Folders.failed(error)),
        &[],
    );
    Ok(checkup)
}

struct Doctor<'a> {
    demands: &'a Demands,
    settings: &'a Settings,
    secrets: &'a Secrets,
    /// Present if it could sign in, and the blueprints are those that a run would apply.
    arm: Option<&'a Arm>,
}

impl Doctor<'_> {
    async fn connect(&self, kubeconfig: &Path) -> Result<Kube> {
        let patience = self.settings.timeouts.of(Wait::Api);
        Kube::from_file(kubeconfig, patience, self.secrets).await
    }

    async fn existing_cluster(&self, kubeconfig: &Path) -> Finding {
        let nodes = async { self.connect(kubeconfig).await?.get("/api/v1/nodes").await };
        let (check, file) = (Check::Cluster, kubeconfig.display());
        let nodes = match nodes.await {
            Ok(nodes) => nodes.unwrap_or_default(),
            Err(error) => return check.failed(error),
        };
        let mut nodes = nodes.items("/items").iter();
        let on_azure = |id: &str| id.starts_with("azure://");
        match nodes.any(|node| node.text("/spec/providerID").is_some_and(on_azure)) {
            true => check.passed(format!("the cluster of {file} has Nodes on Azure")),
            false => check.failed(format!("the cluster of {file} has no Node on Azure")),
        }
    }

    async fn new_management(&self) -> Vec<Finding> {
        let check = Check::Management;
        let rehearsal = async {
            let (bootstrap, scratch) = (Bootstrap::new(self.settings)?, tempfile::tempdir()?);
            let blueprints = &self.demands.blueprints;
            (bootstrap.prepare(scratch.path(), self.settings, blueprints)).await?;
            Result::<_>::Ok(bootstrap.images_to_pull(self.settings).await)
        };
        let mut findings = vec![match rehearsal.await {
            Ok(absent) if absent.is_empty() => check.passed("a kind cluster can be created"),
            Ok(absent) => check.warning(format!(
                "a kind cluster can be created, if the run can pull {}",
                absent.join(", ")
            )),
            Err(error) => check.failed(error),
        }];
        findings.extend(self.groups(None).await);
        findings
    }

    async fn given_management(&self, kubeconfig: &Path) -> Vec<Finding> {
        let kube = match self.connect(kubeconfig).await {
            Ok(kube) => kube,
            Err(error) => return vec![Check::Management.failed(error)],
        };
        let blueprints = &self.demands.blueprints;
        let finding = management::check(&kube, kubeconfig, blueprints, self.settings).await;
        if finding.is_failure() || !self.demands.is_final {
            return vec![finding];
        }
        let mut findings = vec![finding];
        for blueprint in blueprints {
            let found = admission::check_identity(&kube, blueprint).await;
            findings.extend(found.err().map(|error| Check::Template.failed(error)));
        }
        for (template, _) in &self.demands.clusters {
            let (name, namespace) = (
                Names::generate("doctor").cluster,
                management::REHEARSAL_NAMESPACE,
            );
            match template.blueprint(&self.settings.variables, &name, namespace) {
                Ok(blueprint) => {
                    findings.extend(management::rehearse(&kube, &template.file, &blueprint).await);
                }
                Err(error) => findings.push(Check::Template.unchecked(error)),
            }
        }
        findings.extend(self.groups(Some(&kube)).await);
        findings
    }

    async fn groups(&self, management: Option<&Kube>) -> Vec<Finding> {
        let (Some(arm), mut findings) = (self.arm, Vec::new()) else {
            return Vec::new();
        };
        for blueprint in &self.demands.blueprints {
            let check = async {
                if let Some(kube) = management
                    && cluster_exists(kube, blueprint).await?
                {
                    return Ok(());
                }
                let group = arm.group(&blueprint.topology.resource_group).await?;
                check_group_is_free(group.as_ref(), &blueprint.topology.name)
            };
            findings.extend(check.await.err().map(|error| Check::Group.failed(error)));
        }
        findings
    }
}

async fn cluster_exists(kube: &Kube, blueprint: &Blueprint) -> Result<bool> {
    let mut documents = blueprint.documents.iter();
    let Some(cluster) = documents.find(|document| document.is("/kind", "Cluster")) else {
        return Ok(false);
    };
    let path = kube.path_of(&blueprint.namespace, cluster).await?;
    Ok(kube.get(&path).await?.is_some())
}

fn check_record(settings: &Settings, timeout: Duration) -> Result {
    let id = format!("doctor-{}", kubetrial_harness::random_suffix());
    let record = RunRecord::new(&id, settings, None, timeout)?;
    let written = record.write(|_| {});
    record.close();
    written
}

/// Opening the folder as a run does would move an earlier run's files aside.
fn check_artifacts(settings: &Settings) -> Result {
    let folder = settings.artifacts.clone();
    let folder = std::path::absolute(folder.unwrap_or_else(|| PathBuf::from("artifacts")))?;
    let nearest = folder.ancestors().find(|path| path.exists());
    let probe = tempfile::tempfile_in(nearest.unwrap_or(&folder));
    probe.map(drop).map_err(|cause| {
        Error::new(format!(
            "cannot write artifacts to {}: {cause}; name another folder with --artifacts",
            folder.display()
        ))
    })
}
