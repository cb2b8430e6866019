//! The real programs that a lab runs, and where they come from.

mod archive;
mod ccm;
pub mod cnm;
mod components;
mod conda;
mod controllers;
mod download;
mod images;
mod kubernetes;
mod release;
mod settings;
mod source;
mod store;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use kubetrial_model::version::{self, Version};

pub use self::ccm::Ccm;
use self::cnm::Cnm;
use self::conda::Conda;
pub use self::controllers::ControllerFiles;
use self::images::Images;
use self::release::{Choice, Pins, Provider};
use self::store::Store;
use crate::process::{Launcher, Program};
use crate::{Error, Options};

const ETCD: &[&str] = &["etcd"];
const KUBERNETES: &[&str] = &[
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
const OWN_BINARIES: &str = "KUBETRIAL_BINARIES";

pub struct Binaries {
    pub release: Version,
    pub etcd: PathBuf,
    pub etcd_release: Version,
    /// The folder of Kubernetes's programs.
    pub kubernetes: PathBuf,
    pub ccm: Option<Ccm>,
    /// The build that `ccm` is an upgrade of.
    pub earlier_ccm: Option<Ccm>,
    pub cnm: Option<Cnm>,
    /// None under the stand-in.
    pub controllers: Option<ControllerFiles>,
}

impl Binaries {
    pub async fn obtain(options: &Options, launcher: &Launcher) -> Result<Self, Error> {
        let ccm = match &options.ccm {
            Some(given) => Some(Ccm::obtain("--ccm", given, launcher).await?),
            None => None,
        };
        let earlier_ccm = match &options.upgrade_from {
            Some(given) => Some(Ccm::obtain("--upgrade-from", given, launcher).await?),
            None => None,
        };
        let cnm = match &options.cnm {
            Some(given) => Some(Cnm::inspect(given, launcher).await?),
            None => None,
        };
        let provider = (ccm.as_ref()).map_or(Provider::InTree, |ccm| {
            Provider::OutOfTree(ccm.version.as_ref())
        });
        let wanted = options.kubernetes_version.as_deref();
        let (kubernetes, controllers) = match settings::path(OWN_BINARIES) {
            Some(folder) => (
                Self::in_folder(&folder, wanted, provider, launcher).await?,
                ControllerFiles::obtain(options).await?,
            ),
            None if ARCH != "x86_64" => {
                return Err(Error::Usage(format!(
                    "the lab's binaries are pinned for x86_64, and this is {ARCH}; \
                     name a folder of your own in {OWN_BINARIES}, or use --target azure"
                )));
            }
            None => {
                let pins = Pins::load()?;
                let choice = pins.choose(wanted, provider)?;
                let controllers = ControllerFiles::obtain(options).await?;
                (Self::fetch(&pins, choice).await?, controllers)
            }
        };
        Ok(Self {
            ccm,
            earlier_ccm,
            cnm,
            controllers,
            ..kubernetes
        })
    }

    /// The programs of a management cluster for the real Cluster API, which needs a recent release
    /// whatever the workload clusters run.
    pub async fn for_management(&self) -> Result<Self, Error> {
        let pins = Pins::load()?;
        let newest = pins.newest()?;
        if settings::path(OWN_BINARIES).is_none() && self.release < newest.version {
            return Self::fetch(&pins, Choice::Pinned(newest)).await;
        }
        Ok(Self {
            release: self.release.clone(),
            etcd: self.etcd.clone(),
            etcd_release: self.etcd_release.clone(),
            kubernetes: self.kubernetes.clone(),
            ccm: None,
            earlier_ccm: None,
            cnm: None,
            controllers: None,
        })
    }

    /// etcd and Kubernetes, through the cache.
    async fn fetch(pins: &Pins, choice: Choice<'_>) -> Result<Self, Error> {
        let store = Store::from_env()?;
        let conda = Conda::new(store.clone(), settings::channel()?);
        let (etcd, kubernetes, release) = match choice {
            Choice::Pinned(package) => {
                let (etcd, kubernetes) = tokio::try_join!(
                    conda.fetch(&pins.etcd, ETCD),
                    conda.fetch(package, KUBERNETES)
                )?;
                (etcd, kubernetes, package.version.clone())
            }
            Choice::Images(wanted) => {
                let images = Images::from_env()?;
                let fetched = kubernetes::fetch(wanted, KUBERNETES, &images, &store).await;
                let (release, kubernetes) = fetched.map_err(images::classify)?;
                (conda.fetch(&pins.etcd, ETCD).await?, kubernetes, release)
            }
        };
        Ok(Self {
            release,
            etcd: etcd.join("etcd"),
            etcd_release: pins.etcd.version.clone(),
            kubernetes,
            ccm: None,
            earlier_ccm: None,
            cnm: None,
            controllers: None,
        })
    }

    /// The user's own binaries. Their release is what they say it is, pinned or not.
    async fn in_folder(
        folder: &Path,
        wanted: Option<&str>,
        provider: Provider<'_>,
        launcher: &Launcher,
    ) -> Result<Self, Error> {
        let refuse = |why| Error::Usage(format!("{OWN_BINARIES}={}: {why}", folder.display()));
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
        if matches!(provider, Provider::InTree) {
            release::require_in_tree(release.minor, &release)?;
        }
        Ok(Self {
            release,
            etcd,
            etcd_release,
            kubernetes: folder,
            ccm: None,
            earlier_ccm: None,
            cnm: None,
            controllers: None,
        })
    }
}

async fn release_of(path: &Path, launcher: &Launcher) -> anyhow::Result<Version> {
    let program = Program::new(path, vec!["--version".into()]);
    let output = launcher.output(&program).await?;
    let release = output.split_whitespace().find_map(version::parse);
    release.with_context(|| format!("{} --version names no release", path.display()))
}
