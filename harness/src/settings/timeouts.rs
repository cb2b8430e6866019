//! Every wait has a name, under which its timeout can be set.

use std::collections::HashMap;
use std::time::Duration;

use kubetrial_model::yaml::nearest;

use super::Variables;
use crate::error::UsageError;

/// The prefix of the variables that set timeouts: `KUBETRIAL_WAIT_DELETE_CLUSTER`.
const PREFIX: &str = "KUBETRIAL_WAIT_";

/// No wait is longer, which also keeps deadlines from overflowing.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// A named timeout. `docs/settings.md` says what each covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Controllers,
    Cluster,
    ControlPlane,
    WorkerNodes,
    MachinePoolNodes,
    NodesReady,
    Deployment,
    Service,
    DeleteService,
    Job,
    Reachable,
    State,
    ArmOperation,
    DeleteCluster,
    Evidence,
    Api,
    Grace,
    Quiet,
    Poll,
}

/// Names and defaults in seconds, which are the CAPZ suite's where it has the same wait.
/// `controllers` is clusterctl's, since that suite has loaded the images that a run here pulls.
const WAITS: [(Wait, &str, u64); 19] = [
    (Wait::Controllers, "controllers", 300),
    (Wait::Cluster, "cluster", 1200),
    (Wait::ControlPlane, "control-plane", 1200),
    (Wait::WorkerNodes, "worker-nodes", 1500),
    (Wait::MachinePoolNodes, "machine-pool-nodes", 1800),
    (Wait::NodesReady, "nodes-ready", 600),
    (Wait::Deployment, "deployment", 900),
    (Wait::Service, "service", 900),
    (Wait::DeleteService, "delete-service", 1200),
    (Wait::Job, "job", 300),
    (Wait::Reachable, "reachable", 300),
    (Wait::State, "state", 600),
    (Wait::ArmOperation, "arm-operation", 1200),
    (Wait::DeleteCluster, "delete-cluster", 1800),
    (Wait::Evidence, "evidence", 300),
    (Wait::Api, "api", 180),
    (Wait::Grace, "grace", 180),
    (Wait::Quiet, "quiet", 120),
    (Wait::Poll, "poll", 10),
];

impl Wait {
    fn row(self) -> (&'static str, Duration) {
        let (_, name, seconds) = WAITS[self as usize];
        (name, Duration::from_secs(seconds))
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn all() -> impl Iterator<Item = Self> {
        WAITS.iter().map(|(wait, ..)| *wait)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        WAITS.iter().map(|(_, name, _)| *name)
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let name = name.strip_prefix("wait-").unwrap_or(name);
        WAITS
            .iter()
            .find(|(_, known, _)| *known == name)
            .map(|(wait, ..)| *wait)
            .ok_or_else(|| match nearest(name, Self::names()) {
                Some(known) => format!("there is no wait `{name}`; did you mean `{known}`?"),
                None => format!(
                    "there is no wait `{name}`; the waits are {}",
                    Self::names().collect::<Vec<_>>().join(", ")
                ),
            })
    }

    pub fn variable(self) -> String {
        format!("{PREFIX}{}", self.name().replace('-', "_").to_uppercase())
    }
}

/// The timeouts that differ from their defaults.
#[derive(Clone, Debug, Default)]
pub struct Timeouts(HashMap<Wait, Duration>);

impl Timeouts {
    pub fn read(variables: &Variables) -> Result<Self, UsageError> {
        let mut timeouts = Self::default();
        for variable in variables.all().keys() {
            let Some(name) = variable.strip_prefix(PREFIX) else {
                continue;
            };
            let name = name.replace('_', "-").to_lowercase();
            let entry = |value: &str| Ok((Wait::named(&name)?, parse_duration(value)?));
            timeouts.0.extend(variables.parsed(variable, entry)?);
        }
        Ok(timeouts)
    }

    pub fn of(&self, wait: Wait) -> Duration {
        self.0.get(&wait).copied().unwrap_or(wait.row().1)
    }

    #[must_use]
    pub fn with(&self, changes: impl IntoIterator<Item = (Wait, Duration)>) -> Self {
        Self(self.0.clone().into_iter().chain(changes).collect())
    }
}

/// Reads `90s`, `15m` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!(
            "`{text}` is longer than 30 days (minutes are a small `m`)"
        )),
        Err(_) => Err(format!(
            "`{text}` is not a duration; write it with a unit, as in 90s, 15m or 1h30m"
        )),
    }
}

/// A duration as settings spell it, to the tenth of a second.
pub fn spelled(duration: Duration) -> String {
    match duration.as_secs() {
        0..60 => format!("{}s", (duration.as_secs_f64() * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds))
            .to_string()
            .replace(' ', ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_enum() {
        assert!(
            WAITS
                .iter()
                .enumerate()
                .all(|(index, (wait, ..))| *wait as usize == index)
        );
    }

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse_duration("1.5h"), Ok(Duration::from_secs(5400)));
        assert!(parse_duration("15").unwrap_err().contains("unit"));
        assert!(parse_duration("15M").unwrap_err().contains("small `m`"));
    }
}
