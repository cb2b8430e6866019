use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Abandoned;
use super::complaints::{Work, is_telling, latest_of_each};
use super::ledger::{Interest, Ledger};
use crate::kubernetes::Occurrence;

const GRACE: u64 = 4;
const QUOTA: &str = "scalesets failed to create or update. err: RESPONSE 409: 409 Conflict\nERROR CODE: OperationNotAllowed\nexceeding approved Total Regional Cores quota";

/// One object's story, by the second.
struct Story {
    start: Instant,
    ledger: Ledger,
    object: Value,
    events: Vec<Occurrence>,
    log: Abandoned,
}

impl Story {
    fn of(api_version: &str, kind: &str) -> Self {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", "namespace": "n", "creationTimestamp": "2026-01-02T00:00:00Z"}});
        let (start, mut ledger) = (Instant::now(), Ledger::default());
        ledger.observe(&object, start);
        Self {
            start,
            ledger,
            object,
            events: Vec::new(),
            log: Abandoned::default(),
        }
    }

    fn capz(kind: &str) -> Self {
        Self::of("infrastructure.cluster.x-k8s.io/v1beta1", kind)
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn shows(mut self, second: u64, condition: Value) -> Self {
        self.object["status"] = json!({"conditions": [condition]});
        let now = self.at(second);
        self.ledger.observe(&self.object, now);
        self
    }

    fn warns(mut self, seconds: &[u64], reason: &str, message: &str) -> Self {
        let event = json!({"type": "Warning", "reason": reason, "message": message,
            "involvedObject": {"kind": self.object["kind"], "name": "x"}});
        for second in seconds {
            self.events.push(Occurrence {
                seen: self.at(*second),
                ..Occurrence::of(&event)
            });
        }
        self
    }

    /// The second at which it ends a wait that began at `began`.
    fn ends(&self, work: &'static [Work], began: u64) -> Option<u64> {
        let interest = Interest {
            work,
            since: self.start,
            began: self.at(began),
            grace: Duration::from_secs(GRACE),
        };
        let obstacle = self.ledger.obstacle(
            &self.object,
            &self.events,
            self.log.of(&self.object),
            interest,
        )?;
        Some((obstacle.due - self.start).as_secs())
    }

    fn ends_provisioning(&self) -> Option<u64> {
        self.ends(&[Work::Resources, Work::AddOns], 0)
    }
}

fn unmet(condition: &str, severity: &str, reason: &str, message: &str) -> Value {
    json!({"type": condition, "status": "False", "severity": severity, "reason": reason, "message": message})
}

fn met(condition: &str) -> Value {
    json!({"type": condition, "status": "True"})
}

#[test]
fn only_a_warning_of_failure_ends_a_wait() {
    let warned = |kind, reason| Story::capz(kind).warns(&[0, 5, 600], reason, "something is so");
    for reason in ["VMIdentityNone", "AzureClusterIdentity"] {
        let story = warned("AzureMachinePool", reason);
        assert_eq!(story.ends_provisioning(), None, "{reason}");
        assert!(!story.events.iter().any(is_telling), "{reason} is quoted");
    }
    let unknown = warned("AzureMachinePool", "AdviceOfALaterRelease");
    assert_eq!(unknown.ends_provisioning(), None);
    assert!(unknown.events.iter().all(is_telling));
    assert_eq!(
        warned("AzureMachineTemplate", "SKUNotFound").ends_provisioning(),
        None
    );
    for reason in [
        "ReconcileError",
        "SKUNotFound",
        "Error creating the machine scope",
    ] {
        assert_eq!(
            warned("AzureMachine", reason).ends_provisioning(),
            Some(600),
            "{reason}"
        );
    }
}

#[test]
fn a_warning_that_went_away_ends_no_later_wait() {
    let twice = || Story::capz("AzureCluster").warns(&[0, 5], "ReconcileError", QUOTA);
    assert_eq!(twice().ends(&[Work::Resources], 0), Some(5));
    assert_eq!(twice().ends(&[Work::Resources], 6), None);
    let again = twice().warns(&[9], "ReconcileError", QUOTA);
    assert_eq!(again.ends(&[Work::Resources], 6), Some(9));
    assert_eq!(
        again.shows(7, met("Ready")).ends(&[Work::Resources], 6),
        None
    );
}

/// CAPZ records no Event when Azure refuses a scale set.
#[test]
fn a_failed_condition_ends_a_wait_while_it_stands() {
    let failed = unmet("ScaleSetRunning", "Error", "Failed", QUOTA);
    let story = Story::capz("AzureMachinePool").shows(10, failed.clone());
    assert_eq!(story.ends_provisioning(), Some(10 + GRACE));
    assert_eq!(story.ends(&[Work::Deletion], 0), None);

    let story = story.shows(11, unmet("ScaleSetRunning", "Info", "Creating", "creating"));
    assert_eq!(story.ends_provisioning(), None);
    let story = story.shows(60, failed.clone());
    assert_eq!(story.ends_provisioning(), Some(10 + GRACE));

    let story = story.shows(70, met("ScaleSetRunning"));
    assert_eq!(story.ends_provisioning(), None);
    assert_eq!(
        story.shows(80, failed).ends_provisioning(),
        Some(80 + GRACE)
    );
}

#[test]
fn what_capz_shows_on_the_way_to_a_healthy_cluster_ends_nothing() {
    for (condition, message) in [
        (
            "VNetReady",
            "ready status unknown. Object will be requeued after 20s",
        ),
        (
            "VNetReady",
            "resource is not Ready: ERROR CODE: ResourceNotFound. Object will be requeued after 20s",
        ),
        ("PublicIPsReady", "RESPONSE 429: 429 Too Many Requests"),
        (
            "LoadBalancersReady",
            "RESPONSE 409: ERROR CODE: AnotherOperationInProgress",
        ),
        ("NetworkInfrastructureReady", "an error of an earlier pass"),
    ] {
        let story =
            Story::capz("AzureCluster").shows(0, unmet(condition, "Error", "Failed", message));
        assert_eq!(story.ends_provisioning(), None, "{message}");
    }
}

/// CAPZ gives neither an Event nor a message.
#[test]
fn an_identity_that_forbids_the_namespace_ends_a_wait() {
    let condition = json!({"type": "NetworkInfrastructureReady", "status": "False", "reason": "NamespaceNotAllowedByIdentity"});
    assert_eq!(
        Story::capz("AzureCluster")
            .shows(0, condition)
            .ends_provisioning(),
        Some(GRACE)
    );
}

#[test]
fn a_pool_that_only_capzs_log_gives_up_on_ends_a_wait() {
    let logged = |day: u8, namespace: &str| {
        let line = format!(
            r#"E0102 12:00:00.1 1 c.go:344] "failed to reconcile AzureMachinePool" err="reconcile error that cannot be recovered occurred: no zone 9. Object will not be requeued" controllerKind="AzureMachinePool" AzureMachinePool="{namespace}/x" namespace="{namespace}" reconcileID="1" name="x""#
        );
        let story = Story::capz("AzureMachinePool");
        story
            .log
            .read(format!("2026-01-0{day}T12:00:00Z").parse().unwrap(), &line);
        story
    };
    assert!(logged(2, "n").ends_provisioning().is_some());
    assert_eq!(logged(2, "n").ends(&[Work::Deletion], 0), None);
    assert_eq!(
        logged(2, "n").shows(3600, met("Ready")).ends_provisioning(),
        None
    );
    assert_eq!(logged(1, "n").ends_provisioning(), None);
    assert_eq!(logged(2, "other").ends_provisioning(), None);
}

#[test]
fn each_warning_is_quoted_once_and_old_ones_not_at_all() {
    let story = Story::capz("AzureMachine")
        .warns(&[0], "SKUNotFound", "old")
        .warns(&[5, 6], "ReconcileError", "first")
        .warns(&[7], "ReconcileError", "latest");
    let quoted = latest_of_each(story.events.clone(), story.at(1));
    assert_eq!(
        Vec::from_iter(quoted.iter().map(|event| &*event.message)),
        ["latest"]
    );
}

#[test]
fn a_deletion_is_ended_only_by_what_blocks_it() {
    let ends = |code: &str| {
        let message = format!("failed to delete: RESPONSE 409: ERROR CODE: {code}");
        let condition = unmet("LoadBalancersReady", "Error", "DeletionFailed", &message);
        let shown = Story::capz("AzureCluster").shows(0, condition);
        let warned = Story::capz("AzureCluster").warns(
            &[0, GRACE],
            "ClusterReconcilerDeleteFailed",
            &message,
        );
        [shown, warned].map(|story| story.ends(&[Work::Deletion], 0))
    };
    assert_eq!(ends("ScopeLocked"), [Some(GRACE); 2]);
    assert_eq!(ends("ResourceGroupBeingDeleted"), [None; 2]);
}

#[test]
fn the_operator_ends_a_wait_with_azures_refusal_but_not_with_its_first_look() {
    let ends = |severity, reason| {
        Story::of("network.azure.com/v1api20201101", "VirtualNetwork")
            .shows(0, unmet("Ready", severity, reason, "so says Azure"))
            .ends_provisioning()
    };
    assert_eq!(ends("Warning", "RequestDisallowedByPolicy"), Some(GRACE));
    assert_eq!(ends("Error", "InvalidRequestContent"), Some(GRACE));
    assert_eq!(ends("Warning", "AzureResourceNotFound"), None);
    assert_eq!(ends("Warning", "WaitingForOwner"), None);
    assert_eq!(ends("Info", "Reconciling"), None);
}

#[test]
fn a_failed_helm_release_ends_only_provisioning() {
    let release = |reason, message| {
        let condition = json!({"type": "HelmReleaseReady", "status": "False", "reason": reason, "message": message});
        Story::of("addons.cluster.x-k8s.io/v1alpha1", "HelmReleaseProxy").shows(0, condition)
    };
    let refused = release(
        "HelmInstallOrUpgradeFailed",
        "execution error at (chart/templates/x.yaml:227:16): no image for this release",
    );
    assert_eq!(refused.ends_provisioning(), Some(GRACE));
    assert_eq!(refused.ends(&[Work::Resources], 0), None);
    let early = release(
        "HelmInstallOrUpgradeFailed",
        "Kubernetes cluster unreachable: dial tcp: i/o timeout",
    );
    assert_eq!(early.ends_provisioning(), None);
    assert_eq!(
        release("PreparingToHelmInstall", "Preparing").ends_provisioning(),
        None
    );
}

#[test]
fn bootstrap_data_that_lacks_a_secret_ends_a_wait_once_capz_has_had_time_to_write_it() {
    let lacking = json!({"type": "DataSecretAvailable", "status": "False", "reason": "DataSecretGenerationFailed",
        "message": "failed to resolve file source: secret not found: n/x-azure-json"});
    let config = |version| {
        Story::of(
            &format!("bootstrap.cluster.x-k8s.io/{version}"),
            "KubeadmConfig",
        )
    };
    let mut newer = config("v1beta2");
    newer.object["status"] = json!({"deprecated": {"v1beta1": {"conditions": [lacking]}}});
    newer.ledger.observe(&newer.object, newer.at(1));
    let older = config("v1beta1").shows(1, lacking);
    for story in [&newer, &older] {
        assert_eq!(story.ends(&[Work::Resources], 0), Some(1 + GRACE + 30));
    }
    let mended = older.shows(9, json!({"type": "DataSecretAvailable", "status": "True"}));
    assert_eq!(mended.ends(&[Work::Resources], 0), None);
}
