//! What the harness does around specs that misbehave. This test binary doubles as their test program.

use std::sync::atomic::{AtomicBool, Ordering};

use kubetrial::Exposure::Public;
use kubetrial::{
    ArmId, Error, JsonExt, Need, Os, Result, Service, Spec, Suite, Trial, Value, ensure, json,
};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Call, children_of, files_in, kubetrial};

/// With this variable set, the binary runs [`suite`].
pub const AS_TEST_PROGRAM: &str = "KUBETRIAL_TEST_PROGRAM";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        verdicts_stay_with_their_specs,
        requests_fail_when_a_hop_is_removed,
        every_spec_is_held_to_the_invariants,
        a_spoiled_cluster_blocks_where_it_cannot_be_replaced,
        a_crash_is_reported_at_once_and_both_logs_are_kept,
        a_setting_that_the_checks_do_not_understand_skips_by_name,
        a_backend_outlives_its_machine,
        matrix_shows_last_red_and_first_green,
    ]
}

pub fn program(line: &str) -> Call {
    Call::of(std::env::current_exe().unwrap(), line).env(AS_TEST_PROGRAM, "1")
}

pub fn suite() -> Suite {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let alone = [Need::Disruption];
    Suite::new()
        .flavor(
            "vmss",
            include_str!("../../templates/cluster-template-vmss.yaml"),
        )
        .specs([
            Spec::new("own::passes", |_| async { Ok(()) }),
            Spec::new("own::panics", |t| async move {
                serving(&t).await.map(|_| panic!("on purpose"))
            }),
            Spec::new("own::flakes", |_| async {
                if FAILED_ONCE.swap(true, Ordering::Relaxed) {
                    Ok(())
                } else {
                    Err(Error::new("first try"))
                }
            }),
            Spec::new("own::skips", |_| async { Err(Error::skip("not today")) }),
            Spec::new("own::times_out", |t| async move {
                t.eventually("pigs to fly", || async {
                    Result::<()>::Err(Error::new("a pig on the ground"))
                })
                .await
            }),
            Spec::new("own::known", |_| async {
                Err(Error::new("the usual error"))
            }),
            Spec::new("own::known_but_different", |_| async {
                Err(Error::new("a new error"))
            }),
            Spec::new("own::known_but_mended", |_| async { Ok(()) }),
            Spec::new("hop::rule", without_rule).needs(alone),
            Spec::new("hop::pool", without_pool_members).needs(alone),
            Spec::new("hop::security_group", without_security_rule).needs(alone),
            Spec::new("invariant::leak", leaks).needs(alone),
            Spec::new("invariant::successor", |_| async { Ok(()) }).needs(alone),
            Spec::new("spoil::stuck", cannot_be_cleaned_up).needs(alone),
            Spec::new("spoil::successor", |_| async { Ok(()) }).needs(alone),
            Spec::new("drain::backend_moves", backend_moves).needs(alone),
            Spec::new("crash::waits", |t| async move {
                t.step("wait for the crash");
                std::future::pending().await
            }),
        ])
}

async fn serving(t: &Trial) -> Result<Service> {
    let service = Service::new("web", &t.backend("web", Os::Linux).await?, Public);
    t.apply_service(&service).await?;
    t.expect_reachable(&service).await?;
    Ok(service)
}

/// The ids of the resources of `kind` whose JSON holds `text`.
async fn ids(t: &Trial, kind: &str, text: &str) -> Result<Vec<ArmId>> {
    let ids: Vec<ArmId> = t
        .arm()
        .await?
        .of_kind(kind)
        .filter(|resource| resource.to_string().contains(text))
        .filter_map(|resource| resource.arm_id("/id"))
        .collect();
    ensure!(!ids.is_empty(), "no {kind} holds {text}");
    Ok(ids)
}

async fn break_and_reach(t: Trial, kind: &str, text: &str, pointer: &str) -> Result {
    let service = serving(&t).await?;
    for id in ids(&t, kind, text).await? {
        t.change_resource(&id, |resource| {
            *resource.pointer_mut(pointer).unwrap() = json!([])
        })
        .await?;
    }
    t.expect_reachable(&service).await
}

async fn without_rule(t: Trial) -> Result {
    break_and_reach(
        t,
        "loadBalancers",
        "-TCP-80",
        "/properties/loadBalancingRules",
    )
    .await
}

async fn without_pool_members(t: Trial) -> Result {
    let pools = "/properties/networkProfileConfiguration/networkInterfaceConfigurations/0/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools";
    break_and_reach(
        t,
        "virtualMachineScaleSets/virtualMachines",
        "backendAddressPools",
        pools,
    )
    .await
}

async fn without_security_rule(t: Trial) -> Result {
    break_and_reach(
        t,
        "networkSecurityGroups",
        "-TCP-80",
        "/properties/securityRules",
    )
    .await
}

