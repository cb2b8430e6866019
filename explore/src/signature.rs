//! What two failures with the same cause have in common.

use std::collections::BTreeSet;

use kubetrial_diagnosis::{Verdict, classify};
use kubetrial_report::Failure;

use kubetrial_scenario::format::Step;

/// How a wait introduces the error that ended it.
const LASTING_ERROR: &str = "this error keeps coming: ";

/// How often failures with one signature are shrunk, at most.
const MOST_FOLLOW_UPS: u32 = 3;

/// The failures with one signature. Two bugs can end in the same error, so a failure repeats a
/// finding only if its steps also have all that the finding could not do without.
#[derive(Default)]
pub(super) struct Repeats {
    pub count: u32,
    follow_ups: u32,
    findings: Vec<BTreeSet<String>>,
}

impl Repeats {
    /// Whether a failure of `steps` is worth following up.
    pub fn is_news(&self, steps: &[Step]) -> bool {
        let present = ingredients(steps);
        self.follow_ups < MOST_FOLLOW_UPS
            && !self
                .findings
                .iter()
                .any(|needed| needed.is_subset(&present))
    }

    pub fn followed_up(&mut self, confirmed: Option<&[Step]>) {
        self.follow_ups += 1;
        self.findings.extend(confirmed.map(ingredients));
    }
}

/// What the steps hold besides plain Services.
pub(super) fn ingredients(steps: &[Step]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for step in steps {
        let present = match step {
            Step::CreateService(service) | Step::ChangeService(service) => {
                all.extend(service.annotations.keys().cloned());
                let families = service.families.iter().flatten();
                all.extend(families.map(|family| family.as_str().to_lowercase()));
                vec![
                    service.refused.map(|_| "refused"),
                    service.internal.map(|_| "internal"),
                    service.local.map(|_| "local"),
                    service.ports.as_ref().map(|_| "ports"),
                    service.address.as_ref().map(|_| "address"),
                    service.source_ranges.as_ref().map(|_| "source ranges"),
                ]
            }
            Step::ConfigureProvider(settings) => {
                all.extend(settings.keys().cloned());
                Vec::new()
            }
            Step::ChangeType(_) => vec![Some("change-type")],
            Step::Provider(_) => vec![Some("restart")],
            Step::InjectFault(_) => vec![Some("fault")],
            Step::Scale(scale) => vec![Some("scale"), (scale.to == Some(0)).then_some("zero")],
            Step::PickNode(_) => vec![Some("node")],
            _ => Vec::new(),
        };
        all.extend(present.into_iter().flatten().map(str::to_owned));
    }
    all
}

/// The message of its first cause.
fn first_error(failure: &Failure) -> &str {
    let first = failure.causes.first();
    first.map_or(&failure.message, |cause| &cause.message)
}

/// The provider's lasting error if there is one, else the check, Azure's code and what was seen; without names, ids and numbers.
pub(super) fn of(failure: &Failure) -> String {
    let first = first_error(failure);
    let Some((_, error)) = first.split_once(LASTING_ERROR) else {
        let Some(cause) = failure.causes.first() else {
            return words(failure.last_seen.as_deref().unwrap_or(first));
        };
        let kind = cause.check.iter().chain(cause.codes.first());
        let kind = kind.map(|word| format!("{word}: "));
        return kind.chain([words(cause.observation())]).collect();
    };
    let error = error.split("\nlast seen: ").next().unwrap_or_default();
    match classify(error) {
        // A signature's id and an Azure code, where the error has them.
        Verdict::Persistent { key } if key.split(' ').count() <= 2 => key,
        // What comes before the innermost cause says only what the provider was doing.
        _ => words(
            error
                .trim_end_matches([':', ' '])
                .rsplit(": ")
                .next()
                .unwrap_or_default(),
        ),
    }
}

/// Each plain word once. Of an ARM id only the type stays.
fn words(text: &str) -> String {
    let mut seen = BTreeSet::new();
    let line = text.lines().next().unwrap_or_default();
    let bare = line
        .split_whitespace()
        .map(|word| word.trim_matches(|letter: char| !letter.is_alphanumeric()));
    let typed = bare.map(|word| word.rsplit('/').nth(1).unwrap_or(word));
    let is_plain = |word: &&str| {
        word.starts_with("azure-")
            || !word.is_empty()
                && word.chars().all(|letter| letter.is_ascii_alphabetic())
                && !["TCP", "UDP"].contains(word)
    };
    typed
        .filter(is_plain)
        .filter(|word| seen.insert(*word))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A few words of a signature, fit for the name of a test and of a file.
pub(super) fn slug(signature: &str) -> String {
    let words = signature
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .take(8)
        .collect::<Vec<_>>()
        .join("_")
        .chars()
        .take(60)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(last_seen: &str) -> String {
        of(&Failure {
            last_seen: Some(last_seen.into()),
            ..Failure::default()
        })
    }

    fn stuck(error: &str) -> String {
        of(&Failure {
            message: format!(
                "gave up after 5s waiting for svc1, since {LASTING_ERROR}{error}\nlast seen: x"
            ),
            ..Failure::default()
        })
    }

    #[test]
    fn the_same_error_is_news_if_the_earlier_cause_is_absent() {
        let steps = |yaml: &str| kubetrial_model::yaml::parse::<Vec<Step>>("steps", yaml).unwrap();
        let mut repeats = Repeats::default();
        repeats.followed_up(Some(&steps(
            "[{create-service: {name: a}}, {scale: {to: 0}}]",
        )));
        assert!(!repeats.is_news(&steps(
            "[{create-service: {name: b, local: true}}, {scale: {to: 0}}]"
        )));
        assert!(repeats.is_news(&steps("[{create-service: {name: a, internal: true}}]")));
    }

    #[test]
    fn names_do_not_count_and_causes_do() {
        let probe = seen("left in ARM: loadBalancers/kt-x/probes/a1-TCP-80");
        assert_eq!(
            probe,
            seen("left in ARM: loadBalancers/kt-y/probes/a2-TCP-1, loadBalancers/kt-y/probes/b3")
        );
        assert_ne!(probe, seen("left in ARM: publicIPAddresses/kt-x-a1"));
        assert_eq!(
            stuck("ensure(ns/svc1): failed: not a vmss instance"),
            stuck("failed to delete: not a vmss instance")
        );
        let refused = |code: &str, id: &str| {
            stuck(&format!(
                r#"HTTPStatusCode: 400, RawError: {{"error": {{"code": "{code}", "message": "{id} is bad"}}}}"#
            ))
        };
        assert_eq!(
            refused("InvalidProbe", "one"),
            refused("InvalidProbe", "two")
        );
        assert_ne!(
            refused("InvalidProbe", "one"),
            refused("InvalidRule", "one")
        );
    }
}
