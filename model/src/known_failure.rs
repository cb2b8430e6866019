//! Failures that a provider release is known to have, and whether they account for one that happened.

use std::fmt;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::cause::Cause;
use crate::version::{Version, VersionReq};

/// These follow every spec. Their messages quote the spec's events, which tell of other errors.
const INVARIANTS: [&str; 3] = ["leak", "foreign-change", "failed-state"];

/// `harness/data/known-failures.yaml` describes the fields. `Need` is what a cluster has or lacks.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownFailure<Need> {
    /// Its name in reports.
    pub id: String,
    /// What the provider does wrong.
    pub summary: String,
    check: Option<String>,
    code: Option<String>,
    error: Option<String>,
    in_tree: Option<VersionReq>,
    out_of_tree: Option<VersionReq>,
    #[serde(default)]
    fixed_in: Vec<Version>,
    #[serde(default = "Vec::new")]
    with: Vec<Need>,
    #[serde(default = "Vec::new")]
    without: Vec<Need>,
    specs: Vec<String>,
    #[serde(default)]
    spoiled_by: Vec<String>,
    /// Whether it may also happen in any other spec, which it then does not fail.
    #[serde(default)]
    pub anywhere: bool,
    /// Whether its specs may also pass, as with a race or an entry of a baseline.
    #[serde(default)]
    pub may_pass: bool,
    /// What a sequence of `explore` must hold, for a failure there to count as this one.
    #[serde(default)]
    pub only_after: Vec<String>,
}

/// Where the provider's code is.
#[derive(Clone, Copy, Debug)]
pub enum Tree {
    /// In kube-controller-manager.
    In,
    /// In cloud-controller-manager.
    Out,
}

/// How a failure compares with the known failures of its spec.
#[derive(Debug, PartialEq, Eq)]
pub enum Account<'a> {
    /// They account for every cause.
    Whole,
    /// No cause is that of the first entry.
    Different,
    /// The known failure happened, and this too.
    Besides(&'a Cause),
}

impl<Need> KnownFailure<Need> {
    /// What makes the entry useless or too wide.
    pub fn mistake(&self) -> Option<&'static str> {
        let symptoms = [&self.check, &self.code, &self.error];
        let mut given = symptoms.into_iter().flatten().peekable();
        if given.peek().is_none() || given.any(|text| text.trim().is_empty()) {
            Some(
                "would accept any failure; give it an `error`, a `code` or a `check` that is not empty",
            )
        } else if self.check.as_deref() == Some(crate::cause::CRASH_CHECK) {
            Some("names a crash, which always fails the run")
        } else {
            None
        }
    }

    /// The patterns by which it names specs.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.specs
            .iter()
            .chain(&self.spoiled_by)
            .map(String::as_str)
    }

    /// Whether it holds for this provider on a cluster that `has` such needs. An unknown release is the newest.
    pub fn affects(
        &self,
        tree: Tree,
        release: Option<&Version>,
        has: impl Fn(&Need) -> bool,
    ) -> bool {
        let range = match tree {
            Tree::In => &self.in_tree,
            Tree::Out => &self.out_of_tree,
        };
        let newest = Version::new(u64::MAX, 0, 0);
        let release = release.unwrap_or(&newest);
        let has_fix = |fix: &Version| {
            release >= fix
                && (release.minor == fix.minor || self.fixed_in.iter().max() == Some(fix))
        };
        range.as_ref().is_some_and(|range| range.matches(release))
            && !self.fixed_in.iter().any(has_fix)
            && self.with.iter().all(&has)
            && !self.without.iter().any(has)
    }

    /// Whether `spec` fails in this way.
    pub fn fails(&self, spec: &str) -> bool {
        self.specs.iter().any(|pattern| names(pattern, spec))
    }

    /// Whether `spec` leaves the cluster unfit for others.
    pub fn is_spoiled_by(&self, spec: &str) -> bool {
        self.spoiled_by.iter().any(|pattern| names(pattern, spec))
    }

    /// Whether `cause` is this failure. A crash never is.
    pub fn explains(&self, cause: &Cause) -> bool {
        let is_invariant = INVARIANTS
            .iter()
            .any(|check| cause.check.as_deref() == Some(check));
        let text = if is_invariant {
            cause.observation()
        } else {
            &cause.message
        };
        !cause.is_crash()
            && (self.check.is_none() || self.check == cause.check)
            && self
                .code
                .as_ref()
                .is_none_or(|code| cause.codes.contains(code))
            && self.error.as_ref().is_none_or(|error| text.contains(error))
    }
}

/// How it fails, as in "it fails with ...".
impl<Need> fmt::Display for KnownFailure<Need> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            ("the check ", &self.check),
            ("the code ", &self.code),
            ("", &self.error),
        ];
        let parts = parts
            .iter()
            .filter_map(|(what, text)| Some(format!("{what}`{}`", text.as_ref()?)));
        f.write_str(&Vec::from_iter(parts).join(" and "))
    }
}

/// Whether `pattern`, in which `*` is any text, names `spec`.
pub fn names(pattern: &str, spec: &str) -> bool {
    WildMatch::new(pattern).matches(spec)
}

