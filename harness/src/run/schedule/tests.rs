//! The scheduler on paused time, with clusters that only record what is done with them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kubetrial_diagnosis::Signatures;
use kubetrial_model::cause::{CRASH_CHECK, Cause};
use kubetrial_report::{Failure, PlannedTest, Results};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::*;
use crate::cluster::defaults;
use crate::cluster::flavor::{Source, Template};
use crate::context::{Opening, Stop};
use crate::run::flavors::topology_of;
use crate::run::known::SpecNames;
use crate::settings::{ClusterArgs, Settings, Target, Variables};
use crate::{Need, Spec};

const PROVISIONING: Duration = Duration::from_secs(100);
const ATTEMPT: Duration = Duration::from_secs(10);

const KNOWN: &str = "version: 1\nfailures:\n  - {id: usual, summary: as ever, specs: ['t::known*'], error: usual, spoiled-by: ['t::known_spoiler*']}";

/// An attempt ends as its spec's name says.
struct Scripted {
    began: Instant,
    made: AtomicU32,
    /// `<second> <what>`.
    record: Mutex<Vec<String>>,
    limits: Limits,
}

struct Numbered {
    number: u32,
    spoiled_by: OnceLock<String>,
    is_free: bool,
}

impl Scripted {
    fn note(&self, what: String) {
        let second = self.began.elapsed().as_secs();
        self.record.lock().push(format!("{second} {what}"));
    }
}

fn failure(causes: &[(&str, &str)]) -> Failure {
    let cause = |(check, message): &(&str, &str)| Cause {
        check: Some((*check).into()),
        message: (*message).into(),
        ..Cause::default()
    };
    Failure {
        message: causes[0].1.into(),
        causes: causes.iter().map(cause).collect(),
        ..Failure::default()
    }
}

impl Clusters for Scripted {
    type Held = u32;
    type Ready = Numbered;

    fn reason_to_skip(&self, _: &Batch, spec: &Spec) -> Option<&'static str> {
        (spec.name == "t::unmet").then_some("needs more")
    }

    async fn provision(&self, _: &Flavor) -> (u32, Result<Numbered, Failure>) {
        let number = self.made.fetch_add(1, Ordering::Relaxed) + 1;
        sleep(PROVISIONING).await;
        let cluster = (number <= self.limits.quota).then(|| Numbered {
            number,
            spoiled_by: OnceLock::new(),
            is_free: self.limits.free,
        });
        (number, cluster.ok_or_else(|| failure(&[("", "no quota")])))
    }

    async fn attempt(&self, cluster: &Numbered, test: &Test) -> Outcome {
        let name = test.spec.name.trim_start_matches("t::");
        self.note(format!("{name} on {}", cluster.number));
        sleep(ATTEMPT).await;
        let failed = |causes: &[(&str, &str)]| Outcome::Failed(failure(causes));
        match name {
            "flakes" if test.failed_attempts == 0 => failed(&[("", "once")]),
            "crashes" if test.failed_attempts == 0 => failed(&[(CRASH_CHECK, "it died")]),
            "known_and_leak" => failed(&[("", "usual"), ("leak", "left in ARM")]),
            "known_and_crash" => failed(&[("", "usual"), (CRASH_CHECK, "usual last words")]),
            "known_but_mended" => Outcome::Passed,
            "unjudged" => Outcome::Blocked("cannot tell".into()),
            "spoils" => {
                cluster.spoiled_by.get_or_init(|| test.name.clone());
                failed(&[("", "stuck")])
            }
            _ if name.starts_with("known") => failed(&[("", "usual")]),
            _ => Outcome::Passed,
        }
    }

    async fn release(&self, held: u32, any_failed: bool) {
        let after = if any_failed { " after a failure" } else { "" };
        self.note(format!("release {held}{after}"));
    }
}

impl ReadyCluster for Numbered {
    fn known_failures(&self, known: &KnownFailures) -> KnownFailures {
        known.clone()
    }

    fn reason_to_skip(&self, _: &Spec, _: bool, _: bool) -> Option<String> {
        None
    }

    fn spoiled_by(&self) -> &OnceLock<String> {
        &self.spoiled_by
    }

    fn is_unreleased(&self) -> bool {
        false
    }

    fn is_free(&self) -> bool {
        self.is_free
    }
}

#[derive(Clone, Copy)]
struct Limits {
    clusters: usize,
    replacements: u32,
    retries: u32,
    strict: bool,
    /// How many clusters come up.
    quota: u32,
    free: bool,
    timeout: Duration,
}

const USUAL: Limits = Limits {
    clusters: 2,
    replacements: 5,
    retries: 0,
    strict: false,
    quota: u32::MAX,
    free: false,
    timeout: Duration::from_secs(3600),
};

