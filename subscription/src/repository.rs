//! Builds clusterctl's local repository from the config file's `providers`.

use std::path::Path;

use futures::future::try_join_all;
use kubetrial_model::providers::{CAPZ, CLUSTER_API, HELM_ADDON};
use kubetrial_model::version::Version;
use kubetrial_model::{substitution, text, version};
use serde_json::{Value, json};
use url::Url;

use super::program::{self, Program};
use kubetrial_harness::Result;
use kubetrial_harness::artifacts::file_name;
use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::http::download;
use kubetrial_harness::settings::config_file::{Provider, ProviderVersion};
use kubetrial_harness::settings::{Settings, Variables, Wait};

const METADATA: &str = "metadata.yaml";

/// Each type of provider, with its flag of `clusterctl init`. That also prefixes its folder's name.
const TYPES: [(&str, &str); 7] = [
    ("CoreProvider", "core"),
    ("BootstrapProvider", "bootstrap"),
    ("ControlPlaneProvider", "control-plane"),
    ("InfrastructureProvider", "infrastructure"),
    ("IPAMProvider", "ipam"),
    ("RuntimeExtensionProvider", "runtime-extension"),
    ("AddonProvider", "addon"),
];

/// A repository that `clusterctl init` can install from.
pub(super) struct Repository {
    pub flags: Vec<String>,
    /// Those of the config file's providers.
    manifests: Vec<String>,
    /// The releases of the other providers.
    defaults: Vec<String>,
}

impl Repository {
    /// Whether one of its providers may run `image`. A released provider's tag is its version.
    pub fn may_run(&self, image: &str, variables: &Variables) -> bool {
        let names_it = |manifest: &String| {
            let filled = substitution::lenient("", manifest, variables.all());
            filled.as_ref().unwrap_or(manifest).contains(image)
        };
        let tag = image.rsplit(':').next();
        self.manifests.iter().any(names_it)
            || self.defaults.iter().any(|release| Some(&**release) == tag)
    }
}

/// The newest version of a provider of the config file.
pub(super) struct Component<'a> {
    provider: &'a Provider,
    version: &'a ProviderVersion,
    flag: &'static str,
    source: &'a str,
    pub needs_kustomize: bool,
    replacements: Vec<(regex::Regex, &'a str)>,
}

pub(super) fn components(settings: &Settings) -> Result<Vec<Component<'_>>, UsageError> {
    let config = &settings.config;
    // One without versions only lends its files as flavors.
    let providers = config.providers.iter();
    providers
        .filter(|provider| !provider.value.versions.is_empty())
        .map(|provider| {
            Component::read(&provider.value).map_err(|cause| {
                let (place, Provider { kind, name, .. }) =
                    (config.place(provider), &provider.value);
                UsageError::new(format!("{place}: {kind} {name}: {cause}"))
            })
        })
        .collect()
}

fn core<'a>(components: &'a [Component<'a>]) -> Option<&'a Component<'a>> {
    components.iter().find(|component| component.flag == "core")
}

/// The release of Cluster API that is installed.
pub(super) fn core_release(components: &[Component]) -> Option<Version> {
    version::parse(core(components).map_or(CLUSTER_API, |core| &core.version.name))
}

/// The flag, name and release of each provider that a run needs and the config file lacks.
fn defaults<'a>(components: &'a [Component]) -> Vec<(&'static str, &'static str, &'a str)> {
    // Cluster API's parts are released together. A build from source has no release to follow.
    let released = core(components).filter(|core| !core.needs_kustomize);
    let kubeadm = released.map_or(CLUSTER_API, |core| &core.version.name);
    let mut needed = vec![
        ("core", "cluster-api", CLUSTER_API),
        ("bootstrap", "kubeadm", kubeadm),
        ("control-plane", "kubeadm", kubeadm),
        ("infrastructure", "azure", CAPZ),
        ("addon", "helm", HELM_ADDON),
    ];
    needed.retain(|(flag, name, _)| {
        !components.iter().any(|component| {
            component.flag == *flag && (*flag == "core" || component.provider.name == *name)
        })
    });
    needed
}

impl<'a> Component<'a> {
    fn read(provider: &'a Provider) -> Result<Self, String> {
        let known = TYPES.iter().find(|(kind, _)| *kind == provider.kind);
        let (_, flag) = known.ok_or_else(|| {
            format!(
                "its type is none of {}",
                TYPES.map(|(kind, _)| kind).join(", ")
            )
        })?;
        let newest = provider
            .newest()
            .filter(|newest| version::parse(&newest.name).is_some());
        let version = newest.ok_or("name its versions like v1.2.3")?;
        let needs_kustomize = match version.source.as_deref() {
            None | Some("kustomize") => true,
            Some("url") => false,
            Some(other) => return Err(format!("the type `{other}` is neither url nor kustomize")),
        };
        let replacements = version.replacements.iter().map(|replacement| {
            let pattern = regex::Regex::new(&replacement.old).map_err(|cause| cause.to_string())?;
            Ok((pattern, replacement.new.as_str()))
        });
        Ok(Self {
            source: version
                .value
                .as_deref()
                .ok_or("its newest version has no value")?,
            replacements: replacements.collect::<Result<_, String>>()?,
            provider,
            version,
            flag,
            needs_kustomize,
        })
    }

