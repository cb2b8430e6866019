//! A cluster's Kubernetes events: written to the artifacts as they come, and searched when a wait is stuck.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kubetrial_diagnosis::{Verdict, classify};
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Kind, Kube, Mirror, Selection};
use crate::artifacts::Stream;

/// The reasons with which the service controller says that a sync has succeeded.
const SUCCESSES: [&str; 3] = [
    "EnsuredLoadBalancer",
    "UpdatedLoadBalancer",
    "DeletedLoadBalancer",
];

/// One time that something happened. Kubernetes folds repeats into one Event; these are unfolded.
#[derive(Clone, Debug)]
pub struct Occurrence {
    /// When the harness learned of it, which no clock skew can distort.
    pub seen: Instant,
    pub time: Timestamp,
    pub warning: bool,
    pub reason: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub count: i64,
    pub message: String,
}

impl Occurrence {
    pub fn of(event: &Value) -> Self {
        let text = |pointer| event.text(pointer).unwrap_or_default().to_owned();
        let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"];
        Self {
            seen: Instant::now(),
            time: times
                .iter()
                .find_map(|pointer| event.text(pointer)?.parse().ok())
                .unwrap_or_else(Timestamp::now),
            warning: event.is("/type", "Warning"),
            reason: text("/reason"),
            kind: text("/involvedObject/kind"),
            namespace: text("/involvedObject/namespace"),
            name: text("/involvedObject/name"),
            count: event
                .number("/series/count")
                .or_else(|| event.number("/count"))
                .unwrap_or(1),
            message: text("/message"),
        }
    }

    pub fn is_success(&self) -> bool {
        SUCCESSES.contains(&self.reason.as_str())
    }

    pub fn begins_sync(&self) -> bool {
        self.reason == "EnsuringLoadBalancer"
    }

    /// When the latest sync among a Service's `occurrences` succeeded. Updates of its Nodes do not count.
    pub fn end_of_latest_sync(occurrences: &[Self]) -> Option<Instant> {
        let began = occurrences.iter().rposition(Self::begins_sync)?;
        let mut later = occurrences.iter().skip(began);
        Some(
            later
                .find(|event| event.reason == "EnsuredLoadBalancer")?
                .seen,
        )
    }

    /// Its line in an `events.log`.
    pub fn line(&self) -> String {
        let Self {
            time,
            reason,
            kind,
            namespace,
            name,
            count,
            ..
        } = self;
        let level = if self.warning { "Warning" } else { "Normal" };
        format!(
            "{time:.0}  {level}  {reason}  {kind}/{namespace}/{name}  x{count}  {}\n",
            self.message.trim_end().replace('\n', "\\n")
        )
    }
}

/// The events of a cluster or a namespace, by the namespace of their objects.
#[derive(Clone)]
pub struct EventLog {
    pub mirror: Mirror,
    occurrences: Arc<Mutex<HashMap<String, Vec<Occurrence>>>>,
}

impl EventLog {
    pub fn start(kube: &Kube, namespace: &str, mut file: Stream) -> Self {
        let occurrences = Arc::<Mutex<HashMap<String, Vec<Occurrence>>>>::default();
        let log = occurrences.clone();
        let mut counts = HashMap::new();
        let mirror = Mirror::observed(
            kube,
            Kind::core("Event"),
            Selection {
                namespace,
                labels: "",
            },
            move |event| {
                let occurrence = Occurrence::of(event);
                let uid = event.text("/metadata/uid").unwrap_or_default().to_owned();
                // A watch that starts over shows every event again.
                if counts.insert(uid, occurrence.count) != Some(occurrence.count) {
                    file.write(occurrence.line().as_bytes());
                    log.lock()
                        .entry(occurrence.namespace.clone())
                        .or_default()
                        .push(occurrence);
                }
            },
        );
        Self {
            mirror,
            occurrences,
        }
    }

    /// What has happened in `namespace` to the objects that `concerns` accepts, oldest first.
    pub fn about(
        &self,
        namespace: &str,
        concerns: impl Fn(&Occurrence) -> bool,
    ) -> Vec<Occurrence> {
        let occurrences = self.occurrences.lock();
        occurrences
            .get(namespace)
            .into_iter()
            .flatten()
            .filter(|occurrence| concerns(occurrence))
            .cloned()
            .collect()
    }
}

