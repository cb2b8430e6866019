//! A run's failures as a file of known failures, with which that run would have been green.

use std::sync::LazyLock;

use kubetrial_model::cause::Cause;
use regex::Regex;
use serde_json::{Value, json};

use crate::names::Names;
use crate::{Results, Status};

/// A word that holds a number, or a name that the run made up.
static VARYING: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"[\w.-]*(\d|<\w+>)[\w.-]*"));

/// Shorter text would fit too many errors.
const TELLING: usize = 16;

/// The failures of one run.
pub struct Baseline {
    /// In the format of `KUBETRIAL_KNOWN_FAILURES`.
    pub file: Value,
    /// What turns the run red and cannot be a known failure.
    pub left_out: Vec<String>,
}

impl Baseline {
    /// One entry for each cause of each failed test.
    pub fn of(results: &Results) -> Self {
        let names = Names::of(results);
        let (mut failures, mut left_out) = (Vec::new(), results.errors.clone());
        for test in results.tests.iter().filter(|test| test.status.is_red()) {
            let failure = test.attempts.last().and_then(|it| it.failure.as_ref());
            let causes = failure.map_or(&[][..], |failure| &failure.causes);
            if test.status != Status::Failed
                || causes.is_empty()
                || causes.iter().any(Cause::is_crash)
            {
                let why = test.message.as_deref().and_then(|it| it.lines().next());
                left_out.push(format!("{}: {}", test.name, why.unwrap_or_default()));
                continue;
            }
            let spec = test.name.split_once("::").map_or("", |(_, spec)| spec);
            for entry in causes.iter().map(|cause| entry(spec, cause, &names)) {
                if !failures.contains(&entry) {
                    failures.push(entry);
                }
            }
        }
        let file = json!({"version": 1, "failures": failures});
        Self { file, left_out }
    }
}

fn entry(spec: &str, cause: &Cause, names: &Names) -> Value {
    let first_line = |text| str::lines(text).next().unwrap_or_default();
    // A wait that ended early names the provider's error after these words.
    let error = first_line(&cause.message).split_once("this error keeps coming: ");
    let line = error.map_or(first_line(cause.observation()), |(_, error)| error);
    let line = names.normalise(line);
    let pieces = Vec::from_iter(VARYING.split(&line).map(str::trim));
    // Errors are wrapped from the left, so the cause comes last.
    let innermost = pieces
        .iter()
        .rfind(|it| error.is_some() && it.len() >= TELLING);
    let text = innermost.or(pieces.iter().max_by_key(|piece| piece.len()));
    let mut entry = json!({
        "id": format!("accepted-{}", spec.replace("::", "-").replace('_', "-")),
        "summary": line.chars().take(200).collect::<String>(),
        "in-tree": "*",
        "out-of-tree": "*",
        "specs": [spec],
        "may-pass": true,
    });
    let symptoms = [
        ("check", cause.check.as_deref()),
        ("code", cause.codes.first().map(String::as_str)),
        ("error", text.copied().filter(|text| !text.is_empty())),
    ];
    for (key, symptom) in symptoms {
        symptom.inspect(|symptom| entry[key] = (*symptom).into());
    }
    entry
}