    /// Returns its entry for clusterctl's config file, and its manifest.
    async fn write(
        &self,
        root: &Path,
        settings: &Settings,
        kustomize: Option<&Program>,
    ) -> Result<(Value, String)> {
        let Provider { name, kind, .. } = self.provider;
        let label = match self.flag {
            "core" => name.clone(),
            flag => format!("{flag}-{name}"),
        };
        let folder = root
            .join(file_name(&label))
            .join(self.version.name.replace(['/', '\\'], "_"));
        std::fs::create_dir_all(&folder)?;
        let mut manifest = self.manifest(settings, kustomize).await?;
        for (pattern, new) in &self.replacements {
            manifest = pattern.replace_all(&manifest, *new).into_owned();
        }
        let components = folder.join("components.yaml");
        std::fs::write(&components, &manifest)?;
        std::fs::write(folder.join(METADATA), self.implied_metadata().to_string())?;
        for file in self.provider.newest_files() {
            let source = settings.config.dir.join(&file.source_path);
            // `clusterctl init` reads no template, and CAPZ generates some of its own only on demand.
            if file.target() == METADATA || source.exists() {
                std::fs::write(folder.join(file_name(file.target())), text::read(source)?)?;
            }
        }
        let entry = json!({"name": name, "type": kind, "url": components});
        Ok((entry, manifest))
    }

    /// For a provider whose files bring none.
    fn implied_metadata(&self) -> Value {
        let contract = self.version.contract.as_deref().unwrap_or("v1beta1");
        let series = version::parse(&self.version.name).map(
            |release| json!({"major": release.major, "minor": release.minor, "contract": contract}),
        );
        json!({"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata", "releaseSeries": [series]})
    }

    async fn manifest(&self, settings: &Settings, kustomize: Option<&Program>) -> Result<String> {
        let path = settings
            .config
            .dir
            .join(self.source.strip_prefix("file://").unwrap_or(self.source));
        if let Some(program) = kustomize.filter(|_| self.needs_kustomize) {
            let verb = if program.name == "kubectl" {
                "kustomize"
            } else {
                "build"
            };
            return program::run(program.command().arg(verb).arg(path), None).await;
        }
        match Url::parse(self.source) {
            Ok(url) if url.scheme().starts_with("http") => {
                let client = kubetrial_harness::http::client(&url, &settings.variables)?;
                let bytes = download(&client, &url, settings.timeouts.of(Wait::Api))
                    .await
                    .map_err(|error| error.context(url))?;
                Ok(String::from_utf8(bytes.into())?)
            }
            _ => Ok(text::read(path)?),
        }
    }
}

/// Builds the repository in `root`.
pub(super) async fn build(
    root: &Path,
    settings: &Settings,
    kustomize: Option<&Program>,
) -> Result<Repository> {
    let components = components(settings)?;
    let entries = components.iter().map(async |component| {
        let entry = component.write(root, settings, kustomize).await;
        entry.map_err(|error| {
            error.context(format!(
                "{} provider {}",
                component.flag, component.provider.name
            ))
        })
    });
    let (entries, manifests): (Vec<_>, Vec<_>) = try_join_all(entries).await?.into_iter().unzip();
    let config = json!({"providers": entries, "overridesFolder": root.join("overrides")});
    let file = root.join("clusterctl-config.yaml");
    std::fs::create_dir_all(root)?;
    std::fs::write(&file, kubetrial_model::yaml::to_string(&config)?)?;
    let mut flags = vec!["--config".to_owned(), file.display().to_string()];
    let configured = components.iter().map(|component| {
        let (provider, version) = (component.provider, component.version);
        (component.flag, &*provider.name, &*version.name)
    });
    let defaults = defaults(&components);
    for (flag, name, release) in configured.chain(defaults.iter().copied()) {
        flags.extend([format!("--{flag}"), format!("{name}:{release}")]);
    }
    let defaults = defaults.iter().map(|(.., release)| (*release).to_owned());
    Ok(Repository {
        flags,
        manifests,
        defaults: defaults.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use kubetrial_harness::settings::{ClusterArgs, Target};

    #[test]
    fn a_bad_provider_is_located() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = "providers:\n  - {name: a, type: CoreProvider}\n  - {name: b, type: CoreProvider, versions: [{name: v1.2.3}]}\n";
        std::fs::write(&file, config).unwrap();
        let args = ClusterArgs {
            config: Some(file.path().into()),
            ..ClusterArgs::default()
        };
        let settings = Settings::new(&args, Target::default(), &Variables::default()).unwrap();
        let error = components(&settings).err().unwrap().0;
        assert!(
            error.ends_with(":3: CoreProvider b: its newest version has no value"),
            "{error}"
        );
    }
}
