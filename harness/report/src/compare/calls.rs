//! Counts a run's calls to ARM by test and kind.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use kubetrial_model::call::{ArmCall, CALLS_FILE, KUBETRIAL};
use kubetrial_model::text::InputError;
use serde::Serialize;

use crate::Results;
use crate::calls::{each_call, target};

/// Timing alone changes a count, so it differs only if one is this many times the other,
const FACTOR: u64 = 3;
/// and greater by this much.
const MARGIN: u64 = 10;

/// The types that a load balancer's tests meet, in plain words.
const NOUNS: [(&str, &str); 12] = [
    ("loadbalancers", "load balancer"),
    ("loadbalancers/backendaddresspools", "backend pool"),
    ("networkinterfaces", "NIC"),
    ("networksecuritygroups", "security group"),
    ("networksecuritygroups/securityrules", "security rule"),
    ("privatelinkservices", "private link service"),
    ("publicipaddresses", "public IP"),
    ("routetables", "route table"),
    ("virtualmachines", "VM"),
    ("virtualmachinescalesets", "scale set"),
    ("virtualmachinescalesets/virtualmachines", "scale-set VM"),
    ("virtualnetworks/subnets", "subnet"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Kind {
    caller: String,
    action: Action,
    /// Its type, in lower case: `loadbalancers/backendaddresspools`.
    resource: String,
    /// The code with which it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    /// A write that left its resource as it was.
    Rewrite,
    Write,
    Delete,
    Read,
}

/// How often each run made one kind of call.
#[derive(Clone, Debug, Serialize)]
pub(super) struct CallCount {
    #[serde(flatten)]
    pub kind: Kind,
    pub a: u64,
    pub b: u64,
}

/// The calls of one run. kubetrial's own are left out, since it is not under test.
#[derive(Default)]
pub(super) struct Tally {
    counts: BTreeMap<String, BTreeMap<Kind, u64>>,
    is_recorded: bool,
    /// Whether it has reads and changes, which the activity log lacks.
    is_detailed: bool,
    is_cut: bool,
}

impl Tally {
    pub fn read(dir: &Path, results: &Results) -> Result<Self, InputError> {
        let mut tally = Self::default();
        for cluster in &results.clusters {
            let path = dir.join("clusters").join(&cluster.name).join(CALLS_FILE);
            if !path.exists() {
                continue;
            }
            tally.is_recorded = true;
            tally.is_cut |= path.with_extension("omitted.txt").exists();
            each_call(&path, |_, call| {
                tally.is_detailed |= call.is_read() || call.changes.is_some();
                if call.caller != KUBETRIAL && !call.is_poll() {
                    let test = call.test.clone();
                    let test = test.unwrap_or_else(|| super::name_of_clusters(&cluster.flavor));
                    let kinds = tally.counts.entry(test).or_default();
                    *kinds.entry(Kind::of(&call)).or_default() += 1;
                }
            })?;
        }
        Ok(tally)
    }

    /// What keeps its calls from being compared in full.
    pub fn limit(&self) -> Option<&'static str> {
        match (self.is_recorded, self.is_detailed) {
            (false, _) => Some("has no arm-calls.jsonl, so no calls were compared"),
            (true, false) => Some("has only the activity log, so only writes were compared"),
            _ if self.is_cut => Some("left out calls for size, so its counts are too low"),
            (true, true) => None,
        }
    }
}

/// By test, the calls of two runs.
pub(super) struct Calls<'a>(BTreeMap<&'a str, Vec<CallCount>>);

impl<'a> Calls<'a> {
    pub fn of(tallies: &[Tally; 2], tests: impl Iterator<Item = &'a str>) -> Self {
        Self(
            tests
                .map(|test| (test, side_by_side(tallies, test)))
                .collect(),
        )
    }