/// The first of `entries` must have happened. The others may account for further causes.
pub fn account<'a, Need>(entries: &[&KnownFailure<Need>], causes: &'a [Cause]) -> Account<'a> {
    let happened = |entry: &&KnownFailure<Need>| causes.iter().any(|cause| entry.explains(cause));
    if !entries.first().is_some_and(happened) {
        return Account::Different;
    }
    let is_new = |cause: &&Cause| !entries.iter().any(|entry| entry.explains(cause));
    causes
        .iter()
        .find(is_new)
        .map_or(Account::Whole, Account::Besides)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(fields: &str) -> KnownFailure<String> {
        let text = format!("{{id: a, summary: b, specs: ['lb::in*'], {fields}}}");
        crate::yaml::parse("entry.yaml", &text).unwrap()
    }

    fn cause(check: &str, message: &str) -> Cause {
        Cause {
            check: Some(check.to_owned()).filter(|check| !check.is_empty()),
            codes: vec!["InUse".into()],
            message: format!("last seen: {message}\nevents: an old error"),
            last_seen: Some(message.into()),
        }
    }

    #[test]
    fn every_symptom_that_an_entry_gives_must_fit() {
        for (fields, check, explains) in [
            ("error: stuck", "", true),
            ("error: other", "", false),
            ("check: wiring", "wiring", true),
            ("check: wiring", "leak", false),
            ("check: wiring", "", false),
            ("code: InUse", "", true),
            ("code: Use", "", false),
            ("check: wiring, code: InUse, error: stuck", "wiring", true),
            ("check: wiring, code: InUse, error: other", "wiring", false),
            ("error: an old error", "wiring", true),
            ("error: an old error", "leak", false),
            ("error: stuck", "leak", true),
            ("error: stuck", "controller-crash", false),
        ] {
            let found = entry(fields).explains(&cause(check, "it is stuck"));
            assert_eq!(found, explains, "{fields} on {check}");
        }
    }

    #[test]
    fn every_cause_must_be_accounted_for() {
        let (first, second) = (entry("error: stuck"), entry("error: left"));
        let (stuck, left) = (cause("", "stuck"), cause("leak", "left"));
        let both = [stuck.clone(), left.clone()];
        assert_eq!(account(&[&first], &both[..1]), Account::Whole);
        assert_eq!(account(&[&first], &both), Account::Besides(&left));
        assert_eq!(account(&[&first, &second], &both), Account::Whole);
        assert_eq!(account(&[&first, &second], &both[1..]), Account::Different);
        assert_eq!(account(&[&first], &[]), Account::Different);
        assert_eq!(account::<String>(&[], &both), Account::Different);
    }

    #[test]
    fn an_entry_holds_only_for_its_releases_and_clusters() {
        let (old, new) = (Version::new(1, 21, 0), Version::new(1, 34, 0));
        for (fields, tree, release, affects) in [
            ("in-tree: <1.22", Tree::In, Some(&old), true),
            ("in-tree: <1.22", Tree::In, Some(&new), false),
            ("in-tree: <1.22", Tree::In, None, false),
            ("in-tree: '*'", Tree::Out, Some(&old), false),
            ("out-of-tree: '>=1.34'", Tree::Out, None, true),
            ("in-tree: '*', with: [ipv4]", Tree::In, None, true),
            ("in-tree: '*', with: [ipv4, ipv6]", Tree::In, None, false),
            ("in-tree: '*', without: [ipv6]", Tree::In, None, true),
            ("in-tree: '*', without: [ipv4, ipv6]", Tree::In, None, false),
        ] {
            let found = entry(fields).affects(tree, release, |need| need == "ipv4");
            assert_eq!(found, affects, "{fields}");
        }
    }

    #[test]
    fn a_fix_holds_in_its_line_and_in_those_after_the_last() {
        let known = entry("out-of-tree: '>=1.33', fixed-in: [1.34.9, 1.36.2]");
        let affects = |release| known.affects(Tree::Out, release, |_| true);
        let releases = [
            (33, 20),
            (34, 8),
            (34, 9),
            (35, 9),
            (36, 1),
            (36, 2),
            (37, 0),
        ];
        let releases = releases.map(|(minor, patch)| Version::new(1, minor, patch));
        let found = releases.each_ref().map(|release| affects(Some(release)));
        assert_eq!(found, [true, true, false, true, true, false, false]);
        assert!(!affects(None));
    }

    #[test]
    fn specs_are_named_by_patterns() {
        let entry = entry("spoiled-by: ['pools::*']");
        assert!(entry.fails("lb::internal") && !entry.fails("pools::settle"));
        assert!(entry.is_spoiled_by("pools::settle") && !entry.is_spoiled_by("lb::internal"));
        assert_eq!(Vec::from_iter(entry.patterns()), ["lb::in*", "pools::*"]);
    }

    #[test]
    fn an_entry_must_say_how_it_fails() {
        for fields in ["", "error: ''", "error: ' '", "code: InUse, check: ''"] {
            assert!(
                entry(fields).mistake().unwrap().contains("any failure"),
                "{fields}"
            );
        }
        assert!(
            entry("check: controller-crash")
                .mistake()
                .unwrap()
                .contains("crash")
        );
        let whole = entry("check: leak, code: InUse, error: left");
        assert_eq!(whole.mistake(), None);
        assert_eq!(
            whole.to_string(),
            "the check `leak` and the code `InUse` and `left`"
        );
    }
}
