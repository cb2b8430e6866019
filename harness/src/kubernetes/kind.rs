//! Kinds of objects, and which of them a server has.

use kube::Resource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::GroupVersion;
use kube::discovery::{self, Scope};
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::Kube;
use crate::{Error, Result};

/// A kind of object, and where its server keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: String,
    pub namespaced: bool,
    pub(super) resource: ApiResource,
}

impl Kind {
    /// A kind of the core API, which needs no discovery.
    pub fn core(name: &str) -> Self {
        Self {
            name: name.into(),
            namespaced: !matches!(name, "Node" | "Namespace"),
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", name)),
        }
    }

    /// The path of the objects in `namespace`, or in all if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let namespace = Some(namespace).filter(|name| self.namespaced && !name.is_empty());
        DynamicObject::url_path(&self.resource, namespace)
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }

    /// Lists leave out each item's kind. Managed fields are bulky and tell a reader nothing.
    pub(super) fn tidy(&self, mut object: Value) -> Value {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.shift_remove("managedFields");
        }
        if let Some(fields) = object.as_object_mut() {
            let api_version = self.resource.api_version.clone();
            fields.shift_insert(0, "apiVersion".into(), api_version.into());
            fields.shift_insert(1, "kind".into(), self.name.clone().into());
        }
        object
    }
}

impl Kube {
    /// The kinds that the server has in one API version; none if it lacks that version.
    pub async fn kinds(&self, api_version: &str) -> Result<Vec<Kind>> {
        let version: GroupVersion = api_version.parse()?;
        let ask = || async { Ok(discovery::pinned_group(&self.client, &version).await?) };
        let call = format!("the discovery of {api_version}");
        let group = self.call(&call, Some(404), ask).await?;
        let resources = group.iter().flat_map(|group| group.recommended_resources());
        let kinds = resources.map(|(resource, capabilities)| Kind {
            name: resource.kind.clone(),
            namespaced: capabilities.scope == Scope::Namespaced,
            resource,
        });
        let kinds = Vec::from_iter(kinds);
        self.kinds.lock().insert(api_version.into(), kinds.clone());
        Ok(kinds)
    }

    /// Those of the kinds `names` that the server has in an API group, each in the best version that has it.
    pub async fn served(&self, group: &str, names: &[&str]) -> Result<Vec<Kind>> {
        let ask = || async { Ok(self.client.list_api_groups().await?.groups) };
        let groups = self.call("the discovery of API groups", None, ask).await?;
        let groups = groups.into_iter().flatten();
        let versions = groups.filter(|served| served.name == group);
        let versions = Vec::from_iter(versions.flat_map(|served| served.versions));
        let mut found: Vec<Kind> = Vec::new();
        for version in versions {
            // Azure Service Operator serves the versions that it stores, but they are not for clients.
            if found.len() == names.len() || version.version.ends_with("storage") {
                continue;
            }
            for kind in self.kinds(&version.group_version).await? {
                if names.contains(&&*kind.name) && found.iter().all(|known| known.name != kind.name)
                {
                    found.push(kind);
                }
            }
        }
        Ok(found)
    }

    pub async fn kind(&self, api_version: &str, name: &str) -> Result<Kind> {
        let find = |kinds: &Vec<Kind>| kinds.iter().find(|kind| kind.name == name).cloned();
        let known = self.kinds.lock().get(api_version).and_then(find);
        let kind = match known {
            Some(kind) => Some(kind),
            None => find(&self.kinds(api_version).await?),
        };
        kind.ok_or_else(|| Error::new(format!("the cluster has no kind {name} in {api_version}")))
    }

    pub async fn kind_of(&self, object: &Value) -> Result<Kind> {
        self.kind(
            object.text("/apiVersion").unwrap_or_default(),
            object.text("/kind").unwrap_or_default(),
        )
        .await
    }

    /// Where `object` belongs, which is in `namespace` unless it names another.
    pub async fn path_of(&self, namespace: &str, object: &Value) -> Result<String> {
        let namespace = object.text("/metadata/namespace").unwrap_or(namespace);
        Ok(self.kind_of(object).await?.path(namespace, object.name()))
    }
}
