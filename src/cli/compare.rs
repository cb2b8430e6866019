//! `kubetrial compare`.

use std::path::PathBuf;

use kubetrial_report::Comparison;

use super::{Abort, Verdict, print};

const EXAMPLES: &str = "\
Examples:
  kubetrial compare released mine               what your build does differently
  kubetrial compare --markdown released mine    the same, for a pull request

Exit status: 0 whatever differs, 2 if a folder holds no run.";

/// Show what differs between two runs: verdicts, causes, and calls to ARM
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// One run's artifacts folder
    a: PathBuf,

    /// The other's
    b: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub(super) fn command(args: &Args) -> Result<Verdict, Abort> {
    let comparison = Comparison::of(&args.a, &args.b)?;
    print(if args.json {
        format!("{:#}\n", serde_json::json!(comparison))
    } else if args.markdown {
        comparison.markdown()
    } else {
        comparison.text()
    })
}