    /// Those of the tests whose names begin with `prefix`.
    pub fn total(&self, prefix: &str) -> Vec<CallCount> {
        let tests = self.0.iter().filter(|(test, _)| test.starts_with(prefix));
        summed(tests.flat_map(|(_, counts)| counts).cloned().collect())
    }

    /// Among tests that run side by side, timing decides which one creates or deletes what they
    /// share. So unless `test` ran alone, a kind must also differ over its whole flavor.
    pub fn differing(&self, test: &str, ran_alone: bool) -> Vec<CallCount> {
        let mut counts = self.0.get(test).cloned().unwrap_or_default();
        counts.retain(CallCount::differs);
        if !ran_alone && !counts.is_empty() {
            let total = self.total(test.split_inclusive("::").next().unwrap_or_default());
            counts.retain(|own| {
                total
                    .iter()
                    .any(|all| all.kind == own.kind && all.differs())
            });
        }
        counts
    }
}

/// The calls of `test`, as far as both runs have recorded them.
fn side_by_side(tallies: &[Tally; 2], test: &str) -> Vec<CallCount> {
    if !tallies.iter().all(|tally| tally.is_recorded) {
        return Vec::new();
    }
    let is_detailed = tallies.iter().all(|tally| tally.is_detailed);
    let mut counts = Vec::new();
    for (tally, (in_a, in_b)) in tallies.iter().zip([(1, 0), (0, 1)]) {
        for (kind, count) in tally.counts.get(test).into_iter().flatten() {
            let mut kind = kind.clone();
            match kind.action {
                Action::Read if !is_detailed => continue,
                Action::Rewrite if !is_detailed => kind.action = Action::Write,
                _ => {}
            }
            let (a, b) = (count * in_a, count * in_b);
            counts.push(CallCount { kind, a, b });
        }
    }
    summed(counts)
}

/// One count for each kind.
fn summed(mut counts: Vec<CallCount>) -> Vec<CallCount> {
    counts.sort_by(|one, other| one.kind.cmp(&other.kind));
    counts.dedup_by(|next, kept| {
        let is_same = next.kind == kept.kind;
        if is_same {
            (kept.a, kept.b) = (kept.a + next.a, kept.b + next.b);
        }
        is_same
    });
    counts
}

impl CallCount {
    /// Whether the runs differ here by more than timing explains.
    fn differs(&self) -> bool {
        let (few, many) = (self.a.min(self.b), self.a.max(self.b));
        // Whether a read is made at all depends on a cache.
        let is_new = few == 0 && self.kind.action != Action::Read;
        is_new || many >= FACTOR * few && many >= few + MARGIN
    }
}

impl Kind {
    fn of(call: &ArmCall) -> Self {
        let types = Vec::from_iter(target(call).split('/').step_by(2));
        let error = call
            .error
            .as_ref()
            .filter(|_| call.status != 404 || !call.is_read());
        let action = match call.changes.as_deref() {
            _ if call.is_read() => Action::Read,
            _ if call.method == "DELETE" => Action::Delete,
            Some([]) if error.is_none() && call.method != "POST" => Action::Rewrite,
            _ => Action::Write,
        };
        Self {
            caller: call.caller.clone(),
            resource: types.join("/").to_lowercase(),
            error: error.map(|error| error.code.clone()),
            action,
        }
    }
}

/// As in "cloud-provider rewrites a public IP unchanged".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = NOUNS.iter().find(|(known, _)| *known == self.resource);
        let what = noun.map_or(self.resource.clone(), |(_, noun)| format!("a {noun}"));
        let caller = &self.caller;
        match self.action {
            Action::Rewrite => write!(f, "{caller} rewrites {what} unchanged"),
            Action::Write => write!(f, "{caller} writes {what}"),
            Action::Delete => write!(f, "{caller} deletes {what}"),
            Action::Read => write!(f, "{caller} reads {what}"),
        }?;
        (self.error.iter()).try_for_each(|code| write!(f, ", and gets {code}"))
    }
}
