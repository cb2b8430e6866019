//! The two targets. To the harness, either is only a set of variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kubetrial_harness::driver::{ClusterArgs, Settings, Stop, Target, Variables};
use kubetrial_lab::{Controllers, Fault, Lab, Options};
use kubetrial_model::{provider_config, text, version, yaml};
use serde_json::{Map, Value};

use super::{Abort, Context, warn_of_misspellings};

/// What suits a lab, where a Service takes a fraction of a second. The long ones allow for a busy machine.
const LAB_PACE: [(&str, &str); 22] = [
    // Its machines need no identity, image or chart, and its subscription starts empty.
    ("KUBETRIAL_IGNORE_CHECKS", "vm-identity,release-support"),
    ("KUBETRIAL_MAX_CLUSTERS", "8"),
    ("KUBETRIAL_MAX_REPLACEMENTS", "100"),
    ("KUBETRIAL_WAIT_CONTROLLERS", "1m"),
    ("KUBETRIAL_WAIT_CLUSTER", "3m"),
    ("KUBETRIAL_WAIT_CONTROL_PLANE", "3m"),
    ("KUBETRIAL_WAIT_WORKER_NODES", "2m"),
    ("KUBETRIAL_WAIT_MACHINE_POOL_NODES", "2m"),
    ("KUBETRIAL_WAIT_NODES_READY", "2m"),
    ("KUBETRIAL_WAIT_DEPLOYMENT", "2m"),
    ("KUBETRIAL_WAIT_SERVICE", "2m"),
    ("KUBETRIAL_WAIT_DELETE_SERVICE", "2m"),
    ("KUBETRIAL_WAIT_JOB", "2m"),
    ("KUBETRIAL_WAIT_REACHABLE", "10s"),
    ("KUBETRIAL_WAIT_STATE", "10s"),
    ("KUBETRIAL_WAIT_ARM_OPERATION", "2m"),
    ("KUBETRIAL_WAIT_DELETE_CLUSTER", "2m"),
    ("KUBETRIAL_WAIT_EVIDENCE", "1m"),
    ("KUBETRIAL_WAIT_API", "1m"),
    ("KUBETRIAL_WAIT_GRACE", "4s"),
    ("KUBETRIAL_WAIT_QUIET", "1500ms"),
    ("KUBETRIAL_WAIT_POLL", "400ms"),
];

/// Laid over that for the real controllers, with which one cluster takes a minute of processor time.
const REAL_CONTROLLERS_PACE: [(&str, &str); 6] = [
    ("KUBETRIAL_MAX_CLUSTERS", "5"),
    ("KUBETRIAL_WAIT_CLUSTER", "6m"),
    ("KUBETRIAL_WAIT_CONTROL_PLANE", "6m"),
    ("KUBETRIAL_WAIT_WORKER_NODES", "6m"),
    ("KUBETRIAL_WAIT_MACHINE_POOL_NODES", "6m"),
    ("KUBETRIAL_WAIT_DELETE_CLUSTER", "6m"),
];

