//! Template variables and settings, which share one namespace as they do in the CAPZ suite.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::UsageError;
use crate::secrets::Secrets;

/// Variables by name.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// `file:line` of the values that come from a file.
    places: BTreeMap<String, String>,
}

impl Variables {
    /// This process's environment, less what is not Unicode.
    pub fn from_env() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Every variable, empty ones too.
    pub fn all(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// The value of `name`, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// Sets `name`.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(name.to_owned(), value.to_string());
        self.places.remove(name);
    }

    /// Sets `name` to a value that stands at `place`, which an error in it will name.
    pub(super) fn set_at(&mut self, name: &str, value: &str, place: String) {
        self.set(name, value);
        self.places.insert(name.to_owned(), place);
    }

    /// Sets `name` unless it has a value.
    pub fn default_to(&mut self, name: &str, value: impl ToString) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    /// Unsets `name`.
    pub fn unset(&mut self, name: &str) {
        self.values.remove(name);
    }

    /// These variables with `upper` laid over them.
    #[must_use]
    pub fn under(mut self, upper: &Self) -> Self {
        self.places
            .retain(|name, _| !upper.values.contains_key(name));
        self.places.extend(upper.places.clone());
        self.values.extend(upper.values.clone());
        self
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    pub fn flag(&self, name: &str) -> Result<bool, UsageError> {
        Ok(self.parsed(name, parse_switch)?.unwrap_or(false))
    }

    pub fn count(&self, name: &str) -> Result<Option<u32>, UsageError> {
        self.parsed(name, |value| {
            value
                .parse()
                .map_err(|_| format!("`{value}` is not a whole number"))
        })
    }

    /// The value as `parse` reads it. An error names the variable, and the line that set it.
    pub fn parsed<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, UsageError> {
        let parsed = self.get(name).map(|value| parse(value.trim())).transpose();
        parsed.map_err(|cause| match self.places.get(name) {
            Some(place) => UsageError::new(format!("{place}: {name}: {cause}")),
            None => UsageError::new(format!("{name}: {cause}")),
        })
    }

    /// Teaches `secrets` the values of the variables whose names say that they are secret.
    pub fn disclose_to(&self, secrets: &Secrets) {
        for (name, value) in &self.values {
            secrets.add_variable(name, value);
        }
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Variables {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(pairs: T) -> Self {
        Self {
            values: pairs
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            places: BTreeMap::new(),
        }
    }
}

/// Reads `true`, `Yes`, `on`, `1` and the like.
pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err(format!("`{text}` is neither true nor false")),
    }
}