const LAB: Limits = Limits {
    clusters: 3,
    free: true,
    ..USUAL
};

/// `names` are separated by spaces. One that ends in `!` disrupts, and one that ends in `.` runs alone.
async fn run(names: &str, limits: Limits) -> (Results, Vec<String>) {
    let test = |word: &str| {
        let name = format!("t::{}", word.trim_end_matches(['!', '.']));
        let needs = [('!', Need::Disruption), ('.', Need::Alone)].into_iter();
        let needs = needs
            .filter(|(mark, _)| word.ends_with(*mark))
            .map(|(_, need)| need);
        Test {
            spec: Spec::new(&name, |_| async { Ok(()) }).needs(needs),
            failed_attempts: 0,
            tolerated: Vec::new(),
            name,
        }
    };
    let template = include_str!("../../../../templates/cluster-template-vmss.yaml");
    let source = Source::Template(Template {
        file: "vmss.yaml".into(),
        text: template.into(),
    });
    let flavor = Flavor {
        name: "flavor".into(),
        source,
        flags: Vec::new(),
    };
    let folder = tempfile::tempdir().unwrap();
    let mut variables = Variables::default();
    variables.set("ARTIFACTS", folder.path().display());
    variables.set("KUBETRIAL_STATE_DIR", folder.path().display());
    variables.set("KUBETRIAL_MAX_REPLACEMENTS", limits.replacements);
    defaults::for_run(&mut variables).unwrap();
    let batch = Batch {
        topology: topology_of(&flavor, &variables).unwrap(),
        tests: names.split(' ').map(test).collect(),
        flavor,
    };
    let planned = |test: &Test| PlannedTest {
        name: test.name.clone(),
        rerun: String::new(),
    };
    let opening = Opening {
        settings: Settings::new(&ClusterArgs::default(), Target::default(), &variables).unwrap(),
        signatures: Arc::new(Signatures::built_in()),
        arm: None,
        timeout: limits.timeout,
        provisions: false,
        tests: batch.tests.iter().map(planned).collect(),
        filtered_out: 0,
        libtest: &Default::default(),
        verdicts: false,
    };
    let context = RunContext::open(opening, Default::default(), Stop::default()).unwrap();
    let no_specs = SpecNames {
        compiled: Vec::new(),
        given: Vec::new(),
    };
    let scheduler = Scheduler {
        context: &context,
        clusters: Scripted {
            began: Instant::now(),
            made: AtomicU32::new(0),
            record: Mutex::default(),
            limits,
        },
        known: &KnownFailures::parse("known.yaml", KNOWN, &no_specs)
            .unwrap()
            .0,
        strict: limits.strict,
        retries: limits.retries,
        cluster_slots: Semaphore::new(limits.clusters),
        test_slots: Semaphore::new(100),
    };
    scheduler.run(&batch).await;
    (
        context.bus.results(),
        scheduler.clusters.record.into_inner(),
    )
}

fn statuses(results: &Results) -> String {
    Vec::from_iter(results.tests.iter().map(|test| test.status.to_string())).join(" ")
}

fn message(results: &Results, position: usize) -> &str {
    results.tests[position].message.as_deref().unwrap()
}

#[tokio::test(start_paused = true)]
async fn three_run_side_by_side_then_those_alone_then_those_that_disrupt() {
    let (results, record) = run("scales! quiet. a b c known", USUAL).await;
    let expected = [
        "100 known on 1",
        "100 a on 1",
        "100 b on 1",
        "110 c on 1",
        "120 quiet on 1",
        "130 scales on 1",
        "140 release 1 after a failure",
    ];
    assert_eq!(record, expected);
    assert!(!results.is_red());
}

#[tokio::test(start_paused = true)]
async fn a_further_spoiler_gets_a_cluster_of_its_own() {
    let names = "known_spoiler_1 known_spoiler_2 scales! a";
    let (_, mut record) = run(names, USUAL).await;
    record.retain(|line| !line.contains("release"));
    let expected = [
        "100 a on 1",
        "110 scales on 1",
        "120 known_spoiler_1 on 1",
        "200 known_spoiler_2 on 2",
    ];
    assert_eq!(record, expected);
    let (_, record) = run(
        names,
        Limits {
            clusters: 1,
            ..USUAL
        },
    )
    .await;
    assert_eq!(
        record[3..5],
        ["130 release 1 after a failure", "230 known_spoiler_2 on 2"]
    );
}

fn alone(count: usize) -> String {
    Vec::from_iter((0..count).map(|number| format!("t{number}."))).join(" ")
}

