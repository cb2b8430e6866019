//! The real programs that a lab runs, and where they come from.

mod archive;
mod cache;
mod ccm;
mod controllers;
mod release;

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use kubetrial_model::version::{self, Version};
use rattler_conda_types::{Channel, ChannelConfig};
use url::Url;

use self::cache::Cache;
pub use self::ccm::Ccm;
pub use self::controllers::ControllerFiles;
use self::release::{Pins, Provider};
use crate::process::{Launcher, Program};
use crate::{Error, Options};

const ETCD: &[&str] = &["etcd"];
const KUBERNETES: &[&str] = &[
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

pub struct Binaries {
    pub release: Version,
    pub etcd: PathBuf,
    pub etcd_release: Version,
    /// The folder of Kubernetes's programs.
    pub kubernetes: PathBuf,
    pub ccm: Option<Ccm>,
    /// None under the stand-in.
    pub controllers: Option<ControllerFiles>,
}

impl Binaries {
    pub async fn obtain(options: &Options, launcher: &Launcher) -> Result<Self, Error> {
        let ccm = match &options.ccm {
            Some(path) => Some(Ccm::inspect(path, launcher).await?),
            None => None,
        };
        let controllers = ControllerFiles::obtain(options).await?;
        let wanted = options.kubernetes_version.as_deref();
        if let Some(folder) = setting("KUBETRIAL_BINARIES") {
            return Self::in_folder(&folder, wanted, ccm, controllers, launcher).await;
        }
        if ARCH != "x86_64" {
            return Err(Error::Usage(format!(
                "the lab's binaries are pinned for x86_64, and this is {ARCH}; \
                 name a folder of your own in KUBETRIAL_BINARIES, or use --target azure"
            )));
        }
        let provider = (ccm.as_ref()).map_or(Provider::InTree, |ccm| {
            Provider::OutOfTree(ccm.version.as_ref())
        });
        let pins = Pins::load()?;
        let package = pins.choose(wanted, provider)?;
        let cache = Cache::new(cache_root()?, channel()?);
        let (etcd, kubernetes) = tokio::try_join!(
            cache.fetch(&pins.etcd, ETCD),
            cache.fetch(package, KUBERNETES)
        )?;
        Ok(Self {
            release: package.version.clone(),
            etcd: etcd.join("etcd"),
            etcd_release: pins.etcd.version.clone(),
            kubernetes,
            ccm,
            controllers,
        })
    }

    /// The user's own binaries. Their release is what they say it is, pinned or not.
    async fn in_folder(
        folder: &Path,
        wanted: Option<&str>,
        ccm: Option<Ccm>,
        controllers: Option<ControllerFiles>,
        launcher: &Launcher,
    ) -> Result<Self, Error> {
        let refuse = |why| Error::Usage(format!("KUBETRIAL_BINARIES={}: {why}", folder.display()));
        let folder = std::fs::canonicalize(folder).map_err(|error| refuse(error.to_string()))?;
        let mut programs = ETCD.iter().chain(KUBERNETES);
        if let Some(missing) = programs.find(|name| !folder.join(name).is_file()) {
            return Err(refuse(format!("the folder has no {missing}")));
        }
        let (etcd, scheduler) = (folder.join("etcd"), folder.join("kube-scheduler"));
        let (etcd_release, release) = tokio::try_join!(
            release_of(&etcd, launcher),
            release_of(&scheduler, launcher)
        )
        .map_err(|error| refuse(format!("{error:#}")))?;
        if let Some(wanted) = wanted.filter(|wanted| !release::is_named(&release, wanted)) {
            return Err(refuse(format!("it holds {release}, not {wanted}")));
        }
        if ccm.is_none() {
            release::require_in_tree(&release)?;
        }
        Ok(Self {
            release,
            etcd,
            etcd_release,
            kubernetes: folder,
            ccm,
            controllers,
        })
    }
}

async fn release_of(path: &Path, launcher: &Launcher) -> anyhow::Result<Version> {
    let program = Program::new(path, vec!["--version".into()]);
    let output = launcher.output(&program).await?;
    let release = output.split_whitespace().find_map(version::parse);
    release.with_context(|| format!("{} --version names no release", path.display()))
}

fn setting(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

fn cache_root() -> Result<PathBuf, Error> {
    let standard = setting("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    let standard = standard.or_else(|| Some(env::home_dir()?.join(".cache")));
    setting("KUBETRIAL_CACHE")
        .or_else(|| Some(standard?.join("kubetrial")))
        .and_then(|root| std::path::absolute(root).ok())
        .ok_or_else(|| Error::Usage("there is no home folder; set KUBETRIAL_CACHE".into()))
}

fn channel() -> Result<Url, Error> {
    let Some(mirror) = setting("KUBETRIAL_MIRROR") else {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        return Ok(Channel::from_name("conda-forge", &config).base_url.into());
    };
    let url = Url::parse(&mirror.to_string_lossy()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Error::Usage("KUBETRIAL_MIRROR must be the http(s) URL of a conda channel".into())
        })
}
