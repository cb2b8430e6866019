//! Deletes what the specs of a dead run created, and finds out what is left of it.

use std::collections::BTreeSet;
use std::path::Path;

use futures::future::join_all;
use kubetrial_harness::azure::Arm;
use kubetrial_harness::context::record::{self, Entry, RUN_LABEL, Remnant};
use kubetrial_harness::kubernetes::{Kind, Kube};
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::{Timeouts, Wait};
use kubetrial_harness::wait::Waiting;
use kubetrial_harness::{ArmId, Error, JsonExt, Result, Value, ensure};

/// One run's remnants. Each method returns a line for everything that it could not remove.
pub(crate) struct Remnants<'a> {
    pub entry: &'a Entry,
    pub folder: &'a Path,
    pub arm: &'a Arm,
    pub timeouts: &'a Timeouts,
    pub secrets: &'a Secrets,
    pub tell: &'a dyn Fn(String),
}

impl Remnants<'_> {
    /// The cloud provider releases a Service's addresses and rules as its namespace is deleted.
    pub async fn delete_objects(&self) -> Vec<String> {
        if self.borrowed_cluster_is_gone().await {
            return Vec::new();
        }
        let deletions = self.entry.remnants.iter().map(async |remnant| {
            let error = match remnant {
                Remnant::Object { server, path } => self.delete_object(server, path).await.err()?,
                Remnant::Change { .. } => Error::new("sweep does not take back changes"),
                Remnant::Resource { .. } => return None,
            };
            Some(format!("{remnant}: {error}"))
        });
        join_all(deletions).await.into_iter().flatten().collect()
    }

    /// Newest first, since a later resource may use an earlier one.
    pub async fn delete_resources(&self) -> Vec<String> {
        let mut refused = Vec::new();
        for remnant in self.entry.remnants.iter().rev() {
            if let Remnant::Resource { id, namespace } = remnant
                && let Err(error) = self.delete_resource(id, namespace).await
            {
                refused.push((remnant, id, error));
            }
        }
        let mut left = Vec::new();
        for (remnant, id, error) in refused {
            // It may have gone with its parent since.
            if !matches!(self.resource(id).await, Ok(None)) {
                left.push(format!("{remnant}: {error}"));
            }
        }
        left
    }

    async fn borrowed_cluster_is_gone(&self) -> bool {
        let groups = self.entry.borrowed_groups.iter();
        let groups = join_all(groups.map(|group| self.arm.group(group))).await;
        !groups.is_empty() && groups.iter().all(|group| matches!(group, Ok(None)))
    }

    async fn delete_object(&self, server: &str, path: &str) -> Result {
        let kubeconfig = record::kubeconfig_of(self.folder, server);
        let kube = Kube::from_file(&kubeconfig, self.timeouts.of(Wait::Api), self.secrets).await?;
        let namespace = path.strip_prefix("/api/v1/namespaces/");
        let namespace = namespace.filter(|name| !name.contains('/'));
        if let Some(object) = kube.get(path).await? {
            ensure!(
                object["metadata"]["labels"][RUN_LABEL] == self.entry.run,
                "it lacks this run's label, so it may be somebody else's"
            );
            (self.tell)(format!("deleting {path}"));
            kube.delete(path).await?;
            let gone = || async {
                let services = match namespace {
                    Some(namespace) => kube.list(&Kind::core("Service"), namespace).await?,
                    None => Vec::new(),
                };
                let names = Vec::from_iter(services.iter().map(JsonExt::name)).join(", ");
                ensure!(names.is_empty(), "it holds the Services {names}");
                ensure!(kube.get(path).await?.is_none(), "it exists");
                Ok(())
            };
            let waiting = Waiting::new(self.timeouts, Wait::DeleteService, "it to be gone");
            waiting.until(gone).await?;
        }
        match namespace {
            Some(namespace) => self.expect_nothing_of(namespace).await,
            None => Ok(()),
        }
    }

    /// The provider tags an address with the `<namespace>/<name>` of each Service that uses it.
    async fn expect_nothing_of(&self, namespace: &str) -> Result {
        let is_tagged = |resource: &&Value| {
            resource["tags"]
                .to_string()
                .contains(&format!("{namespace}/"))
        };
        let mut left = BTreeSet::new();
        for group in &self.entry.borrowed_groups {
            let path = format!("{}/resources", self.arm.group_id(group));
            let resources = self.arm.list(self.arm.url(&path, "2021-04-01")).await?;
            let ids = resources
                .iter()
                .filter(is_tagged)
                .filter_map(|resource| resource.arm_id("/id"));
            left.extend(
                ids.filter(|id| !self.is_on_record(id))
                    .map(|id| id.to_string()),
            );
        }
        ensure!(
            left.is_empty(),
            "it is gone, but the cloud provider left its Services' tags on {}",
            Vec::from_iter(left).join(" ")
        );
        Ok(())
    }

    fn is_on_record(&self, wanted: &ArmId) -> bool {
        let is_it = |remnant: &Remnant| matches!(remnant, Remnant::Resource { id, .. } if id.eq_ignore_ascii_case(wanted.as_str()));
        self.entry.remnants.iter().any(is_it)
    }

    async fn resource(&self, id: &str) -> Result<Option<Value>> {
        self.arm.get(self.arm.url_of(&id.parse()?)).await
    }

    /// A child resource has no tags, but its name may hold the test's namespace, which is random.
    async fn delete_resource(&self, id: &str, namespace: &str) -> Result {
        let Some(resource) = self.resource(id).await? else {
            return Ok(());
        };
        let id: ArmId = id.parse()?;
        ensure!(
            resource["tags"][record::RUN_TAG] == self.entry.run || id.name().contains(namespace),
            "it lacks this run's tag, so it may be somebody else's"
        );
        let url = self.arm.url_of(&id);
        self.arm.write(http::Method::DELETE, url, None).await?;
        (self.tell)(format!("deleted {id}"));
        Ok(())
    }
}
