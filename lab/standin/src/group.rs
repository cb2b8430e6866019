//! A set of like machines: a KubeadmControlPlane, a MachineDeployment or a MachinePool.

use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::context::Context;
use crate::json::{Json, merged};
use crate::kinds::{self, Kind};
use crate::management::Objects;
use crate::network::Cloud;
use crate::progress::Key;
use crate::{bootstrap, cloud_config, image};

pub const KINDS: [Kind; 3] = [kinds::CONTROL_PLANE, kinds::DEPLOYMENT, kinds::POOL];

#[derive(Clone)]
pub struct Group {
    pub key: Key,
    pub object: Arc<Value>,
}

/// What a group's references lead to.
pub struct Recipe {
    /// An AzureMachine's spec, or its equivalent for a pool.
    pub machine: Value,
    /// A KubeadmConfig's spec.
    pub config: Value,
    /// Its own, or CAPZ's default.
    pub image: Value,
    pub files: Vec<Value>,
}

impl Group {
    pub fn new(kind: Kind, object: Arc<Value>) -> Self {
        Self {
            key: Key::new(kind, object.name()),
            object,
        }
    }

    pub fn all(objects: &Objects, cluster: &Value) -> Vec<Self> {
        let groups = KINDS.into_iter().flat_map(|kind| {
            objects
                .all(kind)
                .map(move |object| Self::new(kind, object.clone()))
        });
        groups.filter(|group| group.belongs_to(cluster)).collect()
    }

    pub fn belongs_to(&self, cluster: &Value) -> bool {
        if self.is_control_plane() {
            self.key.name == cluster.text_or_empty("/spec/controlPlaneRef/name")
        } else {
            self.object.text_or_empty("/spec/clusterName") == cluster.name()
        }
    }

    /// The group as it is now, unless it is being deleted.
    pub fn current(&self, cx: &Context) -> Option<Self> {
        let object = cx
            .get(self.key.kind, &self.key.name)
            .filter(|object| !object.is_deleting())?;
        Some(Self::new(self.key.kind, object))
    }

    pub fn is_control_plane(&self) -> bool {
        self.key.kind == kinds::CONTROL_PLANE
    }

    pub fn replicas(&self) -> usize {
        let replicas = self.object.at("/spec/replicas").as_u64();
        replicas
            .and_then(|replicas| replicas.try_into().ok())
            .unwrap_or(1)
    }

    /// Whether something else, like an autoscaler, sets the capacity in Azure.
    pub fn follows_azure(&self) -> bool {
        let manager = self
            .object
            .at("/metadata/annotations/cluster.x-k8s.io~1replicas-managed-by");
        manager.as_str().is_some_and(|manager| manager != "false")
    }

    pub fn version(&self) -> &str {
        self.object.text_or_empty(if self.is_control_plane() {
            "/spec/version"
        } else {
            "/spec/template/spec/version"
        })
    }

    pub fn infrastructure(&self) -> Key {
        let (kind, pointer) = match self.key.kind {
            kinds::CONTROL_PLANE if self.object.at("/spec/machineTemplate/spec").is_object() => (
                kinds::AZURE_TEMPLATE,
                "/spec/machineTemplate/spec/infrastructureRef/name",
            ),
            kinds::CONTROL_PLANE => (
                kinds::AZURE_TEMPLATE,
                "/spec/machineTemplate/infrastructureRef/name",
            ),
            kinds::DEPLOYMENT => (
                kinds::AZURE_TEMPLATE,
                "/spec/template/spec/infrastructureRef/name",
            ),
            _ => (
                kinds::AZURE_POOL,
                "/spec/template/spec/infrastructureRef/name",
            ),
        };
        Key::new(kind, self.object.text_or_empty(pointer))
    }

    /// A control plane holds its kubeadm settings itself.
    pub fn kubeadm(&self) -> Key {
        let name = self
            .object
            .text_or_empty("/spec/template/spec/bootstrap/configRef/name");
        match self.key.kind {
            kinds::CONTROL_PLANE => self.key.clone(),
            kinds::DEPLOYMENT => Key::new(kinds::KUBEADM_TEMPLATE, name),
            _ => Key::new(kinds::KUBEADM_CONFIG, name),
        }
    }

    /// Those of the AzureMachinePool, or that each AzureMachine gets.
    pub fn annotations(&self, objects: &Objects) -> Value {
        let pointer = match self.key.kind {
            kinds::POOL => "/metadata/annotations",
            _ => "/spec/template/metadata/annotations",
        };
        let object = find(objects, &self.infrastructure());
        let given = object.map_or(Value::Null, |object| object.at(pointer).clone());
        match self.object.at("/spec/template/metadata/annotations") {
            own @ Value::Object(_) if self.key.kind == kinds::DEPLOYMENT => {
                merged(given, own.clone())
            }
            _ => given,
        }
    }

    pub fn machine(&self, objects: &Objects) -> Result<Value, String> {
        let object = find(objects, &self.infrastructure())?;
        if self.key.kind != kinds::POOL {
            return Ok(object.at("/spec/template/spec").clone());
        }
        let pool = merged(object["spec"].clone(), json!({"template": null}));
        Ok(merged(object.at("/spec/template").clone(), pool))
    }

    /// Waits for the objects that the group refers to, whichever order they are applied in.
    pub async fn recipe(&self, cx: &Context) -> Recipe {
        let look = |objects: &Objects| {
            let machine = self.machine(objects)?;
            let pointer = match self.key.kind {
                kinds::CONTROL_PLANE => "/spec/kubeadmConfigSpec",
                kinds::DEPLOYMENT => "/spec/template/spec",
                _ => "/spec",
            };
            let config = find(objects, &self.kubeadm())?.at(pointer).clone();
            Ok(Recipe {
                files: bootstrap::files(&config, objects)?,
                image: image::chosen(&machine, &self.annotations(objects), self.version()),
                machine,
                config,
            })
        };
        cx.require(&self.key, look).await
    }

    /// Writes the Secret with the group's `azure.json`, unless the user has supplied it.
    pub async fn write_cloud_config(&self, cx: &Context, cloud: &Cloud) {
        let machine = cx.require(&self.key, |objects| self.machine(objects)).await;
        let name = format!("{}-azure-json", self.infrastructure().name);
        if cx.get(kinds::SECRET, &name).is_none() {
            let settings =
                cloud_config::azure_json(&cloud.layout.spec, &cloud.arm.credentials, &machine);
            let text = format!("{settings:#}");
            let data = [
                "control-plane-azure.json",
                "worker-node-azure.json",
                "azure.json",
            ]
            .map(|key| (key, text.as_str()));
            cx.persist(&self.key, || cx.create_secret(&name, &data))
                .await;
        }
    }
}

pub fn find(objects: &Objects, key: &Key) -> Result<Arc<Value>, String> {
    objects
        .get(key.kind, &key.name)
        .ok_or_else(|| format!("{} {}", key.kind.name, key.name))
}
