//! Kubernetes releases that conda-forge lacks, out of Kubernetes' own images.

use std::fs;
use std::path::PathBuf;

use anyhow::Context as _;
use futures::future::try_join_all;
use kubetrial_model::version::Version;
use oci_client::Reference;

use super::download::say;
use super::images::{self, Contents, Images, Tag, unsuitable};
use super::release::Wanted;
use super::store::{self, Store};

/// In the cache, a release's folder is this and its number.
const PREFIX: &str = "kubernetes-v";

/// The release that `wanted` means, and the folder that holds its `programs`.
pub async fn fetch(
    wanted: Wanted,
    programs: &[&str],
    images: &Images,
    store: &Store,
) -> anyhow::Result<(Version, PathBuf)> {
    let unavailable = || format!("cannot get Kubernetes {wanted}, which conda-forge lacks");
    let release = match wanted.patch {
        Some(patch) => Version::new(1, wanted.minor, patch),
        None => (newest(wanted, programs, images, store).await).with_context(unavailable)?,
    };
    let tag = &format!("v{release}");
    let fill = |folder: PathBuf| async move {
        let folder = &folder;
        let pulls = programs.iter().map(|program| async move {
            // The entrypoint is go-runner, which only redirects logs.
            let contents = Contents::of_container(program, Some(program));
            let pulled = (images.pull(&image(program, tag), Tag::Release, &contents)).await?;
            store::link(&pulled.program, &folder.join(program))
        });
        try_join_all(pulls.collect::<Vec<_>>()).await.map(drop)
    };
    let name = format!("{PREFIX}{release}");
    let folder = store.folder(&name, programs, fill).await;
    Ok((release, folder.with_context(unavailable)?))
}

fn image(program: &str, tag: &str) -> Reference {
    Reference::with_tag("registry.k8s.io".into(), program.into(), tag.into())
}

async fn newest(
    wanted: Wanted,
    programs: &[&str],
    images: &Images,
    store: &Store,
) -> anyhow::Result<Version> {
    let api_server = image("kube-apiserver", "latest");
    match images.tags(&api_server).await {
        Ok(tags) => newest_among(tags, "v", wanted)
            .ok_or_else(|| unsuitable(format!("no image of kube-apiserver is tagged v{wanted}.N"))),
        Err(error) if images::is_unreachable(&error) => {
            let entries = fs::read_dir(store.path("")).into_iter().flatten().flatten();
            let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
            let complete = names.filter(|name| store.complete(name, programs).is_some());
            let Some(cached) = newest_among(complete, PREFIX, wanted) else {
                return Err(error);
            };
            say(&format!(
                "warning: the registry did not answer, so Kubernetes {wanted} is {cached}, the \
                 newest in the cache"
            ));
            Ok(cached)
        }
        Err(error) => Err(error),
    }
}

fn newest_among(
    names: impl IntoIterator<Item = String>,
    prefix: &str,
    wanted: Wanted,
) -> Option<Version> {
    (names.into_iter())
        .filter_map(|name| Version::parse(name.strip_prefix(prefix)?).ok())
        .filter(|release| release.pre.is_empty() && wanted.admits(release))
        .max()
}
