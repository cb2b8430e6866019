//! How a run is carried out. Reading them all at its start finds a bad one before anything is created.

use std::time::Duration;

use super::Plan;
use crate::cluster::Management;
use crate::error::UsageError;
use crate::settings::parse_duration;

/// For the clusters that exist at once. It is as long as the CAPZ suite may run.
const TIME_FOR_A_ROUND: Duration = Duration::from_secs(4 * 3600);

/// Each costs several calls to ARM, and after a failure megabytes of logs.
const EVIDENCE_MACHINES: u32 = 20;

pub(crate) struct Options {
    pub timeout: Duration,
    pub retries: u32,
    /// The most tests at once.
    pub threads: Option<usize>,
    /// How many machines of a cluster evidence is collected from.
    pub evidence_machines: usize,
}

impl Options {
    pub fn of(plan: &Plan) -> Result<Self, UsageError> {
        let (args, settings) = (&plan.args, &plan.settings);
        let variables = &settings.variables;
        // These are used only once a cluster runs.
        Management::required_images(settings)?;
        variables.parsed("KUBETRIAL_HTTP_PROXY", |proxy| {
            reqwest::Proxy::all(proxy).map_err(|_| "write it as http://HOST:PORT".to_owned())
        })?;
        let timeout = variables.parsed("KUBETRIAL_TIMEOUT", parse_duration)?;
        let retries = variables.count("KUBETRIAL_RETRIES")?;
        let nodes = variables.count("GINKGO_NODES")?;
        let evidence_machines = variables.count("KUBETRIAL_EVIDENCE_MACHINES")?;
        Ok(Self {
            timeout: (args.timeout.or(timeout))
                .unwrap_or_else(|| default_timeout(plan.batches.len(), settings.max_clusters)),
            retries: args.retries.or(retries).unwrap_or(0),
            threads: (args.libtest.test_threads).or(nodes.map(|nodes| nodes.max(1) as usize)),
            evidence_machines: evidence_machines.unwrap_or(EVIDENCE_MACHINES) as usize,
        })
    }
}

fn default_timeout(flavors: usize, at_once: usize) -> Duration {
    TIME_FOR_A_ROUND * flavors.div_ceil(at_once).max(1) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flavors_that_take_turns_have_time_for_each_turn() {
        let hours = [(0, 2), (2, 2), (5, 2), (5, 8)]
            .map(|(flavors, at_once)| default_timeout(flavors, at_once).as_secs() / 3600);
        assert_eq!(hours, [4, 4, 12, 4]);
    }
}
