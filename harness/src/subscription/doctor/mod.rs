//! Checks that a subscription can take a plan's clusters, before anything is created.

mod capacity;
mod checkup;
mod identities;

use futures::future::join3;
use kubetrial_model::Os;
use kubetrial_model::topology::Topology;

pub use checkup::Checkup;
use checkup::{Check, Finding};

use super::bootstrap::Bootstrap;
use super::versions::{Gallery, Wish};
use crate::azure::Arm;
use crate::cluster::flavor::{Blueprint, Source};
use crate::error::UsageError;
use crate::kubernetes::Kube;
use crate::run::Plan;
use crate::secrets::Secrets;
use crate::settings::{Settings, Variables, Wait};

/// Takes the place of a variable that is not set, so that a template can be read all the same.
const UNSET: &str = "unset";

/// How long `doctor` retries a call. A person is waiting for it, so it gives up sooner than a run.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(20);

/// What a plan asks of a subscription.
pub(crate) struct Demands {
    blueprints: Vec<Blueprint>,
    release: Wish,
    image_release: Option<Wish>,
    /// The edition of Windows that a release must have an image of.
    windows: Option<String>,
    ignored: Vec<Check>,
}

impl Demands {
    /// Calls nothing.
    pub fn of(plan: &Plan) -> Result<Self, UsageError> {
        let variables = &plan.settings.variables;
        let mut sketch = variables.clone();
        for name in [
            "AZURE_SUBSCRIPTION_ID",
            "AZURE_TENANT_ID",
            "AZURE_CLIENT_ID",
        ] {
            sketch.default_to(name, UNSET);
        }
        sketch.default_to("KUBERNETES_VERSION", "v1.0.0");
        let templates = plan
            .batches
            .iter()
            .filter_map(|batch| match &batch.flavor.source {
                Source::Template(template) => Some(template),
                Source::Existing(_) => None,
            });
        let blueprints: Vec<Blueprint> = templates
            .clone()
            .map(|template| template.blueprint(&sketch, UNSET, UNSET))
            .collect::<Result<_, _>>()?;
        let mut pools = blueprints
            .iter()
            .flat_map(|blueprint| &blueprint.topology.pools);
        let windows = pools.any(|pool| pool.os == Os::Windows)
            || variables.get("TEST_WINDOWS").is_none()
            || variables.flag("TEST_WINDOWS")?;
        let edition = variables
            .get("WINDOWS_SERVER_VERSION")
            .unwrap_or("windows-2022");
        let names_image = templates
            .into_iter()
            .any(|template| template.uses("CAPZ_GALLERY_VERSION"));
        Ok(Self {
            release: Wish::read(variables, "KUBERNETES_VERSION")?.unwrap_or(Wish::Newest),
            image_release: Wish::read(variables, "CAPZ_GALLERY_VERSION")?.filter(|_| names_image),
            windows: windows.then(|| edition.to_owned()),
            ignored: variables
                .parsed("KUBETRIAL_IGNORE_CHECKS", Check::list)?
                .unwrap_or_default(),
            blueprints,
        })
    }

    /// Only reads. The releases that it resolves are set in `settings`.
    pub async fn examine(&self, arm: &Arm, settings: &mut Settings, secrets: &Secrets) -> Checkup {
        // Alone and first: with a bad credential, every other check would only repeat that.
        let credential = identities::ours(arm, &settings.variables).await;
        let mut checkup = Checkup::default();
        let signed_in = !credential.is_failure();
        checkup.add([credential], &[]);
        if signed_in && !self.blueprints.is_empty() {
            let ((release, resolved), identities, (totals, capacity)) = join3(
                self.resolve(arm, &settings.variables),
                identities::check(arm, &self.blueprints, settings, secrets),
                capacity::check(arm, &self.blueprints, settings),
            )
            .await;
            settings.override_with(&resolved);
            checkup.totals = Some(totals);
            checkup.add(identities.into_iter().chain(capacity), &self.ignored);
            checkup.add(release, &[]);
        }
        checkup
    }

    async fn resolve(&self, arm: &Arm, variables: &Variables) -> (Vec<Finding>, Variables) {
        let regions = self.blueprints.iter();
        let mut regions: Vec<String> = regions
            .map(|blueprint| region_of(&blueprint.topology, variables))
            .collect();
        regions.sort();
        regions.dedup();
        let regions = regions.iter().map(String::as_str).collect();
        let gallery = Gallery::new(arm, regions, self.windows.as_deref());
        let (mut findings, mut resolved) = (Vec::new(), Variables::default());
        for (name, prefix, wish) in [
            ("KUBERNETES_VERSION", "v", Some(&self.release)),
            ("CAPZ_GALLERY_VERSION", "", self.image_release.as_ref()),
        ] {
            let Some(wish) = wish else { continue };
            let asked = variables.get(name).unwrap_or("latest");
            findings.push(match wish.resolve(&gallery).await {
                Ok(release) => {
                    resolved.set(name, format!("{prefix}{release}"));
                    match wish {
                        Wish::Exactly(_) => {
                            Check::Release.passed(format!("{name} is {prefix}{release}"))
                        }
                        _ => Check::Release.noted(format!("{name} {asked} is {prefix}{release}")),
                    }
                }
                Err(error) => Check::Release.failed(format!("{name} {asked}: {error}")),
            });
        }
        (findings, resolved)
    }
}

/// As ARM spells it in a URL: `East US` is `eastus`.
fn region_of(topology: &Topology, variables: &Variables) -> String {
    let region = topology
        .location
        .as_deref()
        .or(variables.get("AZURE_LOCATION"));
    region.unwrap_or_default().replace(' ', "").to_lowercase()
}

impl Plan {
    /// Checks all that a run of this plan needs, and creates nothing.
    pub async fn doctor(mut self, secrets: &Secrets) -> Result<Checkup, UsageError> {
        let demands = Demands::of(&self)?;
        let settings = &mut self.settings;
        settings.variables.disclose_to(secrets);
        let patience = settings.timeouts.of(Wait::Api).min(PATIENCE);
        settings.timeouts = settings.timeouts.with([(Wait::Api, patience)]);
        let mut checkup = Checkup::default();
        match Arm::new(&settings.variables, &settings.timeouts, secrets) {
            Ok(arm) => checkup = demands.examine(&arm, settings, secrets).await,
            Err(error) => checkup.add([Check::Credential.failed(error)], &[]),
        }
        if !demands.blueprints.is_empty() {
            checkup.add([management(settings, secrets).await], &[]);
        }
        Ok(checkup)
    }
}

async fn management(settings: &Settings, secrets: &Secrets) -> Finding {
    let check = Check::Management;
    let Some(path) = settings.variables.path("KUBETRIAL_MANAGEMENT_KUBECONFIG") else {
        return match Bootstrap::new(settings) {
            Ok(_) => check.passed("the programs that create a kind cluster are installed"),
            Err(error) => check.failed(error),
        };
    };
    let capz = async {
        let kube = Kube::from_file(&path, settings.timeouts.of(Wait::Api), secrets).await?;
        kube.get("/apis/infrastructure.cluster.x-k8s.io").await
    };
    let file = path.to_string_lossy();
    match capz.await {
        Ok(Some(_)) => check.passed(format!("the cluster of {file} has Cluster API")),
        Ok(None) => check
            .failed(format!("the cluster of {file} lacks CAPZ"))
            .fix(format!(
                "clusterctl init --kubeconfig {} --infrastructure azure --addon helm",
                shell_words::quote(&file)
            )),
        Err(error) => check.failed(error),
    }
}
