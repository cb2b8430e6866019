//! Schemaless definitions of the kinds that the stand-in knows.

use anyhow::Context;
use futures::{StreamExt, future};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::kinds::{
    AZURE_TEMPLATE, CONTROL_PLANE, DEPLOYMENT, KUBEADM_TEMPLATE, Kind, POOL, UNWATCHED, WATCHED,
};
use crate::management::MANAGER;

/// Defines the Cluster API and CAPZ kinds, without schemas, and waits until they are served.
pub async fn install_crds(management: &kube::Client) -> anyhow::Result<()> {
    let api = &Api::<CustomResourceDefinition>::all(management.clone());
    let applied = WATCHED.into_iter().chain(UNWATCHED).map(|kind| async move {
        let definition = definition(kind);
        let name = definition.name().to_owned();
        let parameters = PatchParams::apply(MANAGER).force();
        api.patch(&name, &parameters, &Patch::Apply(definition))
            .await
            .with_context(|| format!("cannot define {name}"))?;
        anyhow::Ok(name)
    });
    let mut pending = future::try_join_all(applied).await?;
    let definitions = watcher(api.clone(), watcher::Config::default());
    let mut definitions = definitions.default_backoff().applied_objects().boxed();
    while !pending.is_empty() {
        let next = definitions.next().await;
        if let Ok(definition) = next.context("the watch on definitions ended")?
            && is_established(&definition)
        {
            pending.retain(|name| *name != definition.name_any());
        }
    }
    Ok(())
}

fn is_established(definition: &CustomResourceDefinition) -> bool {
    let conditions = definition
        .status
        .iter()
        .flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|condition| condition.type_ == "Established" && condition.status == "True")
}

fn definition(kind: Kind) -> Value {
    let ApiResource {
        version, plural, ..
    } = kind.resource();
    let newer = kind.has_v1beta2().then_some("v1beta2");
    // Older templates still hold machine templates of the version before, in the same shape.
    let older = matches!(kind, AZURE_TEMPLATE | KUBEADM_TEMPLATE).then_some("v1alpha4");
    let mut subresources = json!({"status": {}});
    if matches!(kind, POOL | DEPLOYMENT | CONTROL_PLANE) {
        subresources["scale"] =
            json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    }
    let versions = [version.as_str()]
        .into_iter()
        .chain(older)
        .chain(newer)
        .map(|name| {
            json!({
                "name": name,
                "served": true,
                "storage": name == version,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                }},
            })
        });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", kind.group)},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": plural, "categories": ["cluster-api"]},
            "versions": versions.collect::<Value>(),
        },
    })
}