/// The user's way into their own Azure, which must have no part in a lab. Empty means unset.
const FOREIGN_TO_THE_LAB: [&str; 7] = [
    "AZURE_ENVIRONMENT",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_RESOURCE_MANAGER_AUDIENCE",
    "AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY",
    "AZURE_CLUSTER_IDENTITY_CLIENT_ID",
    "CLUSTER_IDENTITY_TYPE",
    "KUBETRIAL_CREDENTIAL",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Kind {
    /// Real Kubernetes and the real cloud provider, on an emulated Azure on this machine
    Lab,
    /// Your subscription, which costs money
    Azure,
}

/// The flags that choose a target and shape the lab.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Target")]
pub(super) struct TargetArgs {
    /// Where clusters are made [default: lab, or azure with a kubeconfig]
    #[arg(long, value_enum, env = "KUBETRIAL_TARGET")]
    pub target: Option<Kind>,

    /// Lab only: an out-of-tree cloud-controller-manager to test
    #[arg(long, value_name = "FILE|IMAGE|vX.Y.Z")]
    pub ccm: Vec<PathBuf>,

    /// Lab only: an earlier cloud-controller-manager, for the specs that upgrade from it to --ccm
    #[arg(long, value_name = "FILE|IMAGE|vX.Y.Z", requires = "ccm")]
    pub upgrade_from: Option<PathBuf>,

    /// Lab only: a flag for --ccm, as in --ccm-arg=--v=4; repeats
    #[arg(
        long = "ccm-arg",
        value_name = "ARG",
        requires = "ccm",
        allow_hyphen_values = true
    )]
    pub ccm_args: Vec<String>,

    /// Lab only: a variable for --ccm; repeats
    #[arg(long, value_name = "NAME=VALUE", requires = "ccm", value_parser = assignment)]
    pub ccm_env: Vec<(String, String)>,

    /// Where the lab writes a script that runs --ccm, in place of running it.
    #[arg(skip)]
    pub ccm_script: Option<PathBuf>,

    /// Lab only: the provider's cloud-node-manager, to initialise Nodes in place of the lab
    #[arg(long, value_name = "FILE", requires = "ccm")]
    pub cnm: Option<PathBuf>,

    /// Lab only: what stands for Cluster API and CAPZ [default: standin, or real with --capz]
    #[arg(long, value_name = "standin|real|DIR")]
    pub controllers: Option<PathBuf>,

    /// Lab only: your build of CAPZ, to run among the real controllers
    #[arg(long, value_name = "FILE|IMAGE")]
    pub capz: Option<PathBuf>,

    /// Lab only: provider settings to lay over azure.json
    #[arg(long, value_name = "FILE")]
    pub cloud_config: Option<PathBuf>,

    /// Lab only: make the lab misbehave; repeats, and a wrong name lists them all
    #[arg(long = "fault", value_name = "NAME")]
    pub faults: Vec<Fault>,
}

