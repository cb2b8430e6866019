//! Failures that no signature knows, and the errors that must not be taken for one.

use kubetrial_diagnosis::{Confidence, Signatures, explain_reader};

use crate::{autorest, diagnose, ensured, idle, ids, sync_failed};

const CONDITIONS: &str = "\
status:
  conditions:
  - status: \"False\"
    reason: NotPaused
    type: Paused
  - lastTransitionTime: \"2025-06-01T10:00:05Z\"
    message: the widget is
      jammed
    reason: WidgetBroken
    severity: Error
    status: \"False\"
    type: WidgetReady
  - message: all is well
    status: \"True\"
    type: GadgetReady
";

const JAMMED: &str = "E0601 10:00:05.1 1 widget.go:9] the widget is jammed\n";

/// The one finding is the guess `id`, ends with `quote`, and points at `line`.
#[track_caller]
fn assert_quotes(log: &str, id: &str, quote: &str, line: u64) {
    let findings = diagnose(log);
    assert_eq!(ids(&findings), [id], "{log}");
    let finding = &findings[0];
    assert!(finding.summary.ends_with(&format!("{quote})")), "{finding}");
    assert_eq!(
        (finding.confidence, finding.evidence[0].line),
        (Confidence::Guess, line),
        "{finding}"
    );
}

#[test]
fn an_unmet_condition_is_quoted_however_it_was_printed() {
    let quote = "(WidgetReady is False, WidgetBroken: the widget is jammed";
    let described = "\
Status:
  Conditions:
    Message:   all is well
    Status:    True
    Type:      GadgetReady
    Message:   the widget is
jammed
    Reason:    WidgetBroken
    Status:    False
    Type:      WidgetReady
";
    let json = r#"[
  {
    "type": "WidgetReady",
    "status": "False",
    "reason": "WidgetBroken",
    "message": "the widget is jammed"
  },
  {
    "type": "GadgetReady",
    "status": "True"
  }
]"#;
    let stamped: String = CONDITIONS
        .lines()
        .map(|line| format!("2025-06-01T10:00:05Z {line}\r\n"))
        .collect();
    for (log, line) in [
        (CONDITIONS, 7),
        (&stamped, 7),
        (&(CONDITIONS.to_owned() + &idle(9000)), 7),
        (described, 6),
        (json, 6),
    ] {
        assert_quotes(log, "unmet-condition", quote, line);
    }
    let tree = "\
NAME                           READY  SEVERITY  REASON        SINCE  MESSAGE
Cluster/wren                   False  Warning   ScalingUp     9m     Scaling up
└─Workers
  └─Machine/wren-a             False  Error     WidgetBroken  8m     the widget is jammed
";
    assert_quotes(
        tree,
        "unmet-condition",
        "(Machine/wren-a is False, WidgetBroken: 8m the widget is jammed",
        4,
    );
    let newer =
        "  └─Machine/wren-a  1  0  0  1  Ready: False  WidgetBroken  8m  the widget is jammed";
    assert_quotes(newer, "unmet-condition", "the widget is jammed", 1);
    let node = "  DiskPressure  False  Sun, 01 Jun  Fine  no pressure\n  Ready  False  Sun, 01 Jun  Odd  the widget is jammed";
    assert_quotes(node, "unmet-condition", "the widget is jammed", 2);
}

#[test]
fn a_signature_sees_a_conditions_whole_message_once() {
    let findings = diagnose(CONDITIONS.replace(
        "the widget is\n      jammed",
        "it results in exceeding\n      approved quota",
    ));
    assert_eq!((ids(&findings), findings[0].count), (vec!["core-quota"], 1));
}

#[test]
fn each_form_of_trouble_is_quoted() {
    for (log, id) in [
        (
            "  Warning  WidgetBroken  3s (x2 over 8s)  widgets  the widget is jammed",
            "warning-event",
        ),
        (
            r#"I0601 10:00:05.1 1 event.go:9] "Event occurred" type="Warning" message="the widget is jammed""#,
            "warning-event",
        ),
        (
            "F0601 10:00:05.1 1 main.go:9] the widget is jammed",
            "process-exited",
        ),
        (
            r#"E0601 10:00:05.1 1 run.go:9] "command failed" err="the widget is jammed""#,
            "process-exited",
        ),
        (
            "panic: the widget is jammed\n\ngoroutine 1 [running]:\nmain.main()",
            "process-exited",
        ),
        ("the widget is jammed: exit status 3", "process-exited"),
        (JAMMED, "first-error"),
        (
            r#"{"level":"error","msg":"the widget is jammed","ts":1}"#,
            "first-error",
        ),
        ("Error: the widget is jammed", "first-error"),
        ("failed to turn, since the widget is jammed", "first-error"),
        (
            "[FAILED] Failed to start it, since the widget is jammed",
            "first-error",
        ),
        ("  failureMessage: the widget is jammed", "unmet-condition"),
    ] {
        let findings = diagnose(idle(3) + log);
        assert_eq!(ids(&findings), [id], "{log}");
        assert!(
            findings[0].summary.contains("the widget is jammed"),
            "{}",
            findings[0]
        );
        assert!(
            !findings[0].summary.contains("goroutine"),
            "{}",
            findings[0]
        );
        assert_eq!(findings[0].evidence[0].line, 4, "{log}");
    }
    for row in [
        "web-1   0/1   CrashLoopBackOff   9   1h",
        "wren-md-0   NotReady   <none>   2m",
        "wren-md-0   false   Updating",
    ] {
        assert_eq!(ids(&diagnose(row)), ["bad-state"], "{row}");
    }
}

