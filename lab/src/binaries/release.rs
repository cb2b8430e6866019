//! The pinned packages, and the choice among them.

use anyhow::Context as _;
use kubetrial_model::version::{self, Version};
use serde::Deserialize;

use crate::Error;

/// The last minor release whose controller-manager contains the Azure provider.
const LAST_IN_TREE: u64 = 29;

#[derive(Clone, Debug, Deserialize)]
pub struct Package {
    pub version: Version,
    pub file: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Deserialize)]
pub struct Pins {
    pub etcd: Package,
    kubernetes: Vec<Package>,
}

/// The cloud provider that a release must suit.
#[derive(Clone, Copy)]
pub enum Provider<'a> {
    InTree,
    /// With its version, unless it is a development build.
    OutOfTree(Option<&'a Version>),
}

impl Pins {
    pub fn load() -> anyhow::Result<Self> {
        toml::from_str(include_str!("../../data/packages.toml")).context("the pins are malformed")
    }

    pub fn choose(&self, wanted: Option<&str>, provider: Provider) -> Result<&Package, Error> {
        let package = match (wanted, provider) {
            (Some(wanted), _) => self.named(wanted)?,
            (None, Provider::InTree) => self.nearest(LAST_IN_TREE)?,
            (None, Provider::OutOfTree(ccm)) => self.nearest(ccm.map_or(u64::MAX, minor_for))?,
        };
        if matches!(provider, Provider::InTree) {
            require_in_tree(&package.version)?;
        }
        Ok(package)
    }

    fn named(&self, wanted: &str) -> Result<&Package, Error> {
        let found = (self.kubernetes.iter()).rfind(|pin| is_named(&pin.version, wanted));
        found.ok_or_else(|| {
            let known = self.kubernetes.iter().map(|pin| pin.version.to_string());
            Error::Usage(format!(
                "the lab has no Kubernetes `{wanted}`; it has {}",
                known.collect::<Vec<_>>().join(", ")
            ))
        })
    }

    /// Of two that are equally near, the newer.
    fn nearest(&self, minor: u64) -> anyhow::Result<&Package> {
        let newest_first = self.kubernetes.iter().rev();
        newest_first
            .min_by_key(|package| package.version.minor.abs_diff(minor))
            .context("no Kubernetes release is pinned")
    }
}

/// Whether `wanted` means `release`. `1.29` means any 1.29.x.
pub fn is_named(release: &Version, wanted: &str) -> bool {
    let any_patch = wanted.matches('.').count() == 1;
    // A release must not run in the name of its pre-release.
    let parsed = version::parse(wanted).filter(|_| !wanted.contains('-'));
    parsed.is_some_and(|wanted| {
        (release.major, release.minor) == (wanted.major, wanted.minor)
            && (any_patch || release.patch == wanted.patch)
    })
}

pub fn require_in_tree(release: &Version) -> Result<(), Error> {
    if release.minor <= LAST_IN_TREE {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "Kubernetes {release} has no Azure cloud provider: the in-tree one was removed in 1.30. \
         Pass a cloud-controller-manager with --ccm, or choose 1.{LAST_IN_TREE} or older"
    )))
}

/// The provider has shared Kubernetes's numbers only since 1.23.
fn minor_for(provider: &Version) -> u64 {
    match (provider.major, provider.minor) {
        (0, _) => 20,
        (1, 0) => 21,
        (1, 1) => 22,
        (_, minor) => minor,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(wanted: Option<&str>, provider: Provider) -> String {
        match Pins::load().unwrap().choose(wanted, provider) {
            Ok(package) => package.version.to_string(),
            Err(Error::Usage(message)) => message,
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn a_release_is_found_however_it_is_written() {
        assert_eq!(choice(None, Provider::InTree), "1.29.4");
        for (wanted, chosen) in [
            ("1.21", "1.21.2"),
            ("v1.21.0", "1.21.0"),
            ("v1.29", "1.29.4"),
        ] {
            assert_eq!(choice(Some(wanted), Provider::InTree), chosen);
        }
    }

    #[test]
    fn an_unknown_release_lists_the_known_ones() {
        for wanted in ["1.27", "1.29.0", "1.29.4-rc.1", "2.29.4", "latest", ""] {
            let message = choice(Some(wanted), Provider::InTree);
            assert!(message.contains("it has 1.20.1, 1.20.3, "), "{message}");
        }
    }

    #[test]
    fn new_releases_need_an_out_of_tree_provider() {
        assert!(choice(Some("1.30"), Provider::InTree).contains("--ccm"));
        assert_eq!(choice(Some("1.30"), Provider::OutOfTree(None)), "1.30.3");
    }

    #[test]
    fn the_default_suits_the_provider_binary() {
        for (ccm, chosen) in [
            ("0.7.21", "1.20.3"),
            ("1.0.5", "1.21.2"),
            ("1.1.13", "1.22.4"),
            ("1.26.0", "1.25.3"),
            ("1.27.0", "1.29.4"),
            ("1.36.5", "1.34.3"),
        ] {
            let ccm = ccm.parse().unwrap();
            assert_eq!(choice(None, Provider::OutOfTree(Some(&ccm))), chosen);
        }
        assert_eq!(choice(None, Provider::OutOfTree(None)), "1.34.3");
    }
}
