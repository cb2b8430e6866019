//! `kubetrial explore`.

use std::io::Write;

use kubetrial_explore::Exploration;
use kubetrial_harness::driver::{ClusterArgs, Plan};
use kubetrial_report::Status;
use kubetrial_subscription::PreparedRun;

use super::target::TargetArgs;
use super::{Abort, Context, Verdict, hiding, print};

const EXAMPLES: &str = "\
Examples:
  kubetrial explore --flavor vmss --ccm ./ccm --budget 15m    search your build of the provider
  kubetrial explore --flavor vmss --sequences 3 --dry-run     see what it would try";

/// Search for provider bugs with random sequences of valid actions, and shrink each to a YAML spec
#[derive(clap::Args)]
#[group(id = "explore")]
#[command(after_help = EXAMPLES, mut_args(hiding(&["kubeconfig", "allow_disruption", "keep"])))]
pub(super) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    clusters: ClusterArgs,
    #[command(flatten)]
    search: Exploration,

    /// Print the sequences as YAML specs, and start nothing
    #[arg(long, requires = "sequences")]
    dry_run: bool,
}

pub(super) async fn command(args: Args, context: &Context) -> Result<Verdict, Abort> {
    let settings = args.target.settings(&args.clusters, context)?;
    let mut plan = Plan::without_tests(settings, &context.suite, true)?;
    args.search.check(&plan)?;
    if args.dry_run {
        // A reader that stops early, as `head` does, ends the list.
        let specs = args
            .search
            .preview(&plan)
            .take_while(|_| context.stop.reason().is_none());
        return match specs
            .into_iter()
            .try_for_each(|spec| std::io::stdout().write_all(spec.as_bytes()))
        {
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Abort::Failed(format!("cannot write the output: {cause}")))
            }
            _ => Ok(Verdict::Green),
        };
    }
    let stop = context.stop.child();
    let running = args.target.start(plan.settings_mut(), None, &stop).await?;
    args.search.adapt(&mut plan);
    let search = async {
        let run = PreparedRun::open(&plan, context.secrets.clone(), stop.clone(), false).await?;
        args.search.run(&plan, run.provisioner()).await;
        Ok::<_, Abort>(run.close().await)
    };
    let results = running.supervise(&stop, search).await;
    running.stop().await;
    let results = results?;
    let findings = results
        .tests
        .iter()
        .map(|test| format!("{} {}\n  replay: {}\n", test.status, test.name, test.rerun));
    print(format!(
        "{}new findings: {}; not seen again: {}; target: {}; provider: {}\n",
        findings.collect::<String>(),
        results.count(Status::Failed),
        results.count(Status::Flaky),
        results.target,
        results.providers.join(", ")
    ))?;
    Ok(Verdict::red_if(results.is_red()))
}
