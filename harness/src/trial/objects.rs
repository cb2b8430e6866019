//! Kubernetes objects of any kind.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use super::{Trial, Undo};
use crate::settings::Wait;
use crate::{Error, Result, ensure};

impl Trial {
    /// The object `name`, from the trial's namespace if its kind has namespaces.
    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Option<Value>> {
        self.workload()
            .kube
            .get(&self.path_of(api_version, kind, name).await?)
            .await
    }

    /// The objects of a kind, from the trial's namespace if the kind has namespaces.
    pub async fn list(&self, api_version: &str, kind: &str) -> Result<Vec<Value>> {
        let kube = &self.workload().kube;
        kube.list(&kube.kind(api_version, kind).await?, self.namespace())
            .await
    }

    /// Creates an object, in the trial's namespace unless it names another, or changes one that this created.
    ///
    /// A LoadBalancer Service made this way gets none of the checks of [`Trial::apply_service`].
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.step(format!(
            "apply {} {}",
            object.text("/kind").unwrap_or_default(),
            object.name()
        ));
        let kube = &self.workload().kube;
        let path = kube.path_of(self.namespace(), object).await?;
        ensure!(
            self.created(&path) || kube.get(&path).await?.is_none(),
            "{path} exists and is not this test's; patch it instead, which is undone afterwards"
        );
        if disturbs(object) {
            self.need_disruption(format!("create {path}"))?;
        }
        self.create_object(object).await
    }

    /// Changes an object by a JSON merge patch. For one that the trial did not create, that is undone afterwards.
    pub async fn patch(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value> {
        self.step(format!("patch {kind} {name} with {patch}"));
        let (kube, path) = (
            &self.workload().kube,
            self.path_of(api_version, kind, name).await?,
        );
        if !self.created(&path) && !self.is_own(&path) {
            self.need_disruption(format!("patch {kind} {name}"))?;
            let before = kube
                .get(&path)
                .await?
                .ok_or_else(|| Error::new(format!("there is no {kind} {name} to patch")))?;
            self.register(Undo::Patch {
                path: path.clone(),
                patch: reverse(patch, &before),
            });
        }
        kube.merge(&path, patch).await
    }

    /// Deletes an object and waits until it is gone. One that the trial did not create is put back afterwards.
    pub async fn delete(&self, api_version: &str, kind: &str, name: &str) -> Result {
        self.step(format!("delete {kind} {name}"));
        let (kube, path) = (
            &self.workload().kube,
            self.path_of(api_version, kind, name).await?,
        );
        if !self.created(&path) && !self.is_own(&path) {
            self.need_disruption(format!("delete {kind} {name}"))?;
            let mut object = kube
                .get(&path)
                .await?
                .ok_or_else(|| Error::new(format!("there is no {kind} {name} to delete")))?;
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
            );
            self.register(Undo::Recreate(object));
        }
        kube.delete(&path).await?;
        let gone = || async {
            kube.get(&path).await?.map_or(Ok(()), |object| {
                Err(Error::new(format!(
                    "it has the finalizers {}",
                    object["metadata"]["finalizers"]
                )))
            })
        };
        self.waiting(Wait::State, format!("{kind} {name} to be gone"))
            .until(gone)
            .await
    }

    /// Creates an object whose name is known to be the trial's own.
    pub(super) async fn create_object(&self, object: &Value) -> Result<Value> {
        self.create_namespace().await?;
        let kube = &self.workload().kube;
        let path = kube.path_of(self.namespace(), object).await?;
        let object = &self.labelled(&path, object);
        // Registered first, since a call that is cut off may have taken effect.
        if !self.created(&path) {
            self.register(Undo::Delete(path));
        }
        Ok(kube.apply(self.namespace(), object).await?.1)
    }

    pub(super) async fn create_namespace(&self) -> Result {
        let create = || async {
            // Deleting a namespace takes the controller-manager seconds, so it is skipped on a cluster that will be deleted.
            if self.0.cluster.stays {
                self.register(Undo::Delete(format!(
                    "/api/v1/namespaces/{}",
                    self.namespace()
                )));
            }
            let metadata = json!({"name": self.namespace(), "labels": {"kubetrial.io/run": self.0.context.id}, "annotations": {"kubetrial.io/test": self.0.test}});
            self.workload()
                .kube
                .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await
        };
        self.0
            .namespace_created
            .get_or_try_init(create)
            .await
            .copied()
    }

    pub(super) fn register(&self, undo: Undo) {
        self.put_on_record(&undo);
        self.0.ledger.lock().undo.push(undo);
    }

    fn created(&self, path: &str) -> bool {
        self.0
            .ledger
            .lock()
            .undo
            .iter()
            .any(|undo| matches!(undo, Undo::Delete(created) if created == path))
    }

    pub(super) fn is_own(&self, path: &str) -> bool {
        path.contains(&format!("/namespaces/{}/", self.namespace()))
    }

    async fn path_of(&self, api_version: &str, kind: &str, name: &str) -> Result<String> {
        Ok(self
            .workload()
            .kube
            .kind(api_version, kind)
            .await?
            .path(self.namespace(), name))
    }
}

/// Whether a new object changes how the cluster treats everyone.
pub fn disturbs(object: &Value) -> bool {
    const KINDS: [&str; 6] = [
        "APIService",
        "MutatingAdmissionPolicyBinding",
        "MutatingWebhookConfiguration",
        "Node",
        "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
    ];
    let namespace = object.text("/metadata/namespace").unwrap_or_default();
    namespace.starts_with("kube-") || KINDS.iter().any(|kind| object.is("/kind", kind))
}

/// The merge patch that takes back `patch` on an object that was `before`.
fn reverse(patch: &Value, before: &Value) -> Value {
    match (patch, before) {
        (Value::Object(changes), Value::Object(_)) => changes
            .iter()
            .map(|(name, change)| (name.clone(), reverse(change, &before[name])))
            .collect(),
        _ => before.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use json_patch::merge;

    #[test]
    fn a_reversed_patch_restores_the_object() {
        let before = json!({"metadata": {"labels": {"kept": "1", "changed": "2", "removed": "3"}}});
        let patch = json!({"metadata": {"labels": {"changed": "x", "removed": null, "added": "y"}}, "spec": {"unschedulable": true}});
        let mut object = before.clone();
        merge(&mut object, &patch);
        merge(&mut object, &reverse(&patch, &before));
        assert_eq!(object, before);
    }
}