/// Leaves a security rule that bears the Service's name, in a group where the provider never looks.
async fn leaks(t: Trial) -> Result {
    serving(&t).await?;
    let arm = t.arm().await?;
    let rules = arm
        .of_kind("networkSecurityGroups")
        .flat_map(|group| group.items("/properties/securityRules"));
    let rule = rules
        .into_iter()
        .find(|rule| rule.name().contains("-TCP-80"))
        .unwrap();
    let copy = json!({"name": rule["name"], "properties": rule["properties"]});
    let add = |group: &mut Value| {
        group["properties"]["securityRules"]
            .as_array_mut()
            .unwrap()
            .push(copy.clone())
    };
    t.change_resource(
        &ids(&t, "networkSecurityGroups", "allow_apiserver").await?[0],
        add,
    )
    .await
    .map(drop)
}

async fn cannot_be_cleaned_up(t: Trial) -> Result {
    serving(&t).await?;
    t.patch(
        "v1",
        "Service",
        "web",
        &json!({"metadata": {"finalizers": ["example.com/never"]}}),
    )
    .await
    .map(drop)
}

/// Wherever the backend runs, its machine is replaced.
async fn backend_moves(t: Trial) -> Result {
    let (service, pool) = (
        serving(&t).await?,
        t.topology().workers().next().unwrap().name.clone(),
    );
    t.scale(&pool, 0).await?;
    t.scale(&pool, 1).await?;
    t.expect_reachable(&service).await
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
        let result = ran.test(test);
        assert!(
            result["status"] == status
                && result
                    .text("/message")
                    .unwrap_or_default()
                    .contains(message),
            "{result:#}"
        );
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
        assert!(
            result
                .text("/message")
                .unwrap()
                .contains("waiting for an answer on TCP"),
            "{result:#}"
        );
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
    assert!(
        result.text("/message").unwrap().contains("left in ARM"),
        "{result:#}"
    );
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
    assert!(
        stuck
            .text("/message")
            .unwrap()
            .contains("example.com/never"),
        "{stuck:#}"
    );
    assert!(
        stuck
            .text("/message")
            .unwrap()
            .contains("EnsuredLoadBalancer"),
        "it should quote the Service's events: {stuck:#}"
    );
    let successor = ran.test("spoil::successor");
    assert!(
        successor["status"] == "blocked"
            && successor
                .text("/message")
                .unwrap()
                .contains("vmss::spoil::stuck"),
        "{successor:#}"
    );
    assert_eq!(ran.results()["clusters"][0]["end"], "deleted");
}

fn a_crash_is_reported_at_once_and_both_logs_are_kept() {
    let mut running = program("crash::waits --retries 1").start();
    running.await_event("wait for the crash");
    let kill = |parent: u32, name: &str| {
        let (pid, _) = children_of(parent)
            .into_iter()
            .find(|(_, command)| command.contains(name))
            .unwrap();
        kill_process(
            Pid::from_raw(pid.try_into().unwrap()).unwrap(),
            Signal::KILL,
        )
        .unwrap();
    };
    kill(running.id(), "kube-controller-manager");
    running.await_event("attempt-ended");
    let artifacts = running.dir().join("artifacts");
    let earlier = crate::support::wait_for("the earlier log", || {
        files_in(&artifacts)
            .into_iter()
            .find(|file| file.ends_with("kube-controller-manager.previous-0.log"))
    });
    kill(running.id(), "etcd");
    let ran = running.finish().exits(101).says("the lab crashed: etcd");
    let crash = ran.test("crash::waits")["attempts"][0]["failure"]["message"].clone();
    assert!(
        crash
            .as_str()
            .unwrap()
            .contains("kube-controller-manager crashed")
            && crash.as_str().unwrap().contains(".go:"),
        "{crash}"
    );
    assert!(
        std::fs::read_to_string(earlier)
            .unwrap()
            .contains("Starting service controller")
    );
}

fn a_setting_that_the_checks_do_not_understand_skips_by_name() {
    let call = kubetrial("run --exact vmss::lb::external --cloud-config overlay.json").file(
        "overlay.json",
        r#"{"preConfiguredBackendPoolLoadBalancerTypes": "all"}"#,
    );
    call.run().exits(0).says("skipped, the checks do not understand the provider setting preConfiguredBackendPoolLoadBalancerTypes");
}

fn a_backend_outlives_its_machine() {
    // Kubernetes itself would replace the pod only after a minute.
    program("drain:: --wait deployment=30s").run().exits(0);
}

fn matrix_shows_last_red_and_first_green() {
    let ran =
        kubetrial("matrix --kubernetes-version 1.22.4,v1.29 --exact vmss::lb::local_tcp_probe")
            .run()
            .exits(0);
    let rows: Vec<Vec<&str>> = ran
        .stdout
        .lines()
        .map(|line| {
            line.split("  ")
                .map(str::trim)
                .filter(|cell| !cell.is_empty())
                .collect()
        })
        .collect();
    assert_eq!(
        rows,
        [
            ["test", "1.22.4", "1.29.4", "last red", "first green"],
            [
                "vmss::lb::local_tcp_probe",
                "RED",
                "green",
                "1.22.4",
                "1.29.4"
            ]
        ]
    );
}
