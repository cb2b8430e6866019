//! Every death of a controller's container, so that none goes unreported.

use std::collections::BTreeMap;
use std::sync::Arc;

use kubetrial_model::cause::CRASH_CHECK;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;
use tokio::sync::watch;

use crate::Error;
use crate::kubernetes::{Kind, Kube, Mirror, is_controller};

/// Enough to reach back past a dump of every goroutine.
const LOG_LINES: usize = 3000;
const QUOTED_LINES: usize = 12;

/// How a Go program says that it has a bug.
const PANICS: [&str; 2] = ["panic: ", "fatal error: "];

/// A controller that loses its API server exits on purpose, with one of these among its last words.
const LOST_CONTACT: [&str; 4] = [
    "leaderelection lost",
    "leader election lost",
    "connection refused",
    "i/o timeout",
];

/// The deaths in one cluster, in the order in which they were seen. Clones are the same list.
#[derive(Clone, Default)]
pub struct Crashes(Arc<watch::Sender<Seen>>);

#[derive(Default)]
struct Seen {
    /// By the pod's uid and the container's name.
    counts: BTreeMap<(String, String), i64>,
    crashes: Vec<Crash>,
    /// The containers, as `pod/container`, of which a death is in the report.
    reported: Vec<String>,
    /// How many of `crashes` are older than the run.
    earlier: usize,
}

#[derive(Clone)]
pub struct Crash {
    kube: Kube,
    namespace: String,
    pub pod: String,
    container: String,
    /// The container's `terminated` state.
    end: Value,
}

impl Crashes {
    /// Observes the pods of a workload cluster.
    pub fn of_workload(&self, kube: &Kube, nodes: &Mirror) -> impl Fn(&Value) + use<> {
        let (crashes, kube, nodes) = (self.clone(), kube.clone(), nodes.clone());
        move |pod| {
            let counts = namespace_of(pod) == "kube-system" && is_controller(pod);
            if counts && !is_leaving(pod, |node| nodes.get("", node)) {
                crashes.observe(&kube, pod);
            }
        }
    }

    /// Observes the pods in `namespaces` of a management cluster.
    pub fn of_management(
        &self,
        kube: &Kube,
        namespaces: &'static [&str],
    ) -> impl Fn(&Value) + use<> {
        let (crashes, kube) = (self.clone(), kube.clone());
        move |pod| {
            if namespaces.contains(&namespace_of(pod)) {
                crashes.observe(&kube, pod);
            }
        }
    }

    pub fn observe(&self, kube: &Kube, pod: &Value) {
        let uid = pod.text("/metadata/uid").unwrap_or_default();
        for (container, count, end) in deaths(pod) {
            self.0.send_if_modified(|seen| {
                let key = (uid.to_owned(), container.to_owned());
                let known = seen.counts.entry(key).or_default();
                let is_new = count > *known;
                if is_new {
                    *known = count;
                    seen.crashes.push(Crash {
                        kube: kube.clone(),
                        namespace: namespace_of(pod).to_owned(),
                        pod: pod.name().to_owned(),
                        container: container.to_owned(),
                        end: end.clone(),
                    });
                }
                is_new
            });
        }
    }

    /// The position of the next death.
    pub fn mark(&self) -> usize {
        self.0.borrow().crashes.len()
    }

    /// Resolves with the death at `position`.
    pub async fn at(&self, position: usize) -> Crash {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(crash) = changes.borrow_and_update().crashes.get(position) {
                return crash.clone();
            }
            // It cannot fail, since `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// The deaths so far happened before the run had the cluster.
    pub fn forget_earlier(&self) {
        self.0.send_modify(|seen| seen.earlier = seen.crashes.len());
    }

    pub fn note_as_reported(&self, crash: &Crash) {
        self.0.send_modify(|seen| seen.reported.push(crash.name()));
    }

    /// The deaths of the containers that no report names yet, the latest first.
    pub fn unreported(&self) -> Vec<Crash> {
        let seen = self.0.borrow();
        let crashes = seen.crashes.iter().skip(seen.earlier).rev();
        crashes
            .filter(|crash| !seen.reported.contains(&crash.name()))
            .cloned()
            .collect()
    }
}

impl Crash {
    pub fn name(&self) -> String {
        format!("{}/{}", self.pod, self.container)
    }

    pub fn exit_code(&self) -> Option<i64> {
        self.end.number("/exitCode")
    }

    /// As far as its pod's status tells.
    pub fn error(&self) -> Error {
        self.error_with(self.end.text("/message").unwrap_or_default())
    }

    /// Its error, unless its log shows that its machine or its API server went away under it.
    pub async fn own_fault(&self) -> Option<Error> {
        if self.end.is("/reason", "Unknown") || self.end.is("/reason", "ContainerStatusUnknown") {
            return None;
        }
        let message = self.end.text("/message").unwrap_or_default();
        let log = self.log().await.unwrap_or_else(|| message.to_owned());
        let words = last_words(&log);
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        (has(&PANICS) || !has(&LOST_CONTACT)).then(|| self.error_with(&words))
    }

