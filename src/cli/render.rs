//! `kubetrial render`.

use std::path::PathBuf;

use kubetrial_harness::driver::{ClusterArgs, Secrets, Settings, Target, Variables};
use kubetrial_model::{substitution, template, text, yaml};

use super::{Abort, Verdict, print};

const EXAMPLES: &str = "\
Examples:
  CLUSTER_NAME=demo kubetrial render my.yaml
  kubetrial render my.yaml --config azure-dev.yaml";

/// Print a template with its variables filled in from the environment, as clusterctl does
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The template
    file: PathBuf,

    /// Take variables that the environment lacks from this config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) fn command(args: &Args) -> Result<Verdict, Abort> {
    let settings = Settings::new(
        &ClusterArgs {
            config: args.config.clone(),
            ..ClusterArgs::default()
        },
        Target::default(),
        &Variables::from_env(),
    )?;
    let secrets = Secrets::default();
    settings.variables().disclose_to(&secrets);
    render(args, &settings).map_err(|abort| abort.masked(&secrets))
}

/// The result is for applying, so its secrets are in clear.
fn render(args: &Args, settings: &Settings) -> Result<Verdict, Abort> {
    let (name, source, variables) = (
        args.file.display().to_string(),
        text::read(&args.file)?,
        settings.variables().all(),
    );
    let filled = substitution::substitute(&name, &source, variables)?;
    if let Err(error) = yaml::documents(&name, &filled) {
        // Rendering finds the same mistake, and knows its line in the template.
        return Err(template::render(&name, &source, variables, None)
            .err()
            .unwrap_or(error)
            .into());
    }
    print(filled)
}
