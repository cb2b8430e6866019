//! What a run supplies that a template needs: variables, an SSH key, and CAPZ's credentials.

use std::sync::LazyLock;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};

use crate::error::UsageError;
use crate::settings::Variables;
use json_patch::merge;

/// The CAPZ suite's defaults, but for a fixed region and two workers.
const DEFAULTS: [(&str, &str); 21] = [
    ("AZURE_LOCATION", "eastus"),
    ("AZURE_CONTROL_PLANE_MACHINE_TYPE", "Standard_D2s_v3"),
    ("AZURE_NODE_MACHINE_TYPE", "Standard_B2s"),
    ("CONTROL_PLANE_MACHINE_COUNT", "1"),
    ("WORKER_MACHINE_COUNT", "2"),
    ("CLUSTER_IDENTITY_NAME", "cluster-identity"),
    (
        "AZURE_CLUSTER_IDENTITY_SECRET_NAME",
        "cluster-identity-secret",
    ),
    ("ASO_CREDENTIAL_SECRET_NAME", "aso-credentials"),
    ("CI_RG", "capz-ci"),
    ("USER_IDENTITY", "cloud-provider-user-identity"),
    ("CALICO_VERSION", "v3.29.4"),
    ("WINDOWS_CONTAINERD_URL", ""),
    ("JOB_NAME", "kubetrial"),
    ("BUILD_PROVENANCE", "canary"),
    ("AZURE_VNET_CIDR", "10.0.0.0/8"),
    ("AZURE_PRIVATE_VNET_CIDR", "10.0.0.0/8"),
    ("AZURE_CP_SUBNET_CIDR", "10.0.0.0/16"),
    ("AZURE_NODE_SUBNET_CIDR", "10.1.0.0/16"),
    ("AZURE_BASTION_SUBNET_CIDR", "10.255.255.224/27"),
    ("AZURE_INTERNAL_LB_IP", "10.0.0.100"),
    ("AZURE_INTERNAL_LB_PRIVATE_IP", "10.0.0.100"),
];

/// Azure demands a key. Nothing here logs in with one, so the private half is dropped.
static GENERATED_KEY: LazyLock<Option<String>> = LazyLock::new(|| {
    let pair = KeyPair::generate(KeySize::Rsa2048).ok()?;
    let (exponent, modulus) = (pair.public_key().exponent(), pair.public_key().modulus());
    let modulus = [&[0], modulus.big_endian_without_leading_zero()].concat();
    let fields = [
        b"ssh-rsa",
        exponent.big_endian_without_leading_zero(),
        &modulus,
    ];
    let blob: Vec<u8> = fields
        .iter()
        .flat_map(|field| [&(field.len() as u32).to_be_bytes(), *field].concat())
        .collect();
    Some(format!("ssh-rsa {} kubetrial", STANDARD.encode(blob)))
});

/// Fills in the variables that are the same for every cluster of a run.
pub fn for_run(variables: &mut Variables) -> Result<(), UsageError> {
    for (name, value) in DEFAULTS {
        variables.default_to(name, value);
    }
    variables.default_to("TIMESTAMP", format!("{:.0}", jiff::Timestamp::now()));
    let key = match (
        variables.get("AZURE_SSH_PUBLIC_KEY"),
        variables.get("AZURE_SSH_PUBLIC_KEY_B64"),
        variables.get("AZURE_SSH_PUBLIC_KEY_FILE"),
    ) {
        (Some(key), ..) => Some(key.to_owned()),
        (_, Some(encoded), _) => {
            let key = STANDARD.decode(encoded.split_whitespace().collect::<String>());
            Some(
                String::from_utf8_lossy(
                    &key.map_err(|_| UsageError::new("AZURE_SSH_PUBLIC_KEY_B64 is not base64"))?,
                )
                .into_owned(),
            )
        }
        (.., Some(file)) => Some(kubetrial_model::text::read(file)?),
        _ => GENERATED_KEY.clone(),
    };
    let key = key.ok_or_else(|| {
        UsageError::new("cannot generate an SSH key; set AZURE_SSH_PUBLIC_KEY_FILE")
    })?;
    if key.contains("PRIVATE KEY") {
        return Err(UsageError::new(
            "the SSH key that is set is a private one; name the .pub file",
        ));
    }
    variables.default_to("AZURE_SSH_PUBLIC_KEY", key.trim());
    variables.default_to("AZURE_SSH_PUBLIC_KEY_B64", STANDARD.encode(key.trim()));
    Ok(())
}

