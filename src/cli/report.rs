//! `kubetrial report`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kubetrial_report::{HTML_FILE, Results, merge, rebuild_reports};

use super::{Abort, Verdict, artifacts_from_env, print, say, variable};

const EXAMPLES: &str = "\
Examples:
  kubetrial report                    the last run
  kubetrial report _artifacts         a folder from a CI job
  kubetrial report shard-1 shard-2    one report of a run's shards
  kubetrial report nightly/*          how often each test fails, and why";

/// Rebuild a run's reports, also if it was killed, or merge several runs; and open the HTML report
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The runs' artifacts folders [default: $ARTIFACTS, else artifacts/latest]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,

    /// Where several runs are merged [default: $ARTIFACTS/merged, else artifacts/merged]
    #[arg(long, value_name = "DIR", requires = "dirs")]
    out: Option<PathBuf>,

    /// Do not open the report
    #[arg(long)]
    no_open: bool,
}

pub(super) fn command(args: &Args) -> Result<Verdict, Abort> {
    let dir = match (&args.dirs[..], &args.out) {
        ([], _) => rebuilt(artifacts_from_env().unwrap_or_else(|| "artifacts/latest".into()))?,
        ([dir], None) => rebuilt(dir.clone())?,
        (dirs, out) => merged(dirs, out.clone())?,
    };
    let page = dir.join(HTML_FILE);
    let verdict = print(format!("{}\n", page.display()));
    if !args.no_open
        && std::io::stdout().is_terminal()
        && let Some(opener) = opener()
        && let Err(cause) = open(opener, &page)
    {
        say(format!(
            "note: cannot start {opener}: {cause}; open the file in a browser"
        ));
    }
    verdict
}

fn rebuilt(dir: PathBuf) -> Result<PathBuf, Abort> {
    rebuild_reports(&dir, &Results::load(&dir)?).map_err(|cause| {
        Abort::Usage(format!(
            "cannot write the reports to {}: {cause}; copy the folder to where you may write",
            dir.display()
        ))
    })?;
    Ok(dir)
}

fn merged(dirs: &[PathBuf], out: Option<PathBuf>) -> Result<PathBuf, Abort> {
    let artifacts = artifacts_from_env().unwrap_or_else(|| "artifacts".into());
    let out = out.unwrap_or_else(|| artifacts.join("merged"));
    // `artifacts/*` also names a README, and the last merge.
    let is_last_merge = |dir: &Path| {
        let is_out = dir.canonicalize().ok() == out.canonicalize().ok();
        is_out && Results::load(dir).is_ok_and(|results| !results.merged_from.is_empty())
    };
    let (others, runs): (Vec<_>, Vec<_>) =
        (dirs.iter().cloned()).partition(|dir| dir.is_file() || is_last_merge(dir));
    for other in others {
        say(format!(
            "note: {} is not a run's folder, and is left out",
            other.display()
        ));
    }
    if runs.is_empty() {
        return Err(Abort::Usage("name the artifacts folders of runs".into()));
    }
    print(merge(&runs, &out)?.failure_rates())?;
    Ok(out)
}

/// The program that opens a file on the user's display, if there is a display.
fn opener() -> Option<&'static str> {
    if cfg!(target_os = "macos") {
        variable("SSH_CONNECTION").is_none().then_some("open")
    } else {
        variable("DISPLAY")
            .or_else(|| variable("WAYLAND_DISPLAY"))
            .map(|_| "xdg-open")
    }
}

/// The opener may last as long as the browser, so nothing waits for it.
fn open(opener: &str, page: &Path) -> std::io::Result<()> {
    let mut command = Command::new(opener);
    command
        .arg(std::path::absolute(page)?)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().map(drop)
}
