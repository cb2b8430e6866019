//! What release e6d821c exported, accepted and stored keeps working.

mod api;

use std::fs;
use std::path::{Path, PathBuf};

use kubetrial::{Exposure, JsonExt, Os, Value};

use crate::support::{Lab, checkout, files_in, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_program_of_that_release_compiles,
        every_flag_is_accepted,
        a_run_opens_whole,
        specs_config_and_signatures_open,
        a_run_record_and_known_failures_take_effect,
    ]
}

/// A value that the release accepted, for each flag that takes one other than a file or a name.
const VALUES: [(&str, &str); 14] = [
    ("--budget", "1m"),
    ("--color", "never"),
    ("--fault", "slow-operations"),
    ("--format", "terse"),
    ("--kubernetes-version", "1.29"),
    ("--max-clusters", "1"),
    ("--retries", "1"),
    ("--seed", "1"),
    ("--sequences", "1"),
    ("--shard", "1/2"),
    ("--target", "lab"),
    ("--test-threads", "1"),
    ("--timeout", "1h"),
    ("--wait", "service=1m"),
];

const SWITCHES: &str = "--allow-disruption --dry-run --exact --json --keep --list --no-open --nocapture --quiet --strict --yes";

fn stored(name: &str) -> PathBuf {
    checkout().join("tests/released/e6d821c").join(name)
}

fn copy(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
}

/// Later releases may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, pointer: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, then) in fields {
                assert_holds(&now[name], then, &format!("{pointer}/{name}"));
            }
        }
        (Value::Array(items), Value::Array(before)) if items.len() == before.len() => {
            for (index, (now, then)) in items.iter().zip(before).enumerate() {
                assert_holds(now, then, &format!("{pointer}/{index}"));
            }
        }
        _ => assert_eq!(now, then, "at {pointer}"),
    }
}

fn a_program_of_that_release_compiles() {
    api::suite();
    assert_eq!(
        api::words(Exposure::Public, [127, 0, 0, 1].into(), Os::Linux),
        ["public", "IPv4", "linux"]
    );
}

fn every_flag_is_accepted() {
    for line in fs::read_to_string(stored("flags.tsv")).unwrap().lines() {
        let (command, flags) = line.split_once('\t').unwrap();
        let flags = flags.split(' ').filter(|flag| *flag != "--help");
        let flags = flags.map(|flag| match VALUES.iter().find(|(name, _)| *name == flag) {
            Some((_, value)) => format!("{flag}={value}"),
            None if SWITCHES.split(' ').any(|name| name == flag) => flag.to_owned(),
            None => format!("{flag}=name"),
        });
        // Arguments are read in order, so the help appears only if all before it were accepted.
        let flags = Vec::from_iter(flags).join(" ");
        let call = |more| kubetrial(&format!("{command} {flags} {more} --help")).run();
        call("").exits(0).says("Usage:");
        call("--no-such-flag").exits(2);
    }
}

fn a_run_opens_whole() {
    let then = fs::read(stored("run/results.json")).unwrap();
    let then: Value = serde_json::from_slice(&then).unwrap();
    // Either file is enough to rebuild the reports from.
    for missing in ["results.json", "events.jsonl"] {
        let call = kubetrial("report --no-open");
        let folder = call.dir.path().join("artifacts");
        copy(&stored("run"), &folder);
        for file in [missing, "junit.e2e.xml"] {
            fs::remove_file(folder.join(file)).unwrap();
        }
        let ran = call.run().exits(0);
        assert_holds(&ran.results(), &then, missing);
        for report in ["report.html", "junit.e2e.xml"] {
            let text = fs::read_to_string(folder.join(report)).unwrap();
            assert!(text.contains("wiped_security_rule"), "{report}");
        }
    }
    // Without the verdicts, the finding can come only from the failure's own files.
    let call = kubetrial("explain --json run");
    copy(
        &stored("run/clusters"),
        &call.dir.path().join("run/clusters"),
    );
    let found: Value = serde_json::from_str(&call.run().exits(0).stdout).unwrap();
    assert_eq!(found["findings"][0]["id"], "security-rule-missing");
    let whole = kubetrial("explain").arg(stored("run")).run();
    whole.exits(0).says("stops at the security group");
}

fn specs_config_and_signatures_open() {
    for (file, test) in [
        ("first.yaml", "vmss::guide::moved_port"),
        ("tour.yaml", "vmss::guide::tour"),
        ("wiped-security-rule.yaml", "silent::wiped_security_rule"),
    ] {
        let list = kubetrial("run --flavor vmss --list --spec").arg(stored(file));
        list.run().exits(0).says(test);
    }

    let config = |line| kubetrial(line).arg("--config").arg(stored("config.yaml"));
    let listed = config("run --list").run().exits(0);
    let listed = listed.says("vmss::lb::internal");
    assert!(!listed.stdout.contains("pools::"), "{}", listed.stdout);
    let render = config("render t.yaml").file("t.yaml", "place: ${AZURE_LOCATION}");
    render.run().exits(0).says("place: westeurope");

    let log = r#"E0101 00:00:00.000000 1 a.go:1] Code="RequestDisallowedByPolicy" Message="no cost-centre tag""#;
    let explain = kubetrial("explain log --signatures").arg(stored("signatures.yaml"));
    let explained = explain.file("log", log).run().exits(0);
    explained.says("Our policy demands a cost-centre tag");
}

fn a_run_record_and_known_failures_take_effect() {
    let lab = Lab::up("");
    let sweep = |change: &dyn Fn(&mut Value)| {
        let call = kubetrial("sweep").against(&lab);
        let state = call.dir.path().join("stored");
        copy(&stored("state"), &state);
        let file = state.join("runs/20261225-184807-tfrkwg/record.json");
        let mut record = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        change(&mut record);
        fs::write(file, record.to_string()).unwrap();
        call.env("KUBETRIAL_STATE_DIR", state).run().exits(0)
    };
    sweep(&|_| {}).says("run 20261225-184807-tfrkwg left something in subscription 75b32311-");
    let moved_to_this_lab = |record: &mut Value| {
        let endpoint = url_with_slash(&lab.exports["AZURE_RESOURCE_MANAGER_ENDPOINT"]);
        record["resource_manager"] = endpoint.into();
        record["subscription"] = lab.exports["AZURE_SUBSCRIPTION_ID"].clone().into();
    };
    sweep(&moved_to_this_lab).says("Cluster kt-cj8bnr-vmss/kt-cj8bnr-vmss");

    // The entry expects this test to fail, so its passing shows that the entry applies.
    let ran = kubetrial("run --target azure --exact vmss::lb::external")
        .against(&lab)
        .env("WORKER_MACHINE_COUNT", "1")
        .env("KUBETRIAL_KNOWN_FAILURES", stored("known-failures.yaml"))
        .run()
        .exits(101);
    let test = ran.test("lb::external");
    let message = test.text("/message").unwrap();
    assert!(message.contains("known failure mine"), "{message}");
}

fn url_with_slash(url: &str) -> String {
    format!("{}/", url.trim_end_matches('/'))
}
