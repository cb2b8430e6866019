//! Forgiving access to objects that no schema has checked.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Reads by JSON pointer. What is absent or of the wrong type reads as empty.
pub trait Json {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn decoded(&self, pointer: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.at(pointer).as_str()?).ok()?;
        String::from_utf8(bytes).ok()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn is_v1beta2(&self) -> bool {
        self.text("/apiVersion").ends_with("/v1beta2")
    }

    fn is_deleting(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// `base` with `patch` laid over it, as a JSON merge patch: a null removes its field.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else {
        return patch;
    };
    let mut fields = match base {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (key, value) in patch {
        if value.is_null() {
            fields.shift_remove(&key);
        } else {
            let field = fields.entry(key).or_insert(Value::Null);
            *field = merged(field.take(), value);
        }
    }
    Value::Object(fields)
}

/// Drops null fields at any depth, so that `json!` can spell an optional field as an `Option`.
pub fn pruned(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, pruned(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        other => other,
    }
}

pub fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
