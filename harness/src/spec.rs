//! Specs, and what they need of a cluster.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_model::{Family, Os};

use crate::cluster::Feature;
use crate::{Result, Trial};

/// A scenario. It runs on every cluster that has what it needs.
#[derive(Clone)]
pub struct Spec {
    pub(crate) name: String,
    pub(crate) needs: Vec<Need>,
    pub(crate) basic: bool,
    pub(crate) body: Arc<dyn Fn(Trial) -> BoxFuture<'static, Result> + Send + Sync>,
}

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
    /// Leave to scale or disturb the cluster, which implies [`Need::Alone`].
    Disruption,
    /// The real Cluster API and CAPZ behind the cluster, not the lab's stand-in for them.
    ClusterApi,
    /// A cluster that was made from a ClusterClass.
    ClusterClass,
}

impl Spec {
    /// A spec called `<group>::<name>`.
    pub fn new<F>(
        name: impl Into<String>,
        body: impl Fn(Trial) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result> + Send + 'static,
    {
        Self {
            name: name.into(),
            needs: Vec::new(),
            basic: false,
            body: Arc::new(move |trial| body(trial).boxed()),
        }
    }

    /// Adds to what it needs.
    #[must_use]
    pub fn needs(mut self, needs: impl IntoIterator<Item = Need>) -> Self {
        self.needs.extend(needs);
        self
    }

    /// Marks it as one of the few that a run on a subscription gets when nothing is selected.
    #[must_use]
    pub fn basic(mut self) -> Self {
        self.basic = true;
        self
    }

    pub(crate) fn disrupts(&self) -> bool {
        self.needs.contains(&Need::Disruption)
    }

    pub(crate) fn runs_alone(&self) -> bool {
        self.disrupts() || self.needs.contains(&Need::Alone)
    }

    /// The first need that a cluster of this shape does not meet, in words.
    pub(crate) fn unmet_by(&self, topology: &Topology) -> Option<String> {
        self.needs.iter().find_map(|need| need.unmet_by(topology))
    }
}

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
            Self::Feature(_) | Self::Alone | Self::Disruption | Self::ClusterApi => return None,
        };
        (!met).then_some(words)
    }
}

/// The specs and cluster templates of a test program.
#[derive(Clone, Default)]
pub struct Suite {
    pub(crate) specs: Vec<Spec>,
    pub(crate) flavors: Vec<(String, String)>,
    /// The flavors that get only the specs that need a ClusterClass, unless they are named.
    pub(crate) class_flavors: Vec<String>,
}

impl Suite {
    /// A suite with no specs and no flavors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds specs.
    #[must_use]
    pub fn specs(mut self, specs: impl IntoIterator<Item = Spec>) -> Self {
        self.specs.extend(specs);
        self
    }

    /// Adds a flavor from the text of its cluster template, or replaces the one of that name.
    #[must_use]
    pub fn flavor(mut self, name: impl Into<String>, template: impl Into<String>) -> Self {
        let (name, template) = (name.into(), template.into());
        self.class_flavors.retain(|known| *known != name);
        match self.flavors.iter_mut().find(|(known, _)| *known == name) {
            Some(flavor) => flavor.1 = template,
            None => self.flavors.push((name, template)),
        }
        self
    }

    /// Adds a flavor for the specs that need a ClusterClass. It gets the others only when it is named.
    #[doc(hidden)]
    #[must_use]
    pub fn class_flavor(self, name: &str, template: &str) -> Self {
        let mut suite = self.flavor(name, template);
        suite.class_flavors.push(name.to_owned());
        suite
    }
}
