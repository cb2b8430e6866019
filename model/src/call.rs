//! One call to ARM, as `arm-calls.jsonl` has it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ArmId;

/// The file in a cluster's folder.
pub const CALLS_FILE: &str = "arm-calls.jsonl";
/// The caller's name for the cloud provider.
pub const PROVIDER: &str = "cloud-provider";
/// The caller's name for kubetrial's own steps and checks.
pub const KUBETRIAL: &str = "kubetrial";

/// A request and its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArmCall {
    /// Of the line's format.
    #[serde(default = "first_version")]
    pub version: u32,
    /// When ARM took it.
    pub time: Timestamp,
    /// `cloud-provider`, `cloud-node-manager`, `capz`, `kubetrial`, or else the caller's id.
    pub caller: String,
    /// In capitals.
    pub method: String,
    /// The path and the query.
    pub url: String,
    /// The HTTP status, or 0 if the caller gave up waiting for it.
    pub status: u16,
    /// The test on whose behalf it was made, where that can be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// The body of a write, unless that is large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Value>,
    /// Why ARM refused it, or why the operation that it began failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<CallError>,
    /// What a write changed in its resource. `None` where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    /// Whether a spec's fault acted on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub injected: bool,
    /// Whether its etag was stale through nothing but the caller's own writes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_stale_etag: bool,
}

/// An error of ARM's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    /// Such as `PreconditionFailed`.
    pub code: String,
    /// With the messages of its details.
    pub message: String,
}

/// One difference between a resource before a write and after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Such as `properties.securityRules[NAME].properties.access`. Empty for the whole resource.
    pub path: String,
    /// `None` if it was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    /// `None` if it was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

fn first_version() -> u32 {
    1
}

impl ArmCall {
    /// A call of which nothing more is known.
    pub fn new(time: Timestamp, caller: &str, method: &str, url: &str, status: u16) -> Self {
        Self {
            version: first_version(),
            time,
            caller: caller.to_owned(),
            method: method.to_owned(),
            url: url.to_owned(),
            status,
            test: None,
            request: None,
            error: None,
            changes: None,
            injected: false,
            own_stale_etag: false,
        }
    }

    /// The URL without its query.
    pub fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    /// The path from the resource's type on, such as `loadBalancers/demo`.
    pub fn target(&self) -> &str {
        let path = self.path();
        let provided = path.to_ascii_lowercase().find("/providers/");
        let below = provided.and_then(|start| path.get(start..)?.splitn(4, '/').nth(3));
        below.unwrap_or(path)
    }

    /// The resource that it names, unless it names a list or an action.
    pub fn resource(&self) -> Option<ArmId> {
        self.path().parse().ok()
    }

    /// Whether it only reads.
    pub fn is_read(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD")
    }

    /// Whether it asks how an operation stands.
    pub fn is_poll(&self) -> bool {
        let collection = self.path().rsplit('/').nth(1).unwrap_or_default();
        collection.to_ascii_lowercase().starts_with("operation")
    }

    /// Its URL, its error and what it changed, in lower case. Of a list of plain values, such as a
    /// shared rule's addresses, only the entries that came or went count.
    pub fn searchable(&self) -> String {
        let mut text = self.url.clone();
        text.extend(self.error.iter().map(|error| error.message.as_str()));
        for change in self.changes.iter().flatten() {
            let [before, after] = [&change.before, &change.after].map(|side| match side {
                Some(Value::Array(items)) => items.as_slice(),
                side => side.as_slice(),
            });
            let moved = before.iter().chain(after);
            let moved = moved.filter(|item| before.contains(item) != after.contains(item));
            text += &change.path;
            text.extend(moved.map(Value::to_string));
        }
        text.to_lowercase()
    }
}

/// One attempt of a test, and the text by which calls can be told to concern it.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The test's name.
    pub test: String,
    /// When the attempt began and ended.
    pub period: std::ops::RangeInclusive<Timestamp>,
    /// In lower case: its namespace, and what stands for its Services.
    pub marks: Vec<String>,
}

/// Gives each call without a test the one that it mentions, or else the only one that was running.
pub fn attribute(calls: &mut [ArmCall], claims: &[Claim]) {
    for call in calls.iter_mut().filter(|call| call.test.is_none()) {
        let running = Vec::from_iter(claims.iter().filter(|it| it.period.contains(&call.time)));
        let text = call.searchable();
        let is_named = |claim: &&&Claim| claim.marks.iter().any(|mark| text.contains(mark));
        let named = Vec::from_iter(running.iter().filter(is_named));
        call.test = match (&named[..], &running[..]) {
            (&[&only], _) | (_, &[only]) => Some(only.test.clone()),
            _ => None,
        };
    }
}
