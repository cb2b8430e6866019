//! The known failures of a run: the user's, and the built-in ones.

use std::path::Path;

use kubetrial_model::known_failure::{self, Tree};
use kubetrial_model::text::{self, InputError};
use kubetrial_model::topology::Topology;
use kubetrial_model::yaml;
use serde::Deserialize;
use serde_saphyr::Spanned;

use crate::cluster::Provider;
use crate::need::{self, NeedName};
use crate::settings::config_file::FormatVersion;

const BUILT_IN: &str = include_str!("../../data/known-failures.yaml");

pub type KnownFailure = known_failure::KnownFailure<NeedName>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: FormatVersion,
    #[serde(default)]
    failures: Vec<Spanned<KnownFailure>>,
    /// The ids of built-in entries that do not count.
    #[serde(default)]
    withdrawn: Vec<Spanned<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct KnownFailures(Vec<KnownFailure>);

/// The names that a user's entry can mean.
pub struct SpecNames<'a> {
    /// Those of the test program.
    pub compiled: Vec<&'a str>,
    /// Those of the YAML files that this run was given.
    pub given: Vec<&'a str>,
}

impl KnownFailures {
    /// The user's `file`, if there is one, ahead of the built-in list; and warnings about that file.
    pub fn read(file: Option<&Path>, specs: &SpecNames) -> Result<(Self, Vec<String>), InputError> {
        let built_in: File = yaml::parse("known-failures.yaml", BUILT_IN)?;
        let mut built_in = Vec::from_iter(built_in.failures.into_iter().map(|entry| entry.value));
        let Some(file) = file else {
            return Ok((Self(built_in), Vec::new()));
        };
        let (name, text) = (file.display().to_string(), text::read(file)?);
        let (mut known, warnings) = Self::parse(&name, &text, specs)?;
        let withdrawn = yaml::parse::<File>(&name, &text)?.withdrawn;
        let ids = || built_in.iter().map(|entry| entry.id.as_str());
        if let Some(id) = withdrawn.iter().find(|id| ids().all(|it| it != id.value)) {
            let hint = did_you_mean(&id.value, ids());
            let problem = format!("no built-in known failure is called `{}`{hint}", id.value);
            return Err(InputError::new(
                &name,
                Some(id.referenced.line() as usize),
                problem,
            ));
        }
        built_in.retain(|entry| withdrawn.iter().all(|id| id.value != entry.id));
        known.0.extend(built_in);
        Ok((known, warnings))
    }

    pub(super) fn parse(
        file: &str,
        text: &str,
        specs: &SpecNames,
    ) -> Result<(Self, Vec<String>), InputError> {
        let (mut known, mut warnings) = (Self::default(), Vec::new());
        for entry in yaml::parse::<File>(file, text)?.failures {
            let (line, entry) = (entry.referenced.line() as usize, entry.value);
            let at_fault = |what: &str| {
                InputError::new(
                    file,
                    Some(line),
                    format!("the known failure {} {what}", entry.id),
                )
            };
            if let Some(mistake) = entry.mistake() {
                return Err(at_fault(mistake));
            }
            for pattern in entry.patterns().filter(|pattern| !specs.has(pattern)) {
                let hint = did_you_mean(pattern, specs.all());
                // One file may serve runs with different YAML specs.
                if specs.is_compiled_group(pattern) {
                    return Err(at_fault(&format!(
                        "names `{pattern}`, but there is no such spec{hint}"
                    )));
                }
                let warning = at_fault(&format!(
                    "names `{pattern}`, but this run has no such spec{hint}"
                ));
                warnings.push(warning.to_string());
            }
            known.0.push(entry);
        }
        Ok((known, warnings))
    }

    /// Those that apply to one cluster.
    pub fn of(&self, provider: &Provider, topology: &Topology) -> Self {
        let (tree, release) = match provider {
            Provider::InTree(release) => (Tree::In, release),
            Provider::OutOfTree(release) => (Tree::Out, release),
            Provider::Hidden => return Self::default(),
        };
        let has = |name: &NeedName| need::is_met((*name).into(), topology, provider);
        let affected = self
            .0
            .iter()
            .filter(|entry| entry.affects(tree, release.as_ref(), has));
        Self(affected.cloned().collect())
    }

    pub fn all(&self) -> &[KnownFailure] {
        &self.0
    }

    /// The entries that name `spec`. The first is how it must fail.
    pub fn expected_of(&self, spec: &str) -> Vec<&KnownFailure> {
        self.0.iter().filter(|entry| entry.fails(spec)).collect()
    }

    /// Those that may happen anywhere, and are not what `spec` is there to show.
    pub fn tolerated_in(&self, spec: &str) -> Vec<KnownFailure> {
        let others = (self.0.iter()).filter(|entry| entry.anywhere && !entry.fails(spec));
        others.cloned().collect()
    }

    pub fn spoils(&self, spec: &str) -> bool {
        self.0.iter().any(|entry| entry.is_spoiled_by(spec))
    }
}

fn did_you_mean<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let hint = yaml::nearest(word, valid).map(|near| format!("; did you mean `{near}`?"));
    hint.unwrap_or_default()
}

impl SpecNames<'_> {
    fn all(&self) -> impl Iterator<Item = &str> {
        self.compiled.iter().chain(&self.given).copied()
    }

    fn has(&self, pattern: &str) -> bool {
        self.all().any(|spec| known_failure::names(pattern, spec))
    }

    fn is_compiled_group(&self, pattern: &str) -> bool {
        let group = |name| str::split(name, "::").next();
        self.compiled
            .iter()
            .any(|spec| group(spec) == group(pattern))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_entry_says_how_it_fails() {
        let file: File = yaml::parse("known-failures.yaml", BUILT_IN).unwrap();
        assert!(!file.failures.is_empty());
        for entry in file.failures {
            assert_eq!(entry.value.mistake(), None, "{}", entry.value.id);
        }
    }
}
