//! A management cluster of the run's own: kind, and then `clusterctl init`.

use std::path::{Path, PathBuf};

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, namespace_of};
use kubetrial_report::Event;

use super::program::{self, CLUSTERCTL, KIND, Program, Wanted};
use super::{fitness, repository};
use kubetrial_harness::artifacts::Stream;
use kubetrial_harness::cluster::Management;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::context::RunContext;
use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::settings::config_file::LoadBehavior;
use kubetrial_harness::settings::{Settings, Wait};
use kubetrial_harness::wait::Waiting;
use kubetrial_harness::{Error, Result, ensure};

/// Keeps clusterctl from asking GitHub for a newer one of itself.
const NO_UPDATE_CHECK: &str = "CLUSTERCTL_DISABLE_VERSIONCHECK";
/// In the order in which kind looks for them.
const ENGINES: &[&str] = &["docker", "nerdctl", "podman"];
const KUSTOMIZE: Wanted = Wanted {
    names: &["kustomize", "kubectl"],
    install: "go install sigs.k8s.io/kustomize/kustomize/v5@latest",
};

/// On, unless a variable says otherwise. They allow more, and change no cluster that does not use them.
const FEATURE_GATES: [&str; 7] = [
    "CLUSTER_TOPOLOGY",
    "EXP_AKS_RESOURCE_HEALTH",
    "EXP_CLUSTER_RESOURCE_SET",
    "EXP_EDGEZONE",
    "EXP_KUBEADM_BOOTSTRAP_FORMAT_IGNITION",
    "EXP_MACHINE_POOL",
    "EXP_MACHINE_TAINT_PROPAGATION",
];

/// The programs that make a management cluster.
pub(crate) struct Bootstrap {
    kind: Program,
    clusterctl: Program,
    engine: Program,
    kustomize: Option<Program>,
}

impl Bootstrap {
    /// Checks the config file's providers and finds the programs. It runs none.
    pub fn new(settings: &Settings) -> Result<Self, UsageError> {
        let variables = &settings.variables;
        let chosen = variables.get("KIND_EXPERIMENTAL_PROVIDER");
        let chosen = ENGINES.iter().find(|name| chosen == Some(name));
        let engine = Wanted {
            names: chosen.map_or(ENGINES, std::slice::from_ref),
            install: "see https://docs.docker.com/engine/install/ or https://podman.io/docs/installation",
        };
        let builds = repository::components(settings)?
            .iter()
            .any(|component| component.needs_kustomize);
        let wanted = [
            Some(KIND),
            Some(CLUSTERCTL),
            Some(engine),
            builds.then_some(KUSTOMIZE),
        ];
        match wanted.map(|wanted| wanted.map(|wanted| wanted.find(variables))) {
            [
                Some(Ok(kind)),
                Some(Ok(clusterctl)),
                Some(Ok(engine)),
                kustomize @ (None | Some(Ok(_))),
            ] => Ok(Self {
                kind,
                clusterctl,
                engine,
                kustomize: kustomize.and_then(Result::ok),
            }),
            found => {
                let missing = found.into_iter().flatten().filter_map(Result::err);
                let missing: String = missing.map(|error| format!("\n  {error}")).collect();
                Err(UsageError::new(format!(
                    "without --management-kubeconfig, kubetrial creates a kind cluster, but:{missing}"
                )))
            }
        }
    }

    /// Does all that needs no cluster yet, in `folder`. Returns the flags of `clusterctl init`.
    pub async fn prepare(
        &self,
        folder: &Path,
        settings: &Settings,
        blueprints: &[Blueprint],
    ) -> Result<Vec<String>> {
        let ask = async |program: &Program, words: &[&str]| {
            let mut command = program.command();
            command.args(words).env(NO_UPDATE_CHECK, "true");
            let answer = program::run(&mut command, None);
            let answer = tokio::time::timeout(settings.timeouts.of(Wait::Api), answer).await;
            answer.map_err(|_| Error::new(format!("{} does not answer", program.name)))?
        };
        ask(&self.engine, &["info"]).await.map_err(|error| {
            let engine = self.engine.name;
            error.context(format!("{engine} must be running, and yours to use"))
        })?;
        ask(&self.kind, &["version"]).await?;
        let clusterctl = ask(&self.clusterctl, &["version", "--output", "short"]).await?;
        if let Some(core) = repository::core_release(&repository::components(settings)?) {
            fitness::check_clusterctl(&clusterctl, &core)?;
            fitness::check_api_versions(blueprints, &core)?;
        }
        blueprints
            .iter()
            .try_for_each(fitness::check_stands_alone)?;
        let root = folder.join("repository");
        let repository = repository::build(&root, settings, self.kustomize.as_ref()).await?;
        for image in Management::required_images(settings) {
            ensure!(
                repository.may_run(image, &settings.variables),
                "{image} was asked for, but no manifest of the config file's providers names it; for CAPZ, run `make set-manifest-image set-manifest-pull-policy` as docs/prow.md says"
            );
        }
        Ok(repository.flags)
    }

    /// The `mustLoad` images that the engine does not have.
    pub async fn images_to_pull(&self, settings: &Settings) -> Vec<String> {
        let mut absent = Vec::new();
        for image in settings.config.must_load() {
            if !self.has_image(image).await {
                absent.push(image.to_owned());
            }
        }
        absent
    }

    async fn has_image(&self, image: &str) -> bool {
        let mut inspect = self.engine.command();
        inspect.args(["image", "inspect", image]);
        program::run(&mut inspect, None).await.is_ok()
    }

