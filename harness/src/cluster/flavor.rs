//! Where a cluster comes from, and the objects that are applied to make one.

use std::path::PathBuf;

use json_patch::merge;
use kubetrial_model::json::JsonExt;
use kubetrial_model::text::InputError;
use kubetrial_model::topology::{Topology, TopologyError};
use kubetrial_model::{Os, flags, references, substitution, template, yaml};
use serde_json::{Value, json};

use super::defaults;
use crate::settings::Variables;

const CNI: &str = include_str!("../../../templates/addons/cni.yaml");
const CLOUD_PROVIDER: &str = include_str!("../../../templates/addons/cloud-provider.yaml");
const WINDOWS: &str = include_str!("../../../templates/addons/windows.yaml");

/// Stands for the subscription while a run is planned, before its target has named one.
const NO_SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";

/// A kind of cluster to test.
#[derive(Clone, Debug)]
pub struct Flavor {
    pub name: String,
    pub source: Source,
    /// The flags that select it.
    pub flags: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Template(Template),
    /// A cluster that exists, by its kubeconfig.
    Existing(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Template {
    pub file: String,
    pub text: String,
}

/// Everything that is applied for one cluster.
pub struct Blueprint {
    pub namespace: String,
    pub documents: Vec<Value>,
    pub topology: Topology,
    /// The add-ons that the template lacked.
    pub added: Vec<&'static str>,
}

impl Template {
    pub fn uses(&self, variable: &str) -> bool {
        substitution::variables(&self.text).contains(variable)
    }

    /// Renders the template for the cluster `name`, with a run's defaults under `variables`.
    pub fn blueprint(
        &self,
        variables: &Variables,
        name: &str,
        namespace: &str,
    ) -> Result<Blueprint, InputError> {
        let variables = defaults::for_cluster(variables, name, namespace);
        let mut documents =
            template::render(&self.file, &self.text, variables.all(), Some(namespace))?;
        let at_fault = |error: TopologyError| {
            InputError::new(
                &self.file,
                error
                    .document
                    .and_then(|index| self.line_of(index, &variables)),
                error,
            )
        };
        let topology = Topology::of(&documents).map_err(at_fault)?;
        flags::check(&documents).map_err(at_fault)?;
        check_subscription(&documents, &variables).map_err(at_fault)?;
        let mut added = Vec::new();
        for (what, text) in missing_addons(&documents, &topology) {
            documents.extend(template::render(
                what,
                text,
                variables.all(),
                Some(namespace),
            )?);
            added.push(what);
        }
        for document in &mut documents {
            if document.is("/kind", "Cluster") {
                merge(
                    document,
                    &json!({"metadata": {"labels": {"kubetrial.io/cluster": topology.name}}}),
                );
            }
        }
        let secrets = defaults::identity(&variables, namespace);
        // The run's Secrets stand in for those of their names in any namespace.
        let supplied = secrets
            .iter()
            .map(|secret| json!({"kind": "Secret", "metadata": {"name": secret.name()}}));
        let mut written = template::render(&self.file, &self.text, variables.all(), None)?;
        written.extend(supplied);
        references::follow_move(&mut documents, &written, namespace);
        documents.splice(..0, secrets);
        defaults::complete_identities(&mut documents, &variables);
        Ok(Blueprint {
            namespace: namespace.to_owned(),
            documents,
            topology,
            added,
        })
    }

    fn line_of(&self, document: usize, variables: &Variables) -> Option<usize> {
        let filled = substitution::substitute(&self.file, &self.text, variables.all()).ok()?;
        Some(
            yaml::documents(&self.file, &filled)
                .ok()?
                .get(document)?
                .line,
        )
    }
}

impl Blueprint {
    /// Has CAPZ put `tags` on all that it creates, the resource group first. The template's own tags win.
    pub fn tag(&mut self, tags: &Value, cloud: &str) {
        for document in &mut self.documents {
            let mut additions = match document.text("/kind") {
                Some("AzureCluster" | "AzureManagedControlPlane") => {
                    json!({"spec": {"additionalTags": tags, "azureEnvironment": cloud}})
                }
                _ => continue,
            };
            merge(&mut additions, document);
            *document = additions;
        }
    }
}

/// In another subscription the run could neither check the cluster nor confirm that it is gone.
fn check_subscription(documents: &[Value], variables: &Variables) -> Result<(), TopologyError> {
    let ours = variables.get("AZURE_SUBSCRIPTION_ID");
    let Some(ours) = ours.filter(|id| *id != NO_SUBSCRIPTION) else {
        return Ok(());
    };
    for (index, document) in documents.iter().enumerate() {
        let named = ["/spec/subscriptionID", "/spec/template/spec/subscriptionID"]
            .iter()
            .find_map(|pointer| document.text(pointer));
        if let Some(other) = named.filter(|id| !id.is_empty() && !id.eq_ignore_ascii_case(ours)) {
            return Err(TopologyError {
                document: Some(index),
                message: format!(
                    "{} has the subscriptionID {other}, which is not this run's; write ${{AZURE_SUBSCRIPTION_ID}} there",
                    document.text("/kind").unwrap_or_default()
                ),
            });
        }
    }
    Ok(())
}

/// A cluster without a CNI or a cloud provider never gets a Ready node.
fn missing_addons(documents: &[Value], topology: &Topology) -> Vec<(&'static str, &'static str)> {
    if topology.managed {
        return Vec::new();
    }
    let is_addon = |document: &&Value| {
        ["HelmChartProxy", "ClusterResourceSet"]
            .iter()
            .any(|kind| document.is("/kind", kind))
    };
    let addons: Vec<String> = documents
        .iter()
        .filter(is_addon)
        .map(|addon| format!("{} {}", addon.name(), addon["spec"]))
        .collect();
    let brings = |words: &[&str]| {
        addons
            .iter()
            .any(|addon| words.iter().any(|word| addon.contains(word)))
    };
    let control_planes = documents
        .iter()
        .filter(|document| document.is("/kind", "KubeadmControlPlane"));
    let in_tree = control_planes
        .filter_map(|plane| {
            plane
                .pointer("/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager/extraArgs")
        })
        .any(|arguments| flags::extra_args(arguments).contains(&("cloud-provider", "azure")));
    let lacks_cni = !brings(&[
        "calico", "tigera", "cilium", "flannel", "antrea", "cni\"", "-cni",
    ]);
    let addons = [
        (lacks_cni, "Calico", CNI),
        (
            lacks_cni && topology.workers().any(|pool| pool.os == Os::Windows),
            "Windows networking",
            WINDOWS,
        ),
        (
            !in_tree && !brings(&["cloud-provider", "cloud-controller"]),
            "the Azure cloud provider",
            CLOUD_PROVIDER,
        ),
    ];
    addons
        .into_iter()
        .filter(|(missing, ..)| *missing)
        .map(|(_, what, text)| (what, text))
        .collect()
}
