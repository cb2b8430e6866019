//! Specs written in YAML. `docs/yaml-specs.md` describes the format.

mod check;
mod expect;
mod folder;
#[doc(hidden)]
pub mod format;
mod matching;
#[doc(hidden)]
pub mod needs;
mod placeholders;
#[doc(hidden)]
pub mod play;
#[doc(hidden)]
pub mod provider;
#[doc(hidden)]
pub mod scalars;
#[cfg(test)]
mod tests;

pub use folder::files_in;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use kubetrial_model::text::{self, InputError};
use kubetrial_model::yaml;

use check::{Checker, Mistake};
use format::{File, Step};
use play::Player;

use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::{Need, Spec};

/// Steps that make sense in their order.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// What it does.
    pub steps: Vec<Step>,
    /// What the steps imply.
    pub needs: Vec<Need>,
    check_each_step: bool,
    placeholders: BTreeSet<String>,
}

impl Scenario {
    /// The error has the index of the first step with a mistake.
    pub fn new(steps: Vec<Step>, check_each_step: bool) -> Result<Self, (usize, Mistake)> {
        let mut checker = Checker::default();
        for (index, step) in steps.iter().enumerate() {
            checker.follow(step).map_err(|mistake| (index, mistake))?;
        }
        Ok(Self {
            steps,
            needs: checker.needs,
            check_each_step,
            placeholders: checker.used,
        })
    }

    /// `places` says for each step where it is written.
    fn into_spec(self, name: String, places: Arc<[String]>) -> Spec {
        let (needs, scenario) = (self.needs.clone(), Arc::new(self));
        let body = move |trial| {
            let (scenario, places) = (scenario.clone(), places.clone());
            async move {
                let mut player = Player::new(trial, &scenario);
                for (step, place) in scenario.steps.iter().zip(&*places) {
                    player.play(step).await.map_err(|error| error.at(place))?;
                }
                Ok(())
            }
        };
        Spec::new(name, body).needs(needs)
    }
}

/// The JSON Schema of a spec's file.
#[cfg(test)]
fn spec_schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!(
        "{:#}\n",
        generator.into_root_schema_for::<File>().as_value()
    )
}

/// The spec in `file`.
pub fn read(file: &Path) -> Result<Spec, InputError> {
    parse(&file.display().to_string(), &text::read(file)?)
}

/// The spec in `text`, whose errors name the file `name`.
pub fn parse(name: &str, text: &str) -> Result<Spec, InputError> {
    let file: File = yaml::parse(name, text)?;
    let mut lines: Vec<usize> = file
        .steps
        .iter()
        .map(|step| step.referenced.line() as usize)
        .collect();
    if lines.is_empty() {
        let line = text
            .lines()
            .position(|line| line.contains("steps:"))
            .map(|index| index + 1);
        return Err(InputError::new(
            name,
            line,
            "a spec needs at least one step",
        ));
    }
    let mut steps = Vec::from_iter(file.steps.into_iter().map(|step| step.value));
    let line = (file.provider.as_ref()).map_or(0, |it| it.referenced.line() as usize);
    let provider = file.provider.map(|it| it.value).unwrap_or_default();
    // The settings are a step of their own, which has the number 0.
    let first = usize::from(provider.settings.is_empty());
    if first == 0 {
        steps.insert(0, Step::ConfigureProvider(provider.settings));
        lines.insert(0, line);
    }
    let located = |(index, mistake): (usize, Mistake)| {
        let next = lines.get(index + 1).copied().unwrap_or(usize::MAX);
        let line = mistake.line_in(text, lines[index]..next);
        InputError::new(name, Some(line), mistake.message)
    };
    let scenario = Scenario::new(steps, file.check_each_step).map_err(located)?;
    let places = (scenario.steps.iter().zip(&lines).zip(first..))
        .map(|((step, line), number)| format!("{name}:{line}: step {number}, {}", verb(step)))
        .collect();
    Ok(scenario
        .into_spec(file.name.0, places)
        .needs(provider.since.map(|minor| Need::ProviderSince(minor.0)))
        .needs(file.needs.into_iter().map(Need::from)))
}

/// The key under which `step` is written.
fn verb(step: &Step) -> String {
    let written = serde_json::json!(step);
    let key = written.as_object().and_then(|fields| fields.keys().next());
    key.cloned().unwrap_or_default()
}
