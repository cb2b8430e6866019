//! The cloud provider under test: which it is, what it can do, and how it is set up.

use std::fmt;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use kubetrial_model::provider_config::{ProviderConfig, Written};
use kubetrial_model::version::{self, Version};
use serde::Deserialize;
use serde_json::Value;

/// Something that only later releases of the cloud provider can do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Feature {
    /// One Service with an address of each IP family.
    DualStackServices,
    /// TCP and UDP ports in one Service.
    MixedProtocols,
    /// The annotations `azure-load-balancer-health-probe-interval` and `-num-of-probe`.
    ProbeTuning,
    /// The annotations `azure-load-balancer-ipv4` and `-ipv6`.
    AddressAnnotations,
    /// The annotation `azure-disable-load-balancer-floating-ip`.
    NoFloatingIp,
    /// Changing a DNS label that is set. Earlier releases refuse that on purpose.
    DnsLabelChange,
}

impl Feature {
    /// The first minor release that has it: in-tree, if any has, and out-of-tree.
    fn since(self) -> (Option<u64>, u64) {
        match self {
            Self::DualStackServices => (None, 28),
            // Until 1.24 the API server refused such Services.
            Self::MixedProtocols => (None, 24),
            Self::ProbeTuning => (None, 24),
            Self::NoFloatingIp => (None, 25),
            Self::AddressAnnotations | Self::DnsLabelChange => (None, 26),
        }
    }
}

/// The provider in a cluster. A release that is not known counts as the newest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provider {
    InTree(Option<Version>),
    OutOfTree(Option<Version>),
    /// It runs where we cannot see it, as on AKS.
    Hidden,
}

impl Provider {
    /// Tells it from the pods in `kube-system`.
    pub fn among(pods: &[Arc<Value>]) -> Option<Self> {
        let containers = |name: &'static str| {
            pods.iter()
                .filter(move |pod| pod.name().contains(name))
                .flat_map(|pod| pod.items("/spec/containers"))
        };
        let release = |container: &Value| {
            let (_, tag) = container
                .text("/image")?
                .split('@')
                .next()?
                .rsplit_once(':')?;
            version::parse_build(tag)
        };
        let is_in_tree = |container: &&Value| {
            [container.texts("/command"), container.texts("/args")]
                .concat()
                .contains(&"--cloud-provider=azure")
        };
        let out_of_tree = containers("cloud-controller-manager")
            .next()
            .map(|container| Self::OutOfTree(release(container)));
        out_of_tree.or_else(|| {
            containers("kube-controller-manager")
                .find(is_in_tree)
                .map(|container| Self::InTree(release(container)))
        })
    }

    /// Whether it is a build that is not exactly a release, in which any known failure may be fixed.
    pub fn is_unreleased(&self) -> bool {
        match self {
            Self::InTree(version) | Self::OutOfTree(version) => {
                version.as_ref().is_none_or(|it| !it.build.is_empty())
            }
            Self::Hidden => false,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.is_at_least(feature.since())
    }

    /// Whether it is out-of-tree, and of the release 1.`minor` or a later one.
    pub fn is_since(&self, minor: u64) -> bool {
        self.is_at_least((None, minor))
    }

    /// What the checks make of its settings, if those are at hand, or why they cannot judge.
    pub fn config(
        &self,
        written: Option<&Written>,
        accepted: &[String],
    ) -> Result<ProviderConfig, String> {
        let Some(written) = written else {
            return Ok(ProviderConfig::default());
        };
        let config = ProviderConfig::read(written, accepted).map_err(|beyond| {
            format!("{beyond}. To run them anyway, name it in KUBETRIAL_ACCEPTED_SETTINGS")
        })?;
        match config.recent_setting() {
            Some(setting) if !self.is_at_least((None, 28)) => Err(format!(
                "the provider ({self}) ignores its setting {setting}, which needs out-of-tree v1.28"
            )),
            _ => Ok(config),
        }
    }

    fn is_at_least(&self, (in_tree, out_of_tree): (Option<u64>, u64)) -> bool {
        let reaches = |release: &Option<Version>, minor| {
            release
                .as_ref()
                .is_none_or(|release| release.minor >= minor)
        };
        match self {
            Self::InTree(release) => in_tree.is_some_and(|minor| reaches(release, minor)),
            Self::OutOfTree(release) => reaches(release, out_of_tree),
            Self::Hidden => true,
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InTree(Some(release)) => write!(f, "in-tree {release}"),
            Self::OutOfTree(Some(release)) => write!(f, "out-of-tree {}", version::name(release)),
            Self::InTree(None) => f.write_str("in-tree, of an unknown release"),
            Self::OutOfTree(None) => f.write_str("out-of-tree, of an unknown release"),
            Self::Hidden => f.write_str("not visible from inside the cluster"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, image: &str, flag: &str) -> Arc<Value> {
        Arc::new(
            json!({"metadata": {"name": name}, "spec": {"containers": [{"image": image, "command": ["x", flag]}]}}),
        )
    }

    #[test]
    fn the_pods_tell_which_provider_runs() {
        let manager = |flag| {
            pod(
                "kube-controller-manager-a",
                "registry.k8s.io/kube-controller-manager:v1.29.4",
                flag,
            )
        };
        let named =
            |pods: &[Arc<Value>]| Provider::among(pods).map(|provider| provider.to_string());
        assert_eq!(
            named(&[manager("--cloud-provider=azure")]).unwrap(),
            "in-tree 1.29.4"
        );
        assert_eq!(named(&[manager("--cloud-provider=external")]), None);
        assert_eq!(
            named(&[pod(
                "cloud-controller-manager-b",
                "example.com:5000/ccm:v1.34.3",
                ""
            )])
            .unwrap(),
            "out-of-tree v1.34.3"
        );
        let built = [pod(
            "cloud-controller-manager-b",
            "ccm:v1.34.3-12-gabcdef012",
            "",
        )];
        assert_eq!(named(&built).unwrap(), "out-of-tree v1.34.3-12-gabcdef012");
        assert!(Provider::among(&built).unwrap().is_unreleased());
        assert!(!Provider::OutOfTree(version::parse_build("v1.34.3")).is_unreleased());
        let pull_request = Provider::among(&[pod(
            "cloud-controller-manager-b",
            "example.com/ccm:7b31c76",
            "",
        )])
        .unwrap();
        assert!(pull_request.has(Feature::DualStackServices));
        assert!(!Provider::OutOfTree(version::parse("1.1.13")).has(Feature::DualStackServices));
    }

    #[test]
    fn a_setting_that_the_provider_predates_cannot_be_judged() {
        let shared = json!({"clusterServiceLoadBalancerHealthProbeMode": "shared"});
        let read = |provider: Provider| provider.config(shared.as_object(), &[]);
        assert!(read(Provider::OutOfTree(version::parse("1.28.5"))).is_ok());
        let refusal = read(Provider::InTree(version::parse("1.29.4"))).unwrap_err();
        assert!(refusal.contains("in-tree 1.29.4) ignores"), "{refusal}");
        assert!(read(Provider::OutOfTree(version::parse("1.27.9"))).is_err());
        assert!(!Provider::Hidden.config(None, &[]).unwrap().is_known());
    }
}
