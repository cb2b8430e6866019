//! `kubetrial lab up`.

use std::io::Write;
use std::path::{Path, PathBuf};

use kubetrial_harness::driver::{ClusterArgs, Plan, Variables};
use kubetrial_subscription::PreparedRun;

use super::target::{Running, TargetArgs};
use super::{Abort, Context, Verdict, hiding, provider_suite, say};

const ENV: &str = "env";
const SUITE_ENV: &str = "provider-suite.env";
const PROVIDER_SCRIPT: &str = "provider.sh";

const EXAMPLES: &str = "\
Examples:
  kubetrial lab up --dir lab --flavor vmss    until Ctrl-C
  . lab/env && kubectl get nodes              in another shell, once the lab is ready";

/// Start a lab and keep it running until Ctrl-C. It has no workload cluster unless one is named.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_args(hiding(&["target", "kubeconfig", "allow_disruption", "management_kubeconfig", "keep"])))]
#[command(mut_arg("artifacts", |arg| arg.help("Where artifacts go [default: artifacts, in the lab's DIR]")))]
pub(super) struct Args {
    /// Where the lab writes its files. Once it is ready, DIR/env holds the shell exports that point at it,
    /// and DIR/provider-suite.env those for cloud-provider-azure's own e2e suite.
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Do not start --ccm. Run it yourself, as in a debugger, with DIR/provider.sh
    #[arg(long, requires = "ccm")]
    by_hand: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    clusters: ClusterArgs,
}

pub(super) async fn command(
    Args {
        dir,
        by_hand,
        mut target,
        mut clusters,
    }: Args,
    context: &Context,
) -> Result<Verdict, Abort> {
    target.insist_on_lab("lab up")?;
    if by_hand && clusters.flavors.len() + clusters.templates.len() != 1 {
        return Err(Abort::Usage(
            "--by-hand needs exactly one --flavor or --template".into(),
        ));
    }
    let unwritable =
        |cause: std::io::Error| Abort::Usage(format!("cannot write to {}: {cause}", dir.display()));
    let folder = std::fs::create_dir_all(&dir)
        .and_then(|()| std::path::absolute(&dir))
        .map_err(unwritable)?;
    let claim = std::fs::File::create(folder.join(".lock")).map_err(unwritable)?;
    if let Err(std::fs::TryLockError::WouldBlock) = claim.try_lock() {
        return Err(Abort::Usage(format!(
            "a lab is running in {} already",
            dir.display()
        )));
    }
    // Scripts wait for these files, and must not find a dead lab's.
    let remove_exports = || {
        for name in [ENV, SUITE_ENV, PROVIDER_SCRIPT] {
            let _ = std::fs::remove_file(folder.join(name));
        }
    };
    remove_exports();

    target.ccm_script = by_hand.then(|| folder.join(PROVIDER_SCRIPT));
    // Otherwise `sweep` would take its clusters for those of a dead run.
    clusters.keep = true;
    clusters
        .artifacts
        .get_or_insert_with(|| folder.join("artifacts"));
    let mut plan =
        Plan::without_tests(target.settings(&clusters, context)?, &context.suite, false)?;
    let running = target
        .start(plan.settings_mut(), Some(&folder), &context.stop)
        .await?;
    let outcome = running
        .supervise(
            &context.stop,
            serve(plan, &running, &target, &folder, context),
        )
        .await;
    remove_exports();
    running.stop().await;
    outcome
}

