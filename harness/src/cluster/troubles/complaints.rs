//! Which Events and conditions of CAPZ, Azure Service Operator (ASO) and the Helm add-on provider
//! tell of a failure, and which come and go while a healthy cluster comes up or is deleted.

use std::collections::HashSet;
use std::time::Duration;

use kubetrial_diagnosis::{Verdict, classify};
use kubetrial_model::json::JsonExt;
use serde_json::Value;
use tokio::time::Instant;

use crate::kubernetes::Occurrence;

/// Advice that CAPZ gives as a Warning, on every pass.
const ADVICE: [&str; 2] = ["VMIdentityNone", "AzureClusterIdentity"];

/// The reasons of CAPZ's Warnings about a failure, besides those that start with `Error `.
const FAILURES: [&str; 10] = [
    "ReconcileError",
    "ClusterReconcilerNormalFailed",
    "ClusterReconcilerDeleteFailed",
    "CreateClusterScopeFailed",
    "SKUNotFound",
    "UserAssignedIdentityMissing",
    "VMDeleted",
    "FailedVMState",
    "UnexpectedVMDeletion",
    "UnexpectedVMFailure",
];

/// CAPZ calls these a failure while it waits for ASO or for a new instance.
const CAPZ_IS_WAITING: [&str; 3] = [
    "ready status unknown",
    "resource is not Ready",
    "instance does not exist yet",
];

/// CAPZ copies other conditions into these, and leaves an error there until a whole pass succeeds.
const CAPZ_SUMMARIES: [&str; 2] = ["Ready", "NetworkInfrastructureReady"];

/// ASO's reasons while it waits for another object or resource. CAPZ has it look for each
/// resource before it may create it, so every one is first not found.
const ASO_IS_WAITING: [&str; 14] = [
    "AzureResourceNotFound",
    "WaitingForOwner",
    "ReferenceNotFound",
    "SecretNotFound",
    "ConfigMapNotFound",
    "ReconciliationBlocked",
    "ReconciliationPostponed",
    "PostReconciliationFailure",
    "Conflict",
    "InvalidResourceReference",
    "NotFound",
    "ParentResourceNotFound",
    "ResourceGroupNotFound",
    "ResourceNotFound",
];

const HELM_FAILURES: [&str; 5] = [
    "HelmInstallOrUpgradeFailed",
    "ValueParsingFailed",
    "HelmReleaseProxyCreationFailed",
    "GetCredentialsFailed",
    "GetCACertificateFailed",
];

/// What Azure answers a deletion that another one has overtaken, or that only has to wait.
const DELETION_PASSES: [&str; 3] = [
    "ResourceGroupBeingDeleted",
    "ResourceGroupNotFound",
    "NicReservedForAnotherVm",
];

/// A KubeadmConfig's reason while a Secret for one of its files is missing.
const NO_BOOTSTRAP_DATA: &str = "DataSecretGenerationFailed";

/// CAPZ writes the Secret with `azure.json` at about the time at which it is first wanted.
const TIME_FOR_SECRETS: Duration = Duration::from_secs(30);

/// The work that a failure holds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Resources,
    AddOns,
    Deletion,
}

/// A condition that tells of an error which no retry cures.
#[derive(Clone, Debug)]
pub(super) struct Complaint {
    pub condition: String,
    pub work: Work,
    /// Equal for repeats of the same error.
    pub key: String,
    pub message: String,
    /// How much longer than the grace period it may last in a healthy cluster.
    pub leeway: Duration,
}

/// Whether an Event helps to explain a wait. Cluster API itself warns for minutes while healthy machines boot.
pub(super) fn is_telling(event: &Occurrence) -> bool {
    event.warning && event.kind.starts_with("Azure") && !ADVICE.contains(&event.reason.as_str())
}

/// For each object and reason its latest Event since `since`, oldest first.
pub(super) fn latest_of_each(mut events: Vec<Occurrence>, since: Instant) -> Vec<Occurrence> {
    let mut kept = HashSet::new();
    events.reverse();
    events.retain(|event| {
        event.seen >= since
            && kept.insert([&event.kind, &event.name, &event.reason].map(String::clone))
    });
    events.reverse();
    events
}