    fn error_with(&self, words: &str) -> Error {
        let (name, code) = (self.name(), &self.end["exitCode"]);
        let message = format!("the controller {name} crashed with exit code {code}\n{words}");
        Error::new(message.trim_end()).check(CRASH_CHECK)
    }

    /// Until the container is started again, the log of its last life is its current one.
    async fn log(&self) -> Option<String> {
        let pod = Kind::core("Pod").path(&self.namespace, &self.pod);
        let status = self.kube.get(&pod).await.ok()??;
        let mut statuses = status.items("/status/containerStatuses").iter();
        let status = statuses.find(|status| status.name() == self.container)?;
        let previous = status.pointer("/state/terminated").is_none();
        let query = format!(
            "container={}&tailLines={LOG_LINES}&previous={previous}",
            self.container
        );
        let log = self.kube.text(&format!("{pod}/log?{query}")).await.ok();
        log.filter(|log| !log.trim().is_empty())
    }
}

/// Each container that has died: its name, how often, and its last end.
fn deaths(pod: &Value) -> Vec<(&str, i64, &Value)> {
    // Such pods end without having crashed.
    let is_job = pod
        .text("/spec/restartPolicy")
        .is_some_and(|policy| policy != "Always");
    if is_job || pod.text("/metadata/deletionTimestamp").is_some() {
        return Vec::new();
    }
    let statuses = pod.items("/status/containerStatuses").iter();
    statuses
        .filter_map(|status| {
            let end = status.pointer("/state/terminated");
            let end = end.or_else(|| status.pointer("/lastState/terminated"))?;
            let is_down = status.pointer("/state/running").is_none();
            let count = status.number("/restartCount").unwrap_or(0) + i64::from(is_down);
            Some((status.name(), count, end))
        })
        .collect()
}

/// From the panic or the fatal line on, or else the log's end.
fn last_words(log: &str) -> String {
    let lines: Vec<&str> = log.lines().collect();
    let is_panic = |line: &&str| PANICS.iter().any(|panic| line.starts_with(panic));
    let is_fatal = |line: &&str| {
        let date = line.strip_prefix('F').and_then(|rest| rest.get(..4));
        date.is_some_and(|date| date.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let (start, length) = match lines
        .iter()
        .position(is_panic)
        .or(lines.iter().rposition(is_fatal))
    {
        Some(start) => (start, QUOTED_LINES),
        None => (lines.len().saturating_sub(3), 3),
    };
    Vec::from_iter(lines.into_iter().skip(start).take(length)).join("\n")
}

/// When a control-plane machine is removed, its etcd exits as a matter of course, and its API server with it.
fn is_leaving(pod: &Value, node: impl Fn(&str) -> Option<Arc<Value>>) -> bool {
    let needs_member = pod.name().starts_with("etcd-") || pod.name().starts_with("kube-apiserver-");
    let host = pod.text("/spec/nodeName").filter(|_| needs_member);
    host.is_some_and(|host| node(host).is_none_or(|node| node.flag("/spec/unschedulable")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_needs_the_etcd_of_a_drained_machine_may_die() {
        let may_die = |name: &str, cordoned: Option<bool>| {
            let pod = json!({"metadata": {"name": name}, "spec": {"nodeName": "cp"}});
            is_leaving(&pod, |_| {
                cordoned.map(|is| Arc::new(json!({"spec": {"unschedulable": is}})))
            })
        };
        assert!(may_die("etcd-cp", Some(true)) && may_die("kube-apiserver-cp", None));
        assert!(!may_die("etcd-cp", Some(false)));
        assert!(!may_die("cloud-controller-manager-cp", Some(true)));
    }

    #[test]
    fn a_death_counts_once_from_its_exit_to_its_restart() {
        let count = |restarts: i64, state: &str, policy: &str| {
            let last = (restarts > 0 || state == "waiting").then(|| json!({"terminated": {}}));
            let status = json!({"name": "c", "restartCount": restarts, "state": {state: {}}, "lastState": last});
            let pod = json!({"spec": {"restartPolicy": policy}, "status": {"containerStatuses": [status]}});
            deaths(&pod).first().map_or(0, |(_, count, _)| *count)
        };
        let lives = [
            (0, "running"),
            (0, "terminated"),
            (0, "waiting"),
            (1, "running"),
            (1, "terminated"),
        ];
        assert_eq!(
            lives.map(|(restarts, state)| count(restarts, state, "Always")),
            [0, 1, 1, 1, 2]
        );
        assert_eq!(count(0, "terminated", "Never"), 0);
    }

    #[test]
    fn the_last_words_start_at_the_panic_or_the_fatal_line() {
        let (noise, stacks) = (
            "E0101 dial: connection refused\n",
            "goroutine 7 [select]:\n".repeat(50),
        );
        let panicked = last_words(&format!("{noise}panic: nil map\n{stacks}"));
        assert!(panicked.starts_with("panic: nil map") && !panicked.contains("refused"));
        let fatal = last_words(&format!(
            "{noise}F0101 10:00:00 leaderelection lost\n{stacks}"
        ));
        assert!(fatal.starts_with("F0101"));
        assert_eq!(
            last_words(&format!("{noise}a\nb\nFailed\n")),
            "a\nb\nFailed"
        );
    }
}
