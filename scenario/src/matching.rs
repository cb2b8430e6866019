//! Whether a state holds a pattern, and changes to the children that do.

use serde_json::Value;

use super::format::{ChildChange, ResourceChange};
use json_patch::merge;

/// ARM ignores the case of ids and of most other values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Exact,
    Any,
}

/// The first place below `path` where `actual` lacks what `pattern` has.
pub(super) fn mismatch(path: &str, pattern: &Value, actual: &Value, case: Case) -> Option<String> {
    let holds = match (pattern, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            return fields.iter().find_map(|(name, field)| {
                mismatch(&format!("{path}/{name}"), field, &actual[name], case)
            });
        }
        (Value::Object(fields), Value::Null) => {
            !fields.is_empty()
                && fields
                    .values()
                    .all(|field| mismatch(path, field, actual, case).is_none())
        }
        (Value::Array(wanted), Value::Null) => wanted.is_empty(),
        (Value::Array(wanted), Value::Array(items)) if !wanted.is_empty() => {
            let missing = wanted.iter().find(|wanted| {
                items
                    .iter()
                    .all(|item| mismatch(path, wanted, item, case).is_some())
            });
            return missing.map(|wanted| {
                format!(
                    "none of the {} items of {path} matches {wanted}",
                    items.len()
                )
            });
        }
        (Value::String(wanted), Value::String(text)) if case == Case::Any => {
            wanted.eq_ignore_ascii_case(text)
        }
        _ => pattern == actual,
    };
    (!holds).then(|| format!("{path} is {:.200}, not {pattern}", actual.to_string()))
}

/// Makes the change in `resource`, unless it names a child that is not there.
pub(super) fn edit(resource: &mut Value, change: &ResourceChange) -> Result<(), String> {
    merge(resource, &Value::Object(change.patch.clone()));
    change
        .children
        .iter()
        .try_for_each(|child| edit_children(resource, child))
}

fn edit_children(resource: &mut Value, change: &ChildChange) -> Result<(), String> {
    let path = format!("/properties/{}", change.list);
    // ARM leaves an empty list out.
    if let Some((parent, name)) = path.rsplit_once('/').filter(|_| change.add.is_some())
        && let Some(Value::Object(fields)) = resource.pointer_mut(parent)
    {
        fields.entry(name).or_insert(Value::Array(Vec::new()));
    }
    let Some(Value::Array(children)) = resource.pointer_mut(&path) else {
        return Err(format!("it has no list {path}"));
    };
    let pattern = Value::Object(change.pattern.clone());
    let is_meant = |child: &Value| {
        (change.pattern.is_empty() || mismatch("", &pattern, child, Case::Any).is_none())
            && change
                .mentioning
                .as_ref()
                .is_none_or(|text| mentions(child, text))
    };
    match (&change.add, &change.patch) {
        (Some(child), _) => children.push(child.clone()),
        _ if !children.iter().any(is_meant) => {
            return Err(format!(
                "none of the {} items of {path} is the one to change",
                children.len()
            ));
        }
        (_, Some(patch)) => children
            .iter_mut()
            .filter(|child| is_meant(child))
            .for_each(|child| merge(child, &Value::Object(patch.clone()))),
        (None, None) => children.retain(|child| !is_meant(child)),
    }
    Ok(())
}

fn mentions(value: &Value, wanted: &str) -> bool {
    match value {
        Value::String(text) => text.eq_ignore_ascii_case(wanted),
        Value::Array(items) => items.iter().any(|item| mentions(item, wanted)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, wanted)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_is_a_subset() {
        let actual = json!({"a": {"b": "Tcp", "c": 1}, "list": [{"x": 1, "y": 2}, {"x": 3}]});
        let differs = |pattern: Value, case| mismatch("", &pattern, &actual, case);
        assert_eq!(
            differs(
                json!({"a": {"b": "tcp", "d": null}, "list": [{"x": 3}, {"y": 2}], "none": [], "gone": {"x": null}}),
                Case::Any
            ),
            None
        );
        assert_eq!(
            differs(json!({"a": {"b": "tcp"}}), Case::Exact).unwrap(),
            r#"/a/b is "Tcp", not "tcp""#
        );
        for pattern in [
            json!({"a": null}),
            json!({"list": []}),
            json!({"list": [{"x": 3, "y": 2}]}),
            json!({"gone": {}}),
            json!({"a": {"c": "1"}}),
        ] {
            assert!(differs(pattern.clone(), Case::Any).is_some(), "{pattern}");
        }
    }

    #[test]
    fn children_are_added_patched_and_removed() {
        let change = |children: Value| {
            serde_json::from_value::<ResourceChange>(json!({"id": "", "children": children}))
                .unwrap()
        };
        let mut group = json!({"properties": {"rules": [{"name": "a", "to": ["10.0.0.1"]}, {"name": "b", "to": ["10.0.0.10"]}]}});
        let remove = json!({"in": "rules", "mentioning": "10.0.0.1", "remove": true});
        let all = json!([remove, {"in": "rules", "match": {"name": "B"}, "patch": {"to": null}}, {"in": "new", "add": 1}]);
        edit(&mut group, &change(all)).unwrap();
        assert_eq!(
            group,
            json!({"properties": {"rules": [{"name": "b"}], "new": [1]}})
        );
        assert!(edit(&mut group, &change(json!([remove]))).is_err());
    }
}
