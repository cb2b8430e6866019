//! Finds out what is secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::values::{holder_of_variable, holds_secret, scalar};
use super::{SHORTEST, Secrets, shapes, spellings};
use crate::yaml;

/// Of a longer file only the parts are learnt, since each of its spellings is searched for.
pub(super) const LONGEST_WHOLE: usize = 4096;

impl Secrets {
    /// Masks `secret` from now on, in every spelling, and each of its lines.
    pub fn add(&self, secret: &str) {
        // Streams are redacted line by line.
        secret.lines().for_each(|line| self.add_exactly(line));
        self.add_whole(secret);
    }

    /// Learns a file that has secrets among its harmless lines, such as a kubeconfig.
    pub fn add_file(&self, content: &str) {
        if content.trim().contains('\n') {
            self.insert([STANDARD.encode(content)]);
        } else {
            self.add_exactly(content);
        }
        for found in shapes::find(content.as_bytes()) {
            let found = String::from_utf8_lossy(&content.as_bytes()[found]);
            readings(found.trim_matches(['"', '\''])).for_each(|reading| self.add(&reading));
        }
    }

    /// Learns the value of a variable, if its name says that it is secret.
    pub fn add_variable(&self, name: &str, value: &str) {
        if !shapes::is_secret_variable(name) {
            return;
        }
        self.add_value(value);
        if let Some(decoded) = decode(value).filter(|_| name.to_uppercase().ends_with("_B64")) {
            self.add_value(&decoded);
        }
        // A template is filled in before it is read as YAML, which may unescape or cut up a value.
        if !name.contains("AZURE_JSON") {
            for reading in readings(value) {
                self.add(&reading);
                let pieces =
                    reading.split(|c: char| !c.is_alphanumeric() && !"-_.~+/=".contains(c));
                pieces.for_each(|piece| self.add_exactly(piece));
            }
        }
    }

    /// Learns what an object that is about to be applied holds: a Secret's values, and its secret fields.
    pub fn add_object(&self, object: &Value) {
        for value in values_of_secret(object) {
            self.add_value(&value);
        }
        self.add_fields(object);
    }

    /// Learns a Secret that a controller may have written, whose values are often whole files.
    pub fn add_stored_secret(&self, secret: &Value) {
        for value in values_of_secret(secret) {
            self.add_file(&value);
        }
    }

    fn add_fields(&self, value: &Value) {
        for item in value.as_array().into_iter().flatten() {
            self.add_fields(item);
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            match scalar(field) {
                Some(text) if holds_secret(name, holder_of_variable(value)) => {
                    self.add_value(&text)
                }
                _ => self.add_fields(field),
            }
        }
    }

    /// The lines of a document are ids and keywords that the evidence needs, so they stay readable.
    fn add_value(&self, value: &str) {
        self.add_file(value);
        if is_document(value) {
            self.add_whole(value);
        } else {
            self.add(value);
        }
    }

    fn add_whole(&self, text: &str) {
        if text.len() <= LONGEST_WHOLE {
            self.add_exactly(text);
        }
    }

    fn add_exactly(&self, text: &str) {
        if text.trim().len() >= SHORTEST {
            self.insert(spellings::of(text.trim()));
        }
    }
}

/// `text` as it is, and what YAML makes of it between quotes.
fn readings(text: &str) -> impl Iterator<Item = String> {
    let quoted = ['"', '\''].map(|quote| serde_saphyr::from_str(&format!("{quote}{text}{quote}")));
    quoted.into_iter().flatten().chain([text.to_owned()])
}

/// Whether `text` is JSON or YAML with several fields.
fn is_document(text: &str) -> bool {
    let documents = yaml::documents("", text).unwrap_or_default();
    let mut mappings = documents.iter().filter_map(|read| read.value.as_object());
    mappings.any(|fields| fields.len() > 1)
}

/// Leaves out the ids and words that a reader of the evidence needs.
fn values_of_secret(object: &Value) -> Vec<String> {
    let is_harmless = |key: &str| {
        key.to_lowercase().ends_with("id") || matches!(key, "format" | "AUTH_MODE" | "tls.crt")
    };
    let values = |field: &str| {
        let entries = object[field].as_object().into_iter().flatten();
        entries
            .filter(|(key, _)| object["kind"] == "Secret" && !is_harmless(key))
            .filter_map(|(_, value)| scalar(value))
    };
    // What is not text in base64 is learnt as it is written.
    let decoded = values("data").map(|value| decode(&value).unwrap_or(value));
    decoded.chain(values("stringData")).collect()
}

fn decode(text: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(text.trim()).ok()?).ok()
}
