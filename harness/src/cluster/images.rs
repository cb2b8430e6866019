//! Makes sure that a run tests the images that were asked for, and not a release.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::Management;
use crate::kubernetes::{Kind, Kube};
use crate::settings::{Settings, Variables};
use crate::{Error, Result};

/// The provider's pods, with the variables that name their image and its tag.
const PROVIDER_IMAGES: [(&str, &str, &str); 2] = [
    (
        "cloud-controller-manager",
        "CCM_IMAGE_NAME",
        "IMAGE_TAG_CCM",
    ),
    ("cloud-node-manager", "CNM_IMAGE_NAME", "IMAGE_TAG_CNM"),
];

pub fn images_of<'a>(pods: impl IntoIterator<Item = &'a Arc<Value>>) -> BTreeSet<String> {
    let containers = pods
        .into_iter()
        .flat_map(|pod| pod.items("/spec/containers"));
    containers
        .filter_map(|container| container.text("/image"))
        .map(str::to_owned)
        .collect()
}

impl Management {
    /// The images that must run in a management cluster.
    pub fn required_images(settings: &Settings) -> Vec<&str> {
        if settings.options.any_images {
            return Vec::new();
        }
        let manager = settings.variables.get("MANAGER_IMAGE");
        settings.config.must_load().chain(manager).collect()
    }

    /// Checks that they do, which needs no workload cluster.
    pub async fn check_images(kube: &Kube, settings: &Settings) -> Result {
        let required = Self::required_images(settings);
        if required.is_empty() {
            return Ok(());
        }
        let pods = kube.list(&Kind::core("Pod"), "").await?;
        let pods: Vec<_> = pods.into_iter().map(Arc::new).collect();
        check(&[], &pods, &Variables::default(), &required)
    }
}

/// Checks the provider's pods against the image variables, and the management cluster's against `required`.
pub fn check(
    workload: &[Arc<Value>],
    management: &[Arc<Value>],
    variables: &Variables,
    required: &[&str],
) -> Result {
    let mismatch = |asked: &str, running: &BTreeSet<String>| {
        Err(Error::new(format!(
            "{asked} was asked for, but the images that run are {running:?}"
        ))
        .check("image-mismatch"))
    };
    for (pod_name, name, tag) in PROVIDER_IMAGES {
        let parts =
            ["IMAGE_REGISTRY", name, tag].map(|variable| variables.get(variable).unwrap_or("*"));
        let asked = format!("{}/{}:{}", parts[0], parts[1], parts[2]);
        let running = images_of(workload.iter().filter(|pod| pod.name().contains(pod_name)));
        let pattern = wildmatch::WildMatch::new(&asked);
        // A registry alone does not say that there must be such a pod.
        let absent = running.is_empty() && parts[1..] != ["*"; 2];
        if parts != ["*"; 3] && (absent || !running.iter().all(|image| pattern.matches(image))) {
            return mismatch(&format!("{pod_name} image {asked}"), &running);
        }
    }
    let running = images_of(management);
    required
        .iter()
        .find(|image| !running.contains(**image))
        .map_or(Ok(()), |image| mismatch(image, &running))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_in_place_of_the_pull_request_is_an_error() {
        let pods = [Arc::new(
            json!({"metadata": {"name": "cloud-controller-manager-x"}, "spec": {"containers": [{"image": "ci.example.com/ccm:pr7"}]}}),
        )];
        let passes = |pairs: &[(&str, &str)], required: &[&str]| {
            check(&pods, &pods, &pairs.iter().copied().collect(), required).is_ok()
        };
        assert!(passes(&[], &[]));
        assert!(passes(
            &[
                ("IMAGE_REGISTRY", "ci.example.com"),
                ("IMAGE_TAG_CCM", "pr7")
            ],
            &["ci.example.com/ccm:pr7"]
        ));
        assert!(!passes(&[("IMAGE_TAG_CCM", "pr8")], &[]));
        assert!(!passes(&[("IMAGE_TAG_CNM", "pr7")], &[]));
        assert!(!passes(&[], &["ci.example.com/capz:dev"]));
    }
}
