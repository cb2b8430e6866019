//! Masks values before they are serialised.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::shapes::{is_secret_field, is_secret_variable};
use super::{MASK, Secrets};

impl Secrets {
    /// Masks the secrets in the strings, numbers and keys of `value`, and its secret fields whole.
    pub fn redact_json(&self, value: &mut Value) {
        let is_secret_object = value["kind"] == "Secret";
        let holder = holder_of_variable(value);
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                for (name, mut field) in std::mem::take(fields) {
                    if is_secret_object && ["data", "stringData"].contains(&name.as_str()) {
                        let entries = field.as_object_mut().into_iter().flatten();
                        entries.for_each(|(_, entry)| *entry = MASK.into());
                    } else if holds_secret(&name, holder) && scalar(&field).is_some() {
                        field = MASK.into();
                    }
                    self.redact_json(&mut field);
                    fields.insert(self.redact_str(&name), field);
                }
            }
            _ => *value = self.masked(value).unwrap_or_else(|| value.take()),
        }
    }

    /// Masks the free text in `value`. What its type prescribes, such as a status, stays even if a
    /// secret is spelt the same.
    pub fn redact_typed<T: Serialize + DeserializeOwned>(&self, mut value: T) -> T {
        let mut json = serde_json::to_value(&value).unwrap_or_default();
        for (pointer, masked) in self.maskings(&json, "") {
            let mut changed = json.clone();
            if let Some(place) = changed.pointer_mut(&pointer) {
                *place = masked;
            }
            if let Ok(parsed) = T::deserialize(&changed) {
                (value, json) = (parsed, changed);
            }
        }
        value
    }

    /// The scalars below `pointer` that hold a secret, each with its masked form.
    fn maskings(&self, value: &Value, pointer: &str) -> Vec<(String, Value)> {
        let below = |key: &str, child| {
            let key = key.replace('~', "~0").replace('/', "~1");
            self.maskings(child, &format!("{pointer}/{key}"))
        };
        match value {
            Value::Object(fields) => (fields.iter())
                .flat_map(|(name, field)| below(name, field))
                .collect(),
            Value::Array(items) => (items.iter().enumerate())
                .flat_map(|(index, item)| below(&index.to_string(), item))
                .collect(),
            _ => Vec::from_iter(self.masked(value).map(|masked| (pointer.into(), masked))),
        }
    }

    /// Nothing unless `value` is a scalar that holds a secret.
    fn masked(&self, value: &Value) -> Option<Value> {
        let text = scalar(value)?;
        let masked = self.redact_str(&text);
        (masked != text).then(|| masked.into())
    }
}

/// The text of a string that is not empty, or of a number: YAML reads a secret of digits as one.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The field that holds the secret, if `object` sets a secret variable as a container's `env` does.
pub(super) fn holder_of_variable(object: &Value) -> Option<&'static str> {
    is_secret_variable(object["name"].as_str()?).then_some("value")
}

pub(super) fn holds_secret(field: &str, holder: Option<&str>) -> bool {
    is_secret_field(field) || holder == Some(field)
}
