//! Which actions, and which actions in a row, have been tried.

use std::collections::BTreeMap;

use serde::Serialize;

use kubetrial_scenario::format::{Scaler, Step};

const ACTIONS: [&str; 18] = [
    "create-public",
    "create-internal",
    "change-service",
    "resync",
    "delete-service",
    "create-resource",
    "delete-resource",
    "scale-out",
    "scale-in",
    "autoscale",
    "exclude-node",
    "include-node",
    "delete-node",
    "configure-provider",
    "restart-provider",
    "inject-fault",
    "create-refused",
    "change-type",
];

/// How often each was tried. It is the content of `coverage.json`.
#[derive(Default, Serialize)]
pub(super) struct Coverage {
    pub sequences: u64,
    pub steps: u64,
    actions: BTreeMap<&'static str, u64>,
    /// By the first action, then the one that followed it.
    pairs: BTreeMap<&'static str, BTreeMap<&'static str, u64>>,
}

impl Coverage {
    /// Counts the steps of one sequence that were begun.
    pub fn count(&mut self, steps: &[Step], replicas: u32) {
        self.sequences += 1;
        self.steps += steps.len() as u64;
        let actions = actions(steps, replicas);
        actions
            .iter()
            .for_each(|action| *self.actions.entry(action).or_default() += 1);
        for (first, second) in actions.iter().zip(actions.iter().skip(1)) {
            *self
                .pairs
                .entry(first)
                .or_default()
                .entry(second)
                .or_default() += 1;
        }
    }

    pub fn line(&self, seconds: f64) -> String {
        let untried: Vec<&str> = ACTIONS
            .into_iter()
            .filter(|action| !self.actions.contains_key(action))
            .collect();
        format!(
            "{} sequences, {} steps, {:.1} steps/s; {} of {} actions and {} pairs covered{}",
            self.sequences,
            self.steps,
            self.steps as f64 / seconds.max(0.001),
            self.actions.len(),
            ACTIONS.len(),
            self.pairs.values().map(BTreeMap::len).sum::<usize>(),
            if untried.is_empty() {
                String::new()
            } else {
                format!("; not yet {}", untried.join(", "))
            }
        )
    }
}

/// What `steps` do to a cluster whose first pool has `replicas`.
pub(super) fn actions(steps: &[Step], mut replicas: u32) -> Vec<&'static str> {
    let actions = steps.iter().filter_map(|step| action(step, &mut replicas));
    actions.collect()
}

fn action(step: &Step, replicas: &mut u32) -> Option<&'static str> {
    Some(match step {
        Step::ConfigureProvider(_) => "configure-provider",
        Step::Provider(_) => "restart-provider",
        Step::InjectFault(_) => "inject-fault",
        Step::ChangeType(_) => "change-type",
        Step::CreateService(service) if service.refused == Some(true) => "create-refused",
        Step::CreateService(service) if service.internal == Some(true) => "create-internal",
        Step::CreateService(_) => "create-public",
        Step::ChangeService(_) => "change-service",
        Step::Resync(_) => "resync",
        Step::DeleteService(_) => "delete-service",
        Step::CreateResource(_) => "create-resource",
        Step::DeleteResource(_) => "delete-resource",
        Step::Scale(scale) => {
            let before = *replicas;
            *replicas = scale
                .to
                .unwrap_or(before.saturating_add_signed(scale.by.unwrap_or(0)));
            match scale.via {
                Some(Scaler::Autoscaler) => "autoscale",
                _ if *replicas > before => "scale-out",
                _ => "scale-in",
            }
        }
        Step::ChangeNode(change) if change.labels.values().any(Option::is_some) => "exclude-node",
        Step::ChangeNode(_) => "include-node",
        Step::DeleteNode(_) => "delete-node",
        _ => return None,
    })
}
