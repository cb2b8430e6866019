//! `${...}` in the values of a step.

use std::collections::BTreeSet;

use serde_json::Value;

use super::format::Step;

/// Those that every step has.
pub(super) const OF_THE_CLUSTER: [&str; 8] = [
    "namespace",
    "cluster.name",
    "cluster.group",
    "cluster.location",
    "cluster.family",
    "cluster.subnet",
    "cluster.security-group",
    "cluster.scale-set",
];

/// The placeholders in `step`.
pub(super) fn used_by(step: &Step) -> Result<BTreeSet<String>, String> {
    let mut names = BTreeSet::new();
    fill(step, |name| {
        names.insert(name.to_owned());
        Ok(String::new())
    })?;
    Ok(names)
}

/// `step` with the value of each placeholder in its place.
pub(super) fn fill(
    step: &Step,
    mut value_of: impl FnMut(&str) -> Result<String, String>,
) -> Result<Step, String> {
    let mut tree = serde_json::to_value(step).map_err(|cause| cause.to_string())?;
    fill_tree(&mut tree, &mut value_of)?;
    serde_json::from_value(tree).map_err(|cause| cause.to_string())
}

fn fill_tree(
    tree: &mut Value,
    value_of: &mut impl FnMut(&str) -> Result<String, String>,
) -> Result<(), String> {
    match tree {
        Value::String(text) => fill_text(text, value_of).map(|filled| *text = filled),
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| fill_tree(item, value_of)),
        Value::Object(fields) => fields
            .values_mut()
            .try_for_each(|field| fill_tree(field, value_of)),
        _ => Ok(()),
    }
}

fn fill_text(
    mut rest: &str,
    value_of: &mut impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        filled += before;
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after
            .split_once('}')
            .ok_or("a `${` lacks its `}`; write `$${` to mean those two characters")?;
        filled += &value_of(name)?;
        rest = after;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_dollar_escapes_and_values_are_not_filled_again() {
        let filled = fill_text("$5 ${a}-$${b}${c}", &mut |name| Ok(format!("${{{name}!}}")));
        assert_eq!(filled.unwrap(), "$5 ${a!}-${b}${c!}");
        assert!(fill_text("${a", &mut |_| Ok(String::new())).is_err());
    }
}