/// The variables of one cluster. As in the CAPZ suite, its group and network are named after it.
pub(super) fn for_cluster(variables: &Variables, name: &str, namespace: &str) -> Variables {
    let mut all = variables.clone();
    all.set("CLUSTER_NAME", name);
    all.set("NAMESPACE", namespace);
    all.set("AZURE_RESOURCE_GROUP", name);
    all.set("AZURE_VNET_NAME", format!("{name}-vnet"));
    all.default_to("CLUSTER_IDENTITY_NAMESPACE", namespace);
    all.default_to("AZURE_CLUSTER_IDENTITY_SECRET_NAMESPACE", namespace);
    all.default_to("APISERVER_LB_DNS_SUFFIX", crate::random_suffix());
    if variables.get("AZURE_CLIENT_SECRET").is_some() {
        all.set("AZURE_CLUSTER_IDENTITY_SECRET_NAMESPACE", namespace);
        if variables
            .get("AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY")
            .is_none()
        {
            all.default_to("CLUSTER_IDENTITY_TYPE", "ServicePrincipal");
        }
    }
    if let Some(client) = variables.get("AZURE_CLIENT_ID") {
        all.default_to("AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY", client);
        all.default_to("AZURE_CLUSTER_IDENTITY_CLIENT_ID", client);
    }
    if let Some(version) = variables.get("KUBERNETES_VERSION") {
        all.default_to("CAPZ_GALLERY_VERSION", version.trim_start_matches('v'));
    }
    all
}

/// The Secrets through which CAPZ and its Azure Service Operator sign in.
pub(super) fn identity(variables: &Variables, namespace: &str) -> Vec<Value> {
    let value = |name: &str| variables.get(name).unwrap_or_default();
    let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": value(name), "namespace": namespace}, "stringData": data});
    let mut operator = json!({"AZURE_SUBSCRIPTION_ID": value("AZURE_SUBSCRIPTION_ID"), "AZURE_TENANT_ID": value("AZURE_TENANT_ID")});
    let Some(client_secret) = variables.get("AZURE_CLIENT_SECRET") else {
        let mode = variables
            .get("ASO_CREDENTIAL_SECRET_MODE")
            .unwrap_or("workloadidentity");
        merge(
            &mut operator,
            &json!({"AZURE_CLIENT_ID": value("AZURE_CLIENT_ID_USER_ASSIGNED_IDENTITY"), "AUTH_MODE": mode}),
        );
        return vec![secret("ASO_CREDENTIAL_SECRET_NAME", operator)];
    };
    merge(
        &mut operator,
        &json!({"AZURE_CLIENT_ID": value("AZURE_CLIENT_ID"), "AZURE_CLIENT_SECRET": client_secret}),
    );
    vec![
        secret(
            "AZURE_CLUSTER_IDENTITY_SECRET_NAME",
            json!({"clientSecret": client_secret}),
        ),
        secret("ASO_CREDENTIAL_SECRET_NAME", operator),
    ]
}

/// Upstream's templates can be switched to a service principal, but do not say where its secret is.
pub(super) fn complete_identities(documents: &mut [Value], variables: &Variables) {
    let location = json!({"name": variables.get("AZURE_CLUSTER_IDENTITY_SECRET_NAME"), "namespace": variables.get("AZURE_CLUSTER_IDENTITY_SECRET_NAMESPACE")});
    for document in documents {
        if document.is("/kind", "AzureClusterIdentity")
            && document.is("/spec/type", "ServicePrincipal")
            && document.pointer("/spec/clientSecret").is_none()
        {
            merge(document, &json!({"spec": {"clientSecret": location}}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_generated_only_where_none_is_set() {
        let key_for = |pairs: &[(&str, &str)]| {
            let mut variables: Variables = pairs.iter().copied().collect();
            for_run(&mut variables)
                .map(|()| variables.get("AZURE_SSH_PUBLIC_KEY").unwrap().to_owned())
        };
        // The fixed start of every 2048-bit RSA key in OpenSSH's format.
        assert!(
            key_for(&[])
                .unwrap()
                .starts_with("ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQ")
        );
        assert_eq!(
            key_for(&[(
                "AZURE_SSH_PUBLIC_KEY_B64",
                &STANDARD.encode("ssh-rsa mine\n")
            )])
            .unwrap(),
            "ssh-rsa mine"
        );
        assert!(
            key_for(&[(
                "AZURE_SSH_PUBLIC_KEY",
                "-----BEGIN OPENSSH PRIVATE KEY-----"
            )])
            .is_err()
        );
    }
}
