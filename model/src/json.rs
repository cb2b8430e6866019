//! Lenient reading of JSON that comes from ARM or Kubernetes, where any field may be absent.

use serde_json::Value;

use crate::ArmId;

/// Reads fields by [JSON pointer](Value::pointer). A missing or mistyped field reads as empty.
pub trait JsonExt: sealed::Sealed {
    /// The string at `pointer`.
    fn text(&self, pointer: &str) -> Option<&str>;
    /// The integer at `pointer`.
    fn number(&self, pointer: &str) -> Option<i64>;
    /// Whether `pointer` holds `true`.
    fn flag(&self, pointer: &str) -> bool;
    /// The array at `pointer`.
    fn items(&self, pointer: &str) -> &[Value];

    /// Whether the string at `pointer` is `expected`, in any case.
    fn is(&self, pointer: &str, expected: &str) -> bool {
        self.text(pointer)
            .is_some_and(|text| text.eq_ignore_ascii_case(expected))
    }

    /// The strings in the array at `pointer`.
    fn texts(&self, pointer: &str) -> Vec<&str> {
        self.items(pointer)
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    /// The name of an ARM resource or a Kubernetes object.
    fn name(&self) -> &str {
        self.text("/name")
            .or_else(|| self.text("/metadata/name"))
            .unwrap_or_default()
    }

    /// The ARM id at `pointer`.
    fn arm_id(&self, pointer: &str) -> Option<ArmId> {
        self.text(pointer)?.parse().ok()
    }
}

/// Only [`Value`] implements [`JsonExt`], so that the trait can gain methods.
mod sealed {
    pub trait Sealed {}
    impl Sealed for serde_json::Value {}
}

impl JsonExt for Value {
    fn text(&self, pointer: &str) -> Option<&str> {
        at(self, pointer)?.as_str()
    }

    fn number(&self, pointer: &str) -> Option<i64> {
        at(self, pointer)?.as_i64()
    }

    fn flag(&self, pointer: &str) -> bool {
        at(self, pointer).and_then(Value::as_bool).unwrap_or(false)
    }

    fn items(&self, pointer: &str) -> &[Value] {
        at(self, pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }
}

/// `Value::pointer`, without its two allocations per segment where nothing is escaped.
fn at<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    if pointer.contains('~') || !pointer.starts_with('/') {
        return value.pointer(pointer);
    }
    pointer
        .split('/')
        .skip(1)
        .try_fold(value, |value, segment| match value {
            Value::Array(items) => items.get(segment.parse::<usize>().ok()?),
            other => other.get(segment),
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pointer_without_its_leading_slash_finds_nothing() {
        let object = json!({"name": "outer", "spec": {"name": "inner"}});
        assert_eq!(object.text("/spec/name"), Some("inner"));
        assert_eq!(object.text("spec/name"), None);
        assert_eq!(json!("whole").text(""), Some("whole"));
    }
}
