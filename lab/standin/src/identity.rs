//! From an AzureClusterIdentity to the credentials that it stands for.

use std::time::Duration;

use kubetrial_model::json::JsonExt;
use serde_json::Value;

use crate::arm::Credentials;
use crate::context::Context;
use crate::json::Json;
use crate::kinds;
use crate::management::Objects;
use crate::progress::Key;

/// How long an object may be absent before that is an error: it may be next in the template.
const PATIENCE: Duration = Duration::from_secs(1);

/// The principal that an identity names. For a type without a secret it is the stand-in's own.
pub async fn credentials(cx: &Context, subject: &Key, reference: &Value) -> Credentials {
    let config = &cx.shared.config;
    let mut own = Credentials {
        tenant: config.tenant.clone(),
        client_id: config.client_id.clone(),
        secret: config.client_secret.clone(),
        is_service_principal: false,
    };
    if reference.is_null() {
        let message = "You're using deprecated functionality: the AzureCluster has no identityRef.";
        cx.remind(subject, "AzureClusterIdentity", message, 1).await;
        return own;
    }
    let identity = follow(cx, subject, reference, |objects, namespace, name| {
        let identity = objects.get(kinds::IDENTITY, name);
        let identity =
            identity.ok_or(format!("AzureClusterIdentity {namespace}/{name} not found"))?;
        if allows(identity.at("/spec/allowedNamespaces"), &cx.namespace) {
            return Ok(identity);
        }
        Err(format!(
            "the allowedNamespaces of AzureClusterIdentity {namespace}/{name} do not include {}",
            cx.namespace
        ))
    })
    .await;
    let kind = identity.text_or_empty("/spec/type");
    if !matches!(kind, "ServicePrincipal" | "ManualServicePrincipal") {
        own.is_service_principal = kind == "ServicePrincipalCertificate";
        return own;
    }
    let secret = follow(
        cx,
        subject,
        identity.at("/spec/clientSecret"),
        |objects, namespace, name| {
            let secret = objects.get(kinds::SECRET, name);
            let secret = secret.and_then(|secret| secret.decoded("/data/clientSecret"));
            secret.ok_or(format!(
                "key clientSecret of Secret {namespace}/{name} not found"
            ))
        },
    );
    Credentials {
        tenant: identity.text_or_empty("/spec/tenantID").to_owned(),
        client_id: identity.text_or_empty("/spec/clientID").to_owned(),
        secret: secret.await,
        is_service_principal: true,
    }
}

/// Waits until `look` accepts what a reference leads to, and reports its complaint meanwhile.
async fn follow<T>(
    cx: &Context,
    subject: &Key,
    reference: &Value,
    look: impl Fn(&Objects, &str, &str) -> Result<T, String>,
) -> T {
    let namespace = reference.filled("/namespace").unwrap_or(&cx.namespace);
    let objects = cx.shared.management.namespace(namespace);
    let look = |objects: &Objects| look(objects, namespace, reference.name());
    cx.persist(subject, || async {
        let mut changes = objects.subscribe();
        let found = changes.wait_for(|objects| look(objects).is_ok());
        drop(tokio::time::timeout(PATIENCE, found).await);
        look(&objects.borrow()).map_err(anyhow::Error::msg)
    })
    .await
}

/// No rule allows none, and an empty one all. A selector is taken to match.
fn allows(rule: &Value, namespace: &str) -> bool {
    let list = rule.items("/list");
    rule.is_object()
        && (list.is_empty()
            || rule["selector"].is_object()
            || list.iter().any(|listed| listed == namespace))
}
