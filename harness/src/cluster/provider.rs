//! The cloud provider under test: which it is, what it can do, and how it is set up.

use std::fmt;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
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
            // A build from source calls itself v0.0.0.
            version::parse(tag).filter(|release| *release != Version::new(0, 0, 0))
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

    /// Whether it is a build of unknown age, in which anything may have been mended.
    pub fn is_unreleased(&self) -> bool {
        matches!(self, Self::InTree(None) | Self::OutOfTree(None))
    }

    pub fn has(&self, feature: Feature) -> bool {
        let (in_tree, out_of_tree) = feature.since();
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
            Self::OutOfTree(Some(release)) => write!(f, "out-of-tree v{release}"),
            Self::InTree(None) => f.write_str("in-tree, of an unknown release"),
            Self::OutOfTree(None) => f.write_str("out-of-tree, of an unknown release"),
            Self::Hidden => f.write_str("not visible from inside the cluster"),
        }
    }
}

/// Settings of `azure.json` that do not change what a Service must look like in ARM.
const NEUTRAL: &[&str] = &[
    "aad*",
    "*Identity*",
    "cloud",
    "cloudConfigType",
    "disableAzureStackCloud",
    "tenantId",
    "subscriptionId",
    "resourceManagerEndpoint",
    "userAgent",
    "location",
    "resourceGroup",
    "vnet*",
    "subnetName",
    "securityGroup*",
    "route*",
    "extendedLocation*",
    "vmType",
    "loadBalancerName",
    "useInstanceMetadata",
    "enableVmssFlexNodes",
    "excludeMasterFromStandardLB",
    "disableOutboundSNAT",
    "maximumLoadBalancerRuleCount",
    "cloudProviderBackoff*",
    "*RateLimit*",
    "*CacheTTLInSeconds",
    "disableAPICallCache",
    "putVMSSVMBatchSize",
    "tags",
    "tagsMap",
    "systemTags",
    "clusterServiceLoadBalancerHealthProbeMode",
    "loadBalancerBackendPoolUpdateIntervalInSeconds",
];

/// Settings of which the checks understand some values.
const UNDERSTOOD: [(&str, &[&str]); 2] = [
    ("loadBalancerSku", &["standard"]),
    (
        "loadBalancerBackendPoolConfigurationType",
        &["nodeIPConfiguration", "nodeIP"],
    ),
];

/// The first setting under which the load-balancer checks could give a wrong verdict.
pub fn setting_not_understood(settings: &Value) -> Option<String> {
    let is_unset = |value: &Value| {
        matches!(
            value.to_string().as_str(),
            "null" | "false" | "0" | "\"\"" | "[]" | "{}"
        )
    };
    let understood = |name: &str, value: &Value| match UNDERSTOOD
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        Some((_, values)) => values.iter().any(|known| value.is("", known)),
        None => NEUTRAL
            .iter()
            .any(|pattern| wildmatch::WildMatch::new_case_insensitive(pattern).matches(name)),
    };
    let (name, _) = settings
        .as_object()?
        .iter()
        .find(|(name, value)| !is_unset(value) && !understood(name, value))?;
    Some(name.clone())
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
    fn a_setting_that_changes_the_wiring_is_named() {
        let known = json!({"loadBalancerSku": "Standard", "loadBalancerBackendPoolConfigurationType": "nodeIP", "vmssCacheTTLInSeconds": 5, "enableMultipleStandardLoadBalancers": false});
        assert_eq!(setting_not_understood(&known), None);
        assert_eq!(
            setting_not_understood(&json!({"loadBalancerSku": "basic"})).unwrap(),
            "loadBalancerSku"
        );
        assert_eq!(
            setting_not_understood(&json!({"multipleStandardLoadBalancerConfigurations": [{}]}))
                .unwrap(),
            "multipleStandardLoadBalancerConfigurations"
        );
    }
}