#[test]
fn ginkgos_message_is_quoted_and_what_its_cleanup_logs_is_not() {
    let log = format!(
        "  STEP: Waiting for a pool\n  [FAILED] in [It] - /src/pool.go:9\n{JAMMED}\
         Failed to get logs for Machine a: Code=\"DiagnosticsOff\"\n\
         • [FAILED] [60.001 seconds]\n  \x1b[31m[FAILED] Timed out after 60s.\n  No pool came up\x1b[0m\n  In [It] at: /src/pool.go:9\n{}",
        idle(9000)
    );
    assert_quotes(
        &log,
        "failed-test",
        "([FAILED] Timed out after 60s. No pool came up",
        6,
    );
    let full = sync_failed("a/web", &autorest(400, "SubnetIsFull", "Full."));
    assert_eq!(ids(&diagnose(full + &log)), ["subnet-full", "failed-test"]);
}

#[test]
fn a_panic_is_blamed_by_its_stack() {
    let log = "panic: runtime error: index out of range\n[signal SIGSEGV: x]\n\ngoroutine 7 [running]:\n\
               sigs.k8s.io/cloud-provider-azure/pkg/provider.(*Cloud).turn(0x1, 0x2)\n        /src/turn.go:9 +0x1d\n";
    assert_eq!(ids(&diagnose(log)), ["provider-panic"]);
}

#[test]
fn an_error_that_the_log_left_behind_is_only_a_note() {
    let routine =
        "E0601 10:00:05.1 1 c.go:9] \"Reconciler error\" err=\"Secret \\\"a\\\" not found\"\n";
    let unknown = sync_failed("a/web", &autorest(400, "WidgetIsJammed", "Jammed."));
    let stale = sync_failed(
        "a/web",
        &format!(
            "CreateOrUpdateVMSS: {}",
            autorest(412, "PreconditionFailed", "Stale.")
        ),
    );
    for (log, note) in [
        (JAMMED.to_owned() + &idle(400), "log:1: E0601"),
        (idle(50) + routine, "log:51: E0601"),
        (
            stale + &ensured("a/web") + &idle(50),
            "A retry got past this, at log:3",
        ),
    ] {
        let explanation = explain_reader("log", log.as_bytes(), &Signatures::built_in()).unwrap();
        assert_eq!(explanation.findings, []);
        assert!(explanation.notes[0].contains(note), "{explanation}");
    }
    assert_eq!(diagnose(unknown + &ensured("a/web")), []);
    assert_quotes(
        &(idle(9000) + JAMMED),
        "first-error",
        "(the widget is jammed",
        9001,
    );
    assert_quotes(
        &(idle(50) + &routine.repeat(3)),
        "first-error",
        "not found",
        51,
    );
    assert_quotes(
        &(routine.to_owned() + JAMMED),
        "first-error",
        "(the widget is jammed",
        2,
    );
}

#[test]
fn evidence_is_never_an_error_that_passed() {
    let throttled = |service| sync_failed(service, &autorest(429, "TooManyRequests", service));
    let findings = diagnose(throttled("a/fine") + &ensured("a/fine") + &throttled("a/stuck"));
    assert!(
        findings[0].summary.ends_with("(a/stuck)"),
        "{}",
        findings[0]
    );
    assert_eq!(
        (findings[0].evidence.len(), findings[0].evidence[0].line),
        (1, 11)
    );
}

#[test]
fn what_healthy_programs_say_is_no_finding() {
    for log in [
        "I0601 10:00:05.1 1 spec.go:9] \"no vm image found, disabling plan\"",
        "E0601 10:00:05.1 1 cache.go:9] getNodeIdentityByNodeName(vm) failed with not a vmss instance",
        r#"E0601 10:00:05.1 1 controllermanager.go:9] "unable to set configz" err="val must specify a kind""#,
        r#"E0601 10:00:05.1 1 event.go:9] "Unable to record event" err="broadcaster already stopped""#,
        r#"{"level":"error","msg":"transport: loopyWriter.run returning. Err: write: broken pipe"}"#,
        r#"I0601 10:00:05.1 1 watcher.go:9] "Unexpected EOF during watch stream event decoding" err="unexpected EOF""#,
        r#"E0601 10:00:05.1 1 c.go:9] "Reconciler error" err="no matches for kind \"Tier\" in version \"crd.projectcalico.org/v1\"" controllerGroup="addons.cluster.x-k8s.io""#,
        &crate::sync_failed(
            "a/web",
            &crate::azcore(500, "InternalServerError", "A spec made this call fail."),
        ),
        "3s  Warning  VMIdentityNone  azuremachinepool/a  It is less secure",
        "    args:\n    - --log-level=error\n    failureThreshold: 3",
        &CONDITIONS.replace("severity: Error\n    status: \"False", "status: \"True"),
        &("I0601 10:00:05.1 1 c.go:9] \"Error syncing, retrying\" err=\"stale\"\n".to_owned()
            + &idle(9)),
    ] {
        assert_eq!(diagnose(log), [], "{log}");
    }
}
