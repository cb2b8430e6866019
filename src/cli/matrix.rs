//! `kubetrial matrix`.

use std::fmt::Write;
use std::path::PathBuf;

use kubetrial_report::{Results, Status};

use super::{Abort, Context, Verdict, print, run, say};

/// Run specs across releases in the lab, and show the last red and the first green of each
#[derive(clap::Args)]
#[command(mut_arg("ccm", |arg| arg.help("An out-of-tree provider binary to compare; repeats")))]
#[command(mut_arg("kubernetes_version", |arg| arg.value_name("V,...").help("The in-tree releases to compare, oldest first")))]
#[command(
    after_help = "Example:\n  kubetrial matrix --flavor standalone-vms --kubernetes-version 1.21.2,1.22.4,1.29.4 second_service"
)]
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
    base.target.target = Some(super::target::Kind::Lab);
    let (versions, binaries) = (
        base.clusters.kubernetes_version.take().unwrap_or_default(),
        std::mem::take(&mut base.target.ccm),
    );
    let folder = base
        .clusters
        .artifacts
        .clone()
        .or_else(|| std::env::var_os("ARTIFACTS").map(PathBuf::from))
        .unwrap_or_else(|| "artifacts/matrix".into());
    let in_tree = versions
        .split(',')
        .map(str::trim)
        .filter(|version| !version.is_empty())
        .map(|version| (Some(version.to_owned()), None));
    let mut columns = Vec::new();
    for (index, (version, binary)) in in_tree
        .chain(binaries.into_iter().map(|binary| (None, Some(binary))))
        .enumerate()
    {
        let mut args = base.clone();
        args.clusters.artifacts = Some(
            folder.join(
                version
                    .clone()
                    .unwrap_or_else(|| format!("ccm-{}", index + 1)),
            ),
        );
        (args.clusters.kubernetes_version, args.target.ccm) = (version, Vec::from_iter(binary));
        columns.push((args.plan(context)?, args));
    }
    if columns.is_empty() {
        return Err(Abort::Usage(
            "name what to compare, with --kubernetes-version A,B,C or --ccm FILE".into(),
        ));
    }
    let (mut runs, mut broken) = (Vec::new(), None);
    for (plan, args) in columns {
        match args.execute(plan, context, false).await {
            Ok(results) => {
                say(format!(
                    "artifacts: {}",
                    args.clusters.artifacts.unwrap_or_default().display()
                ));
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
    broken.map_or_else(
        || {
            Ok(Verdict::red_if(
                runs.iter().any(|run| run.count(Status::Blocked) > 0),
            ))
        },
        Err,
    )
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
