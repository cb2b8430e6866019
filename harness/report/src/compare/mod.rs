//! What differs between two runs: verdicts, causes, and calls to ARM.

mod calls;
mod show;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kubetrial_model::text::InputError;
use serde::Serialize;

use crate::names::Names;
use crate::{Attempt, Reason, Results, Status};
use calls::{CallCount, Calls, Tally};

/// The format version of a comparison as JSON.
const SCHEMA: u32 = 1;

/// Two runs, called A and B, side by side.
#[derive(Debug, Serialize)]
pub struct Comparison {
    schema: u32,
    a: Side,
    b: Side,
    /// What could not be compared.
    notes: Vec<String>,
    /// How many tests differ in nothing.
    alike: usize,
    differences: Vec<Difference>,
    /// Every kind of call in the tests that both ran, whether it differs or not.
    calls: Vec<CallCount>,
}

#[derive(Debug, Serialize)]
struct Side {
    folder: String,
    run: String,
    target: String,
    providers: Vec<String>,
}

/// One test, or `<flavor>::cluster` or `run` for what is no test's.
#[derive(Debug, Serialize)]
struct Difference {
    test: String,
    /// `None` if that run does not have it.
    a: Option<Outcome>,
    b: Option<Outcome>,
    /// The kinds of call that differ.
    calls: Vec<CallCount>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Outcome {
    status: Status,
    cause: Option<Reason>,
}

impl Comparison {
    /// Compares the runs in two artifacts folders.
    pub fn of(a: &Path, b: &Path) -> Result<Self, InputError> {
        let (of_a, of_b) = (Results::load(a)?, Results::load(b)?);
        let tallies = [Tally::read(a, &of_a)?, Tally::read(b, &of_b)?];
        let mut notes = Vec::new();
        for ((letter, results), tally) in [("A", &of_a), ("B", &of_b)].into_iter().zip(&tallies) {
            if !results.finished {
                notes.push(format!("{letter} did not finish."));
            }
            notes.extend(tally.limit().map(|limit| format!("{letter} {limit}.")));
        }
        let (in_a, in_b) = (outcomes(&of_a), outcomes(&of_b));
        let tests = BTreeSet::from_iter(in_a.keys().chain(in_b.keys()));
        let has_run = |outcome: Option<&Outcome>| {
            outcome.is_some_and(|it| !matches!(it.status, Status::Skipped | Status::Blocked))
        };
        let in_both = (tests.iter().map(|test| test.as_str()))
            .filter(|test| has_run(in_a.get(*test)) && has_run(in_b.get(*test)));
        let calls = Calls::of(&tallies, in_both);
        let (mut differences, mut alike) = (Vec::new(), 0);
        for test in tests {
            let (a, b) = (in_a.get(test).cloned(), in_b.get(test).cloned());
            let is_alone = ran_alone(&of_a, test) && ran_alone(&of_b, test);
            let calls = calls.differing(test, is_alone);
            if a != b || !calls.is_empty() {
                let test = test.clone();
                differences.push(Difference { test, a, b, calls });
            } else if of_a.test(test).is_some() {
                alike += 1;
            }
        }
        // What turned red or green matters most, and a test that one run lacks least.
        differences.sort_by_key(|difference| match (&difference.a, &difference.b) {
            (Some(a), Some(b)) => (a.status.is_red() == b.status.is_red(), a == b, false),
            _ => (true, true, true),
        });
        Ok(Self {
            schema: SCHEMA,
            a: Side::new(a, of_a),
            b: Side::new(b, of_b),
            calls: calls.total(""),
            notes,
            alike,
            differences,
        })
    }
}

impl Side {
    fn new(dir: &Path, results: Results) -> Self {
        Self {
            folder: dir.display().to_string(),
            run: results.run,
            target: results.target,
            providers: results.providers,
        }
    }
}

/// The name under which JUnit, too, tells of a flavor's clusters.
fn name_of_clusters(flavor: &str) -> String {
    format!("{flavor}::cluster")
}

/// Whether no other test ran on its cluster meanwhile.
fn ran_alone(results: &Results, name: &str) -> bool {
    let Some(test) = results.test(name) else {
        return false;
    };
    let others = results.tests.iter().filter(|other| other.name != name);
    let precedes = |one: &Attempt, next: &Attempt| one.ended.is_some_and(|end| end <= next.started);
    others.flat_map(|other| &other.attempts).all(|other| {
        (test.attempts.iter())
            .all(|own| own.cluster != other.cluster || precedes(own, other) || precedes(other, own))
    })
}

fn outcomes(results: &Results) -> BTreeMap<String, Outcome> {
    let names = Names::of(results);
    let failed_if = |cause: Option<Reason>| Outcome {
        status: cause.as_ref().map_or(Status::Passed, |_| Status::Failed),
        cause,
    };
    let unfinished = (!results.finished).then_some("it did not finish");
    let error = results.errors.first().map(String::as_str).or(unfinished);
    let error = error.map(|error| Reason::new("error", error, &names));
    let mut all = BTreeMap::from([("run".to_owned(), failed_if(error))]);
    for cluster in &results.clusters {
        let kin = (results.clusters.iter()).filter(|other| other.flavor == cluster.flavor);
        let failure = kin.flat_map(|cluster| &cluster.failures).next();
        let cause = failure.map(|failure| Reason::of_failure(failure, &names));
        all.insert(name_of_clusters(&cluster.flavor), failed_if(cause));
    }
    for test in &results.tests {
        let (status, cause) = (test.status, Reason::of_test(test, &names));
        all.insert(test.name.clone(), Outcome { status, cause });
    }
    all
}
