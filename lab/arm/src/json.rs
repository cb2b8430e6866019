//! Reading and editing JSON of any shape without panicking. Paths are keys joined by `/`.

use serde_json::{Map, Value};

pub trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    /// The value at `path`, for which objects are made on the way.
    fn slot(&mut self, path: &str) -> &mut Value;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The string at `path`, or an empty one.
    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// Whether the string at `path` is `expected`, in any case.
    fn is(&self, path: &str, expected: &str) -> bool {
        self.text(path).eq_ignore_ascii_case(expected)
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        match self.at_mut(path) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        }
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *self.slot(path) = value.into();
    }

    /// Sets `path` unless it has a value.
    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        let slot = self.slot(path);
        if slot.is_null() {
            *slot = value.into();
        }
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        let (parent, key) = path.rsplit_once('/').unwrap_or(("", path));
        self.at_mut(parent)?.as_object_mut()?.shift_remove(key)
    }
}

fn keys(path: &str) -> impl Iterator<Item = &str> {
    path.split_terminator('/')
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        keys(path).fold(self, |value, key| &value[key])
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        keys(path).try_fold(self, |value, key| value.get_mut(key))
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        keys(path).fold(self, |value, key| {
            if !value.is_object() {
                *value = Value::Object(Map::new());
            }
            &mut value[key]
        })
    }
}

/// Lays `changes` over `base`. Objects merge; arrays, tags and images are replaced whole.
pub fn merge(base: &mut Value, changes: &Value) {
    match changes {
        Value::Object(changes) if base.is_object() => {
            for (key, change) in changes {
                match key.as_str() {
                    "tags" | "imageReference" => base[key] = change.clone(),
                    _ => merge(&mut base[key], change),
                }
            }
        }
        _ => *base = changes.clone(),
    }
}

/// Gives `base` each field of `defaults` that it lacks, at any depth.
pub fn fill_from(base: &mut Value, defaults: &Value) {
    match defaults {
        _ if base.is_null() => *base = defaults.clone(),
        Value::Object(defaults) if base.is_object() => {
            for (key, default) in defaults {
                fill_from(&mut base[key], default);
            }
        }
        _ => {}
    }
}

/// ARM reads null as "not given".
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// `{"id": id}`.
pub fn reference(id: &str) -> Value {
    Value::Object(Map::from_iter([("id".to_owned(), id.into())]))
}

/// The item with this name, in any case.
pub fn named<'a>(items: &'a [Value], name: &str) -> Option<&'a Value> {
    items.iter().find(|item| item.is("name", name))
}
