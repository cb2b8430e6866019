//! Cluster API's and CAPZ's real schemas, enforced by a real API server.
//!
//! The CRDs are installed under a prefixed group, beside the stand-in's schemaless ones, so that
//! whatever the stand-in writes can be tried against them while it runs.

use std::path::Path;

use anyhow::{Context, Result};
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::bench::{eventually, resource};

const PREFIX: &str = "strict.";

pub async fn install(client: &kube::Client, folder: &Path) -> Result<()> {
    let definitions = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let api = Api::<DynamicObject>::all_with(client.clone(), &definitions);
    for file in std::fs::read_dir(folder)? {
        let path = file?.path();
        let documents = kubetrial_model::yaml::documents(
            &path.to_string_lossy(),
            &std::fs::read_to_string(&path)?,
        )?;
        let real = documents.into_iter().next().context("an empty file")?.value;
        let versions = real.items("/spec/versions");
        let version = versions
            .iter()
            .find(|version| version["name"] == "v1beta1")
            .or(versions.first());
        let version = version.context("a CRD without versions")?;
        let group = format!("{PREFIX}{}", real.text("/spec/group").unwrap_or_default());
        let name = format!(
            "{}.{group}",
            real.text("/spec/names/plural").unwrap_or_default()
        );
        // Without the status subresource, one write validates the spec and the status.
        let twin = json!({"metadata": {"name": name}, "spec": {
            "group": group,
            "scope": real["spec"]["scope"],
            "names": real["spec"]["names"],
            "versions": [{
                "name": version["name"],
                "schema": version["schema"],
                "served": true,
                "storage": true,
            }],
        }});
        api.create(&Default::default(), &serde_json::from_value(twin)?)
            .await
            .context(name.clone())?;
        let conditions = async || Ok(api.get(&name).await?.data["status"]["conditions"].take());
        let established =
            |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        eventually(conditions, |conditions| {
            conditions.items("").iter().any(established)
        })
        .await?;
    }
    Ok(())
}

/// Applies `object` as a dry run with `fieldValidation=Strict`.
pub async fn validate(client: &kube::Client, object: &Value) -> Result<()> {
    let mut object = object.clone();
    let mut api_version = object.text("/apiVersion").unwrap_or_default().to_owned();
    if api_version.contains("cluster.x-k8s.io") {
        api_version.insert_str(0, PREFIX);
    }
    let resource = resource(&api_version, object.text("/kind").unwrap_or_default());
    object["apiVersion"] = api_version.into();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let assigned = ["uid", "resourceVersion", "managedFields", "namespace"];
        metadata.retain(|key, _| !assigned.contains(&key.as_str()) && !key.starts_with("deletion"));
    }
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), "default", &resource);
    let parameters = PatchParams::apply("test").validation_strict().dry_run();
    let applied = api
        .patch(object.name(), &parameters, &Patch::Apply(&object))
        .await;
    applied.with_context(|| format!("{} {}", resource.kind, object.name()))?;
    Ok(())
}
