//! Searches for failures that no spec looks for. `docs/explore.md` says how.

mod clusters;
mod coverage;
mod dice;
mod generate;
mod mischief;
mod search;
mod shrink;
mod signature;
mod steer;
#[cfg(test)]
mod tests;
mod world;

use std::sync::Arc;
use std::time::Duration;

use kubetrial_model::yaml;
use serde_json::json;

use kubetrial_harness::cluster::Provider;
use kubetrial_harness::error::UsageError;
use kubetrial_harness::provision::Provisioner;
use kubetrial_harness::run::Plan;
use kubetrial_harness::settings::parse_duration;
use kubetrial_scenario::format::Step;
use search::Search;
use steer::Sequences;
use world::Shape;

/// For provisioning and shrinking.
const TIME_BEYOND_THE_BUDGET: Duration = Duration::from_secs(4 * 3600);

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
                can_be_steered: true,
            };
            let numbered =
                (0..self.sequences.unwrap_or(u64::MAX)).zip(Sequences::new(shape, self.seed));
            numbered.map(|(index, steps)| {
                format!(
                    "---\n{}",
                    spec_text(&format!("explore::sequence_{index}"), &steps)
                )
            })
        })
    }

    /// Gives `plan` what a search needs.
    pub fn adapt(&self, plan: &mut Plan) {
        plan.args.strict = self.strict;
        let timeout = plan.settings.options.timeout;
        plan.args.timeout = Some(timeout.unwrap_or(self.budget + TIME_BEYOND_THE_BUDGET));
    }

    /// Searches each flavor in turn. Each finding becomes a test.
    pub async fn run(&self, plan: &Plan, provisioner: &Arc<Provisioner>) {
        let context = &provisioner.context;
        if provisioner.report_readiness().is_ok() {
            let batches = plan.batches.iter();
            for batch in batches.take_while(|_| context.stop.reason().is_none()) {
                Search::run(plan, batch, self, provisioner).await;
            }
        }
        let artifacts = context.artifacts.root().display();
        context.bus.say(&format!("artifacts: {artifacts}"));
    }
}

fn spec_text(name: &str, steps: &[Step]) -> String {
    let file = json!({"version": 1, "name": name, "check-each-step": true, "steps": steps});
    // JSON is YAML too.
    yaml::to_string(&file).unwrap_or_else(|_| format!("{file:#}\n"))
}
