//! `kubetrial matrix`.

use std::fmt::Write;

use kubetrial_report::{Results, Status};

use super::target::Kind;
use super::{Abort, Context, Verdict, artifacts_from_env, hiding, print, run, say};

const EXAMPLES: &str = "\
Examples:
  kubetrial matrix --kubernetes-version 1.21.2,1.22.4 standalone-vms::lb::second_service
  kubetrial matrix --ccm old/ccm --ccm new/ccm --flavor vmss lb::resync";

/// Run specs across releases in the lab, and show the last red and the first green of each
#[derive(clap::Args)]
#[command(mut_arg("ccm", |arg| arg.help("An out-of-tree provider binary to compare; repeats")))]
#[command(mut_arg("kubernetes_version", |arg| arg.value_name("V,...").help("The in-tree releases to compare, oldest first")))]
#[command(mut_args(hiding(&["target", "kubeconfig", "allow_disruption", "management_kubeconfig", "strict"])))]
#[command(mut_arg("artifacts", |arg| arg.help("Where each run gets a folder [default: $ARTIFACTS, else artifacts/matrix]")))]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    run: run::Args,
}

pub(super) async fn command(
    Args { run: mut base }: Args,
    context: &Context,
) -> Result<Verdict, Abort> {
    // What is known to fail is what the table is for.
    base.tests.strict = true;
    base.target.target = Some(Kind::Lab);
    let versions = base.clusters.kubernetes_version.take().unwrap_or_default();
    let binaries = std::mem::take(&mut base.target.ccm);
    let folder = (base.clusters.artifacts.take())
        .or_else(artifacts_from_env)
        .unwrap_or_else(|| "artifacts/matrix".into());
    let mut columns = Vec::new();
    for version in versions
        .split(',')
        .map(str::trim)
        .filter(|version| !version.is_empty())
    {
        let mut args = base.clone();
        args.clusters.artifacts = Some(folder.join(version));
        args.clusters.kubernetes_version = Some(version.to_owned());
        columns.push((args.plan(context)?, args));
    }
    for binary in binaries {
        let mut args = base.clone();
        args.clusters.artifacts = Some(folder.join(format!("ccm-{}", columns.len() + 1)));
        args.target.ccm = vec![binary];
        columns.push((args.plan(context)?, args));
    }
    let Some((first, _)) = columns.first() else {
        return Err(Abort::Usage(
            "name what to compare, with --kubernetes-version A,B,C or --ccm FILE".into(),
        ));
    };
    if base.tests.libtest.list {
        first.list();
        return Ok(Verdict::Green);
    }

    let (mut runs, mut broken) = (Vec::new(), None);
    for (plan, args) in columns {
        match args.execute(plan, context, false).await {
            Ok(results) => {
                let artifacts = args.clusters.artifacts.unwrap_or_default();
                say(format!("artifacts: {}", artifacts.display()));
                runs.push(results);
            }
            Err(abort) => broken = Some(abort),
        }
        if broken.is_some() || context.stop.reason().is_some() {
            break;
        }
    }
    if !runs.is_empty() {
        print(table(&runs))?;
    }
    // Red cells are the answer that was asked for. Only a cell without a verdict is a failure.
    let blocked = runs.iter().any(|run| run.count(Status::Blocked) > 0);
    broken.map_or(Ok(Verdict::red_if(blocked)), Err)
}

fn table(runs: &[Results]) -> String {
    let titles: Vec<&str> = runs
        .iter()
        .map(|run| {
            run.providers.first().map_or("?", |provider| {
                provider.rsplit(' ').next().unwrap_or(provider)
            })
        })
        .collect();
    let mut rows = vec![[&["test"], &titles[..], &["last red", "first green"]].concat()];
    for name in runs
        .iter()
        .take(1)
        .flat_map(|run| &run.tests)
        .map(|test| test.name.as_str())
    {
        let cell = |run: &Results| match run.test(name).map(|test| test.status) {
            Some(Status::Passed | Status::Flaky) => "green",
            Some(Status::Failed | Status::KnownFailure) => "RED",
            Some(Status::Blocked) => "blocked",
            Some(Status::Skipped) | None => "-",
        };
        let cells: Vec<&str> = runs.iter().map(cell).collect();
        let last_red = cells.iter().rposition(|cell| *cell == "RED");
        let first_green =
            (last_red.map_or(0, |red| red + 1)..cells.len()).find(|index| cells[*index] == "green");
        rows.push(
            [
                &[name],
                &cells[..],
                &[last_red, first_green].map(|index| index.map_or("-", |index| titles[index])),
            ]
            .concat(),
        );
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let mut text = String::new();
    for row in &rows {
        let line: String = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}  ", width(column)))
            .collect();
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}
