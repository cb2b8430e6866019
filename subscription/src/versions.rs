//! Turns `stable-1.35` into a release of which the region has machine images.

use std::collections::BTreeSet;
use std::fmt;

use futures::TryStreamExt;
use futures::future::try_join_all;
use kubetrial_model::version::{self, Version};

use kubetrial_harness::azure::Arm;
use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::settings::Variables;
use kubetrial_harness::{Error, Result};

/// Where CAPZ finds its default images.
const GALLERY: &str = "ClusterAPI-f72ceb4f-5159-4c26-a0fe-2ea738f0d019";
const LINUX_IMAGE: &str = "capi-ubun2-2404";

/// A release as it was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Wish {
    /// Without its `v`.
    Exactly(String),
    NewestOf(u64, u64),
    Newest,
}

impl Wish {
    pub fn read(variables: &Variables, name: &str) -> Result<Option<Self>, UsageError> {
        variables.parsed(name, Self::parse)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let number = text.strip_prefix("stable-").unwrap_or(text);
        let number = number.strip_prefix('v').unwrap_or(number);
        match version::parse(number) {
            _ if matches!(text, "latest" | "stable") => Ok(Self::Newest),
            _ if Version::parse(number).is_ok() => Ok(Self::Exactly(number.to_owned())),
            Some(Version { major, minor, .. }) if number == format!("{major}.{minor}") => {
                Ok(Self::NewestOf(major, minor))
            }
            _ => Err(format!(
                "`{text}` is no release; write v1.35.1, 1.35, stable-1.35 or latest"
            )),
        }
    }

    /// The release, without its `v`.
    pub async fn resolve(&self, gallery: &Gallery<'_>) -> Result<String> {
        let line = match self {
            Self::Exactly(release) => return Ok(release.clone()),
            Self::NewestOf(major, minor) => Some((*major, *minor)),
            Self::Newest => None,
        };
        let releases = gallery
            .releases()
            .await
            .map_err(|error| Error::new(format!("{error}; name a full release such as v1.35.1")))?;
        let fits =
            |release: &&Version| line.is_none_or(|line| line == (release.major, release.minor));
        let newest = releases.iter().rfind(fits);
        newest.map(Version::to_string).ok_or_else(|| {
            let mut lines: Vec<String> = releases
                .iter()
                .map(|release| format!("{}.{}", release.major, release.minor))
                .collect();
            lines.dedup();
            Error::new(format!(
                "no such release has {gallery}; those that do: [{}]",
                lines.join(", ")
            ))
        })
    }
}

/// The images that a release must have, and where.
pub(super) struct Gallery<'a> {
    arm: &'a Arm,
    regions: Vec<&'a str>,
    images: Vec<String>,
}

impl fmt::Display for Gallery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (images, regions) = (self.images.join(", "), self.regions.join(", "));
        write!(f, "images ({images}) in {regions}")
    }
}

impl<'a> Gallery<'a> {
    pub fn new(arm: &'a Arm, regions: Vec<&'a str>, windows: Option<&str>) -> Self {
        let windows = windows.map(|edition| {
            format!(
                "capi-win-{}-containerd",
                edition.trim_start_matches("windows-")
            )
        });
        let images = [LINUX_IMAGE.to_owned()]
            .into_iter()
            .chain(windows)
            .collect();
        Self {
            arm,
            regions,
            images,
        }
    }

    /// Those that have every image in every region.
    pub async fn releases(&self) -> Result<BTreeSet<Version>> {
        let lists = self.regions.iter().flat_map(|region| {
            let images = self.images.iter();
            images.map(move |image| self.releases_of(region, image))
        });
        let lists = try_join_all(lists).await?.into_iter();
        Ok(lists.reduce(|all, next| &all & &next).unwrap_or_default())
    }

    async fn releases_of(&self, region: &str, image: &str) -> Result<BTreeSet<Version>> {
        let client = self
            .arm
            .compute()?
            .community_gallery_image_versions_client();
        let pages = client.list(self.arm.subscription(), region, GALLERY, image);
        let pages: Vec<_> = pages.into_stream().try_collect().await.map_err(|cause| {
            Error::from(cause).context(format!("cannot list the versions of {image} in {region}"))
        })?;
        let versions = pages.into_iter().flat_map(|page| page.value);
        Ok(versions
            .filter_map(|found| Version::parse(&found.pir_community_gallery_resource.name?).ok())
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_spellings_of_the_capz_suite() {
        for text in ["stable-1.35", "1.35", "v1.35"] {
            assert_eq!(Wish::parse(text), Ok(Wish::NewestOf(1, 35)), "{text}");
        }
        assert_eq!(Wish::parse("latest"), Ok(Wish::Newest));
        assert_eq!(Wish::parse("1.29.4"), Ok(Wish::Exactly("1.29.4".into())));
        assert_eq!(
            Wish::parse("v1.36.0-alpha.1.7+abc"),
            Ok(Wish::Exactly("1.36.0-alpha.1.7+abc".into()))
        );
        for text in ["1", "1.35-rc", "latest-1.35", "banana"] {
            assert!(Wish::parse(text).is_err(), "{text}");
        }
    }
}
