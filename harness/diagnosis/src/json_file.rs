//! A JSON file of an evidence folder, kept as text so that findings can point into it.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::Evidence;
use crate::files::relative;
use crate::log::line;

pub(crate) struct JsonFile {
    name: String,
    text: String,
}

impl JsonFile {
    /// A file that cannot be read counts as empty.
    pub fn read(artifacts: &Path, path: &Path) -> Self {
        Self {
            name: relative(artifacts, path),
            text: std::fs::read_to_string(path).unwrap_or_default(),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.text).ok()
    }

    /// The first line that holds `needle`, in any case.
    pub fn evidence(&self, needle: &str) -> Evidence {
        self.evidence_near(needle, needle)
    }

    /// The same, showing the stretch around `focus` if the line is long.
    pub fn evidence_near(&self, needle: &str, focus: &str) -> Evidence {
        let needle = needle.to_ascii_lowercase();
        let found = (1..)
            .zip(self.text.lines())
            .find(|(_, text)| text.to_ascii_lowercase().contains(&needle));
        self.line(found, focus)
    }

    /// The line that defines a resource: references to it are nested deeper.
    pub fn definition(&self, id: &str) -> Evidence {
        let needle = format!("{}\"", id.to_ascii_lowercase());
        let mentions = (1..)
            .zip(self.text.lines())
            .filter(|(_, text)| text.to_ascii_lowercase().contains(&needle));
        self.line(
            mentions.min_by_key(|(_, text)| text.len() - text.trim_start().len()),
            id,
        )
    }

    fn line(&self, found: Option<(u64, &str)>, focus: &str) -> Evidence {
        let (number, text) =
            found.unwrap_or_else(|| (1, self.text.lines().next().unwrap_or_default()));
        Evidence {
            file: self.name.clone(),
            line: number,
            text: line::excerpt(text, focus),
        }
    }
}