impl Occurrence {
    /// The latest repeat of an error that no retry cures, once its repeats since `since` span `grace`.
    pub fn lasting_error(occurrences: &[Self], since: Instant, grace: Duration) -> Option<&Self> {
        let mut first_seen = HashMap::new();
        let mut lasting: Option<&Self> = None;
        for occurrence in occurrences
            .iter()
            .filter(|occurrence| occurrence.seen >= since)
        {
            let object = (&occurrence.kind, &occurrence.name);
            if occurrence.is_success() {
                first_seen.retain(|(failed, _), _| *failed != object);
                lasting = lasting.filter(|error| (&error.kind, &error.name) != object);
            } else if occurrence.warning
                && let Verdict::Persistent { key } = classify(&occurrence.message)
            {
                let first = *first_seen
                    .entry((object, (&occurrence.reason, key)))
                    .or_insert(occurrence.seen);
                if occurrence.seen > first && occurrence.seen - first >= grace {
                    lasting = Some(occurrence);
                }
            }
        }
        lasting
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(history: &[(u64, &str)]) -> Option<String> {
        let start = Instant::now();
        let occurrence = |&(second, message): &(u64, &str)| {
            let (level, reason) = if message.is_empty() {
                ("Normal", SUCCESSES[0])
            } else {
                ("Warning", "SyncLoadBalancerFailed")
            };
            Occurrence {
                seen: start + Duration::from_secs(second),
                ..Occurrence::of(&json!({"type": level, "reason": reason, "message": message}))
            }
        };
        let history: Vec<_> = history.iter().map(occurrence).collect();
        Occurrence::lasting_error(&history, start, Duration::from_secs(10))
            .map(|error| error.message.clone())
    }

    #[test]
    fn only_the_same_lasting_error_through_the_grace_period_ends_a_wait() {
        let stuck = "failed to ensure load balancer: not a vmss instance";
        assert_eq!(
            verdict(&[(0, stuck), (5, stuck), (15, stuck)]).as_deref(),
            Some(stuck)
        );
        assert_eq!(verdict(&[(0, stuck), (5, stuck)]), None);
        assert_eq!(
            verdict(&[
                (0, stuck),
                (15, "failed to ensure load balancer: instance not found")
            ]),
            None
        );
        assert_eq!(verdict(&[(0, stuck), (5, ""), (15, stuck)]), None);
        assert_eq!(verdict(&[(0, stuck), (15, stuck), (16, "")]), None);
    }

    #[test]
    fn an_update_of_the_nodes_does_not_end_a_sync() {
        let has_ended = |reasons: &[&str]| {
            let event =
                |reason| Occurrence::of(&json!({"reason": format!("{reason}LoadBalancer")}));
            Occurrence::end_of_latest_sync(&reasons.iter().map(event).collect::<Vec<_>>()).is_some()
        };
        assert!(has_ended(&["Ensuring", "Updated", "Ensured"]));
        assert!(!has_ended(&["Ensuring", "Updated"]));
        assert!(!has_ended(&["Ensuring", "Ensured", "Ensuring"]));
    }

    #[test]
    fn passing_errors_never_do() {
        for error in [
            r#"Retriable: true, RetryAfter: 5s, HTTPStatusCode: 429, RawError: {"error":{"code":"TooManyRequests"}}"#,
            r#"Retriable: false, RetryAfter: 0s, HTTPStatusCode: 412, RawError: {"error":{"code":"PreconditionFailed"}}"#,
            r#"Code="Canceled" Message="Operation was canceled." Details=[{"code":"CanceledAndSupersededDueToAnotherOperation"}]"#,
            "RESPONSE 503: 503 Service Unavailable",
            "operation type PATCH on Azure resource g/win is not done",
        ] {
            assert_eq!(
                verdict(&[(0, error), (60, error), (600, error)]),
                None,
                "{error}"
            );
        }
    }
}
