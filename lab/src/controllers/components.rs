//! Reads a folder of components files, as clusterctl's providers release them.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial_model::json::JsonExt;
use kubetrial_model::{substitution, text, yaml};
use serde_json::Value;

use super::operator_crds;
use crate::Error;
use crate::binaries::ControllerFiles;

pub const CAPZ: &str = "capz-controller-manager";
/// It would install charts from the Internet, into a cluster whose pods are simulated.
const HELM_ADDON: &str = "caaph-controller-manager";

/// A kind that shows each provider's presence, and the file in which its releases have it.
const REQUIRED: [(&str, &str); 4] = [
    ("Cluster", "core-components.yaml"),
    ("KubeadmConfig", "bootstrap-components.yaml"),
    ("KubeadmControlPlane", "control-plane-components.yaml"),
    ("AzureCluster", "infrastructure-components.yaml"),
];

/// The lab's feature gates, under the user's.
const GATES: [(&str, &str); 4] = [
    ("CLUSTER_TOPOLOGY", "true"),
    ("EXP_CLUSTER_RESOURCE_SET", "true"),
    ("EXP_MACHINE_POOL", "true"),
    // It holds each object to one pass a second, which only protects a large installation.
    ("EXP_RECONCILER_RATE_LIMITING", "false"),
];

pub struct Components {
    pub definitions: Vec<Value>,
    /// The mutating and validating configurations.
    pub webhooks: Vec<Value>,
    pub namespaces: Vec<Value>,
    pub deployments: Vec<Deployment>,
}

/// A controller, as its Deployment describes it.
pub struct Deployment {
    pub name: String,
    pub namespace: String,
    /// The pod's.
    pub labels: Value,
    pub container: Value,
    pub image: String,
    pub executable: PathBuf,
    /// The variables that have a value without a pod.
    pub env: Vec<(String, String)>,
    pub services: Vec<Service>,
}

/// One port of a Service that selects a Deployment.
pub struct Service {
    pub name: String,
    pub port: i64,
    pub target: u16,
}

impl Components {
    /// `gates` are variables such as `EXP_MACHINE_POOL`. No other variable is filled in.
    pub fn read(files: &ControllerFiles, gates: &BTreeMap<String, String>) -> Result<Self, Error> {
        let unusable = |error| {
            let folder = files.folder.display();
            Error::Usage(format!("cannot use the controllers in {folder}: {error:#}"))
        };
        Self::of(files, gates).map_err(unusable)
    }

    /// The image or file of the CAPZ that runs.
    pub fn capz_origin(&self) -> &str {
        let capz = self.deployments.iter().find(|one| one.name == CAPZ);
        capz.map_or("", |capz| &capz.image)
    }

    fn of(files: &ControllerFiles, gates: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let folder = std::fs::canonicalize(&files.folder)?;
        let mut variables: BTreeMap<String, String> =
            GATES.map(|(name, on)| (name.into(), on.into())).into();
        variables.extend(gates.clone());
        // These controllers need the operator's definitions for AKS, which the lab leaves out.
        variables.insert("EXP_ASO_API".into(), "false".into());
        let objects = objects_in(&folder, &variables)?;
        let of_kind = |kind: &'static str| objects.iter().filter(move |one| one.is("/kind", kind));

        let mut definitions: Vec<Value> = of_kind("CustomResourceDefinition").cloned().collect();
        for (kind, file) in REQUIRED {
            ensure!(
                (definitions.iter()).any(|definition| definition.is("/spec/names/kind", kind)),
                "no *.yaml file there defines {kind}; add the {file} of its provider's release"
            );
        }
        let deployments = of_kind("Deployment")
            .filter(|manifest| manifest.name() != HELM_ADDON)
            .map(|manifest| Deployment::of(manifest, &objects, &folder, files))
            .collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(
            deployments.iter().any(|deployment| deployment.name == CAPZ),
            "no *.yaml file there has the Deployment {CAPZ}"
        );
        for deployment in &deployments {
            operator_crds::add_those_of(deployment, &folder, &mut definitions)?;
        }
        definitions.retain(|definition| !operator_crds::is_for_aks(definition));
        let webhooks = of_kind("MutatingWebhookConfiguration")
            .chain(of_kind("ValidatingWebhookConfiguration"));
        Ok(Self {
            definitions,
            webhooks: webhooks.cloned().collect(),
            namespaces: of_kind("Namespace").cloned().collect(),
            deployments,
        })
    }
}

