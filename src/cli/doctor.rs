//! `kubetrial doctor`.

use kubetrial_harness::driver::{ClusterArgs, Plan};

use super::target::{Kind, TargetArgs};
use super::{Abort, Context, Verdict, print};

const EXAMPLES: &str = "\
Examples:
  kubetrial doctor                       for a plain `run --target azure`
  kubetrial doctor --template my.yaml    for your template";

/// Check that the subscription is ready for a run: identities, permissions, VM sizes, quota
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Accepted so that a run's flags can be reused; the lab needs no check
    #[arg(long, value_parser = ["azure"], hide = true)]
    target: Option<String>,
    #[command(flatten)]
    clusters: ClusterArgs,
}

pub(super) async fn command(args: Args, context: &Context) -> Result<Verdict, Abort> {
    let target = TargetArgs {
        target: Some(Kind::Azure),
        ..TargetArgs::default()
    };
    let settings = target.settings(&args.clusters, context)?;
    let plan = Plan::without_tests(settings, &context.suite, true)?;
    let checkup = tokio::select! {
        checkup = plan.doctor(&context.secrets) => checkup?,
        reason = context.stop.requested() => return Err(Abort::Failed(reason)),
    };
    print(context.secrets.redact_str(&checkup.to_string()))?;
    Ok(Verdict::red_if(checkup.is_red()))
}
