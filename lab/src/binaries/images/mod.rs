//! Takes programs out of OCI images, and keeps them.

mod contents;
mod credentials;
mod digest;
mod failure;
mod filesystem;
mod mirrors;
mod registry;

use std::fs;
use std::path::PathBuf;

use anyhow::Context as _;
use oci_client::Reference;
use oci_client::config::Architecture;
use oci_client::manifest::OciManifest;
use tokio::task::spawn_blocking;

pub use self::contents::Contents;
use self::digest::Digest;
pub use self::failure::{classify, is_missing, is_unreachable, unsuitable};
use self::filesystem::Filesystem;
use self::mirrors::Mirrors;
use self::registry::Registry;
use super::store::Store;
use super::{download, settings};
use crate::Error;

/// Why a program that works in its container may fail here.
pub const RUNS_OUTSIDE: &str = "its program runs outside the image, with this machine's libraries";

/// Whether a tag may have moved since it was cached.
#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    /// One of a release, which the lab chose. It is looked up once.
    Release,
    /// One that the user named. It is looked up on each run.
    Moving,
}

pub struct Pulled {
    pub program: PathBuf,
    /// For the report: the image's name and digest.
    pub origin: String,
}

pub struct Images {
    store: Store,
    mirrors: Mirrors,
    docker_config: Option<PathBuf>,
}

impl Images {
    pub fn from_env() -> Result<Self, Error> {
        Ok(Self {
            store: Store::from_env()?,
            mirrors: Mirrors::parse(&settings::text(mirrors::VARIABLE).unwrap_or_default())?,
            docker_config: settings::docker_config(),
        })
    }

    pub async fn pull(
        &self,
        image: &Reference,
        tag: Tag,
        contents: &Contents,
    ) -> anyhow::Result<Pulled> {
        let is_settled = tag == Tag::Release || image.digest().is_some();
        let cached = match self.cached(image, contents) {
            Some(cached) if is_settled => return Ok(cached),
            cached => cached,
        };
        let failed = || format!("cannot pull {}", self.mirrors.describe(image));
        let look_up = async {
            let registry = self.connect(image).await?;
            let (manifest, digest) = registry.manifest().await?;
            anyhow::Ok((registry, manifest, digest))
        };
        let (registry, manifest, digest) = match (look_up.await, cached) {
            (Ok(found), _) => found,
            (Err(error), Some(mut cached)) if is_unreachable(&error) => {
                cached.origin += " (the cached copy: its registry did not answer)";
                download::say(&format!(
                    "warning: testing {}. If the tag has moved, this is an old build. {}",
                    cached.origin,
                    error.root_cause()
                ));
                return Ok(cached);
            }
            (Err(error), _) => return Err(error.context(failed())),
        };
        // Before the download, so that a build that is known to be old is never fallen back on.
        if self.last_seen(image).as_ref() != Some(&digest) {
            self.store.write(&tag_file(image), digest.as_str())?;
        }
        let fill = |folder| self.take(image, &registry, manifest, contents, folder);
        let (name, entries) = (folder_name(&digest, contents), contents.entries());
        let folder = self.store.folder(&name, &entries, fill).await;
        Ok(pulled(
            image,
            &digest,
            folder.with_context(failed)?,
            contents,
        ))
    }

    /// What `image` held when it was last looked up.
    pub fn cached(&self, image: &Reference, contents: &Contents) -> Option<Pulled> {
        let digest = self.last_seen(image)?;
        let name = folder_name(&digest, contents);
        let folder = self.store.complete(&name, &contents.entries())?;
        Some(pulled(image, &digest, folder, contents))
    }

    /// The tags in the repository of `image`.
    pub async fn tags(&self, image: &Reference) -> anyhow::Result<Vec<String>> {
        let list = async { self.connect(image).await?.tags().await };
        let (registry, repository) = (image.registry(), image.repository());
        (list.await).with_context(|| format!("cannot list the tags of {registry}/{repository}"))
    }

    async fn connect(&self, image: &Reference) -> anyhow::Result<Registry> {
        Registry::connect(self.mirrors.locate(image), self.docker_config.clone()).await
    }

    fn last_seen(&self, image: &Reference) -> Option<Digest> {
        match image.digest() {
            Some(pinned) => pinned.parse().ok(),
            None => fs::read_to_string(self.store.path(&tag_file(image)))
                .ok()?
                .parse()
                .ok(),
        }
    }

    /// Downloads the image, and writes its `contents` to `folder`.
    async fn take(
        &self,
        image: &Reference,
        registry: &Registry,
        manifest: OciManifest,
        contents: &Contents,
        folder: PathBuf,
    ) -> anyhow::Result<()> {
        let manifest = registry.for_this_platform(manifest).await?;
        let config = registry.config(&manifest.config).await?;
        let sizes = manifest.layers.iter().map(registry::size_of);
        let progress = download::progress(&image.whole(), sizes.fold(0, u64::saturating_add))?;
        let mut filesystem = Filesystem::new(self.store.scratch_file()?);
        for layer in &manifest.layers {
            let blob = self.store.scratch_file()?;
            registry.download(layer, &blob, &progress).await?;
            let add = move || filesystem.add_layer(blob).map(|()| filesystem);
            let unusable = || format!("its layer {} cannot be used", layer.digest);
            filesystem = spawn_blocking(add).await?.with_context(unusable)?;
        }
        let contents = contents.clone();
        spawn_blocking(move || contents.extract(&filesystem, &config, &folder)).await?
    }
}

/// One index has a program for each platform, and machines of several may share a cache.
fn folder_name(digest: &Digest, contents: &Contents) -> String {
    let (name, platform) = (&contents.name, Architecture::default());
    format!("images/{name}-{platform}-{}", digest.hex())
}

/// The file that holds the digest which the tag had. It is the same through any mirror.
fn tag_file(image: &Reference) -> String {
    format!("images/tags/{}", Digest::of(image.whole().as_bytes()).hex())
}

fn pulled(image: &Reference, digest: &Digest, folder: PathBuf, contents: &Contents) -> Pulled {
    Pulled {
        program: folder.join(&contents.name),
        origin: match image.digest() {
            Some(_) => image.whole(),
            None => format!("{image}@{}", digest.as_str()),
        },
    }
}

#[cfg(test)]
mod tests;