impl TargetArgs {
    /// A cluster that exists is wherever it is. Only provisioning on Azure must be asked for by name.
    pub fn kind(&self, clusters: &ClusterArgs) -> Result<Kind, Abort> {
        let kind = self.target.unwrap_or(if clusters.kubeconfig.is_some() {
            Kind::Azure
        } else {
            Kind::Lab
        });
        let lab_only = [
            ("--ccm", !self.ccm.is_empty()),
            ("--controllers", self.controllers.is_some()),
            ("--capz", self.capz.is_some()),
            ("--cloud-config", self.cloud_config.is_some()),
            ("--fault", !self.faults.is_empty()),
        ];
        let azure_only = [
            ("--kubeconfig", clusters.kubeconfig.is_some()),
            (
                "--management-kubeconfig",
                clusters.management_kubeconfig.is_some(),
            ),
        ];
        let (misplaced, rule) = match kind {
            Kind::Azure => (
                &lab_only[..],
                "works only in the lab, not on Azure or on a cluster that exists",
            ),
            Kind::Lab => (
                &azure_only[..],
                "needs --target azure; the lab makes its own clusters",
            ),
        };
        match misplaced.iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Abort::Usage(format!("{flag} {rule}"))),
            None if self.ccm.len() > 1 => Err(Abort::Usage(
                "give --ccm once; `kubetrial matrix` compares several".into(),
            )),
            None => Ok(kind),
        }
    }

    /// For a `command` that has no other target.
    pub fn insist_on_lab(&mut self, command: &str) -> Result<(), Abort> {
        match self.target.replace(Kind::Lab) {
            Some(Kind::Azure) => Err(Abort::Usage(format!(
                "`{command}` works only in the lab; leave out --target azure, or unset KUBETRIAL_TARGET"
            ))),
            _ => Ok(()),
        }
    }

    /// The settings of a run on this target, as far as they are known before a lab runs.
    pub fn settings(&self, clusters: &ClusterArgs, context: &Context) -> Result<Settings, Abort> {
        let program = if context.under_test_runner {
            format!("cargo test --test {} --", test_name())
        } else {
            "kubetrial run".into()
        };
        let target = match self.kind(clusters)? {
            Kind::Azure => Target {
                name: "azure".into(),
                program,
                flags: vec!["--target".into(), "azure".into()],
                ..Target::default()
            },
            Kind::Lab => {
                // Nothing costs money here, and the provider is a binary, not an image.
                let liberties = [
                    ("KUBETRIAL_RUN_EVERYTHING", "true"),
                    ("KUBETRIAL_ANY_IMAGES", "true"),
                ];
                let defaults = self.pace()?.chain(liberties).collect();
                Target {
                    name: "lab".into(),
                    program,
                    flags: self.lab_flags(),
                    defaults,
                    overrides: FOREIGN_TO_THE_LAB.iter().map(|name| (*name, "")).collect(),
                }
            }
        };
        let settings = Settings::new(clusters, target, &Variables::from_env())?;
        settings.variables().disclose_to(&context.secrets);
        warn_of_misspellings(&settings.config.variables());
        self.provider_settings(&settings)?;
        Ok(settings)
    }

    fn controllers(&self) -> Result<Controllers, Abort> {
        let named = |word| self.controllers.as_deref() == Some(Path::new(word));
        match &self.controllers {
            _ if named("standin") && self.capz.is_some() => Err(Abort::Usage(
                "--capz runs among the real controllers, so it cannot go with --controllers standin"
                    .into(),
            )),
            _ if named("standin") => Ok(Controllers::StandIn),
            _ if named("real") => Ok(Controllers::Real),
            Some(folder) if folder.is_dir() => Ok(Controllers::Folder(folder.clone())),
            Some(other) => Err(Abort::Usage(format!(
                "--controllers takes `standin`, `real` or a folder, and there is no folder {}",
                other.display()
            ))),
            None if self.capz.is_some() => Ok(Controllers::Real),
            None => Ok(Controllers::StandIn),
        }
    }

    /// Of a name that comes twice, the later value counts.
    fn pace(&self) -> Result<impl Iterator<Item = (&'static str, &'static str)>, Abort> {
        let is_real = self.controllers()? != Controllers::StandIn;
        let slower = REAL_CONTROLLERS_PACE.into_iter().filter(move |_| is_real);
        Ok(LAB_PACE.into_iter().chain(slower))
    }

    fn provider_settings(&self, settings: &Settings) -> Result<Option<Value>, Abort> {
        let Some(path) = &self.cloud_config else {
            return Ok(None);
        };
        let name = path.display().to_string();
        let text = text::read(path)?;
        let written: Map<String, Value> = yaml::parse(&name, &text)?;
        provider_config::check_keys(&written, &settings.options.accepted_settings).map_err(
            |unknown| {
                let line = text.lines().position(|line| line.contains(&unknown.key));
                text::InputError::new(&name, line.map(|index| index + 1), unknown)
            },
        )?;
        Ok(Some(written.into()))
    }

    fn lab_flags(&self) -> Vec<String> {
        let files = [
            ("--ccm", self.ccm.first()),
            ("--upgrade-from", self.upgrade_from.as_ref()),
            ("--cnm", self.cnm.as_ref()),
            ("--controllers", self.controllers.as_ref()),
            ("--capz", self.capz.as_ref()),
            ("--cloud-config", self.cloud_config.as_ref()),
        ];
        let flags = files
            .into_iter()
            .filter_map(|(flag, path)| Some((flag, path?.display().to_string())))
            .chain(
                self.faults
                    .iter()
                    .map(|fault| ("--fault", fault.to_string())),
            )
            .chain(self.ccm_args.iter().map(|arg| ("--ccm-arg", arg.clone())))
            .chain((self.ccm_env.iter()).map(|(name, is)| ("--ccm-env", format!("{name}={is}"))));
        flags
            .flat_map(|(flag, value)| [flag.to_owned(), value])
            .collect()
    }

    /// Starts the lab, if that is the target, and points `settings` at it.
    pub async fn start(
        &self,
        settings: &mut Settings,
        dir: Option<&Path>,
        stop: &Stop,
    ) -> Result<Running, Abort> {
        if self.kind(settings.clusters())? == Kind::Azure {
            return Ok(Running {
                lab: None,
                exports: Variables::default(),
            });
        }
        let version = settings.variables().parsed("KUBERNETES_VERSION", |text| {
            let release = text.trim_start_matches("stable-");
            version::parse(release)
                .map(|_| release.to_owned())
                .ok_or_else(|| format!("`{text}` is not a release such as v1.29.4 or 1.29"))
        })?;
        let verbosity = settings.variables().count("CCM_LOG_VERBOSITY")?;
        let verbosity = verbosity.map(|level| format!("--v={level}"));
        let options = Options {
            kubernetes_version: version,
            ccm: self.ccm.first().cloned(),
            upgrade_from: self.upgrade_from.clone(),
            ccm_args: verbosity.into_iter().chain(self.ccm_args.clone()).collect(),
            ccm_env: self.ccm_env.clone(),
            ccm_script: self.ccm_script.clone(),
            cnm: self.cnm.clone(),
            controllers: self.controllers()?,
            capz: self.capz.clone(),
            feature_gates: feature_gates(settings.variables()),
            cloud_config: self.cloud_config.clone(),
            faults: self.faults.clone(),
            dir: dir.map(Path::to_owned),
        };
        let lab = tokio::select! {
            lab = Lab::start(options) => lab.map_err(|error| match error {
                kubetrial_lab::Error::Usage(message) => Abort::Usage(message),
                kubetrial_lab::Error::Failed(cause) => Abort::Failed(format!("the lab did not start: {cause:#}")),
            })?,
            reason = stop.requested() => return Err(Abort::Failed(reason)),
        };
        let mut variables: Variables = lab.environment().into_iter().collect();
        // Records of what runs have created are worthless once this lab is gone.
        if let Some(folder) = variables
            .get("KUBETRIAL_MANAGEMENT_KUBECONFIG")
            .and_then(|path| Path::new(path).parent())
        {
            variables.set(
                "KUBETRIAL_STATE_DIR",
                folder.join("state").display().to_string(),
            );
        }
        if let Some(overlay) = self.provider_settings(settings)? {
            variables.set("KUBETRIAL_PROVIDER_SETTINGS", overlay);
        }
        settings.override_with(&variables)?;
        let unset = FOREIGN_TO_THE_LAB.map(|name| (name, ""));
        let defaults: Variables = self.pace()?.chain(unset).collect();
        Ok(Running {
            lab: Some(lab),
            exports: defaults.under(&variables),
        })
    }
}

