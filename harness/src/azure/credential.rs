//! The harness's own identity in Azure.

use std::sync::Arc;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use tokio::sync::Mutex;

use super::cloud::Cloud;
use crate::error::{UsageError, with_causes};
use crate::secrets::Secrets;
use crate::settings::Variables;

/// How the harness signs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ClientSecret,
    WorkloadIdentity,
    Cli,
    /// Only ever on request, because it calls the metadata address.
    ManagedIdentity,
}

impl Method {
    pub fn choose(variables: &Variables) -> Result<Self, UsageError> {
        let asked = variables.parsed("KUBETRIAL_CREDENTIAL", |name| match name {
            "client-secret" => Ok(Self::ClientSecret),
            "workload-identity" => Ok(Self::WorkloadIdentity),
            "cli" => Ok(Self::Cli),
            "managed-identity" => Ok(Self::ManagedIdentity),
            _ => Err(format!(
                "`{name}` is none of client-secret, workload-identity, cli, managed-identity"
            )),
        })?;
        Ok(asked.unwrap_or(
            match (
                variables.get("AZURE_CLIENT_SECRET"),
                variables.get("AZURE_FEDERATED_TOKEN_FILE"),
            ) {
                (Some(_), _) => Self::ClientSecret,
                (None, Some(_)) => Self::WorkloadIdentity,
                (None, None) => Self::Cli,
            },
        ))
    }
}

/// Hands out tokens for ARM.
pub struct Tokens {
    cloud: Cloud,
    variables: Variables,
    transport: reqwest::Client,
    secrets: Secrets,
    current: Mutex<Current>,
}

struct Current {
    credential: Arc<dyn TokenCredential>,
    token: Option<(String, jiff::Timestamp)>,
}

impl Tokens {
    pub fn new(
        cloud: &Cloud,
        variables: &Variables,
        secrets: &Secrets,
    ) -> Result<Self, UsageError> {
        let transport = crate::http::client(&cloud.authority, variables)?;
        let current = Mutex::new(Current {
            credential: credential(cloud, variables, &transport)?,
            token: None,
        });
        Ok(Self {
            cloud: cloud.clone(),
            variables: variables.clone(),
            transport,
            secrets: secrets.clone(),
            current,
        })
    }

    /// A token, and not the one that ARM has just `refused`.
    pub async fn get(&self, refused: Option<&str>) -> Result<String, azure_core::Error> {
        let mut current = self.current.lock().await;
        match &current.token {
            // The library's cache cannot be emptied, so a refused token takes a new credential.
            Some((token, _)) if refused == Some(token) => {
                if let Ok(fresh) = credential(&self.cloud, &self.variables, &self.transport) {
                    current.credential = fresh;
                }
            }
            Some((token, expiry))
                if expiry.duration_since(jiff::Timestamp::now()).as_secs() > 120 =>
            {
                return Ok(token.clone());
            }
            _ => {}
        }
        let issued = current
            .credential
            .get_token(&[&self.cloud.scope], None)
            .await?;
        let token = issued.token.secret().to_owned();
        self.secrets.add(&token);
        let expiry =
            jiff::Timestamp::from_second(issued.expires_on.unix_timestamp()).unwrap_or_default();
        current.token = Some((token.clone(), expiry));
        Ok(token)
    }
}

fn credential(
    cloud: &Cloud,
    variables: &Variables,
    transport: &reqwest::Client,
) -> Result<Arc<dyn TokenCredential>, UsageError> {
    let optional = |name: &str| variables.get(name).map(str::to_owned);
    let required = |name: &str| {
        optional(name)
            .ok_or_else(|| UsageError::new(format!("set {name}, which signing in to Azure needs")))
    };
    let mut custom = CustomConfiguration::default();
    custom.authority_host = cloud.authority.to_string();
    let client_options = ClientOptions {
        cloud: Some(Arc::new(custom.into())),
        transport: Some(Transport::new(Arc::new(transport.clone()))),
        // The ARM client retries, within the `api` timeout.
        retry: RetryOptions::none(),
        ..ClientOptions::default()
    };
    let refuse = |cause: azure_core::Error| {
        UsageError::new(format!("cannot sign in to Azure: {}", with_causes(&cause)))
    };
    Ok(match Method::choose(variables)? {
        Method::ClientSecret => {
            let (tenant, client, secret) = (
                required("AZURE_TENANT_ID")?,
                required("AZURE_CLIENT_ID")?,
                required("AZURE_CLIENT_SECRET")?,
            );
            ClientSecretCredential::new(
                &tenant,
                client,
                secret.into(),
                Some(ClientSecretCredentialOptions { client_options }),
            )
            .map_err(refuse)?
        }
        Method::WorkloadIdentity => {
            WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(required("AZURE_CLIENT_ID")?),
                tenant_id: Some(required("AZURE_TENANT_ID")?),
                token_file_path: Some(required("AZURE_FEDERATED_TOKEN_FILE")?.into()),
            }))
            .map_err(refuse)?
        }
        Method::Cli => {
            let options = AzureCliCredentialOptions {
                subscription: optional("AZURE_SUBSCRIPTION_ID"),
                ..AzureCliCredentialOptions::default()
            };
            AzureCliCredential::new(Some(options)).map_err(refuse)?
        }
        Method::ManagedIdentity => {
            let user_assigned_id = optional("AZURE_CLIENT_ID").map(UserAssignedId::ClientId);
            ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                user_assigned_id,
                ..Default::default()
            }))
            .map_err(refuse)?
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managed_identity_is_used_only_when_asked_for() {
        let choose =
            |pairs: &[(&str, &str)]| Method::choose(&pairs.iter().copied().collect()).unwrap();
        assert_eq!(choose(&[("AZURE_CLIENT_ID", "id")]), Method::Cli);
        assert_eq!(
            choose(&[("AZURE_FEDERATED_TOKEN_FILE", "f")]),
            Method::WorkloadIdentity
        );
        assert_eq!(
            choose(&[
                ("AZURE_FEDERATED_TOKEN_FILE", "f"),
                ("AZURE_CLIENT_SECRET", "s")
            ]),
            Method::ClientSecret
        );
        assert_eq!(
            choose(&[
                ("KUBETRIAL_CREDENTIAL", "managed-identity"),
                ("AZURE_CLIENT_SECRET", "s")
            ]),
            Method::ManagedIdentity
        );
    }
}
