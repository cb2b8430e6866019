//! Acts in ARM as a user or another controller would.

use http::Method;
use kubetrial_model::ArmId;
use serde_json::{Value, json};

use super::{Trial, Undo};
use crate::context::record::RUN_TAG;
use crate::{Error, Result, ensure};
use json_patch::merge;

/// How often a change is made anew when a controller has written in between.
const CONFLICTS: usize = 5;

impl Trial {
    /// The id of a resource in the cluster's group, from a path such as
    /// `Microsoft.Network/publicIPAddresses/mine`. A whole id is returned as it is.
    pub fn resource_id(&self, path: &str) -> Result<ArmId> {
        let group = &self.azure()?.1.id;
        Ok(if path.starts_with('/') {
            path.parse()?
        } else {
            format!("{group}/providers/{path}").parse()?
        })
    }

    /// A resource as it is now.
    pub async fn resource(&self, id: &ArmId) -> Result<Option<Value>> {
        let (arm, _) = self.azure()?;
        arm.get(arm.url_of(id)).await
    }

    /// Every resource whose id differs from `id` in its name alone.
    pub(crate) async fn resources_like(&self, id: &ArmId) -> Result<Vec<Value>> {
        let (arm, _) = self.azure()?;
        let mut url = arm.url_of(id);
        url.set_path(id.as_str().rsplit_once('/').unwrap_or_default().0);
        arm.list(url).await
    }

    /// Creates a resource, by default in the cluster's region, and returns it. The provider must
    /// leave it as it is; it is deleted after the spec's Services.
    pub async fn create_resource(&self, id: &ArmId, body: &Value) -> Result<Value> {
        self.step(format!("create {} in ARM", id.short()));
        ensure!(self.resource(id).await?.is_none(), "{id} exists already");
        let mut whole = if id.parent().is_none() {
            json!({"location": self.topology().location, "tags": {RUN_TAG: self.0.context.id}})
        } else {
            json!({})
        };
        merge(&mut whole, body);
        self.register(Undo::DeleteResource(id.clone()));
        let created = self.put(id, &whole).await?;
        self.0.ledger.lock().resources.learn(&created);
        Ok(created)
    }

    /// The id of a lab's second subscription. Elsewhere the spec is skipped.
    pub async fn other_subscription(&self) -> Result<String> {
        let arm = self.controls()?.arm;
        let all = arm.list(arm.url("/subscriptions", "2022-12-01")).await?;
        let mut ids = all.iter().filter_map(|one| one["subscriptionId"].as_str());
        let other = ids.find(|id| *id != arm.subscription()).map(str::to_owned);
        other.ok_or_else(|| Error::skip("needs a second subscription"))
    }

    /// Creates an empty resource group, whose name ends in `suffix`. The checks read it too, and it
    /// is deleted after the spec. Only a lab's cluster may, so elsewhere the spec is skipped.
    pub async fn create_resource_group(&self, suffix: &str) -> Result<ArmId> {
        // On Azure the provider's identity would have no rights there.
        self.controls()?;
        let (arm, view) = self.azure()?;
        let id = arm.group_id(&format!("{}-{suffix}", self.namespace()));
        self.step(format!("create resource group {} in ARM", id.group()));
        self.register(Undo::DeleteResource(id.clone()));
        let body =
            json!({"location": self.topology().location, "tags": {RUN_TAG: self.0.context.id}});
        self.put(&id, &body).await?;
        view.include(id.group());
        Ok(id)
    }

    /// Reads a resource, lets `edit` change it, and writes it back.
    ///
    /// Changing what CAPZ made cannot be undone, so the cluster is replaced afterwards.
    pub async fn change_resource(&self, id: &ArmId, edit: impl Fn(&mut Value)) -> Result<Value> {
        self.step(format!("change {} in ARM", id.short()));
        self.may_disturb(id)?;
        let mut conflicts = 0;
        let changed = loop {
            let mut resource = self
                .resource(id)
                .await?
                .ok_or_else(|| Error::new(format!("{id} does not exist")))?;
            edit(&mut resource);
            match self.put(id, &resource).await {
                Err(error)
                    if conflicts < CONFLICTS
                        && error.0.azure_code.as_deref() == Some("PreconditionFailed") =>
                {
                    conflicts += 1
                }
                outcome => break outcome?,
            }
        };
        self.accept(id, Some(&changed));
        Ok(changed)
    }

    /// Deletes a resource. If CAPZ made it, the cluster is replaced afterwards.
    pub async fn delete_resource(&self, id: &ArmId) -> Result {
        self.step(format!("delete {} in ARM", id.short()));
        self.may_disturb(id)?;
        self.remove_resource(id).await?;
        self.accept(id, None);
        Ok(())
    }

    pub(super) async fn remove_resource(&self, id: &ArmId) -> Result {
        let (arm, view) = self.azure()?;
        view.exclude(id);
        arm.write(Method::DELETE, arm.url_of(id), None)
            .await
            .map(drop)
    }

    async fn put(&self, id: &ArmId, body: &Value) -> Result<Value> {
        let (arm, _) = self.azure()?;
        arm.write(Method::PUT, arm.url_of(id), Some(body)).await?;
        self.resource(id)
            .await?
            .ok_or_else(|| Error::new(format!("{id} does not exist after it was written")))
    }

    fn may_disturb(&self, id: &ArmId) -> Result {
        ensure!(
            !id.kind().is_empty(),
            "{id} is a resource group, which no spec may change or delete"
        );
        let is_own = self
            .0
            .ledger
            .lock()
            .undo
            .iter()
            .any(|undo| matches!(undo, Undo::DeleteResource(own) if id.is_within(own)));
        ensure!(
            is_own || id.is_within(&self.azure()?.1.id),
            "{id} is outside the cluster's resource group, and this test did not create it"
        );
        if !is_own && self.0.cluster.borrowed && !self.0.context.settings.clusters.allow_disruption
        {
            return Err(Error::skip(
                "it would change the cluster's resources; allow that with --allow-disruption",
            ));
        }
        self.0.ledger.lock().has_meddled |= !is_own;
        Ok(())
    }

    /// What the spec did itself is no foreign change.
    fn accept(&self, id: &ArmId, now: Option<&Value>) {
        let state = kubetrial_model::ArmState::new(now.into_iter().cloned().collect());
        if self.0.cluster.baseline.lock().accept(id, &state) {
            self.0
                .cluster
                .spoiled_by
                .get_or_init(|| self.0.test.clone());
        }
        self.0.ledger.lock().resources.accept(id, &state);
    }
}
