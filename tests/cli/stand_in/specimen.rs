//! A cluster that the stand-in has made from the template of a recording.

use std::fs;

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kubetrial::{JsonExt, Value, json};
use tokio::runtime::Runtime;

use super::recording::{RELEASE, Recording};
use super::{KINDS, v1beta2};
use crate::support::{Lab, checkout, kube_client, wait_for};

pub struct Specimen {
    runtime: Runtime,
    client: kube::Client,
    name: String,
    version: &'static str,
}

impl Specimen {
    /// Returns once all its machines are ready.
    pub fn provision(lab: &Lab, real: &Recording, version: &'static str) -> Self {
        let runtime = Runtime::new().unwrap();
        let specimen = Self {
            client: runtime.block_on(kube_client(&lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"])),
            name: real.cluster.clone(),
            runtime,
            version,
        };
        for mut object in specimen.render(lab, real.flavor) {
            if object["kind"] == "AzureCluster" {
                object["spec"]["additionalTags"] = real.tags();
            }
            if version == "v1beta2" {
                v1beta2::convert(&mut object);
            }
            specimen.apply(&object);
        }
        wait_for(&specimen.name, || specimen.is_at_rest().then_some(()));
        specimen
    }

    fn render(&self, lab: &Lab, flavor: &str) -> Vec<Value> {
        let mut variables = lab.exports.clone();
        for (name, value) in [
            ("CLUSTER_NAME", self.name.as_str()),
            ("NAMESPACE", &self.name),
            ("KUBERNETES_VERSION", RELEASE),
            ("AZURE_SSH_PUBLIC_KEY", "ssh-rsa AAAA"),
            ("AZURE_SSH_PUBLIC_KEY_B64", "c3NoLXJzYSBBQUFB"),
        ] {
            variables.insert(name.into(), value.into());
        }
        let file = format!("templates/cluster-template-{flavor}.yaml");
        let text = fs::read_to_string(checkout().join(&file)).unwrap();
        let objects = kubetrial_model::template::render(&file, &text, &variables, Some(&self.name));
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "cluster-identity-secret"},
            "stringData": {"clientSecret": variables["AZURE_CLIENT_SECRET"]},
        });
        [vec![namespace, secret], objects.unwrap()].concat()
    }

    fn api(&self, api_version: &str, kind: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match kind {
            "Namespace" => Api::all_with(self.client.clone(), &resource),
            _ => Api::namespaced_with(self.client.clone(), &self.name, &resource),
        }
    }

    fn apply(&self, object: &Value) {
        let api = self.api(
            object.text("/apiVersion").unwrap(),
            object.text("/kind").unwrap(),
        );
        let (parameters, patch) = (PatchParams::apply("test").force(), Patch::Apply(object));
        self.runtime
            .block_on(api.patch(object.name(), &parameters, &patch))
            .unwrap();
    }

    fn api_of(&self, kind: &str) -> Api<DynamicObject> {
        let api_version = match kind {
            "KubeadmControlPlane" => format!("controlplane.cluster.x-k8s.io/{}", self.version),
            _ if kind.starts_with("Azure") => "infrastructure.cluster.x-k8s.io/v1beta1".into(),
            _ => format!("cluster.x-k8s.io/{}", self.version),
        };
        self.api(&api_version, kind)
    }

    fn list(&self, kind: &str) -> Vec<Value> {
        let list = self
            .runtime
            .block_on(self.api_of(kind).list(&Default::default()));
        list.unwrap().iter().map(|object| json!(object)).collect()
    }

    pub fn objects(&self) -> Vec<Value> {
        KINDS.into_iter().flat_map(|kind| self.list(kind)).collect()
    }

    /// Statuses are written side by side, so each object must say it for itself.
    fn is_at_rest(&self) -> bool {
        let ready = |object: &Value| {
            let lists = [
                "/conditions",
                "/v1beta2/conditions",
                "/deprecated/v1beta1/conditions",
            ];
            let conditions = lists.map(|list| object["status"].items(list)).concat();
            let waits = |condition: &Value| {
                condition
                    .text("/message")
                    .is_some_and(|why| !why.is_empty())
            };
            let resizing = object["kind"] == "AzureMachinePool"
                && !conditions
                    .iter()
                    .any(|condition| condition["type"] == "ScaleSetDesiredReplicas");
            !conditions.is_empty() && !conditions.iter().any(waits) && !resizing
        };
        self.list("Cluster").iter().all(ready) && self.objects().iter().all(ready)
    }

    pub fn delete(self) {
        let (api, parameters) = (self.api_of("Cluster"), Default::default());
        self.runtime
            .block_on(api.delete(&self.name, &parameters))
            .unwrap();
        wait_for("the deletion", || {
            self.list("Cluster").is_empty().then_some(())
        });
    }
}
