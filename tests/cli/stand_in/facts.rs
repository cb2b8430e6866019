//! A cluster as lines of `path = value`, so that two can be compared.

use std::collections::{BTreeMap, BTreeSet};

use kubetrial::{JsonExt, Value};

use super::{KINDS, LEFT_OUT_OF_STATUSES, OWN_IN_ARM};
use crate::support::Lab;

/// Each line, and how often it occurs.
pub struct Facts(BTreeMap<String, usize>);

impl Facts {
    /// The group and all that it holds, with the instances of its scale sets.
    pub fn of_resources(lab: &Lab, group: &str, cluster: &str) -> Self {
        let scope = format!("/resourceGroups/{group}");
        let mut resources = vec![get(lab, &scope)];
        for summary in list(lab, &format!("{scope}/resources")) {
            let (_, rest) = summary.text("/id").unwrap().split_once(&scope).unwrap();
            resources.push(get(lab, &format!("{scope}{rest}")));
            if summary.is("/type", "Microsoft.Compute/virtualMachineScaleSets") {
                resources.extend(list(lab, &format!("{scope}{rest}/virtualMachines")));
            }
        }
        let mut lines = Vec::new();
        for resource in &mut resources {
            // The cloud provider writes a route for each node of an IPv6 cluster.
            resource["properties"]
                .as_object_mut()
                .unwrap()
                .remove("routes");
            let (_, path) = resource.text("/id").unwrap().split_once(&scope).unwrap();
            flatten(path, resource, &mut lines);
        }
        let prefix = format!(
            "/subscriptions/{}{scope}",
            lab.exports["AZURE_SUBSCRIPTION_ID"]
        );
        let plain = |(path, value): (String, String)| {
            let path = anonymous(&path, cluster);
            let own = OWN_IN_ARM.iter().any(|end| path.ends_with(end));
            // Azure shows some ids in upper case.
            let value = match path.ends_with("/id") {
                true => value.to_lowercase().replace(&prefix.to_lowercase(), ""),
                false => value.replace(&prefix, ""),
            };
            let value = value.replace(group, cluster);
            format!(
                "{path} = {}",
                if own {
                    "any".into()
                } else {
                    anonymous(&value, cluster)
                }
            )
        };
        Self::new(lines.into_iter().map(plain))
    }

    pub fn of_statuses(objects: &[Value], cluster: &str) -> Self {
        let mut lines = Vec::new();
        for object in objects {
            let (kind, name) = (object.text("/kind").unwrap(), object.name());
            if KINDS.contains(&kind) && !(kind == "Machine" && name.contains("-mp-")) {
                flatten(&format!("{kind}/{name}"), &object["status"], &mut lines);
            }
        }
        lines.retain(|(path, value)| {
            let left_out = LEFT_OUT_OF_STATUSES.iter().any(|part| path.contains(part));
            // Of a condition, only its status counts.
            let wording = path.contains("/conditions/") && !path.ends_with("/status");
            // Go leaves out some zeroes, and one recorded pool has -1 machines unavailable.
            let none = matches!(value.as_str(), "0" | "-1");
            !(left_out || wording || none)
        });
        Self::new(
            lines
                .iter()
                .map(|(path, value)| anonymous(&format!("{path} = {value}"), cluster)),
        )
    }

    fn new(lines: impl Iterator<Item = String>) -> Self {
        let mut counts = BTreeMap::new();
        lines.for_each(|line| *counts.entry(line).or_default() += 1);
        assert!(counts.len() > 100, "too little to compare: {counts:?}");
        Self(counts)
    }

    pub fn differences(&self, stand_in: &Self) -> Vec<String> {
        let lines: BTreeSet<_> = self.0.keys().chain(stand_in.0.keys()).collect();
        let differs = |line: &String| {
            let [real, ours] = [self, stand_in].map(|facts| facts.0.get(line).unwrap_or(&0));
            (real != ours).then(|| format!("{line} (real: {real}, stand-in: {ours})"))
        };
        lines.into_iter().filter_map(differs).collect()
    }
}

fn get(lab: &Lab, path: &str) -> Value {
    let query = if path.contains('?') {
        ""
    } else {
        "?api-version=2024-03-01"
    };
    let (status, body) = lab.arm("GET", &format!("{path}{query}"), None);
    assert_eq!(status, 200, "{path}: {body}");
    body
}

fn list(lab: &Lab, path: &str) -> Vec<Value> {
    let page = get(lab, path);
    let next = page.text("/nextLink").map(|link| {
        let (_, path) = link
            .split_once(&lab.exports["AZURE_SUBSCRIPTION_ID"])
            .unwrap();
        list(lab, path)
    });
    [page.items("/value"), &next.unwrap_or_default()].concat()
}

/// An item of a list goes by its name or its type, since their order means nothing.
fn flatten(path: &str, value: &Value, lines: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                flatten(&format!("{path}/{name}"), field, lines);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                match item.text("/name").or(item.text("/type")) {
                    Some(name) => flatten(&format!("{path}/{name}"), item, lines),
                    None => flatten(path, item, lines),
                }
            }
        }
        _ => lines.push((path.into(), value.to_string())),
    }
}

/// Without the cluster's name, and with `*` for each suffix that Kubernetes generated.
fn anonymous(text: &str, cluster: &str) -> String {
    let generated = |word: &str| {
        word.len() == 5
            && word
                .chars()
                .all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c))
    };
    let is_end = |c: char| !c.is_ascii_alphanumeric();
    let text = text.replace(cluster, "cluster");
    let hide = |piece: &str| match piece.trim_end_matches(is_end) {
        word if generated(word) => piece.replacen(word, "*", 1),
        _ => piece.to_owned(),
    };
    text.split_inclusive(is_end).map(hide).collect()
}