/// The objects of every YAML file in `folder`. Other documents, such as a `metadata.yaml`, are left out.
fn objects_in(folder: &Path, variables: &BTreeMap<String, String>) -> anyhow::Result<Vec<Value>> {
    let mut objects: Vec<Value> = Vec::new();
    let mut homes = BTreeMap::new();
    for path in yaml_files(folder)? {
        let file = path.display().to_string();
        let filled = substitution::lenient(&file, &text::read(&path)?, variables)?;
        for document in yaml::documents(&file, &filled)? {
            let object = document.value;
            let (Some(kind), Some(name)) = (object.text("/kind"), object.text("/metadata/name"))
            else {
                continue;
            };
            if kind == "Deployment"
                && let Some(first) = homes.insert(name.to_owned(), file.clone())
            {
                bail!("both {first} and {file} have the Deployment {name}; keep one of them");
            }
            objects.push(object);
        }
    }
    Ok(objects)
}

pub(super) fn yaml_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| (path.extension()).is_some_and(|end| end == "yaml" || end == "yml"));
    paths.sort();
    Ok(paths)
}

impl Deployment {
    fn of(
        manifest: &Value,
        objects: &[Value],
        folder: &Path,
        files: &ControllerFiles,
    ) -> anyhow::Result<Self> {
        let name = manifest.name();
        let containers = manifest.items("/spec/template/spec/containers");
        let container = containers.iter().find(|one| one.name() == "manager");
        let container = (container.or(containers.first()))
            .with_context(|| format!("the Deployment {name} has no container"))?;
        let own_build = files.capz.as_ref().filter(|_| name == CAPZ);
        let executable = own_build.cloned().unwrap_or_else(|| folder.join(name));
        let runs =
            |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        ensure!(
            executable.metadata().is_ok_and(runs),
            "the Deployment {name} needs the executable {}",
            executable.display()
        );
        let image = own_build.and(files.capz_origin.as_deref());
        let namespace = manifest.text("/metadata/namespace").unwrap_or("default");
        let neighbours: Vec<&Value> = (objects.iter())
            .filter(|object| object.is("/metadata/namespace", namespace))
            .collect();
        let mut deployment = Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            labels: manifest["spec"]["template"]["metadata"]["labels"].clone(),
            image: image.or(container.text("/image")).unwrap_or(name).into(),
            env: variables_of(container, &neighbours),
            container: container.clone(),
            executable,
            services: Vec::new(),
        };
        deployment.services = deployment.services_among(&neighbours);
        Ok(deployment)
    }

    pub fn args(&self) -> Vec<&str> {
        let after_program = self.container.texts("/command").into_iter().skip(1);
        after_program.chain(self.container.texts("/args")).collect()
    }

    /// The number of a container's port that is given by number or by name.
    pub fn port(&self, port: &Value) -> Option<u16> {
        let mut ports = self.container.items("/ports").iter();
        let named = || {
            ports
                .find(|known| known["name"] == *port)?
                .number("/containerPort")
        };
        port.as_i64().or_else(named)?.try_into().ok()
    }

    fn services_among(&self, objects: &[&Value]) -> Vec<Service> {
        let selects = |service: &&&Value| {
            let selector = service["spec"]["selector"].as_object();
            let matches = |(label, value): (&String, &Value)| self.labels[label] == *value;
            service.is("/kind", "Service") && selector.is_some_and(|all| all.iter().all(matches))
        };
        let mut services = Vec::new();
        for service in objects.iter().filter(selects) {
            services.extend(service.items("/spec/ports").iter().filter_map(|port| {
                Some(Service {
                    name: service.name().to_owned(),
                    port: port.number("/port")?,
                    target: self.port(port.get("targetPort").unwrap_or(&port["port"]))?,
                })
            }));
        }
        services
    }
}

fn variables_of(container: &Value, objects: &[&Value]) -> Vec<(String, String)> {
    let from_secret = |reference: &Value| {
        let is_named = |one: &&&Value| one.is("/kind", "Secret") && one.name() == reference.name();
        let (secret, key) = (objects.iter().find(is_named)?, reference.text("/key")?);
        let decoded = || BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok();
        let plain = secret["stringData"][key].as_str().map(str::to_owned);
        plain.or_else(|| String::from_utf8(decoded()?).ok())
    };
    let variable = |variable: &Value| {
        let value = variable.text("/value").map(str::to_owned);
        let value = value.or_else(|| from_secret(variable.pointer("/valueFrom/secretKeyRef")?))?;
        Some((variable.name().to_owned(), value))
    };
    container
        .items("/env")
        .iter()
        .filter_map(variable)
        .collect()
}
