//! However a run ends, its artifacts open and nothing of its own is left in ARM.

use kubetrial::{JsonExt, json};
use rustix::process::Signal;

use crate::support::{Call, Lab, Ran, checkout, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        by_sigint,
        by_prows_two_signals,
        by_kill,
        by_timeout_stall_or_full_disk
    ]
}

/// The event with which each phase begins: provisioning, a spec, collecting, deleting.
const PHASES: [&str; 4] = [
    "its infrastructure is ready",
    "wait for the address",
    "collecting evidence",
    "deleting it",
];

/// Slow operations make the deletion last long enough to be interrupted.
fn lab_with_a_foreign_group() -> Lab {
    let lab = Lab::up("--fault slow-operations");
    lab.create_group("foreign", json!({}));
    lab
}

fn run(lab: &Lab, flags: &str) -> Call {
    kubetrial(&format!("run --target azure {flags}")).against(lab)
}

fn interrupt_each_phase(signals: &[Signal], afterwards: impl Fn(&Lab, &Ran)) {
    let lab = lab_with_a_foreign_group();
    for phase in PHASES {
        let test = if phase == PHASES[1] {
            "lb::internal"
        } else {
            "nodes::provider_ids"
        };
        let mut running = run(&lab, &format!("--exact vmss::{test}")).start();
        running.await_event(phase);
        signals.iter().for_each(|signal| running.signal(*signal));
        let ran = running.finish();
        assert_eq!(ran.results()["schema"], 1, "{phase}");
        for (report, end) in [
            ("junit.e2e.xml", "</testsuites>"),
            ("report.html", "</html>"),
        ] {
            assert!(
                std::fs::read_to_string(ran.artifacts().join(report))
                    .unwrap()
                    .trim_end()
                    .ends_with(end),
                "{phase}: {report}"
            );
        }
        afterwards(&lab, &ran);
        assert_eq!(lab.groups(), ["foreign"], "{phase}\n{}", ran.output());
    }
}

fn cleaned_up_by_itself(_: &Lab, ran: &Ran) {
    let results = ran.results();
    assert_eq!(ran.status, Some(101), "{}", ran.output());
    assert!(
        results
            .text("/errors/0")
            .unwrap()
            .starts_with("interrupted by SIG"),
        "{results:#}"
    );
    assert_eq!(
        (
            results.text("/clusters/0/end"),
            results.items("/clusters/0/failures")
        ),
        (Some("deleted"), &[][..]),
        "{results:#}"
    );
}

fn by_sigint() {
    interrupt_each_phase(&[Signal::INT], cleaned_up_by_itself);
}

fn by_prows_two_signals() {
    interrupt_each_phase(&[Signal::INT, Signal::TERM], cleaned_up_by_itself);
}

fn by_kill() {
    interrupt_each_phase(&[Signal::KILL], |lab, ran| {
        assert_eq!(ran.status, None);
        kubetrial("report --no-open")
            .arg(ran.artifacts())
            .run()
            .exits(0);
        assert_eq!(
            (
                &ran.results()["finished"],
                ran.results().items("/clusters").len()
            ),
            (&json!(false), 1)
        );
        kubetrial("sweep --yes").against(lab).run().exits(0);
    });
}

fn by_timeout_stall_or_full_disk() {
    let lab = lab_with_a_foreign_group();
    let ran = run(&lab, "--timeout 3s")
        .run()
        .exits(101)
        .says("the run timed out after 3s");
    assert_eq!(
        (ran.test("lb::external").text("/status"), lab.groups()),
        (Some("blocked"), vec!["foreign".to_owned()])
    );

    let quick = "nodes::provider_ids --wait delete-cluster=0s";
    run(&lab, quick)
        .run()
        .exits(101)
        .says("is deleted directly");
    assert_eq!(lab.groups(), ["foreign"]);

    // Every write to this device fails as on a full disk.
    let full = run(&lab, "nodes::provider_ids").env("CLUSTER_NAME", "full");
    let folder = full.dir.path().join("artifacts/clusters/full");
    std::fs::create_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("/dev/full", folder.join("events.log")).unwrap();
    full.run()
        .exits(101)
        .says("No space left on device")
        .says("deleted, and ARM confirms it");
    assert_eq!(lab.groups(), ["foreign"]);

    let template =
        std::fs::read_to_string(checkout().join("templates/cluster-template-vmss.yaml")).unwrap();
    let in_foreign_group = template.replace("${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}", "foreign");
    let stalled = run(&lab, &format!("{quick} --template foreign.yaml"))
        .file("foreign.yaml", in_foreign_group)
        .run();
    stalled
        .exits(101)
        .says("which kubetrial did not create and will not delete");
    kubetrial("sweep --yes").against(&lab).run().exits(0);
    assert_eq!(lab.groups(), ["foreign"]);
}
