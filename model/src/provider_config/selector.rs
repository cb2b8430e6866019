//! Kubernetes' label selectors, as the settings of a load balancer hold them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::view::or_empty;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Selector {
    #[serde(default, deserialize_with = "or_empty")]
    match_labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "or_empty")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |wanted: &Requirement| {
            let value = labels.get(&wanted.key);
            let is_among = value.is_some_and(|value| wanted.values.contains(value));
            match wanted.operator {
                Operator::In => is_among,
                Operator::NotIn => !is_among,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        (self.match_labels.iter()).all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}