async fn serve(
    mut plan: Plan,
    running: &Running,
    target: &TargetArgs,
    folder: &Path,
    context: &Context,
) -> Result<Verdict, Abort> {
    let mut exports = running.exports();
    let variables = plan.settings_mut().variables();
    let cluster_name = variables.get("CLUSTER_NAME").map(str::to_owned);
    let mut clusters = Some(Vec::new());
    if plan.provisions() {
        let (secrets, stop) = (context.secrets.clone(), context.stop.clone());
        let run = PreparedRun::open(&plan, secrets, stop, false).await?;
        let provisioned = plan.provision(run.provisioner()).await;
        run.close().await;
        clusters = provisioned?;
    }
    let Some(clusters) = clusters else {
        return Ok(Verdict::Red);
    };
    let banner = banner(folder, target, !clusters.is_empty());
    let mut files: Vec<(PathBuf, String)> = (clusters.into_iter())
        .map(|(flavor, kubeconfig)| (folder.join(format!("{flavor}.kubeconfig")), kubeconfig))
        .collect();
    let management = exports
        .get("KUBETRIAL_MANAGEMENT_KUBECONFIG")
        .unwrap_or_default()
        .to_owned();
    exports.set(
        "KUBECONFIG",
        files
            .first()
            .map_or(management, |(path, _)| path.display().to_string()),
    );
    files.extend(azure_cli(&mut exports, folder));
    let suite = provider_suite::environment(&exports, cluster_name.as_deref());
    files.push((folder.join(SUITE_ENV), shell_script(&suite)));
    // It comes last, because it tells that the lab is ready.
    files.push((folder.join(ENV), shell_script(&exports)));
    for (path, content) in &files {
        write_privately(path, content)
            .map_err(|cause| Abort::Failed(format!("cannot write {}: {cause}", path.display())))?;
    }
    say(banner);
    let reason = context.stop.requested().await;
    if context.stop.target_is_lost() {
        Err(Abort::Failed(reason))
    } else {
        Ok(Verdict::Green)
    }
}

fn banner(folder: &Path, target: &TargetArgs, has_cluster: bool) -> String {
    let file = |name| shell_words::quote(&folder.join(name).to_string_lossy()).into_owned();
    let mut text = format!(
        "The lab is ready; Ctrl-C ends it. In another shell:\n  . {}",
        file(ENV)
    );
    let mut add = |what: &str, command: &str| text += &format!("\n{what}:\n  {command}");
    if !has_cluster {
        add(
            "Run specs on new clusters in it",
            "kubetrial run --target azure",
        );
    } else {
        match &target.ccm_script {
            Some(script) => add(
                "Run the provider. For an IDE, copy the variables and flags from this script",
                &format!(
                    "{}\n\n{}",
                    file(PROVIDER_SCRIPT),
                    std::fs::read_to_string(script).unwrap_or_default()
                ),
            ),
            None if target.ccm.iter().any(|ccm| ccm.is_file()) => add(
                "After you rebuild the provider's file, swap it in",
                "kubectl -n kube-system delete pod -l component=cloud-controller-manager",
            ),
            None => {}
        }
        add(
            "Run specs on the cluster",
            r#"kubetrial run --kubeconfig "$KUBECONFIG" lb::external"#,
        );
        add(
            "Call a public Service",
            r#"curl --proxy "$KUBETRIAL_HTTP_PROXY" http://ADDRESS/"#,
        );
    }
    add("Read its Azure", "kubetrial lab get loadBalancers");
    text
}

fn shell_script(exports: &Variables) -> String {
    let line = |(name, value): (&String, &String)| match value.as_str() {
        "" => format!("unset {name}\n"),
        value => format!("export {name}={}\n", shell_words::quote(value)),
    };
    exports.all().iter().map(line).collect()
}

/// Gives `az` a configuration of its own, in which the lab is the only cloud that it knows to use.
fn azure_cli(exports: &mut Variables, folder: &Path) -> [(PathBuf, String); 2] {
    let home = folder.join("az");
    let endpoint = exports
        .get("AZURE_RESOURCE_MANAGER_ENDPOINT")
        .unwrap_or_default()
        .trim_end_matches('/')
        .to_owned();
    exports.set("AZURE_CONFIG_DIR", home.display());
    exports.set(
        "REQUESTS_CA_BUNDLE",
        exports
            .get("KUBETRIAL_CA_FILE")
            .unwrap_or_default()
            .to_owned(),
    );
    let cloud = format!(
        "[kubetrial]\nendpoint_resource_manager = {endpoint}/\nendpoint_management = {endpoint}/\nendpoint_active_directory = {endpoint}/adfs\nendpoint_active_directory_resource_id = {endpoint}/\n"
    );
    let config = "[cloud]\nname = kubetrial\n[core]\ncollect_telemetry = no\ninstance_discovery = false\n[auto-upgrade]\nenable = no\n[extension]\nuse_dynamic_install = no\n";
    [
        (home.join("clouds.config"), cloud),
        (home.join("config"), config.to_owned()),
    ]
}

/// The file appears whole, and only its owner can read it.
fn write_privately(path: &Path, content: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content.as_bytes())?;
    draft
        .persist(path)
        .map(drop)
        .map_err(|failure| failure.error)
}
