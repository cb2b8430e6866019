//! `kubetrial report`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use kubetrial_report::{HTML_FILE, Results, rebuild_reports};

use super::{Abort, Verdict, artifacts_from_env, print, say, variable};

const EXAMPLES: &str = "\
Examples:
  kubetrial report               the last run
  kubetrial report _artifacts    a folder from a CI job";

/// Rebuild a run's reports, also if it was killed, and open the HTML report
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The run's artifacts folder [default: $ARTIFACTS, else artifacts/latest]
    dir: Option<PathBuf>,

    /// Only print the report's path
    #[arg(long)]
    no_open: bool,
}

pub(super) fn command(args: &Args) -> Result<Verdict, Abort> {
    let dir = args
        .dir
        .clone()
        .or_else(artifacts_from_env)
        .unwrap_or_else(|| "artifacts/latest".into());
    rebuild_reports(&dir, &Results::load(&dir)?).map_err(|cause| {
        Abort::Usage(format!(
            "cannot write the reports to {}: {cause}; copy the folder to where you may write",
            dir.display()
        ))
    })?;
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
