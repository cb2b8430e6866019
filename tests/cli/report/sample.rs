//! Writes the artifacts of made-up runs, which hold what no lab run does.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use kubetrial::Value;
use serde_json::json;
use tempfile::TempDir;

use crate::support::kubetrial;

pub const HOSTILE: &str =
    r#"</script><!-- <script>alert(1)</script> <img src=x onerror=alert(2)> "'&amp;"#;
pub const LOG: &str = "clusters/kt-1/kube-system/ccm #1?/manager.log";
/// The line of [`LOG`] that the finding cites.
pub const CITED: u32 = 42;

pub struct Sample {
    dir: TempDir,
    events: String,
}

fn clock(second: u32) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        second / 3600,
        second / 60 % 60,
        second % 60
    )
}

fn time(second: u32) -> String {
    format!("2026-03-04T{}Z", clock(second))
}

fn klog(level: char, second: u32, text: &str) -> String {
    format!(
        "{level}0304 {}.500000       1 azure.go:7] {text}\n",
        clock(second)
    )
}

impl Sample {
    fn of(tests: &[&str]) -> Self {
        let mut sample = Self {
            dir: TempDir::new().unwrap(),
            events: String::new(),
        };
        let tests: Vec<_> = tests
            .iter()
            .map(|name| json!({"name": name, "rerun": format!("kubetrial run --exact {name}")}))
            .collect();
        sample.at(0, "run-started", json!({"schema": 1, "run": "r1", "target": "lab", "simulated": "Azure is simulated.", "tests": tests}));
        sample.at(
            0,
            "cluster-started",
            json!({"cluster": "kt-1", "flavor": "f", "resource_group": "g"}),
        );
        sample.at(1, "cluster-ready", json!({"cluster": "kt-1", "provider": "in-tree 1.29.4", "kubernetes_version": "v1.29.4", "images": ["ccm:v1"]}));
        sample
    }

    fn at(&mut self, second: u32, event: &str, mut fields: Value) {
        (fields["time"], fields["event"]) = (time(second).into(), event.into());
        writeln!(self.events, "{fields}").unwrap();
    }

    /// An attempt with two steps of ten seconds.
    fn attempt(&mut self, second: u32, test: &str, failure: &Value) {
        self.at(
            second,
            "attempt-started",
            json!({"test": test, "cluster": "kt-1", "namespace": format!("ns-{second}-x")}),
        );
        self.at(second, "step", json!({"test": test, "text": "create it"}));
        self.at(
            second + 10,
            "step",
            json!({"test": test, "text": "reach it"}),
        );
        self.at(
            second + 10,
            "check-skipped",
            json!({"test": test, "text": "UDP, for lack of a client"}),
        );
        self.at(
            second + 20,
            "attempt-ended",
            json!({"test": test, "failure": failure, "arm_reads": 3}),
        );
    }

