//! What a management cluster must have, and whether it would take the templates.

use std::collections::BTreeSet;
use std::path::Path;

use futures::future::join_all;
use kubetrial_model::json::JsonExt;
use kubetrial_model::providers::{CAPZ, CLUSTER_API, HELM_ADDON};
use serde_json::Value;

use super::checkup::{Check, Finding};
use kubetrial_harness::Result;
use kubetrial_harness::cluster::Management;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::error::ErrorContext;
use kubetrial_harness::kubernetes::Kube;
use kubetrial_harness::settings::Settings;

/// A namespace that every cluster has, and in which no object of a template's name is likely to be.
pub(super) const REHEARSAL_NAMESPACE: &str = "kube-public";

/// That it serves every kind of the templates, and runs the images that were asked for.
pub(super) async fn check(
    kube: &Kube,
    kubeconfig: &Path,
    blueprints: &[Blueprint],
    settings: &Settings,
) -> Finding {
    let (check, file) = (Check::Management, kubeconfig.to_string_lossy());
    let lacking = match kinds_not_served(kube, blueprints).await {
        Ok(lacking) => lacking,
        Err(error) => return check.failed(error.context("cannot reach the management cluster")),
    };
    if !lacking.is_empty() {
        let kinds = lacking
            .iter()
            .map(|(api_version, kind)| format!("{kind} of {api_version}"));
        let failure = check.failed(format!(
            "the cluster of {file} does not serve {}",
            Vec::from_iter(kinds).join(", ")
        ));
        let flags = providers_of(&lacking);
        return match flags.is_empty() {
            true => failure,
            false => failure.fix(format!(
                "clusterctl init --kubeconfig {} {}",
                shell_words::quote(&file),
                flags.join(" ")
            )),
        };
    }
    match Management::check_images(kube, settings).await {
        Ok(()) => check.passed(format!("the cluster of {file} serves the templates' kinds")),
        Err(error) => check.failed(error),
    }
}

/// The flags of `clusterctl init` that install what is lacking. Another API version needs no new provider.
fn providers_of(lacking: &BTreeSet<(&str, &str)>) -> Vec<String> {
    let kubeadm =
        format!("--bootstrap kubeadm:{CLUSTER_API} --control-plane kubeadm:{CLUSTER_API}");
    let providers = [
        (
            ("cluster.x-k8s.io/v1beta1", "Cluster"),
            format!("--core cluster-api:{CLUSTER_API} {kubeadm}"),
        ),
        (
            ("infrastructure.cluster.x-k8s.io/v1beta1", "AzureCluster"),
            format!("--infrastructure azure:{CAPZ}"),
        ),
        (
            ("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy"),
            format!("--addon helm:{HELM_ADDON}"),
        ),
    ];
    let needed = providers.into_iter();
    needed
        .filter_map(|(kind, flags)| lacking.contains(&kind).then_some(flags))
        .collect()
}

async fn kinds_not_served<'a>(
    kube: &Kube,
    blueprints: &'a [Blueprint],
) -> Result<BTreeSet<(&'a str, &'a str)>> {
    let objects = blueprints.iter().flat_map(of_installed_kinds);
    let mut kinds: BTreeSet<(&str, &str)> = objects
        .filter_map(|object| object.text("/apiVersion").zip(object.text("/kind")))
        .collect();
    let api_versions: BTreeSet<&str> = kinds.iter().map(|(version, _)| *version).collect();
    for api_version in api_versions {
        let served = kube.kinds(api_version).await?;
        kinds.retain(|(version, name)| {
            *version != api_version || !served.iter().any(|kind| kind.name == *name)
        });
    }
    Ok(kinds)
}

/// A template's objects, but for those whose kind it defines itself.
fn of_installed_kinds(blueprint: &Blueprint) -> impl Iterator<Item = &Value> {
    let documents = || blueprint.documents.iter();
    documents().filter(move |object| {
        !documents().any(|definition| {
            definition.is("/kind", "CustomResourceDefinition")
                && definition.text("/spec/names/kind") == object.text("/kind")
        })
    })
}

/// Has the cluster's schemas and webhooks judge each object, without storing it.
pub(super) async fn rehearse(kube: &Kube, file: &str, blueprint: &Blueprint) -> Vec<Finding> {
    let check = Check::Template;
    let answers = of_installed_kinds(blueprint).map(async |object| {
        let answer = kube.rehearse_apply(&blueprint.namespace, object).await;
        let refusal = answer.err()?.to_string();
        let kind = object.text("/kind").unwrap_or_default();
        // Some of CAPZ's webhooks look up another object of the template, which is not stored.
        if refusal.contains("failed to find") {
            return Some(check.unchecked(format!("{file}: its {kind} depends on another object")));
        }
        Some(match refusal.contains("is forbidden: User") {
            true => check.unchecked(format!(
                "{file}: a dry run needs the right to write in {REHEARSAL_NAMESPACE}"
            )),
            false => check.failed(format!("{file}: its {kind} is refused: {refusal}")),
        })
    });
    let findings: Vec<Finding> = join_all(answers).await.into_iter().flatten().collect();
    if findings.is_empty() {
        return vec![check.passed(format!("{file} passes the management cluster's dry run"))];
    }
    findings
}