/// How many tests each cluster ran.
fn shares(record: &[String]) -> Vec<usize> {
    let clusters = record.iter().filter(|line| line.contains("release"));
    let share = |cluster| {
        let end = format!(" on {cluster}");
        record.iter().filter(|line| line.ends_with(&end)).count()
    };
    (1..=clusters.count()).map(share).collect()
}

#[tokio::test(start_paused = true)]
async fn free_clusters_are_added_while_many_tests_wait_to_run_alone() {
    let cases: [(usize, Limits, &[usize]); 5] = [
        (40, LAB, &[20, 10, 10]),
        (7, LAB, &[7]),
        (40, Limits { free: false, ..LAB }, &[40]),
        (
            40,
            Limits {
                replacements: 1,
                ..LAB
            },
            &[25, 15],
        ),
        (40, Limits { clusters: 1, ..LAB }, &[40]),
    ];
    for (count, limits, expected) in cases {
        let (results, record) = run(&alone(count), limits).await;
        assert_eq!(shares(&record), expected, "{record:#?}");
        assert_eq!(results.count(Status::Passed), count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_made_for_a_spoiler_first_takes_waiting_tests() {
    let names = format!("known_spoiler_1 known_spoiler_2 {}", alone(20));
    let (results, record) = run(&names, USUAL).await;
    assert_eq!(shares(&record), [16, 6], "{record:#?}");
    assert!(!results.is_red());
}

#[tokio::test(start_paused = true)]
async fn waiting_tests_get_a_verdict_whichever_cluster_is_lost() {
    let names = format!("spoils. {}", alone(20));
    let (results, _) = run(&names, LAB).await;
    assert_eq!(results.count(Status::Passed), 20);

    let (results, _) = run(&names, Limits { quota: 1, ..LAB }).await;
    assert_eq!(results.count(Status::Blocked), 20);
    assert!(message(&results, 20).ends_with("no quota"));

    let (results, _) = run(&alone(20), Limits { quota: 1, ..LAB }).await;
    assert_eq!(results.count(Status::Passed), 20);

    let timeout = PROVISIONING + ATTEMPT / 2;
    let (results, _) = run(&alone(20), Limits { timeout, ..LAB }).await;
    assert_eq!(results.count(Status::Blocked), 19);
}

#[tokio::test(start_paused = true)]
async fn the_tests_after_a_spoiled_cluster_move_or_are_blocked() {
    let (results, record) = run("spoils! next!", USUAL).await;
    assert_eq!(statuses(&results), "failed passed");
    assert_eq!(record[2..], ["210 next on 2", "220 release 2"]);
    let (results, _) = run(
        "spoils! next!",
        Limits {
            replacements: 0,
            ..USUAL
        },
    )
    .await;
    assert_eq!(statuses(&results), "failed blocked");
    assert!(message(&results, 1).contains("blocked by t::spoils"));
}

#[tokio::test(start_paused = true)]
async fn a_retry_mends_a_failure_but_not_a_crash() {
    let (results, record) = run(
        "flakes crashes unjudged",
        Limits {
            retries: 2,
            ..USUAL
        },
    )
    .await;
    assert_eq!(statuses(&results), "flaky failed blocked");
    assert_eq!(
        record[3..],
        ["110 flakes on 1", "120 release 1 after a failure"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_known_failure_hides_nothing_else() {
    let (results, _) = run(
        "known known_and_leak known_and_crash known_but_mended",
        USUAL,
    )
    .await;
    assert_eq!(statuses(&results), "known-failure failed failed failed");
    assert!(message(&results, 1).ends_with("does not account for this: left in ARM"));
    let (results, _) = run(
        "known known_but_mended",
        Limits {
            strict: true,
            ..USUAL
        },
    )
    .await;
    assert_eq!(statuses(&results), "failed passed");
}

#[tokio::test(start_paused = true)]
async fn no_cluster_is_made_for_tests_that_apply_to_none() {
    let (results, record) = run("unmet", USUAL).await;
    assert_eq!((statuses(&results).as_str(), record.len()), ("skipped", 0));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_is_released_however_the_run_ends() {
    let (results, record) = run("a", Limits { quota: 0, ..USUAL }).await;
    assert_eq!(
        message(&results, 0),
        "its cluster did not come up: no quota"
    );
    assert_eq!(record, ["100 release 1"]);
    let timeout = PROVISIONING + ATTEMPT / 2;
    let (results, record) = run("a. b.", Limits { timeout, ..USUAL }).await;
    assert_eq!(statuses(&results), "passed blocked");
    assert_eq!(record, ["100 a on 1", "110 release 1"]);
}
