//! Whether a new management cluster will suit the templates, as far as that shows before it exists.

use kubetrial_model::json::JsonExt;
use kubetrial_model::version::{self, Version};

use super::program::CLUSTERCTL;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::{Result, ensure};

/// The release of Cluster API that brought v1beta2. An older clusterctl cannot install it.
const FIRST_WITH_V1BETA2: Version = Version::new(1, 11, 0);
/// From this release on, Cluster API serves no alpha version.
const FIRST_WITHOUT_ALPHA: Version = Version::new(1, 6, 0);

/// The kinds that a template may expect a management cluster to hold, and where it names one.
const REFERENCES: [(&str, &str); 3] = [
    ("AzureClusterIdentity", "/spec/identityRef/name"),
    ("ClusterClass", "/spec/topology/class"),
    ("ClusterClass", "/spec/topology/classRef/name"),
];

/// CAPZ refuses a public API server's private address unless a gate is on, which gives every cluster one.
pub(super) fn has_two_api_frontends(blueprint: &Blueprint) -> bool {
    let documents = blueprint.documents.iter();
    let mut balancers =
        documents.filter_map(|object| object.pointer("/spec/networkSpec/apiServerLB"));
    balancers.any(|balancer| {
        let mut frontends = balancer.items("/frontendIPs").iter();
        !balancer.is("/type", "Internal")
            && frontends.any(|frontend| frontend.text("/privateIP").is_some())
    })
}

/// A build from source prints no release, and is trusted.
pub(super) fn check_clusterctl(printed: &str, core: &Version) -> Result {
    let Some(release) = version::parse(printed).filter(|release| release.major > 0) else {
        return Ok(());
    };
    ensure!(
        release >= FIRST_WITH_V1BETA2 || *core < FIRST_WITH_V1BETA2,
        "clusterctl is {release}, and Cluster API {core} needs {FIRST_WITH_V1BETA2} or later; {}",
        CLUSTERCTL.install
    );
    Ok(())
}

pub(super) fn check_api_versions(blueprints: &[Blueprint], core: &Version) -> Result {
    for document in blueprints.iter().flat_map(|blueprint| &blueprint.documents) {
        let api_version = document.text("/apiVersion").unwrap_or_default();
        let is_served = match api_version.split_once("cluster.x-k8s.io/") {
            Some((_, "v1alpha2" | "v1alpha3" | "v1alpha4")) => *core < FIRST_WITHOUT_ALPHA,
            Some((_, "v1beta2")) => *core >= FIRST_WITH_V1BETA2,
            _ => true,
        };
        ensure!(
            is_served,
            "a template has {} of {api_version}, which a management cluster of Cluster API {core} does not serve",
            document.text("/kind").unwrap_or_default()
        );
    }
    Ok(())
}

/// A new cluster holds nothing but what the template brings.
pub(super) fn check_stands_alone(blueprint: &Blueprint) -> Result {
    let documents = || blueprint.documents.iter();
    for (kind, pointer) in REFERENCES {
        for name in documents().filter_map(|document| document.text(pointer)) {
            ensure!(
                documents().any(|document| document.is("/kind", kind) && document.name() == name),
                "a template needs the {kind} {name}, which a new management cluster lacks; add it to the template, or give --management-kubeconfig"
            );
        }
    }
    Ok(())
}
