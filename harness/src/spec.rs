//! Specs and suites.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubetrial_model::topology::Topology;

use crate::cluster::Cluster;
use crate::need::{CONTROL, Need};
use crate::{Result, Trial};

/// A scenario. It runs on every cluster that has what it needs.
#[derive(Clone)]
pub struct Spec {
    pub(crate) name: String,
    pub(crate) needs: Vec<Need>,
    pub(crate) basic: bool,
    pub(crate) on_one_flavor: bool,
    pub(crate) body: Arc<dyn Fn(Trial) -> BoxFuture<'static, Result> + Send + Sync>,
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
            on_one_flavor: false,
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

    /// Marks it as one to which a cluster's shape matters no further than its needs say. Of the
    /// flavors that a run selects, only the first that fits gets it.
    #[must_use]
    pub fn on_one_flavor(mut self) -> Self {
        self.on_one_flavor = true;
        self
    }

    pub(crate) fn controls_provider(&self) -> bool {
        self.needs.contains(&Need::ProviderControl)
    }

    pub(crate) fn disrupts(&self) -> bool {
        self.needs.contains(&Need::Disruption)
    }

    pub(crate) fn runs_alone(&self) -> bool {
        self.disrupts() || self.controls_provider() || self.needs.contains(&Need::Alone)
    }

    /// Why it does not apply to `cluster`.
    pub(crate) fn reason_to_skip(
        &self,
        cluster: &Cluster,
        allow_disruption: bool,
    ) -> Option<String> {
        if self.disrupts() && cluster.borrowed && !allow_disruption {
            return Some(
                "it would scale or disturb the cluster; allow that with --allow-disruption".into(),
            );
        }
        let lacking = self.needs.iter().find_map(|need| match need {
            Need::Feature(feature) if !cluster.provider.has(*feature) => Some(format!(
                "{feature:?}, which the provider ({}) lacks",
                cluster.provider
            )),
            Need::ProviderSince(minor) if !cluster.provider.is_since(*minor) => Some(format!(
                "the out-of-tree provider v1.{minor} or later, and this is {}",
                cluster.provider
            )),
            Need::ProviderControl if !cluster.can_be_steered() => Some(CONTROL.into()),
            _ => None,
        });
        self.unmet_by(&cluster.topology.lock())
            .or(lacking)
            .map(|need| format!("needs {need}"))
    }

    /// The first need that a cluster of this shape does not meet, in words.
    pub(crate) fn unmet_by(&self, topology: &Topology) -> Option<String> {
        self.needs.iter().find_map(|need| need.unmet_by(topology))
    }
}

/// What `spec` needs.
pub fn needs_of(spec: &Spec) -> &[Need] {
    &spec.needs
}

/// The specs and cluster templates of a test program.
#[derive(Clone, Default)]
pub struct Suite {
    pub(crate) specs: Vec<Spec>,
    pub(crate) flavors: Vec<(String, String)>,
    /// The flavors that get only the specs that need a ClusterClass, unless they are named.
    pub(crate) optional_flavors: Vec<String>,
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
        self.optional_flavors.retain(|known| *known != name);
        match self.flavors.iter_mut().find(|(known, _)| *known == name) {
            Some(flavor) => flavor.1 = template,
            None => self.flavors.push((name, template)),
        }
        self
    }

    /// Adds a flavor that, unless it is named, gets only the specs that need a ClusterClass.
    #[doc(hidden)]
    #[must_use]
    pub fn optional_flavor(self, name: &str, template: &str) -> Self {
        let mut suite = self.flavor(name, template);
        suite.optional_flavors.push(name.to_owned());
        suite
    }
}
