//! `kubetrial baseline`.

use std::path::PathBuf;

use kubetrial_model::yaml;
use kubetrial_report::{Baseline, Results, harmless};

use super::{Abort, Verdict, artifacts_from_env, print, say};

const EXAMPLES: &str = "\
Examples:
  kubetrial baseline > accepted.yaml                     the last run's failures
  KUBETRIAL_KNOWN_FAILURES=accepted.yaml kubetrial run   red only on others

Exit status: 0, or 2 if the folder holds no run.";

/// Print a run's failures as a file of known failures, so that later runs are red only on new ones
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The run's artifacts folder [default: $ARTIFACTS, else artifacts/latest]
    dir: Option<PathBuf>,
}

pub(super) fn command(args: Args) -> Result<Verdict, Abort> {
    let dir = args.dir.or_else(artifacts_from_env);
    let baseline = Baseline::of(&Results::load(&dir.unwrap_or("artifacts/latest".into()))?);
    for failure in &baseline.left_out {
        say(harmless(&format!(
            "warning: this cannot be accepted, and stays red: {failure}"
        )));
    }
    print(yaml::to_string(&baseline.file).map_err(|error| Abort::Failed(error.to_string()))?)
}
