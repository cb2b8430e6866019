//! `kubetrial doctor`.

use kubetrial_harness::driver::{ClusterArgs, TestArgs};

use super::target::{Kind, TargetArgs};
use super::{Abort, Context, Verdict, print, run};

const EXAMPLES: &str = "\
Examples:
  kubetrial doctor                       for a plain `run --target azure`
  kubetrial doctor --template my.yaml    for your template";

/// Check all that a run on Azure with these flags needs: identities, quota, templates, programs
#[derive(clap::Args)]
#[command(help_template = None, after_help = EXAMPLES, mut_args(run::reword))]
pub(super) struct Args {
    /// Accepted so that a run's flags can be reused; the lab needs no check
    #[arg(long, value_parser = ["azure"], hide = true)]
    target: Option<String>,
    #[command(flatten)]
    clusters: ClusterArgs,
    #[command(flatten)]
    tests: TestArgs,
}

pub(super) async fn command(args: Args, context: &Context) -> Result<Verdict, Abort> {
    let target = TargetArgs {
        target: Some(Kind::Azure),
        ..TargetArgs::default()
    };
    let run = run::Args {
        target,
        clusters: args.clusters,
        tests: args.tests,
    };
    let plan = run.plan(context)?;
    let checkup = tokio::select! {
        checkup = kubetrial_subscription::doctor(plan, &context.secrets) => checkup?,
        reason = context.stop.requested() => return Err(Abort::Failed(reason)),
    };
    print(context.secrets.redact_str(&checkup.to_string()))?;
    Ok(Verdict::red_if(checkup.is_red()))
}
