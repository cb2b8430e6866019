//! `kubetrial run`, which is also every test program.

use std::io::IsTerminal;

use kubetrial_harness::driver::{ClusterArgs, Plan, TestArgs};
use kubetrial_report::Results;
use kubetrial_subscription::PreparedRun;

use super::target::{Kind, TargetArgs};
use super::{Abort, Context, Verdict, artifacts_from_env, say};

const EXAMPLES: &str = "\
Examples:
  kubetrial run                                      every spec on every flavor, in the lab
  kubetrial run --list                               their names, <flavor>::<group>::<spec>
  kubetrial run --exact vmss::lb::external           one test
  kubetrial run --ccm ./cloud-controller-manager     your build of the cloud provider
  kubetrial run --capz ./manager --flavor vmss       your build of CAPZ, with the real Cluster API
  kubetrial run --flavor vmss --spec mine.yaml       your YAML spec
  kubetrial run --target azure --template my.yaml    your template, on your subscription
  kubetrial run --kubeconfig my.kubeconfig           a cluster that exists

Exit status: 0 passed, 101 a test or its cluster failed, 2 bad usage or input.";

/// Provision clusters, run specs on them, collect the evidence, and delete them
#[derive(Clone, clap::Parser)]
#[group(id = "run")]
#[command(help_template = None, after_help = EXAMPLES, mut_args(reword))]
pub(super) struct Args {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub clusters: ClusterArgs,
    #[command(flatten)]
    pub tests: TestArgs,
}

/// libtest's flags come with help that describes libtest, and some are accepted only for its sake.
pub(super) fn reword(arg: clap::Arg) -> clap::Arg {
    let help = match arg.get_id().as_str() {
        "filter" => "Run only the tests whose names contain this",
        "list" => "Print the names of the tests, and start nothing",
        "nocapture" => "Print every step",
        "quiet" => "Print one character a test, as --format terse does",
        "test_threads" => return arg.value_name("N").help("The most tests that run at once"),
        "skip" => "Leave out the tests whose names contain this; repeats",
        "color" => "Whether to colour the output",
        "format" => "How to print the verdicts",
        "include_ignored" | "ignored" | "test" | "bench" | "show_output" | "unstable_flags"
        | "logfile" => return arg.hide(true),
        _ => return arg,
    };
    arg.help(help).long_help(None)
}

impl Args {
    /// Checks all input, and starts nothing.
    pub fn plan(&self, context: &Context) -> Result<Plan, Abort> {
        let settings = self.target.settings(&self.clusters, context)?;
        let mut tests = self.tests.clone();
        tests.specs = kubetrial_scenario::files_in(&tests.specs)?;
        let files = tests.specs.iter();
        let given: Result<Vec<_>, _> = files.map(|file| kubetrial_scenario::read(file)).collect();
        let plan = Plan::new(settings, tests, &context.suite, &given?)?;
        for warning in &plan.warnings {
            say(format!("warning: {warning}"));
        }
        if !plan.selects_any() && !context.under_test_runner {
            return Err(Abort::Usage(
                "no test is selected; `kubetrial run --list` shows their names".into(),
            ));
        }
        Ok(plan)
    }

    /// A shard is a part of a run, and so is each process that nextest starts.
    fn is_whole_run(&self, context: &Context) -> bool {
        self.tests.shard.is_none() && !is_under_nextest(context)
    }

    /// Starts the target and runs `plan` on it. Without `verdicts`, only progress is printed.
    pub async fn execute(
        &self,
        mut plan: Plan,
        context: &Context,
        verdicts: bool,
    ) -> Result<Results, Abort> {
        let stop = context.stop.child();
        let run = async |plan: Plan| {
            let run =
                PreparedRun::open(&plan, context.secrets.clone(), stop.clone(), verdicts).await?;
            plan.run(run.provisioner()).await;
            if verdicts && self.is_whole_run(context) {
                run.provisioner().context.require_a_verdict();
            }
            Ok(run.close().await)
        };
        if plan.tests().next().is_none() {
            return run(plan).await;
        }
        let running = self.target.start(plan.settings_mut(), None, &stop).await?;
        let results = running.supervise(&stop, run(plan)).await;
        if self.clusters.keep && running.is_lab() && results.is_ok() && stop.reason().is_none() {
            if std::io::stdin().is_terminal() {
                say("The lab keeps the clusters until you press Ctrl-C.");
                running.supervise(&stop, stop.requested()).await;
            } else {
                say(
                    "The kept clusters end with this lab. To keep them, start `kubetrial lab up` and run against that.",
                );
            }
        }
        running.stop().await;
        results
    }
}

fn is_under_nextest(context: &Context) -> bool {
    context.under_test_runner && std::env::var_os("NEXTEST").is_some()
}

pub(super) async fn command(mut args: Args, context: &Context) -> Result<Verdict, Abort> {
    let nextest = is_under_nextest(context);
    if nextest
        && let (None, Some(shared), Some(test)) = (
            &args.clusters.artifacts,
            artifacts_from_env(),
            &args.tests.libtest.filter,
        )
    {
        // Each test is a process of its own there.
        args.clusters.artifacts = Some(shared.join(test.replace("::", ".")));
    }
    let plan = args.plan(context)?;
    if args.tests.libtest.list {
        plan.list();
        return Ok(Verdict::Green);
    }
    if !plan.selects_any() {
        // `cargo test FILTER` hands the filter to every test program; that should leave no artifacts.
        plan.report_nothing();
        return Ok(Verdict::Green);
    }
    if nextest
        && args.target.kind(&args.clusters)? == Kind::Azure
        && args.clusters.kubeconfig.is_none()
    {
        return Err(Abort::Usage("nextest would provision a cluster on Azure for every test; use `cargo test` or `kubetrial run`".into()));
    }
    Ok(Verdict::red_if(
        args.execute(plan, context, true).await?.is_red(),
    ))
}
