//! Where the real Cluster API, CAPZ and Azure Service Operator come from.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use futures::future::try_join_all;
use kubetrial_model::providers::{CAPZ, CLUSTER_API};
use kubetrial_model::text;

use super::components::{self, Manager};
use super::images::{self, Contents, Images, Tag, unsuitable};
use super::source::Source;
use super::store::{self, Store};
use crate::{Controllers, Error, Options};

const CAPZ_DEPLOYMENT: &str = "capz-controller-manager";
/// Azure Service Operator's CRDs, at the root of its image and in our folder.
const CRDS: &str = "crds";

pub struct ControllerFiles {
    /// Holds components files (`*.yaml`) and, for each of their Deployments, an executable of its name.
    pub folder: PathBuf,
    /// The program that takes the place of the folder's `capz-controller-manager`.
    pub capz: Option<PathBuf>,
    /// For the report: the file that `capz` is, or the image that it came from.
    pub capz_origin: Option<String>,
}

impl ControllerFiles {
    /// Gives none under the stand-in.
    pub async fn obtain(options: &Options) -> Result<Option<Self>, Error> {
        let own_folder = match &options.controllers {
            Controllers::StandIn => return Ok(None),
            Controllers::Real => None,
            Controllers::Folder(folder) => Some(folder.clone()),
        };
        let (capz, capz_origin) = match &options.capz {
            Some(given) => {
                let unusable = || format!("cannot use --capz {}", given.display());
                let capz = own_capz(given).await.with_context(unusable);
                Some(capz.map_err(images::classify)?).unzip()
            }
            None => (None, None),
        };
        let folder = match own_folder {
            Some(folder) => folder,
            None => (pinned(capz.is_some()).await)
                .context("cannot get the real controllers")
                .map_err(images::classify)?,
        };
        Ok(Some(Self {
            folder,
            capz,
            capz_origin,
        }))
    }
}

/// The program, and its origin.
async fn own_capz(given: &Path) -> anyhow::Result<(PathBuf, String)> {
    match Source::of(given).map_err(unsuitable)? {
        Source::File(path) => Ok((path, given.display().to_string())),
        Source::Image(image) => {
            let contents = Contents::likely(CAPZ_DEPLOYMENT, "/manager");
            let images = Images::from_env()?;
            let pulled = images.pull(&image, Tag::Moving, &contents).await?;
            Ok((pulled.program, pulled.origin))
        }
        Source::Release(release) => Err(unsuitable(format!(
            "there is no such file. That release of CAPZ is the image \
             registry.k8s.io/cluster-api-azure/cluster-api-azure-controller:v{release}"
        ))),
    }
}

/// The pinned releases, in a folder of the cache.
async fn pinned(without_capz: bool) -> anyhow::Result<PathBuf> {
    let (store, images) = (Store::from_env()?, &Images::from_env()?);
    let (components, files) = (&components::fetch(&store).await?, components::file_names());
    let mut managers = Vec::new();
    for file in files {
        let text = text::read(components.join(file))?;
        managers.extend(components::managers(file, &text)?);
    }
    managers.retain(|manager| !(without_capz && manager.deployment == CAPZ_DEPLOYMENT));
    let managers = &managers;

    let mut contents = files.to_vec();
    for manager in managers {
        contents.push(&manager.deployment);
        contents.extend(manager.brings_crds.then_some(CRDS));
    }
    let fill = |folder: PathBuf| async move {
        for file in files {
            store::link(&components.join(file), &folder.join(file))?;
        }
        let pulls = managers.iter().map(|manager| add(manager, images, &folder));
        try_join_all(pulls.collect::<Vec<_>>()).await.map(drop)
    };
    let suffix = if without_capz { "-without-capz" } else { "" };
    let name = format!("controllers-{CLUSTER_API}-{CAPZ}{suffix}");
    store.folder(&name, &contents, fill).await
}

async fn add(manager: &Manager, images: &Images, folder: &Path) -> anyhow::Result<()> {
    let mut contents = Contents::of_container(&manager.deployment, manager.command.as_deref());
    contents.folder = manager.brings_crds.then_some(CRDS);
    let pulled = images.pull(&manager.image, Tag::Release, &contents).await?;
    store::link(&pulled.program, &folder.join(&manager.deployment))?;
    if manager.brings_crds {
        store::link(&pulled.program.with_file_name(CRDS), &folder.join(CRDS))?;
    }
    Ok(())
}
