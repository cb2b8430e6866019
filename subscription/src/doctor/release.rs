//! Chooses the release of Kubernetes, and checks that what makes a cluster supports it.

use std::collections::BTreeSet;

use futures::future::join_all;
use kubetrial_model::Os;
use kubetrial_model::json::JsonExt;
use kubetrial_model::providers::{KUBERNETES_MINOR, PROVIDER_CHART, PROVIDER_CHART_MINORS};
use kubetrial_model::version::{self, Version};

use super::checkup::{Check, Finding};
use super::{machines, region_of};
use crate::versions::{Gallery, Wish};
use kubetrial_harness::azure::Arm;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::settings::Variables;

/// Cluster API's bootstrap provider refuses older ones.
const OLDEST_FOR_KUBEADM: Version = Version::new(1, 22, 0);
/// Up to this one, CAPZ may take its image from the marketplace.
const LAST_IN_MARKETPLACE: Version = Version::new(1, 30, 3);

/// The releases that were asked for.
pub(super) struct Wishes {
    release: Wish,
    image_release: Option<Wish>,
    edition: String,
    /// Whether a release must have an image of that edition of Windows.
    windows: bool,
}

impl Wishes {
    /// `names_image` says whether a template uses `CAPZ_GALLERY_VERSION`.
    pub fn read(
        variables: &Variables,
        blueprints: &[Blueprint],
        names_image: bool,
    ) -> Result<Self, UsageError> {
        let edition = variables.get("WINDOWS_SERVER_VERSION");
        Ok(Self {
            release: Wish::read(variables, "KUBERNETES_VERSION")?
                .unwrap_or(Wish::NewestOf(1, KUBERNETES_MINOR)),
            image_release: Wish::read(variables, "CAPZ_GALLERY_VERSION")?.filter(|_| names_image),
            edition: edition.unwrap_or("windows-2022").to_owned(),
            windows: blueprints.iter().any(has_windows)
                || variables.get("TEST_WINDOWS").is_none()
                || variables.flag("TEST_WINDOWS")?,
        })
    }

    /// Returns the findings, and the variables with their full releases.
    pub async fn resolve(
        &self,
        arm: &Arm,
        blueprints: &[Blueprint],
        variables: &Variables,
    ) -> (Vec<Finding>, Variables) {
        let regions: BTreeSet<String> = blueprints
            .iter()
            .map(|blueprint| region_of(&blueprint.topology, variables))
            .collect();
        let regions = regions.iter().map(String::as_str).collect();
        let gallery = Gallery::new(arm, regions, self.windows.then_some(&*self.edition));
        let (mut findings, mut resolved) = (Vec::new(), Variables::default());
        let default = format!("stable-1.{KUBERNETES_MINOR}");
        for (name, prefix, wish) in [
            ("KUBERNETES_VERSION", "v", Some(&self.release)),
            ("CAPZ_GALLERY_VERSION", "", self.image_release.as_ref()),
        ] {
            let Some(wish) = wish else { continue };
            let asked = variables.get(name).unwrap_or(&default);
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

    /// `blueprints` hold the resolved release.
    pub async fn check_support(
        &self,
        arm: &Arm,
        blueprints: &[Blueprint],
        variables: &Variables,
    ) -> Vec<Finding> {
        let checks = blueprints.iter().map(async |blueprint| {
            let Some(release) = release_of(blueprint) else {
                return [None, None];
            };
            if release < OLDEST_FOR_KUBEADM {
                let text =
                    format!("Cluster API needs {OLDEST_FOR_KUBEADM} or later, not {release}");
                return [Some(Check::Support.failed(text)), None];
            }
            [
                provider_chart(blueprint, &release, variables),
                self.default_images(arm, blueprint, &release, variables)
                    .await,
            ]
        });
        let findings = join_all(checks).await.into_iter();
        findings.flatten().flatten().collect()
    }

    /// A release that was given in full has not met the gallery yet.
    async fn default_images(
        &self,
        arm: &Arm,
        blueprint: &Blueprint,
        release: &Version,
        variables: &Variables,
    ) -> Option<Finding> {
        let names_image = machines(blueprint).any(|machine| {
            let pointers = ["/image", "/template/image"];
            pointers
                .iter()
                .any(|image| machine.pointer(image).is_some())
        });
        let given = matches!(self.release, Wish::Exactly(_));
        if !given || names_image || *release <= LAST_IN_MARKETPLACE {
            return None;
        }
        let region = region_of(&blueprint.topology, variables);
        let windows = has_windows(blueprint).then_some(self.edition.as_str());
        let gallery = Gallery::new(arm, vec![&region], windows);
        Some(match gallery.releases().await {
            Ok(releases) if releases.contains(release) => {
                Check::Support.passed(format!("{release} has {gallery}"))
            }
            Ok(_) => Check::Support.failed(format!(
                "{release} lacks {gallery}; KUBERNETES_VERSION=stable-{}.{} takes the newest patch that has them",
                release.major, release.minor
            )),
            Err(error) => Check::Support.unchecked(error),
        })
    }
}

fn has_windows(blueprint: &Blueprint) -> bool {
    let mut pools = blueprint.topology.pools.iter();
    pools.any(|pool| pool.os == Os::Windows)
}

/// That of a control plane that kubeadm makes.
fn release_of(blueprint: &Blueprint) -> Option<Version> {
    let of_kind = |kind| {
        let mut documents = blueprint.documents.iter();
        documents.find(|document| document.is("/kind", kind))
    };
    let of_class = || {
        of_kind("KubeadmControlPlaneTemplate")?;
        of_kind("Cluster")?.text("/spec/topology/version")
    };
    let plane = of_kind("KubeadmControlPlane");
    version::parse(plane.map_or_else(of_class, |plane| plane.text("/spec/version"))?)
}

/// The chart has a table of image tags by minor release, and leaves the images empty for another.
fn provider_chart(
    blueprint: &Blueprint,
    release: &Version,
    variables: &Variables,
) -> Option<Finding> {
    let mut documents = blueprint.documents.iter();
    let chart =
        documents.find(|document| document.is("/spec/chartName", "cloud-provider-azure"))?;
    let values = chart.text("/spec/valuesTemplate").unwrap_or_default();
    let has_tags = values.contains("imageTag:")
        || ["IMAGE_TAG_CCM", "IMAGE_TAG_CNM"]
            .iter()
            .all(|tag| variables.get(tag).is_some());
    if has_tags || PROVIDER_CHART_MINORS.contains(&release.minor) {
        return None;
    }
    let fault = format!(
        "the cloud provider's chart {PROVIDER_CHART} has images only up to Kubernetes 1.{}, and none for {release}",
        PROVIDER_CHART_MINORS.end()
    );
    Some(if chart.is("/spec/version", PROVIDER_CHART) {
        Check::Support.failed(format!(
            "{fault}; set IMAGE_TAG_CCM and IMAGE_TAG_CNM, or a newer CLOUD_PROVIDER_CHART_VERSION"
        ))
    } else {
        Check::Support.warning(format!(
            "{fault}; the template's version of it may have none either"
        ))
    })
}
