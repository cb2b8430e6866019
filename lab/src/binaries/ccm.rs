//! The out-of-tree cloud provider: where it comes from, and what it says about itself.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use kubetrial_model::version::{self, Version};
use oci_client::Reference;

use super::images::{self, Contents, Images, Pulled, Tag, unsuitable};
use super::source::Source;
use crate::Error;
use crate::process::{Launcher, Program};

/// The command that the provider's Helm chart gives its container.
const COMMAND: &str = "cloud-controller-manager";

pub struct Ccm {
    pub path: PathBuf,
    /// A development build has none.
    pub version: Option<Version>,
    /// Old builds listen on every interface unless they get `--port=0`, which new ones reject.
    pub has_insecure_port: bool,
    /// Whether it has the controller that allocates Nodes' pod ranges.
    pub has_range_allocator: bool,
    /// The image that it was taken from.
    origin: Option<String>,
}

impl Ccm {
    /// `given` is a file, an image or a release, and the value of `flag`.
    pub async fn obtain(flag: &str, given: &Path, launcher: &Launcher) -> Result<Self, Error> {
        let obtain = async {
            let (pulled, release) = match Source::of(given).map_err(unsuitable)? {
                Source::File(path) => {
                    return Self::inspect(path, launcher).await.map_err(unsuitable);
                }
                Source::Image(image) => (pull(&image, Tag::Moving).await?, None),
                Source::Release(release) => (pull_release(&release).await?, Some(release)),
            };
            let ccm = Self::inspect(pulled.program, launcher).await;
            let ccm = ccm.context(images::RUNS_OUTSIDE).map_err(unsuitable)?;
            let release = release.map(|it| Version::new(it.major, it.minor, it.patch));
            Ok(Self {
                version: ccm.version.or(release),
                origin: Some(pulled.origin),
                ..ccm
            })
        };
        let unusable = || format!("cannot use {flag} {}", given.display());
        (obtain.await.with_context(unusable)).map_err(images::classify)
    }

    async fn inspect(path: PathBuf, launcher: &Launcher) -> anyhow::Result<Self> {
        let [version, help] =
            ["--version", "--help"].map(|flag| Program::new(&path, vec![flag.into()]));
        let (version, help) = tokio::try_join!(launcher.output(&version), launcher.output(&help))?;
        ensure!(
            help.contains("--cloud-config"),
            "it shows no --cloud-config flag, so it is not a cloud-controller-manager that runs \
             here. To --help it says {:?}",
            help.trim_start().lines().next().unwrap_or_default()
        );
        Ok(Self {
            path,
            version: version_in(&version),
            has_insecure_port: help.contains(" --port int"),
            has_range_allocator: help.contains("node-ipam"),
            origin: None,
        })
    }

    /// The tag of the image that its pod claims to run.
    pub fn tag(&self) -> String {
        let version = self.version.as_ref();
        version.map_or("dev".into(), version::name)
    }
}

/// For the report.
impl fmt::Display for Ccm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tag())?;
        (self.origin.iter()).try_for_each(|origin| write!(f, ", from {origin}"))
    }
}

async fn pull(image: &Reference, tag: Tag) -> anyhow::Result<Pulled> {
    let contents = Contents::likely(COMMAND, COMMAND);
    Images::from_env()?.pull(image, tag, &contents).await
}

async fn pull_release(release: &Version) -> anyhow::Result<Pulled> {
    let [likely, other] = images_of(release);
    let images = Images::from_env()?;
    let contents = Contents::likely(COMMAND, COMMAND);
    let cached = [&likely, &other].map(|image| images.cached(image, &contents));
    if let Some(pulled) = cached.into_iter().flatten().next() {
        return Ok(pulled);
    }
    match images.pull(&likely, Tag::Release, &contents).await {
        Err(missing) if images::is_missing(&missing) => {
            let pulled = images.pull(&other, Tag::Release, &contents).await;
            pulled.map_err(|error| {
                if images::is_missing(&error) {
                    missing
                } else {
                    error
                }
            })
        }
        outcome => outcome,
    }
}

/// The images that may hold a release, the likelier first. The provider's Helm chart moved to the
/// second repository in the midst of the 1.32, 1.33 and 1.34 lines.
fn images_of(release: &Version) -> [Reference; 2] {
    let mut folders = ["oss/kubernetes", "oss/v2/kubernetes"];
    let has_moved = match release.minor {
        ..32 => false,
        32 => release.patch >= 11,
        33 => release.patch >= 6,
        34 => release.patch >= 3,
        _ => true,
    };
    if has_moved {
        folders.reverse();
    }
    folders.map(|folder| {
        let repository = format!("{folder}/azure-{COMMAND}");
        Reference::with_tag(
            "mcr.microsoft.com".into(),
            repository,
            format!("v{release}"),
        )
    })
}

fn version_in(output: &str) -> Option<Version> {
    let words = output.split_whitespace();
    let mut versions = words.filter(|word| word.starts_with('v'));
    version::parse_build(versions.find(|word| version::parse(word).is_some())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_from_source_has_no_version() {
        let release = version_in("Cloud Provider Azure v1.1.13-4-g1f2e3d\n");
        assert_eq!(version::name(&release.unwrap()), "v1.1.13-4-g1f2e3d");
        assert_eq!(version_in("Kubernetes v0.0.0-master+$Format:%H$"), None);
        assert_eq!(version_in("unknown flag: --version"), None);
    }

    #[test]
    fn a_release_is_first_looked_for_where_the_chart_takes_it() {
        for (release, folder) in [
            ("1.1.27", "oss"),
            ("1.31.12", "oss"),
            ("1.34.2", "oss"),
            ("1.32.11", "oss/v2"),
            ("1.34.3", "oss/v2"),
            ("1.36.0", "oss/v2"),
        ] {
            assert_eq!(
                images_of(&release.parse().unwrap())[0].whole(),
                format!("mcr.microsoft.com/{folder}/kubernetes/azure-{COMMAND}:v{release}")
            );
        }
    }
}