/// A target that is ready for use.
pub(super) struct Running {
    lab: Option<Lab>,
    exports: Variables,
}

impl Running {
    /// Does `work`, and makes it `stop` at once if the lab dies under it.
    pub async fn supervise<T>(&self, stop: &Stop, work: impl Future<Output = T>) -> T {
        let watch = async {
            if let Some(lab) = &self.lab {
                stop.abandon(format!("the lab crashed: {}", lab.crashed().await));
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            never = watch => never,
        }
    }

    /// All that another process needs to use this lab as its Azure.
    pub fn exports(&self) -> Variables {
        self.exports.clone()
    }

    pub fn is_lab(&self) -> bool {
        self.lab.is_some()
    }

    pub async fn stop(self) {
        if let Some(lab) = self.lab {
            lab.stop().await;
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = parts.ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// The variables with which clusterctl's users switch the controllers' features.
fn feature_gates(variables: &Variables) -> BTreeMap<String, String> {
    let mut gates = variables.all().clone();
    gates.retain(|name, _| name.starts_with("EXP_") || name == "CLUSTER_TOPOLOGY");
    gates
}

/// Cargo calls a test's program `<name>-<hash>`.
fn test_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once('-')
        .map_or(&*stem, |(name, _)| name)
        .to_owned()
}