/// Whether an Event says that CAPZ failed. What is wrong with a template, its machines say too.
pub(super) fn is_failure(event: &Occurrence) -> bool {
    is_telling(event)
        && !event.kind.ends_with("Template")
        && (FAILURES.contains(&event.reason.as_str()) || event.reason.starts_with("Error "))
        && !(event.reason.to_lowercase().contains("delet")
            && mentions(&event.message, &DELETION_PASSES))
}

pub(super) fn complaints(object: &Value) -> impl Iterator<Item = Complaint> {
    unmet(object).filter_map(|condition| {
        let (work, message) = (held_up(object, condition)?, worded(object, condition));
        if work == Work::Deletion && mentions(&message, &DELETION_PASSES) {
            return None;
        }
        let Verdict::Persistent { key } = classify(&message) else {
            return None;
        };
        Some(Complaint {
            condition: condition.text("/type")?.to_owned(),
            work,
            key,
            message,
            leeway: match condition.text("/reason") {
                Some(NO_BOOTSTRAP_DATA) => TIME_FOR_SECRETS,
                _ => Duration::ZERO,
            },
        })
    })
}

/// Each unmet condition that says more than "in progress", whether or not it will pass.
pub(super) fn remarks(object: &Value) -> impl Iterator<Item = String> {
    unmet(object)
        .filter(|condition| !condition.is("/severity", "Info"))
        .filter(|condition| is_aso(object) || !condition.is("/type", "Ready"))
        .filter(|condition| {
            condition
                .text("/message")
                .is_some_and(|why| !why.is_empty())
        })
        .map(|condition| worded(object, condition))
}

fn unmet(object: &Value) -> impl Iterator<Item = &Value> {
    // In v1beta2, only the deprecated conditions of a KubeadmConfig name what is missing.
    let lists = [
        "/status/conditions",
        "/status/deprecated/v1beta1/conditions",
    ];
    let is_config = object.is("/kind", "KubeadmConfig");
    let lists = lists.into_iter().take(if is_config { 2 } else { 1 });
    let conditions = lists.flat_map(|list| object.items(list));
    conditions.filter(move |condition| {
        condition.is("/status", "False")
            && (!is_config || condition.is("/reason", NO_BOOTSTRAP_DATA))
    })
}

fn held_up(object: &Value, condition: &Value) -> Option<Work> {
    let reason = condition.text("/reason")?;
    if is_aso(object) {
        let failed = condition.is("/severity", "Error")
            || condition.is("/severity", "Warning") && !ASO_IS_WAITING.contains(&reason);
        return failed.then(|| match object.text("/metadata/deletionTimestamp") {
            Some(_) => Work::Deletion,
            None => Work::Resources,
        });
    }
    if object.text("/kind")?.starts_with("Helm") {
        let summary =
            condition.is("/type", "Ready") || condition.is("/type", "HelmReleaseProxiesReady");
        return (!summary && HELM_FAILURES.contains(&reason)).then_some(Work::AddOns);
    }
    if reason == "NamespaceNotAllowedByIdentity" {
        return Some(Work::Resources);
    }
    let message = condition.text("/message")?;
    let retried = message.contains("will be requeued") && mentions(message, &CAPZ_IS_WAITING);
    match reason {
        _ if retried || CAPZ_SUMMARIES.contains(&condition.text("/type")?) => None,
        "Failed" | NO_BOOTSTRAP_DATA => Some(Work::Resources),
        "DeletionFailed" => Some(Work::Deletion),
        _ => None,
    }
}

fn is_aso(object: &Value) -> bool {
    object
        .text("/apiVersion")
        .is_some_and(|version| version.contains(".azure.com/"))
}

fn worded(object: &Value, condition: &Value) -> String {
    let text = |pointer| condition.text(pointer).unwrap_or_default();
    format!(
        "{} {} is not {} ({}): {}",
        object.text("/kind").unwrap_or_default(),
        object.name(),
        text("/type"),
        text("/reason"),
        text("/message").trim_end()
    )
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}
