//! What two failures with the same cause have in common.

use std::collections::BTreeSet;

use kubetrial_diagnosis::{Verdict, classify};
use kubetrial_report::Failure;

/// How a wait introduces the error that ended it.
const LASTING_ERROR: &str = "this error keeps coming: ";

/// The provider's lasting error if there is one, else what the check saw; without names, ids and numbers.
pub(super) fn of(failure: &Failure) -> String {
    let first = failure
        .message
        .split("\n\nThe cleanup failed too")
        .next()
        .unwrap_or_default();
    let Some((_, error)) = first.split_once(LASTING_ERROR) else {
        return words(failure.last_seen.as_deref().unwrap_or(first));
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
