//! The credentials that `docker login` stored.

use std::path::Path;

use anyhow::{anyhow, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use kubetrial_model::text;
use oci_client::secrets::RegistryAuth;
use serde_json::Value;

/// The user under whose name Azure Container Registry takes the token of `az acr login`.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

/// Those for `host` alone. It may run a credential helper, and so it blocks.
pub fn stored_for(host: &str, config: &Path) -> anyhow::Result<RegistryAuth> {
    if !config.exists() {
        return Ok(RegistryAuth::Anonymous);
    }
    let settings = serde_json::from_str(&text::read(config)?);
    let mut settings = settings.map_err(|cause| anyhow!("{}: {cause}", config.display()))?;
    drop_empty_texts(&mut settings);
    let server = match host {
        "docker.io" => "https://index.docker.io/v1/",
        host => host,
    };
    match docker_credential::get_credential_from_reader(settings.to_string().as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic(TOKEN_USER.into(), token))
        }
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. })
            if stdout.contains("credentials not found") =>
        {
            Ok(RegistryAuth::Anonymous)
        }
        // What it printed may hold a secret.
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
            bail!("`echo {server} | {helper} get` fails")
        }
        Err(cause) => bail!("{}: {cause}", config.display()),
    }
}

/// To Docker an empty value is an absent one, as in `"auth": ""` beside a `credsStore`.
fn drop_empty_texts(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| field != "");
        fields.values_mut().for_each(drop_empty_texts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_own_credentials_and_no_others() {
        let config = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}{\"credsStore\": \"\", \"auths\": {\r\n\
            \"https://index.docker.io/v1/\": {\"auth\": \"aHViOm9uZQ==\"},\r\n\
            \"a.invalid\": {\"auth\": \"YTp0d28=\", \"identitytoken\": \"\"},\r\n\
            \"acr.invalid\": {\"auth\": \"YTo=\", \"identitytoken\": \"three\"},\r\n\
            \"empty.invalid\": {\"auth\": \"\"}}}";
        std::fs::write(&config, text).unwrap();
        let basic = |user: &str, password: &str| RegistryAuth::Basic(user.into(), password.into());
        for (host, expected) in [
            ("docker.io", basic("hub", "one")),
            ("a.invalid", basic("a", "two")),
            ("acr.invalid", basic(TOKEN_USER, "three")),
            ("a.invalid:5000", RegistryAuth::Anonymous),
            ("empty.invalid", RegistryAuth::Anonymous),
        ] {
            assert_eq!(stored_for(host, config.path()).unwrap(), expected, "{host}");
        }
    }
}
