//! Checks that a subscription can take a plan's clusters, before anything is created.

mod capacity;
mod checkup;
mod command;
mod identities;
mod management;
mod release;

use std::path::Path;

use futures::future::join3;
use kubetrial_model::json::JsonExt;
use kubetrial_model::text::InputError;
use kubetrial_model::topology::Topology;
use serde_json::Value;

use checkup::Check;
pub use checkup::Checkup;
pub use command::doctor;
use release::Wishes;

use kubetrial_harness::Result;
use kubetrial_harness::azure::Arm;
use kubetrial_harness::cluster::flavor::{Blueprint, Source, Template};
use kubetrial_harness::cluster::names::{self, Names};
use kubetrial_harness::error::UsageError;
use kubetrial_harness::kubernetes::Kube;
use kubetrial_harness::run::{Plan, with_placeholders};
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::{Settings, Variables};

/// Takes the place of a variable that is not set, so that a template can be read all the same.
const UNSET: &str = "unset";

/// What a plan asks of a subscription.
pub(crate) struct Demands {
    /// Each flavor's template, with names such as the run will give its cluster.
    clusters: Vec<(Template, Names)>,
    blueprints: Vec<Blueprint>,
    /// Whether the blueprints hold the resolved release, and no placeholder.
    is_final: bool,
    wishes: Wishes,
    ignored: Vec<Check>,
}

impl Demands {
    /// Calls nothing.
    pub fn of(plan: &Plan) -> Result<Self, UsageError> {
        let variables = &plan.settings.variables;
        let mut sketch = variables.clone();
        for name in ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"] {
            sketch.default_to(name, UNSET);
        }
        let sketch = with_placeholders(sketch);
        let flavors = plan.batches.iter().map(|batch| &batch.flavor);
        let clusters: Vec<(Template, Names)> = flavors
            .filter_map(|flavor| {
                let Source::Template(template) = &flavor.source else {
                    return None;
                };
                let given = plan.given_names.clone();
                let names = given.unwrap_or_else(|| Names::generate(&flavor.name));
                Some((template.clone(), names))
            })
            .collect();
        let blueprints = render(&clusters, &sketch)?;
        let names_image = clusters
            .iter()
            .any(|(template, _)| template.uses("CAPZ_GALLERY_VERSION"));
        Ok(Self {
            wishes: Wishes::read(variables, &blueprints, names_image)?,
            ignored: variables
                .parsed("KUBETRIAL_IGNORE_CHECKS", Check::list)?
                .unwrap_or_default(),
            is_final: false,
            clusters,
            blueprints,
        })
    }

    pub fn blueprints(&self) -> &[Blueprint] {
        &self.blueprints
    }

    /// Only reads. The releases that it resolves are set in `settings`.
    pub async fn examine(
        &mut self,
        arm: &Arm,
        settings: &mut Settings,
        secrets: &Secrets,
    ) -> Checkup {
        // Alone and first: with a bad credential, every other check would only repeat that.
        let credential = identities::ours(arm, &settings.variables).await;
        let mut checkup = Checkup::default();
        checkup.add([credential], &[]);
        if checkup.is_red() || self.blueprints.is_empty() {
            return checkup;
        }
        let blueprints = &self.blueprints;
        let ((release, resolved), identities, (totals, capacity)) = join3(
            self.wishes.resolve(arm, blueprints, &settings.variables),
            identities::check(arm, blueprints, settings, secrets),
            capacity::check(arm, blueprints, settings),
        )
        .await;
        let invalid = settings.override_with(&resolved).err();
        checkup.add(invalid.map(|error| Check::Template.failed(error)), &[]);
        let is_resolved = !release.iter().any(|finding| finding.is_failure());
        checkup.totals = Some(totals);
        checkup.add(identities.into_iter().chain(capacity), &self.ignored);
        checkup.add(release, &[]);
        if !is_resolved {
            return checkup;
        }
        let variables = &settings.variables;
        match render(&self.clusters, variables) {
            Ok(blueprints) => (self.blueprints, self.is_final) = (blueprints, true),
            Err(error) => checkup.add([Check::Template.failed(error)], &[]),
        }
        if self.is_final && !self.ignored.contains(&Check::Support) {
            let support = self.wishes.check_support(arm, &self.blueprints, variables);
            checkup.add(support.await, &[]);
        }
        checkup
    }

    /// Fails unless the management cluster has what the templates and the settings ask of it.
    pub async fn check_management(
        &self,
        kube: &Kube,
        kubeconfig: &Path,
        settings: &Settings,
    ) -> Result {
        let finding = management::check(kube, kubeconfig, &self.blueprints, settings).await;
        let mut checkup = Checkup::default();
        checkup.add([finding], &[]);
        checkup.verdict()
    }
}

fn render(
    clusters: &[(Template, Names)],
    variables: &Variables,
) -> Result<Vec<Blueprint>, InputError> {
    let render = |(template, names): &(Template, Names)| {
        let blueprint = template.blueprint(variables, &names.cluster, &names.namespace)?;
        names::check_api_server(&blueprint)
            .map_err(|cause| InputError::new(&template.file, None, cause))?;
        Ok(blueprint)
    };
    clusters.iter().map(render).collect()
}

/// The specs of a template's machines.
fn machines(blueprint: &Blueprint) -> impl Iterator<Item = &Value> {
    blueprint
        .documents
        .iter()
        .filter_map(|document| match document.text("/kind")? {
            "AzureMachineTemplate" => document.pointer("/spec/template/spec"),
            "AzureMachinePool" => document.get("spec"),
            _ => None,
        })
}

/// As ARM spells it in a URL: `East US` is `eastus`.
fn region_of(topology: &Topology, variables: &Variables) -> String {
    let region = topology
        .location
        .as_deref()
        .or(variables.get("AZURE_LOCATION"));
    region.unwrap_or_default().replace(' ', "").to_lowercase()
}
