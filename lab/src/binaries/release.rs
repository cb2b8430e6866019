//! The pinned packages, and the choice of a Kubernetes release.

use std::fmt;

use anyhow::Context as _;
use kubetrial_model::version::{self, Version};
use serde::Deserialize;

use crate::Error;

/// The last minor release whose controller-manager contains the Azure provider.
const LAST_IN_TREE: u64 = 29;
/// The first minor release whose flags the lab knows.
const OLDEST: u64 = 20;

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

/// Where the programs of a release come from.
pub enum Choice<'a> {
    Pinned(&'a Package),
    Images(Wanted),
}

/// A release as the user named it. Without a patch, it means the newest.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub minor: u64,
    pub patch: Option<u64>,
}

impl Wanted {
    fn parse(text: &str) -> Option<Self> {
        // Without this check, a request for v1.35.0-rc.1 would get v1.35.0.
        let release = version::parse(text).filter(|_| !text.contains('-'))?;
        (release.major == 1).then_some(Self {
            minor: release.minor,
            patch: (text.matches('.').count() > 1).then_some(release.patch),
        })
    }

    pub fn admits(self, release: &Version) -> bool {
        (release.major, release.minor) == (1, self.minor)
            && self.patch.is_none_or(|patch| patch == release.patch)
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

impl Pins {
    pub fn load() -> anyhow::Result<Self> {
        toml::from_str(include_str!("../../data/packages.toml")).context("the pins are malformed")
    }

    pub fn choose(&self, wanted: Option<&str>, provider: Provider) -> Result<Choice<'_>, Error> {
        let choice = match (wanted, provider) {
            (Some(wanted), _) => self.named(wanted)?,
            (None, Provider::InTree) => Choice::Pinned(self.nearest(LAST_IN_TREE)?),
            (None, Provider::OutOfTree(ccm)) => {
                Choice::Pinned(self.nearest(ccm.map_or(u64::MAX, minor_for))?)
            }
        };
        match (provider, &choice) {
            (Provider::OutOfTree(_), _) => {}
            (_, Choice::Pinned(pin)) => require_in_tree(pin.version.minor, &pin.version)?,
            (_, Choice::Images(wanted)) => require_in_tree(wanted.minor, wanted)?,
        }
        Ok(choice)
    }

    pub fn newest(&self) -> anyhow::Result<&Package> {
        self.nearest(u64::MAX)
    }

    fn named(&self, text: &str) -> Result<Choice<'_>, Error> {
        let wanted = Wanted::parse(text).filter(|wanted| wanted.minor >= OLDEST);
        let wanted = wanted.ok_or_else(|| {
            let known = self.kubernetes.iter().map(|pin| pin.version.to_string());
            Error::Usage(format!(
                "the lab has no Kubernetes `{text}`; it has {}, and takes any other final release \
                 from 1.{OLDEST} on out of Kubernetes' images",
                known.collect::<Vec<_>>().join(", ")
            ))
        })?;
        let pinned = (self.kubernetes.iter()).rfind(|pin| wanted.admits(&pin.version));
        Ok(pinned.map_or(Choice::Images(wanted), Choice::Pinned))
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
    Wanted::parse(wanted).is_some_and(|wanted| wanted.admits(release))
}

pub fn require_in_tree(minor: u64, release: impl fmt::Display) -> Result<(), Error> {
    if minor <= LAST_IN_TREE {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "Kubernetes {release} has no Azure cloud provider: the in-tree one was removed in 1.30. \
         Pass a cloud-controller-manager with --ccm (a file, an image, or a release such as \
         v1.{minor}.0), or choose 1.{LAST_IN_TREE} or older"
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
            Ok(Choice::Pinned(package)) => package.version.to_string(),
            Ok(Choice::Images(wanted)) => format!("the images of {wanted}"),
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
        for wanted in ["1.19", "1.19.16", "1.29.4-rc.1", "2.29.4", "latest", ""] {
            let message = choice(Some(wanted), Provider::InTree);
            assert!(message.contains("it has 1.20.1, 1.20.3, "), "{message}");
        }
    }

    #[test]
    fn a_release_that_is_not_pinned_comes_from_images() {
        for (wanted, chosen) in [
            ("1.27", "the images of 1.27"),
            ("1.29.0", "the images of 1.29.0"),
            ("v1.35.4", "the images of 1.35.4"),
            ("1.34", "1.34.3"),
        ] {
            assert_eq!(choice(Some(wanted), Provider::OutOfTree(None)), chosen);
        }
        assert!(choice(Some("1.35"), Provider::InTree).contains("--ccm"));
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
