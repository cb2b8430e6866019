//! `kubetrial sweep`.

use std::path::PathBuf;

use kubetrial_harness::driver::ClusterArgs;
use kubetrial_subscription::{Remains, Sweep};

use super::target::{Kind, TargetArgs};
use super::{Abort, Context, Verdict, print, say};

const EXAMPLES: &str = "\
Examples:
  kubetrial sweep                   list, and change nothing
  kubetrial sweep --yes             delete what dead and expired runs left
  kubetrial sweep --yes --run ID    delete one run's kept clusters";

/// List what dead and expired runs left in the subscription, and delete it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Delete it. Without this, nothing changes
    #[arg(long)]
    yes: bool,

    /// Only this run, even if its clusters are kept and have not expired
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    /// Where to look for the Clusters of runs that have no record on this machine
    #[arg(long, value_name = "FILE")]
    management_kubeconfig: Option<PathBuf>,

    /// A config file, in the format of CAPZ's azure-dev.yaml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) async fn command(args: Args, context: &Context) -> Result<Verdict, Abort> {
    let target = TargetArgs {
        target: Some(Kind::Azure),
        ..TargetArgs::default()
    };
    let clusters = ClusterArgs {
        management_kubeconfig: args.management_kubeconfig.clone(),
        config: args.config.clone(),
        ..ClusterArgs::default()
    };
    let settings = target.settings(&clusters, context)?;
    let sweep = Sweep::new(settings, context.secrets.clone())?;
    tokio::select! {
        verdict = list_and_delete(&sweep, &args, context) => verdict,
        reason = context.stop.requested() => Err(Abort::Failed(format!("{reason}; sweep again to finish"))),
    }
}

async fn list_and_delete(sweep: &Sweep, args: &Args, context: &Context) -> Result<Verdict, Abort> {
    let tell = |line: String| say(context.secrets.redact_str(&line));
    let found = sweep.find(args.run.as_deref(), &tell).await;
    let found = found.map_err(|error| Abort::Failed(error.to_string()))?;
    for remains in &found {
        print(context.secrets.redact_str(&format!("{remains}\n")))?;
    }
    let due: Vec<&Remains> = found.iter().filter(|remains| remains.is_due()).collect();
    match (&args.run, &due[..]) {
        (Some(run), []) if found.is_empty() => Err(Abort::Usage(format!(
            "nothing is left of a run {run}; `kubetrial sweep` lists the runs"
        ))),
        (Some(run), []) if args.yes => Err(Abort::Failed(format!("run {run} was left alone"))),
        (_, []) => print("There is nothing to sweep.\n"),
        _ if !args.yes => print("Nothing was deleted; add --yes for that.\n"),
        _ => {
            let failures = sweep.delete_all(&due, &tell).await;
            for failure in &failures {
                tell(format!("error: {failure}"));
            }
            print(match (failures.len(), due.len()) {
                (0, all) => format!("Swept {all} of {all} runs.\n"),
                (unfinished, all) => format!("Something remains of {unfinished} of {all} runs.\n"),
            })?;
            Ok(Verdict::red_if(!failures.is_empty()))
        }
    }
}