    fn verdict(&mut self, second: u32, test: &str, status: &str, failure: &Value) {
        let findings = failure.get("findings").cloned().unwrap_or(json!([]));
        self.at(second, "test-ended", json!({"test": test, "status": status, "message": failure["message"], "findings": findings}));
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Runs `kubetrial report` on it.
    pub fn page(&self) -> PathBuf {
        kubetrial("report")
            .arg(self.path())
            .run()
            .exits(0)
            .stdout
            .trim_end()
            .into()
    }

    /// A run with every status and hostile text everywhere. It was killed.
    pub fn varied() -> Self {
        let failed = format!("f::lb::{HOSTILE}");
        let mut sample = Self::of(&[
            "f::passes",
            "f::skips",
            "f::known",
            "f::flaky",
            "f::unfinished",
            &failed,
        ]);
        let hop = |stage, ok| json!({"stage": stage, "ok": ok, "detail": format!("about the {stage}"), "resource": null});
        let failure = json!({"message": HOSTILE, "expected": "an answer", "last_seen": "silence", "evidence": "clusters/kt-1/failures/x", "findings": [{
            "id": "probe", "blame": "cloud-provider", "code": "SomeAzureCode", "summary": "The probe asks for `/wrong`", "next_step": "Correct the probe.",
            "candidates": [{"summary": "It may be this", "command": "az network lb show"}],
            "evidence": [{"file": LOG, "line": CITED, "text": "the cause"}, {"file": "javascript:alert(3)", "line": 1, "text": HOSTILE}],
            "path": {"hops": [hop("frontend", true), hop("rule", true), hop("probe", false)], "delivery": null},
        }]});
        let plain = json!({"message": "it broke"});
        sample.at(2, "notice", json!({"message": HOSTILE}));
        sample.attempt(10, &failed, &failure);
        sample.verdict(30, &failed, "failed", &failure);
        sample.attempt(40, "f::passes", &Value::Null);
        sample.verdict(60, "f::passes", "passed", &Value::Null);
        sample.verdict(
            60,
            "f::skips",
            "skipped",
            &json!({"message": "needs Windows"}),
        );
        sample.attempt(70, "f::known", &plain);
        let summary =
            "ARM does not match (it has /old events: 2026-03-04T00:01:10Z Normal Ensuring...)";
        let known = json!({"message": "stale-probe: a changed probe is ignored\nit broke",
            "findings": [{"id": "wiring", "blame": "unknown", "code": null, "summary": summary}]});
        sample.verdict(90, "f::known", "known-failure", &known);
        sample.attempt(100, "f::flaky", &plain);
        sample.attempt(120, "f::flaky", &Value::Null);
        sample.verdict(140, "f::flaky", "flaky", &plain);
        sample.at(
            141,
            "run-failed",
            json!({"message": "interrupted by SIGTERM"}),
        );
        sample.write(
            "events.jsonl",
            sample.events.clone() + r#"{"time":"2026-03"#,
        );

        let mut log = klog('I', 12, "early in ns-10-x")
            + &klog(
                'I',
                12,
                &format!("ns-10-x \x1b[31m{HOSTILE}\x1b[0m \u{202e}"),
            );
        (3..CITED).for_each(|number| log += &klog('I', 13, &format!("noise {number}")));
        log += &(klog('E', 24, "the cause in ns-10-x")
            + &klog('I', 25, "late in ns-10-x")
            + &klog('I', 50, "all is well"));
        sample.write(LOG, log);
        let error = |cluster| {
            klog(
                'E',
                27,
                &format!("failed err=<\n\tin two lines\n > cluster={cluster}"),
            )
        };
        sample.write(
            "clusters/bootstrap/logs/capz-system/d/p/manager.log",
            error("other") + &error("kt-1"),
        );
        let event = |second, namespace| {
            format!(
                "{}  Warning  SyncFailed  Service/{namespace}/web  x1  trouble in {namespace}\n",
                time(second)
            )
        };
        sample.write(
            "clusters/kt-1/events.log",
            event(14, "ns-10-x") + &event(15, "ns-40-x"),
        );
        let operation = json!({"eventTimestamp": time(22), "level": "Error", "operationName": {"value": "Microsoft.Network/loadBalancers/write"}, "status": {"value": "Failed"},
            "resourceId": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/loadBalancers/lb", "properties": {"statusMessage": "refused"}});
        sample.write(
            "clusters/kt-1/azure-activity-logs/g.log",
            format!("{operation}\n"),
        );
        let record = json!({"schema": 1, "message": "", "cluster": "kt-1", "started": time(10), "ended": time(26)});
        sample.write("clusters/kt-1/failures/x/failure.json", record.to_string());
        sample
    }

    /// One test that fails in its second step, between seconds 20 and 30.
    fn with_one_failure() -> Self {
        let mut sample = Self::of(&["f::a"]);
        let failure = json!({"message": "it broke", "evidence": "clusters/kt-1/failures/x"});
        sample.attempt(10, "f::a", &failure);
        sample.verdict(30, "f::a", "failed", &failure);
        sample.write("events.jsonl", &sample.events);
        let record = json!({"schema": 1, "message": "", "cluster": "kt-1", "started": time(10), "ended": time(26)});
        sample.write("clusters/kt-1/failures/x/failure.json", record.to_string());
        sample
    }

    /// One log is the busier in all, another in the failing step, and a third ends before the test.
    pub fn with_two_logs() -> Self {
        let sample = Self::with_one_failure();
        let busy =
            klog('E', 2, "trouble at startup") + &klog('I', 12, "a needle in ns-10-x").repeat(3);
        for (name, log) in [
            ("busy", busy),
            ("late", klog('I', 24, "hay in ns-10-x")),
            ("early", klog('E', 2, "trouble long ago")),
        ] {
            sample.write(&format!("clusters/kt-1/kube-system/pod/{name}.log"), log);
        }
        sample
    }

    /// A failed test's writes and a read, and another test's write.
    pub fn with_calls() -> Self {
        let sample = Self::with_one_failure();
        let changes = json!([
            {"path": "properties.probes[p].properties.port", "before": 80, "after": 81},
            {"path": "tags.note", "after": HOSTILE},
        ]);
        let refused = json!({"status": 412, "request": {"location": "here"},
            "error": {"code": "PreconditionFailed", "message": "the etag is stale"}});
        let calls = [
            (12, "PUT", "loadBalancers/lb", json!({"changes": changes})),
            (13, "PUT", "publicIPAddresses/ip", json!({"changes": []})),
            (22, "PUT", "loadBalancers/lb", refused),
            (
                23,
                "DELETE",
                "loadBalancers/theirs",
                json!({"test": "f::b"}),
            ),
            (24, "GET", "loadBalancers/lb", json!({})),
        ];
        let lines = calls.map(|(second, method, resource, more)| {
            let url = format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/{resource}");
            let mut call = json!({"time": time(second), "caller": "cloud-provider", "method": method, "url": url, "status": 200, "test": "f::a"});
            (more.as_object().unwrap().iter()).for_each(|(key, value)| call[key] = value.clone());
            format!("{call}\n")
        });
        sample.write("clusters/kt-1/arm-calls.jsonl", lines.concat());
        sample
    }

    /// A cluster that did not come up. Only its second finding cites a machine's log.
    pub fn with_failed_boot() -> Self {
        let mut sample = Self::of(&[]);
        let log = "clusters/kt-1/machines/vm-7/boot.log";
        let finding = |evidence| json!({"id": "x", "blame": "config", "code": null, "summary": "no boot", "evidence": evidence});
        let cited = json!([{"file": log, "line": 1, "text": "kubeadm failed"}]);
        let failure = json!({"message": "m", "findings": [finding(json!([])), finding(cited)]});
        sample.at(
            9,
            "cluster-failed",
            json!({"cluster": "kt-1", "failure": failure}),
        );
        sample.write("events.jsonl", &sample.events);
        sample.write(log, "kubeadm failed\nfor lack of a runtime\n");
        sample
    }

    /// A run that `timed_out` or else was killed, with one test under way and one not begun.
    pub fn stopped(timed_out: bool) -> Self {
        let mut sample = Self::of(&["f::waits", "f::stuck"]);
        let step = |text: &str| json!({"test": "f::stuck", "text": text});
        let attempt = json!({"test": "f::stuck", "cluster": "kt-1", "namespace": "ns"});
        sample.at(10, "attempt-started", attempt);
        sample.at(10, "step", step("create it"));
        sample.at(20, "step", step("reach it"));
        let event = format!(
            "{}  Normal  Ensuring  Service/ns/web  x1  still\n",
            time(50)
        );
        sample.write("clusters/kt-1/events.log", event);
        if timed_out {
            let reason = json!({"message": "the run timed out after 1m"});
            sample.at(60, "run-failed", reason.clone());
            sample.at(60, "step", step("clean up"));
            sample.at(
                62,
                "attempt-ended",
                json!({"test": "f::stuck", "arm_reads": 0}),
            );
            sample.verdict(62, "f::stuck", "blocked", &reason);
            sample.verdict(62, "f::waits", "blocked", &reason);
            sample.at(
                63,
                "cluster-ended",
                json!({"cluster": "kt-1", "end": "leaked"}),
            );
            sample.at(63, "run-ended", json!({}));
        }
        sample.write("events.jsonl", &sample.events);
        sample
    }

    /// The run of a `day`, whose one test passes unless there is an `error`.
    pub fn daily(day: u32, error: &str) -> Self {
        let mut sample = Self::of(&["f::a"]);
        let (status, failure) = match error {
            "" => ("passed", Value::Null),
            _ => ("failed", json!({"message": error})),
        };
        sample.attempt(10, "f::a", &failure);
        sample.verdict(30, "f::a", status, &failure);
        sample.at(
            31,
            "cluster-ended",
            json!({"cluster": "kt-1", "end": "deleted"}),
        );
        sample.at(31, "run-ended", json!({}));
        let events = (sample.events.replace("-03-04T", &format!("-04-{day:02}T")))
            .replace("\"r1\"", &format!("\"day{day}\""))
            .replace("kt-1", &format!("kt-day{day}"));
        sample.write("events.jsonl", events);
        sample
    }

    /// 500 tests, of which every other fails, with 40 MB of log.
    pub fn large() -> Self {
        let names: Vec<_> = (0..500).map(|number| format!("f::t{number:03}")).collect();
        let mut sample = Self::of(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let mut log = String::new();
        for (name, number) in names.iter().zip(0..) {
            let second = 10 + number * 20;
            let evidence = json!([{"file": LOG, "line": number * 400 + 301, "text": "quoted"}]);
            let finding = json!({"id": "x", "blame": "azure", "code": null, "summary": format!("cause {number}"), "evidence": evidence});
            let (status, failure) = if number % 2 == 0 {
                ("failed", json!({"message": "m", "findings": [finding]}))
            } else {
                ("passed", Value::Null)
            };
            sample.attempt(second, name, &failure);
            sample.verdict(second + 20, name, status, &failure);
            (0..400).for_each(|line| {
                log += &klog(
                    'I',
                    second + line / 20,
                    &format!("line {line} of {name} {:.<140}", ""),
                )
            });
        }
        sample.at(10_020, "run-ended", json!({}));
        sample.write("events.jsonl", &sample.events);
        sample.write(LOG, log);
        sample
    }
}
