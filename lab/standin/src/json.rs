//! Forgiving access to objects that no schema has checked.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial_model::json::JsonExt;
use serde_json::Value;

/// What the stand-in needs beyond [`JsonExt`].
pub trait Json: JsonExt {
    /// The value at `pointer`, or null.
    fn at(&self, pointer: &str) -> &Value;

    fn text_or_empty(&self, pointer: &str) -> &str {
        self.text(pointer).unwrap_or_default()
    }

    /// The string at `pointer`, unless it is empty. Go reads an empty string as none.
    fn filled(&self, pointer: &str) -> Option<&str> {
        self.text(pointer).and_then(non_empty)
    }

    fn decoded(&self, pointer: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.text(pointer)?).ok()?;
        String::from_utf8(bytes).ok()
    }

    fn is_v1beta2(&self) -> bool {
        self.text_or_empty("/apiVersion").ends_with("/v1beta2")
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
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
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
