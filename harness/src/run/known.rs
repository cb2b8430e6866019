//! Failures that a provider release is known to have on a shape of cluster.

use std::path::Path;

use kubetrial_model::text::{self, InputError};
use kubetrial_model::topology::Topology;
use kubetrial_model::version::{Version, VersionReq};
use kubetrial_model::{Family, Os, yaml};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::Need;
use crate::cluster::Provider;
use crate::settings::config_file::FormatVersion;

const BUILT_IN: &str = include_str!("../../data/known-failures.yaml");

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFailures {
    #[serde(rename = "version")]
    _version: FormatVersion,
    failures: Vec<KnownFailure>,
}

/// `harness/data/known-failures.yaml` describes the fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownFailure {
    pub id: String,
    pub summary: String,
    pub error: String,
    in_tree: Option<VersionReq>,
    out_of_tree: Option<VersionReq>,
    #[serde(default)]
    with: Vec<Shape>,
    #[serde(default)]
    without: Vec<Shape>,
    specs: Vec<String>,
    #[serde(default)]
    spoiled_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Shape {
    Ipv4,
    Ipv6,
    Windows,
    ScaleSet,
    StandaloneVms,
}

impl KnownFailures {
    /// The user's file, if there is one, ahead of the built-in list.
    pub fn read(file: Option<&Path>) -> Result<Self, InputError> {
        let mut known: Self = yaml::parse("known-failures.yaml", BUILT_IN)?;
        if let Some(file) = file {
            known.failures.splice(
                ..0,
                yaml::parse::<Self>(&file.display().to_string(), &text::read(file)?)?.failures,
            );
        }
        Ok(known)
    }

    /// Those that apply to one cluster.
    pub fn of(&self, provider: &Provider, topology: &Topology) -> Self {
        let failures = self
            .failures
            .iter()
            .filter(|failure| failure.applies_to(provider, topology))
            .cloned()
            .collect();
        Self {
            _version: FormatVersion,
            failures,
        }
    }

    pub fn all(&self) -> &[KnownFailure] {
        &self.failures
    }

    pub fn expected_of(&self, spec: &str) -> Option<&KnownFailure> {
        self.failures
            .iter()
            .find(|failure| matches(&failure.specs, spec))
    }

    pub fn spoils(&self, spec: &str) -> bool {
        self.failures
            .iter()
            .any(|failure| matches(&failure.spoiled_by, spec))
    }
}

impl KnownFailure {
    fn applies_to(&self, provider: &Provider, topology: &Topology) -> bool {
        let (range, release) = match provider {
            Provider::InTree(release) => (&self.in_tree, release),
            Provider::OutOfTree(release) => (&self.out_of_tree, release),
            Provider::Hidden => return false,
        };
        let newest = Version::new(u64::MAX, 0, 0);
        let affected = range
            .as_ref()
            .is_some_and(|range| range.matches(release.as_ref().unwrap_or(&newest)));
        let has = |shape: &Shape| {
            let need = match shape {
                Shape::Ipv4 => Need::Family(Family::V4),
                Shape::Ipv6 => Need::Family(Family::V6),
                Shape::Windows => Need::Os(Os::Windows),
                Shape::ScaleSet => Need::ScaleSet,
                Shape::StandaloneVms => Need::StandaloneVms,
            };
            need.unmet_by(topology).is_none()
        };
        affected && self.with.iter().all(has) && !self.without.iter().any(has)
    }
}

fn matches(patterns: &[String], spec: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| WildMatch::new(pattern).matches(spec))
}
