//! What the harness does around specs that misbehave. This test binary doubles as their test program.

pub mod crashes;
pub mod known;
mod misbehaving;

use kubetrial::{JsonExt, Value};

pub use self::misbehaving::suite;
use crate::support::{Call, checkout, files_in, kubetrial};

/// With this variable set, the binary runs [`suite`].
pub const AS_TEST_PROGRAM: &str = "KUBETRIAL_TEST_PROGRAM";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        verdicts_stay_with_their_specs,
        requests_fail_when_a_hop_is_removed,
        every_spec_is_held_to_the_invariants,
        a_spoiled_cluster_blocks_where_it_cannot_be_replaced,
        a_backend_outlives_its_machine,
        a_spec_disturbs_the_cluster_only_if_it_says_so,
        a_run_that_skipped_every_test_is_red,
        a_misspelt_variable_is_named,
        only_a_lasting_outage_fails_the_work_that_it_spans,
    ]
}

pub fn program(line: &str) -> Call {
    Call::of(std::env::current_exe().unwrap(), line).env(AS_TEST_PROGRAM, "1")
}

#[track_caller]
fn ended(result: &Value, status: &str, words: &str) {
    let message = result.text("/message").unwrap_or_default();
    assert!(
        result["status"] == status && message.contains(words),
        "expected {status} with {words:?}: {result:#}"
    );
}

const KNOWN: &str = "version: 1\nfailures:\n  - {id: usual, summary: as ever, in-tree: '>=1.29', specs: ['own::known*'], error: the usual error}\n";

fn verdicts_stay_with_their_specs() {
    let ran = program("own:: --retries 1 --wait state=3s")
        .file("known.yaml", KNOWN)
        .env("KUBETRIAL_KNOWN_FAILURES", "known.yaml")
        .run()
        .exits(101);
    for (test, status, message) in [
        ("own::passes", "passed", ""),
        ("own::panics", "failed", "the spec panicked: on purpose"),
        ("own::flakes", "flaky", "attempt 2"),
        ("own::skips", "skipped", "not today"),
        (
            "own::times_out",
            "failed",
            "timed out after 3s (wait `state`) waiting for pigs to fly\nlast seen: a pig on the ground\nevents:",
        ),
        ("own::known", "known-failure", "usual: as ever"),
        (
            "own::known_but_different",
            "failed",
            "not the known failure usual",
        ),
        ("own::known_but_mended", "failed", "it passed, but"),
    ] {
        ended(&ran.test(test), status, message);
    }
    assert_eq!(
        ran.test("own::flakes")["attempts"][0]["failure"]["message"],
        "first try"
    );

    // The panic's Service was still there for the evidence, and cleaned up after that.
    let panic = ran.test("own::panics");
    let evidence = std::fs::read_to_string(
        ran.artifacts()
            .join(panic.text("/attempts/0/failure/evidence").unwrap())
            .join("arm.json"),
    )
    .unwrap();
    assert!(evidence.contains(panic.text("/attempts/0/namespace").unwrap()));
    assert_eq!(ran.results().items("/clusters").len(), 1);

    let files = files_in(&ran.artifacts());
    for name in [
        "junit.e2e.xml",
        "report.html",
        "manager.log",
        "kube-controller-manager.log",
        "kube-apiserver.log",
        "events.log",
        "node.yaml",
        "-cluster-template.yaml",
    ] {
        assert!(
            files
                .iter()
                .any(|file| file.to_string_lossy().ends_with(name)
                    && file.metadata().unwrap().len() > 0),
            "no {name} in {files:#?}"
        );
    }
    assert!(
        files
            .iter()
            .any(|file| file.parent().unwrap().ends_with("AzureMachinePool"))
    );
}

fn requests_fail_when_a_hop_is_removed() {
    let ran = program("hop:: --wait reachable=2s").run().exits(101);
    for (test, stage) in [
        ("hop::rule", "rule"),
        ("hop::pool", "pool"),
        ("hop::security_group", "security-group"),
    ] {
        let result = ran.test(test);
        ended(&result, "failed", "waiting for an answer on TCP");
        let broken = result
            .items("/findings/0/path/hops")
            .last()
            .map(|hop: &Value| (hop["stage"].clone(), hop["ok"].clone()));
        assert_eq!(broken, Some((stage.into(), false.into())), "{result:#}");
    }
}

