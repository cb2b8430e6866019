//! What a spec needs of a cluster.

use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_model::{Family, Os};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{Feature, Provider};

/// Something that a spec needs of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Worker nodes with this operating system.
    Os(Os),
    /// Services of this IP family.
    Family(Family),
    /// Services of both families.
    DualStack,
    /// Workers in a Uniform scale set.
    ScaleSet,
    /// Workers that are standalone VMs.
    StandaloneVms,
    /// A cloud provider that has this feature.
    Feature(Feature),
    /// No other spec on the cluster meanwhile.
    Alone,
    /// Permission to scale or disturb the cluster, which implies [`Need::Alone`].
    Disruption,
    /// The real Cluster API and CAPZ behind the cluster, not the lab's stand-in for them.
    ClusterApi,
    /// A cluster that was made from a ClusterClass.
    ClusterClass,
    /// A provider that the spec can restart, give other settings and make calls fail for, as a
    /// lab's is. It implies [`Need::Alone`].
    ProviderControl,
    /// An out-of-tree provider of the release 1.N or a later one.
    ProviderSince(u64),
}

/// What [`Need::ProviderControl`] asks for, in words.
pub(crate) const CONTROL: &str =
    "a provider whose settings can be changed and whose calls can be watched, as in the lab";

impl Need {
    pub(crate) fn unmet_by(self, topology: &Topology) -> Option<String> {
        let has_pool = |kind| topology.workers().any(|pool| pool.kind == kind);
        let (met, words) = match self {
            Self::Os(os) => (
                topology.workers().any(|pool| pool.os == os),
                format!("{os} workers"),
            ),
            Self::Family(family) => (
                topology.families.contains(&family),
                format!("{family} Services"),
            ),
            Self::DualStack => (topology.families.len() > 1, "both IP families".into()),
            Self::ScaleSet => (has_pool(PoolKind::ScaleSet), "a scale set".into()),
            Self::StandaloneVms => (has_pool(PoolKind::StandaloneVms), "standalone VMs".into()),
            Self::ClusterClass => (topology.from_class, "a ClusterClass".into()),
            Self::Feature(_)
            | Self::Alone
            | Self::Disruption
            | Self::ClusterApi
            | Self::ProviderControl
            | Self::ProviderSince(_) => return None,
        };
        (!met).then_some(words)
    }
}

/// Whether a cluster of this shape and with this provider has what `need` asks of them.
pub fn is_met(need: Need, topology: &Topology, provider: &Provider) -> bool {
    match need {
        Need::Feature(feature) => provider.has(feature),
        Need::ProviderSince(minor) => provider.is_since(minor),
        need => need.unmet_by(topology).is_none(),
    }
}

/// A need, as YAML specs and known failures write it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(
    rename = "Requirement",
    description = "Something that a spec needs of a cluster."
)]
pub enum NeedName {
    Linux,
    Windows,
    Ipv4,
    Ipv6,
    DualStack,
    ScaleSet,
    StandaloneVms,
    Alone,
    Disruption,
    DualStackServices,
    MixedProtocols,
    ProbeTuning,
    AddressAnnotations,
    NoFloatingIp,
    DnsLabelChange,
    ClusterApi,
    ClusterClass,
    ProviderControl,
}

impl From<NeedName> for Need {
    fn from(name: NeedName) -> Self {
        match name {
            NeedName::Linux => Self::Os(Os::Linux),
            NeedName::Windows => Self::Os(Os::Windows),
            NeedName::Ipv4 => Self::Family(Family::V4),
            NeedName::Ipv6 => Self::Family(Family::V6),
            NeedName::DualStack => Self::DualStack,
            NeedName::ScaleSet => Self::ScaleSet,
            NeedName::StandaloneVms => Self::StandaloneVms,
            NeedName::Alone => Self::Alone,
            NeedName::Disruption => Self::Disruption,
            NeedName::DualStackServices => Self::Feature(Feature::DualStackServices),
            NeedName::MixedProtocols => Self::Feature(Feature::MixedProtocols),
            NeedName::ProbeTuning => Self::Feature(Feature::ProbeTuning),
            NeedName::AddressAnnotations => Self::Feature(Feature::AddressAnnotations),
            NeedName::NoFloatingIp => Self::Feature(Feature::NoFloatingIp),
            NeedName::DnsLabelChange => Self::Feature(Feature::DnsLabelChange),
            NeedName::ClusterApi => Self::ClusterApi,
            NeedName::ClusterClass => Self::ClusterClass,
            NeedName::ProviderControl => Self::ProviderControl,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_has_a_name() {
        let schema = schemars::schema_for!(Feature);
        let features = schema.as_value()["oneOf"].as_array().unwrap();
        assert!(!features.is_empty());
        for name in features.iter().map(|feature| &feature["const"]) {
            let named = NeedName::deserialize(name).unwrap();
            assert_eq!(
                Need::from(named),
                Need::Feature(Feature::deserialize(name).unwrap())
            );
        }
    }
}
