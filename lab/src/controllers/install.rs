//! Puts the components' definitions and webhooks into the management cluster.

use anyhow::Context as _;
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use super::Components;
use super::webhooks::Webhooks;
use crate::kube_api;

pub async fn all(
    components: &Components,
    webhooks: &Webhooks,
    client: &Client,
) -> anyhow::Result<()> {
    let mut definitions = components.definitions.clone();
    let is_helm = |definition: &Value| definition.is("/spec/names/kind", "HelmChartProxy");
    if !definitions.iter().any(is_helm) {
        definitions.push(helm_chart_proxy());
    }
    for definition in &mut definitions {
        prepare(definition, webhooks);
    }
    let configurations = (components.webhooks.iter())
        .map(|configuration| served_part_of(configuration, &definitions, webhooks));
    let configurations: Vec<Value> = configurations.chain([webhooks.of_the_lab()]).collect();
    let objects = [&components.namespaces, &definitions, &configurations];
    try_join_all(objects.into_iter().flatten().map(|one| create(client, one))).await?;
    established(client, &definitions).await
}

async fn create(client: &Client, object: &Value) -> anyhow::Result<()> {
    let (kind, api_version) = (object.text("/kind"), object.text("/apiVersion"));
    let (kind, api_version) = (kind.unwrap_or_default(), api_version.unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let created = kube_api::create(&api, object.clone()).await;
    (created.map(drop)).with_context(|| format!("cannot create {kind} {}", object.name()))
}

/// Waits until discovery lists each definition's kind, since a controller ends if it lacks one.
async fn established(client: &Client, definitions: &[Value]) -> anyhow::Result<()> {
    let resource = ApiResource::erase::<CustomResourceDefinition>(&());
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    for definition in definitions {
        let name = definition.name();
        let look = async {
            while !is_served(client, definition).await {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        };
        if tokio::time::timeout(crate::control_plane::START_TIMEOUT, look)
            .await
            .is_err()
        {
            let conditions = &api.get(name).await?.data["status"]["conditions"];
            anyhow::bail!("the definition {name} is not served: {conditions}");
        }
    }
    Ok(())
}

async fn is_served(client: &Client, definition: &Value) -> bool {
    let mut versions = definition.items("/spec/versions").iter();
    let Some(version) = versions.find(|version| version.flag("/served")) else {
        return true;
    };
    let group = definition.text("/spec/group").unwrap_or_default();
    let api_version = format!("{group}/{}", version.name());
    let listed = client.list_api_group_resources(&api_version).await;
    let is_it = |name: &str| definition.is("/spec/names/plural", name);
    listed.is_ok_and(|list| list.resources.iter().any(|one| is_it(&one.name)))
}

fn prepare(definition: &mut Value, webhooks: &Webhooks) {
    let versions = definition.pointer_mut("/spec/versions");
    for version in versions.and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(schema) = version.pointer_mut("/schema/openAPIV3Schema") {
            drop_descriptions(schema);
        }
    }
    let conversion = definition.pointer_mut("/spec/conversion/webhook/clientConfig");
    if conversion.is_some_and(|config| !webhooks.redirect(config)) {
        definition["spec"]["conversion"] = json!({"strategy": "None"});
    }
}

/// They are most of a schema, and a quarter of the API server's work on it.
fn drop_descriptions(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.shift_remove("description");
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(drop_descriptions)
            }
            ("items" | "additionalProperties", inner) => drop_descriptions(inner),
            _ => {}
        }
    }
}

/// Keeps the webhooks of controllers that run, for kinds that exist. The operator lists a thousand.
fn served_part_of(configuration: &Value, definitions: &[Value], webhooks: &Webhooks) -> Value {
    let covers = |rule: &Value, definition: &Value| {
        let lists = |list, pointer| {
            let is_it = |entry: &str| entry == "*" || definition.is(pointer, entry);
            let entries = rule.texts(list).into_iter();
            entries
                .filter_map(|entry| entry.split('/').next())
                .any(is_it)
        };
        lists("/apiGroups", "/spec/group") && lists("/resources", "/spec/names/plural")
    };
    let applies = |webhook: &&Value| {
        let mut rules = webhook.items("/rules").iter();
        rules.any(|rule| {
            definitions
                .iter()
                .any(|definition| covers(rule, definition))
        })
    };
    let applying = configuration.items("/webhooks").iter().filter(applies);
    let mut kept: Vec<Value> = applying.cloned().collect();
    kept.retain_mut(|webhook| webhooks.redirect(&mut webhook["clientConfig"]));
    let mut configuration = configuration.clone();
    configuration["webhooks"] = kept.into();
    configuration
}

/// Lets a template's add-ons be applied, though nothing installs them.
fn helm_chart_proxy() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "helmchartproxies.addons.cluster.x-k8s.io"},
        "spec": {
            "group": "addons.cluster.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "HelmChartProxy", "plural": "helmchartproxies"},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "x-kubernetes-preserve-unknown-fields": true,
                }},
            }],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_or_a_default_called_description_stays() {
        let field = json!({"type": "object", "default": {"description": "kept"}});
        let mut described = field.clone();
        described["description"] = "dropped".into();
        let list = |field| json!({"items": {"properties": {"description": field}}});
        let mut schema = list(described);
        drop_descriptions(&mut schema);
        assert_eq!(schema, list(field));
    }
}