fn every_spec_is_held_to_the_invariants() {
    let ran = program("invariant:: --wait state=2s").run().exits(101);
    let result = ran.test("invariant::leak");
    ended(&result, "failed", "left in ARM");
    let successor = ran.test("invariant::successor");
    assert_eq!(successor["status"], "passed");
    assert_ne!(
        successor["attempts"][0]["cluster"],
        result["attempts"][0]["cluster"]
    );
}

fn a_spoiled_cluster_blocks_where_it_cannot_be_replaced() {
    let ran = program("spoil:: --wait delete-service=2s")
        .env("KUBETRIAL_MAX_REPLACEMENTS", "0")
        .run()
        .exits(101);
    let stuck = ran.test("spoil::stuck");
    ended(&stuck, "failed", "example.com/never");
    // It quotes the Service's events.
    ended(&stuck, "failed", "EnsuredLoadBalancer");
    ended(
        &ran.test("spoil::successor"),
        "blocked",
        "vmss::spoil::stuck",
    );
    assert_eq!(ran.results()["clusters"][0]["end"], "deleted");
}

fn a_spec_disturbs_the_cluster_only_if_it_says_so() {
    let ran = program("unannounced::").run().exits(101);
    for test in ["delete", "patch", "create", "scale"] {
        let result = ran.test(&format!("unannounced::{test}"));
        ended(&result, "failed", "must state Need::Disruption");
    }
    ended(&ran.test("unannounced::witness"), "passed", "");
}

fn a_run_that_skipped_every_test_is_red() {
    let line = "run --exact vmss::capz::security_rules";
    kubetrial(line).run().exits(101).says("nothing was tested");
    kubetrial(&format!("{line} --shard 1/1")).run().exits(0);
}

fn a_misspelt_variable_is_named() {
    let list = || kubetrial("run --list");
    let warning =
        "warning: KUBETRIAL_RETRYS is not a setting of kubetrial; did you mean KUBETRIAL_RETRIES?";
    list()
        .env("KUBETRIAL_RETRYS", "2")
        .run()
        .exits(0)
        .says(warning);
    let config = list().file("my.yaml", "variables: {KUBETRIAL_RETRYS: 2}");
    config
        .env("KUBETRIAL_CONFIG", "my.yaml")
        .run()
        .exits(0)
        .says(warning);
    let malformed = list().env("KUBETRIAL_PROVIDER_SETTINGS", "{vmType: vmss");
    malformed
        .run()
        .exits(2)
        .says("KUBETRIAL_PROVIDER_SETTINGS: it is not a JSON object");

    // Every variable that the manual names is known.
    let pages = files_in(&checkout().join("docs"));
    let manual = String::from_iter(
        pages
            .iter()
            .filter_map(|page| std::fs::read_to_string(page).ok()),
    );
    let words = manual.split(|letter: char| !letter.is_ascii_uppercase() && letter != '_');
    let names = words.filter(|word| word.starts_with("KUBETRIAL_") && !word.ends_with('_'));
    let call = names.fold(kubetrial("completions bash"), |call, name| {
        call.env(name, "")
    });
    assert_eq!(call.run().exits(0).stderr, "");
}

fn a_backend_outlives_its_machine() {
    // Kubernetes itself would replace the pod only after a minute.
    program("drain:: --wait deployment=30s")
        .run()
        .exits(0)
        .says("1 passed");
}

fn only_a_lasting_outage_fails_the_work_that_it_spans() {
    let ran = program("outage:: --wait grace=1s").run().exits(101);
    assert_eq!(ran.test("outage::absent")["status"], "passed");
    let message = ran.test("outage::lasts")["message"].to_string();
    assert!(message.contains("from the runner failed for "), "{message}");
}