    /// Returns the new cluster's kubeconfig.
    pub async fn create(&self, context: &RunContext, blueprints: &[Blueprint]) -> Result<PathBuf> {
        let (settings, home) = (&context.settings, context.record.folder());
        let (name, kubeconfig) = place(context);
        let logs = context.artifacts.join("clusters").join("bootstrap");
        let providers = self.prepare(home, settings, blueprints).await?;
        context.record.write(|entry| {
            entry.kind_cluster = Some(name.clone());
            entry.management_kubeconfig = Some(kubeconfig.clone());
        })?;
        context
            .bus
            .notice(format!("creating the management cluster {name} with kind"));
        let mut log = logs.create("kind.log");
        let mut create = self.kind.command();
        create.args([
            "create",
            "cluster",
            "--name",
            &name,
            "--wait",
            "5m",
            "--kubeconfig",
        ]);
        program::run(create.arg(&kubeconfig), Some(&mut log)).await?;
        for image in &settings.config.images {
            let Some(reference) = image.name.as_deref().filter(|name| !name.is_empty()) else {
                context.bus.notice("an image of the config file has no name, so it is not loaded; is MANAGER_IMAGE set?");
                continue;
            };
            match self.load(reference, &name, home, &mut log).await {
                Err(error) if image.load_behavior == LoadBehavior::MustLoad => {
                    return Err(error.context(format!("cannot load image {reference}")));
                }
                Err(_) => context.bus.notice(format!(
                    "image {reference} was not loaded; kind.log says why"
                )),
                Ok(()) => {}
            }
        }
        // Through the environment, no secret among the variables is written to a file.
        let mut variables = settings.variables.clone();
        FEATURE_GATES
            .iter()
            .for_each(|gate| variables.default_to(gate, true));
        if blueprints.iter().any(fitness::has_two_api_frontends) {
            variables.default_to("EXP_APISERVER_ILB", true);
        }
        let seconds = settings.timeouts.of(Wait::Controllers).as_secs().max(1);
        let mut init = self.clusterctl.command();
        init.envs(variables.all()).env(NO_UPDATE_CHECK, "true");
        init.args(["init", "--kubeconfig"])
            .arg(&kubeconfig)
            .args(providers);
        init.args([
            "--wait-providers",
            "--wait-provider-timeout",
            &seconds.to_string(),
        ]);
        let mut log = logs.create("clusterctl-init.log");
        let printed = program::run(&mut init, Some(&mut log)).await?;
        log.write(printed.as_bytes());
        Ok(kubeconfig)
    }

    /// Through an archive, since `kind load docker-image` knows only Docker.
    async fn load(&self, image: &str, cluster: &str, home: &Path, log: &mut Stream) -> Result {
        let engine = |words: &[&str]| {
            let mut command = self.engine.command();
            command.args(words);
            command
        };
        if !self.has_image(image).await {
            program::run(&mut engine(&["pull", image]), Some(log)).await?;
        }
        let scratch = tempfile::tempdir_in(home)?;
        let archive = scratch.path().join("image.tar");
        program::run(engine(&["save", "-o"]).arg(&archive).arg(image), Some(log)).await?;
        let mut load = self.kind.command();
        load.args(["load", "image-archive", "--name", cluster])
            .arg(&archive);
        program::run(&mut load, Some(log)).await.map(drop)
    }

    pub async fn await_controllers(management: &Management, settings: &Settings) -> Result {
        let look = || {
            management.pods.current()?;
            let pods = management.controllers();
            ensure!(
                pods.iter().any(|pod| namespace_of(pod) == "capz-system"),
                "capz-system has no pod"
            );
            let unready = pods.iter().filter(|pod| !has_condition(pod, "Ready"));
            let unready: Vec<&str> = unready.map(|pod| pod.name()).collect();
            ensure!(unready.is_empty(), "not Ready: {}", unready.join(", "));
            Ok(())
        };
        Waiting::new(
            &settings.timeouts,
            Wait::Controllers,
            "Cluster API's controllers",
        )
        .watching(&management.pods)
        .until_seen(look)
        .await
    }

    /// Deletes the kind cluster, unless it still manages a cluster.
    pub async fn remove(&self, context: &RunContext) {
        let (entry, (name, kubeconfig)) = (context.record.entry(), place(context));
        if entry.kind_cluster.is_none() {
            return;
        }
        let sweep = format!("`kubetrial sweep --run {} --yes`", context.id);
        if !entry.clusters.is_empty() {
            let message = format!(
                "the kind cluster {name} stays with the clusters that it manages; {sweep} deletes it too"
            );
            return context.bus.notice(message);
        }
        let deletion = program::delete_kind_cluster(&self.kind, &name, &kubeconfig).await;
        if let Err(error) =
            deletion.and_then(|()| context.record.write(|entry| entry.kind_cluster = None))
        {
            let message = format!("the kind cluster {name} is left, for {sweep}: {error}");
            context.bus.emit(Event::RunFailed { message });
        }
    }
}

/// The kind cluster's name and kubeconfig. The run's suffix keeps it apart from any of the user's.
fn place(context: &RunContext) -> (String, PathBuf) {
    let stem = context.settings.config.management_cluster_name.as_deref();
    let suffix = context.id.rsplit('-').next().unwrap_or_default();
    let name = format!("{}-{suffix}", stem.unwrap_or("kubetrial"));
    (name, context.record.folder().join("kind.config"))
}
