//! How two states of a resource differ.

use serde_json::{Map, Value, json};

/// These move with every write.
const BOOKKEEPING: [&str; 3] = ["etag", "provisioningState", "resourceGuid"];
/// A write that changes more is cut off here.
const MOST: usize = 200;

pub fn between(mut before: Option<Value>, mut after: Option<Value>) -> Vec<Value> {
    before.iter_mut().chain(&mut after).for_each(strip);
    let mut changes = Vec::new();
    compare("", before.as_ref(), after.as_ref(), &mut changes);
    changes.truncate(MOST);
    changes
}

fn strip(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
            fields.values_mut().for_each(strip);
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}

fn compare(path: &str, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Value>) {
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                let dot = if path.is_empty() { "" } else { "." };
                let path = format!("{path}{dot}{name}");
                compare(&path, before.get(name), after.get(name), changes);
            }
        }
        _ => match by_name(before).zip(by_name(after)) {
            Some((before, after)) => {
                let known = |list: &[(&str, _)], name| list.iter().any(|(own, _)| *own == name);
                let added = after.iter().filter(|(name, _)| !known(&before, *name));
                for (name, _) in before.iter().chain(added) {
                    let (before, after) = (entry(&before, name), entry(&after, name));
                    compare(&format!("{path}[{name}]"), before, after, changes);
                }
            }
            None => {
                let sides = [("before", before), ("after", after)].into_iter();
                let sides = sides.filter_map(|(side, value)| Some((side.into(), value?.clone())));
                let mut change = Map::from_iter([("path".into(), json!(path))]);
                change.extend(sides);
                changes.push(change.into());
            }
        },
    }
}

fn entry<'a>(list: &[(&str, &'a Value)], name: &str) -> Option<&'a Value> {
    let found = list.iter().find(|(own, _)| *own == name);
    found.map(|(_, value)| *value)
}

/// A list of children or references, whose order means nothing. An absent list is an empty one.
fn by_name(list: Option<&Value>) -> Option<Vec<(&str, &Value)>> {
    let Some(list) = list else {
        return Some(Vec::new());
    };
    let items = list.as_array()?.iter();
    items
        .map(|item| {
            let id = || item["id"].as_str()?.splitn(8, '/').last();
            Some((item["name"].as_str().or_else(id)?, item))
        })
        .collect()
}
