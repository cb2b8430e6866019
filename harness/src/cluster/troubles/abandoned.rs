//! The objects that CAPZ has given up on. For a scale set whose spec it refuses, such as one in a
//! zone that lacks the VM size, it sets no condition and records no Event: only its log tells.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use regex::Regex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

static GIVING_UP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"cannot be recovered occurred: (.*?)\. Object will not be requeued".* controllerKind="(\w+)".* namespace="([^"]+)".* name="([^"]+)""#;
    Regex::new(pattern).expect("the pattern is a constant")
});

#[derive(Clone)]
pub(super) struct Abandonment {
    pub seen: Instant,
    logged: Timestamp,
    pub message: String,
}

/// By kind, namespace and name.
type Latest = HashMap<[String; 3], Abandonment>;

#[derive(Clone, Default)]
pub struct Abandoned(watch::Sender<Latest>);

impl Abandoned {
    /// Takes a line of a controller's log.
    pub fn read(&self, logged: Timestamp, line: &str) {
        let Some((_, [why, kind, namespace, name])) =
            GIVING_UP.captures(line).map(|found| found.extract())
        else {
            return;
        };
        let abandonment = Abandonment {
            seen: Instant::now(),
            logged,
            message: format!("{kind} {name} has an error that cannot be recovered: {why}"),
        };
        let key = [kind, namespace, name].map(str::to_owned);
        self.0
            .send_modify(|latest| drop(latest.insert(key, abandonment)));
    }

    /// A log reaches back before the run, to earlier objects of the same name.
    pub(super) fn of(&self, object: &Value) -> Option<Abandonment> {
        let key = [object.text("/kind")?, namespace_of(object), object.name()].map(str::to_owned);
        let created: Timestamp = object.text("/metadata/creationTimestamp")?.parse().ok()?;
        self.0
            .borrow()
            .get(&key)
            .filter(|found| found.logged >= created)
            .cloned()
    }

    pub(super) fn changes(&self) -> watch::Receiver<Latest> {
        self.0.subscribe()
    }
}
