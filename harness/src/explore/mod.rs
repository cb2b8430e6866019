//! Searches for failures that no spec looks for. `docs/explore.md` says how.

mod clusters;
mod coverage;
mod dice;
mod generate;
mod search;
mod shrink;
mod signature;
#[cfg(test)]
mod tests;
mod world;

use std::time::Duration;

use kubetrial_model::yaml;
use kubetrial_report::{Event, Results};
use serde_json::json;

use crate::cluster::Provider;
use crate::error::{Kind, UsageError};
use crate::run::{Plan, Session, Stop};
use crate::scenario::format::Step;
use crate::secrets::Secrets;
use crate::settings::parse_duration;
use search::Search;
use world::Shape;

/// What to search, and for how long.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Search")]
pub struct Exploration {
    /// The same seed gives the same sequences
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,

    /// Start no sequence after this much search; shrinking comes on top
    #[arg(long, value_name = "D", default_value = "5m", value_parser = parse_duration)]
    pub budget: Duration,

    /// Stop after this many sequences
    #[arg(long, value_name = "N")]
    pub sequences: Option<u64>,

    /// Treat known failures as findings
    #[arg(long)]
    pub strict: bool,
}

impl Exploration {
    /// Refuses the settings under which a search cannot have fresh clusters.
    pub fn check(&self, plan: &Plan) -> Result<(), UsageError> {
        if plan.settings.clusters.kubeconfig.is_some() {
            return Err(UsageError::new(
                "explore spoils clusters and needs fresh ones, so it cannot use --kubeconfig",
            ));
        }
        if plan.settings.keep {
            return Err(UsageError::new(
                "explore goes through many clusters and cannot keep them; replay a finding with `kubetrial run --spec FILE --keep`",
            ));
        }
        Ok(())
    }

    /// The sequences as YAML documents, as a provider with every feature would get them.
    pub fn preview<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = String> + 'a {
        let topologies = plan
            .batches
            .iter()
            .filter_map(|batch| batch.topology.clone());
        topologies.flat_map(move |topology| {
            let shape = Shape {
                topology,
                provider: Provider::Hidden,
            };
            (0..self.sequences.unwrap_or(u64::MAX)).map(move |index| {
                format!(
                    "---\n{}",
                    spec_text(
                        &format!("explore::sequence_{index}"),
                        &generate::sequence(&shape, self.seed, index)
                    )
                )
            })
        })
    }

    /// Searches each flavor in turn. Each finding becomes a test. An error means that nothing was created.
    pub async fn run(
        &self,
        mut plan: Plan,
        secrets: Secrets,
        stop: Stop,
    ) -> Result<Results, UsageError> {
        plan.args.strict = self.strict;
        // The usual limit is then left for provisioning and shrinking.
        let usual = plan
            .settings
            .variables
            .parsed("KUBETRIAL_TIMEOUT", parse_duration)?;
        plan.args.timeout = Some(usual.unwrap_or(self.budget + Duration::from_secs(4 * 3600)));
        let session = Session::open(&plan, secrets, stop, false).await?;
        match session.connect().await {
            Ok(()) => {
                for batch in plan
                    .batches
                    .iter()
                    .take_while(|_| session.stop.reason().is_none())
                {
                    Search::run(&plan, batch, self, &session).await;
                }
            }
            Err(error) if error.kind() == Kind::Interrupted => {}
            Err(error) => session.bus.emit(Event::RunFailed {
                message: error.to_string(),
            }),
        }
        session.bus.say(&format!(
            "artifacts: {}",
            session.artifacts.root().display()
        ));
        Ok(session.close().await)
    }
}

fn spec_text(name: &str, steps: &[Step]) -> String {
    let file = json!({"version": 1, "name": name, "check-each-step": true, "steps": steps});
    // JSON is YAML too.
    yaml::to_string(&file).unwrap_or_else(|_| format!("{file:#}\n"))
}
