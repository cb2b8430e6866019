//! From an AzureClusterIdentity to the credentials that it stands for.

use serde_json::Value;

use crate::arm::Credentials;
use crate::context::Context;
use crate::group::find;
use crate::json::{Json, non_empty};
use crate::kinds;
use crate::management::Objects;
use crate::progress::Key;

/// The principal that an identity names. For a type without a secret it is the stand-in's own.
pub async fn credentials(cx: &Context, subject: &Key, reference: &Value) -> Credentials {
    let config = &cx.shared.config;
    let own = Credentials {
        tenant: config.tenant.clone(),
        client_id: config.client_id.clone(),
        secret: config.client_secret.clone(),
    };
    if reference.is_null() {
        return own;
    }
    let namespace = |reference: &Value| {
        let name = non_empty(reference.text("/namespace")).unwrap_or(&cx.namespace);
        (cx.shared.management.namespace(name), name.to_owned())
    };
    let key = Key::new(kinds::IDENTITY, reference.text("/name"));
    let identity = cx
        .require(subject, &namespace(reference).0, |objects| {
            find(objects, &key)
        })
        .await;
    if !matches!(
        identity.text("/spec/type"),
        "ServicePrincipal" | "ManualServicePrincipal"
    ) {
        return own;
    }
    let reference = identity.at("/spec/clientSecret");
    let ((objects, namespace), name) = (namespace(reference), reference.text("/name"));
    let look = |objects: &Objects| {
        let secret = objects.get(kinds::SECRET, name);
        let secret = secret.and_then(|secret| secret.decoded("/data/clientSecret"));
        secret.ok_or_else(|| format!("key clientSecret of Secret {namespace}/{name}"))
    };
    Credentials {
        tenant: identity.text("/spec/tenantID").to_owned(),
        client_id: identity.text("/spec/clientID").to_owned(),
        secret: cx.require(subject, &objects, look).await,
    }
}
