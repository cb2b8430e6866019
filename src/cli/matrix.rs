//! `kubetrial matrix`.

use std::fmt::Write;

use kubetrial_model::version;
use kubetrial_report::{Reason, Results, Status, harmless};

use super::{Abort, Context, Verdict, artifacts_from_env, hiding, print, run, say};

const EXAMPLES: &str = "\
Examples:
  kubetrial matrix --kubernetes-version 1.21.2,1.22.4 standalone-vms::lb::second_service
  kubetrial matrix --ccm old/ccm --ccm new/ccm --flavor vmss lb::resync
  kubetrial matrix --ccm v1.34.3 --ccm example.azurecr.io/ccm:dev --flavor vmss";

/// Run specs across releases in the lab, and show why each is red, its last red and its first green
#[derive(clap::Args)]
#[command(mut_arg("ccm", |arg| arg.help("An out-of-tree provider to compare; repeats")))]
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
    // The table shows which releases have a bug, so a known failure counts as red.
    base.tests.strict = true;
    base.target.insist_on_lab("matrix")?;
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
            "name what to compare, with --kubernetes-version A,B,C or --ccm FILE|IMAGE|vX.Y.Z"
                .into(),
        ));
    };
    if base.tests.libtest.list {
        first.list();
        return Ok(Verdict::Green);
    }

    let (mut runs, mut typed, mut broken) = (Vec::new(), Vec::new(), None);
    for (plan, args) in columns {
        match args.execute(plan, context, false).await {
            Ok(results) => {
                let artifacts = args.clusters.artifacts.unwrap_or_default();
                say(format!("artifacts: {}", artifacts.display()));
                runs.push(results);
                let ccm = args.target.ccm.first().map(|ccm| ccm.display().to_string());
                typed.push(ccm.or(args.clusters.kubernetes_version).unwrap_or_default());
            }
            Err(abort) => broken = Some(abort),
        }
        if broken.is_some() || context.stop.reason().is_some() {
            break;
        }
    }
    if !runs.is_empty() {
        print(table(&runs, &titles(&runs, &typed)))?;
    }
    // Red cells are the answer that was asked for. Only a cell without a verdict is a failure.
    let blocked = runs.iter().any(|run| run.count(Status::Blocked) > 0);
    broken.map_or(Ok(Verdict::red_if(blocked)), Err)
}

/// Each run's release, or what was `typed` for it where the release does not tell it from the others.
fn titles<'a>(runs: &'a [Results], typed: &'a [String]) -> Vec<&'a str> {
    let release_of = |run: &'a Results| {
        let last_word = run.providers.first()?.rsplit(' ').next();
        last_word.filter(|word| version::parse(word).is_some())
    };
    let is_unique = |release: &&str| {
        let alike = runs.iter().filter(|run| release_of(run) == Some(release));
        alike.count() == 1
    };
    (runs.iter().zip(typed))
        .map(|(run, typed)| release_of(run).filter(is_unique).unwrap_or(typed))
        .collect()
}

fn table(runs: &[Results], titles: &[&str]) -> String {
    let head = [&["test"], titles, &["last red", "first green"]].concat();
    let mut rows = vec![Vec::from_iter(head.into_iter().map(str::to_owned))];
    let mut causes: Vec<Reason> = Vec::new();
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
        let mut row = vec![name.to_owned()];
        for (run, cell) in runs.iter().zip(cells) {
            row.push(match run.reason(name).filter(|_| cell != "green") {
                Some(cause) => format!("{cell} [{}]", number_of(cause, &mut causes)),
                None => cell.to_owned(),
            });
        }
        let title = |index: Option<usize>| index.map_or("-", |index| titles[index]).to_owned();
        row.extend([last_red, first_green].map(title));
        rows.push(row);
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
    for (cause, number) in causes.iter().zip(1..) {
        let gap = if number == 1 { "\n" } else { "" };
        let _ = writeln!(text, "{gap}[{number}] {cause}");
    }
    harmless(&text)
}

/// The place of `cause` among the `causes` below the table, from 1.
fn number_of(cause: Reason, causes: &mut Vec<Reason>) -> usize {
    let known = causes.iter().position(|known| *known == cause);
    1 + known.unwrap_or_else(|| {
        causes.push(cause);
        causes.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_that_their_releases_do_not_tell_apart_are_named_as_typed() {
        let columns = [
            ("in-tree 1.29.4", "1.29"),
            ("out-of-tree v1.33.1", "old/ccm"),
            ("out-of-tree v1.34.3", "v1.34.3"),
            ("out-of-tree v1.34.3", "a.invalid/ccm:pr7"),
            ("out-of-tree, of an unknown release", "new/ccm"),
        ];
        let runs = columns.map(|(provider, _)| Results {
            providers: [provider.into()].into(),
            ..Results::default()
        });
        assert_eq!(
            titles(&runs, &columns.map(|(_, typed)| typed.into())),
            [
                "1.29.4",
                "v1.33.1",
                "v1.34.3",
                "a.invalid/ccm:pr7",
                "new/ccm"
            ]
        );
    }
}
