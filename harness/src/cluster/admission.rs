//! Applies a cluster's objects, once the management cluster has what they need and their schemas accept them.

use futures::future::join_all;
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::flavor::Blueprint;
use crate::kubernetes::{Kind, Kube, breaks_schema};
use crate::{Error, Result, ensure};

/// Fails if a cluster signs in as an identity, or with a Secret, that is nowhere.
pub async fn check_identity(kube: &Kube, blueprint: &Blueprint) -> Result {
    for user in &blueprint.documents {
        let Some(reference) = user.pointer("/spec/identityRef") else {
            continue;
        };
        let api_version = user.text("/apiVersion").unwrap_or_default();
        if !user
            .text("/kind")
            .is_some_and(|kind| kind.starts_with("Azure"))
        {
            continue;
        }
        let kind = kube.kind(api_version, "AzureClusterIdentity").await?;
        let identity = find(kube, blueprint, user, &kind, reference).await?;
        let needs_secret = identity
            .text("/spec/type")
            .is_some_and(|kind| kind.ends_with("ServicePrincipal"));
        if let Some(secret) = identity
            .pointer("/spec/clientSecret")
            .filter(|_| needs_secret)
        {
            find(kube, blueprint, &identity, &Kind::core("Secret"), secret).await?;
        }
    }
    Ok(())
}

/// What `user` refers to, from the template or else from the management cluster.
async fn find(
    kube: &Kube,
    blueprint: &Blueprint,
    user: &Value,
    kind: &Kind,
    reference: &Value,
) -> Result<Value> {
    let name = reference.name();
    ensure!(
        !name.is_empty(),
        "{} refers to a {} without a name",
        called(user),
        kind.name
    );
    let namespace = reference
        .text("/namespace")
        .filter(|namespace| !namespace.is_empty())
        .or(user.text("/metadata/namespace"))
        .unwrap_or(&blueprint.namespace);
    let held = blueprint.documents.iter().find(|document| {
        document.is("/kind", &kind.name)
            && document.name() == name
            && namespace == blueprint.namespace
    });
    let found = match held {
        Some(document) => Some(document.clone()),
        None => kube.get(&kind.path(namespace, name)).await?,
    };
    found.ok_or_else(|| {
        Error::new(format!(
            "{} needs the {} {name} in namespace {namespace}, which neither the template nor the management cluster has; add it to the template, or name the namespace in which it exists",
            called(user),
            kind.name
        ))
    })
}

/// Returns the API server's warnings. Nothing is applied if any object breaks its schema,
/// since the controllers start on the first objects at once.
pub(crate) async fn apply(kube: &Kube, blueprint: &Blueprint) -> Result<Vec<String>> {
    let Blueprint {
        namespace,
        documents,
        ..
    } = blueprint;
    let refusal =
        |document, error: Error| error.context(format!("cannot apply {}", called(document)));
    let rehearsals = documents.iter().map(async |document| {
        // A webhook may refuse an object only because the ones before it do not exist yet.
        let error = kube.rehearse_apply(namespace, document).await.err()?;
        breaks_schema(&error.to_string()).then(|| refusal(document, error).to_string())
    });
    let faults: Vec<String> = join_all(rehearsals).await.into_iter().flatten().collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    let mut warnings = Vec::new();
    for document in identities_first(documents) {
        let applied = kube.apply_for_warnings(namespace, document).await;
        warnings.extend(applied.map_err(|error| refusal(document, error))?);
    }
    Ok(warnings)
}

/// CAPZ starts on a cluster at once, and logs errors for as long as its identity is missing.
fn identities_first(documents: &[Value]) -> Vec<&Value> {
    let mut ordered = Vec::from_iter(documents);
    ordered
        .sort_by_key(|one| !one.is("/kind", "Secret") && !one.is("/kind", "AzureClusterIdentity"));
    ordered
}

fn called(object: &Value) -> String {
    format!(
        "{} {}",
        object.text("/kind").unwrap_or_default(),
        object.name()
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn identities_are_applied_first_and_the_rest_keep_their_order() {
        let kinds = ["Cluster", "AzureCluster", "AzureClusterIdentity", "Secret"];
        let documents = kinds.map(|kind| json!({"kind": kind}));
        let ordered = identities_first(&documents).into_iter();
        assert_eq!(
            Vec::from_iter(ordered.filter_map(|one| one.text("/kind"))),
            ["AzureClusterIdentity", "Secret", "Cluster", "AzureCluster"]
        );
    }
}
