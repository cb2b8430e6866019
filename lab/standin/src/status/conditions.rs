//! Conditions, in the form of v1beta1 and in that of v1beta2.

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::json::{Json, merged};
use crate::progress::Problem;
use crate::report::now;

/// Where a status may hold conditions.
const LISTS: [&str; 3] = [
    "/conditions",
    "/v1beta2/conditions",
    "/deprecated/v1beta1/conditions",
];

/// A list of conditions under construction.
#[derive(Default)]
pub struct Conditions(Vec<(&'static str, bool, Option<Problem>)>);

impl Conditions {
    /// Each of `names` is true unless there is a problem.
    pub fn judged(mut self, names: &[&'static str], problem: Option<&Problem>) -> Self {
        let judged = names
            .iter()
            .map(|name| (*name, problem.is_none(), problem.cloned()));
        self.0.extend(judged);
        self
    }

    /// Details that are absent until they hold, so that a problem is told only once.
    pub fn once(self, done: bool, names: &[&'static str]) -> Self {
        self.judged(if done { names } else { &[] }, None)
    }

    /// Those that say what is going on, and are false at rest.
    pub fn activity(mut self, names: &[&'static str], active: bool) -> Self {
        self.0
            .extend(names.iter().map(|name| (*name, active, None)));
        self
    }

    pub fn v1beta1(self) -> Value {
        let write = |(name, holds, problem): (_, _, Option<Problem>)| {
            let why = problem.map_or(json!({}), |problem| {
                json!({"severity": problem.severity, "reason": problem.reason, "message": problem.message})
            });
            merged(json!({"type": name, "status": truth(holds)}), why)
        };
        self.0.into_iter().map(write).collect()
    }

    pub fn v1beta2(self) -> Value {
        let write = |(name, holds, problem): (&str, _, Option<Problem>)| {
            let reason = format!("{}{name}", if holds { "" } else { "Not" });
            let message = problem.map(|problem| problem.message).unwrap_or_default();
            json!({"type": name, "status": truth(holds), "reason": reason, "message": message})
        };
        self.0.into_iter().map(write).collect()
    }
}

fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

/// Dates each condition from when its status last changed.
pub fn stamped(mut status: Value, before: &Value) -> Value {
    for list in LISTS {
        let conditions = status.pointer_mut(list).and_then(Value::as_array_mut);
        for condition in conditions.into_iter().flatten() {
            let same = |old: &&Value| {
                old["type"] == condition["type"] && old["status"] == condition["status"]
            };
            let since = before.items(list).iter().find(same);
            let since = since.map_or_else(now, |old| {
                old.text_or_empty("/lastTransitionTime").to_owned()
            });
            condition["lastTransitionTime"] = since.into();
        }
    }
    status
}
