//! Which Azure to talk to.

use url::Url;

use crate::error::UsageError;
use crate::settings::Variables;

/// The clouds by CAPZ's and the CLI's names, with their login and ARM endpoints.
const CLOUDS: [(&[&str], &str, &str); 3] = [
    (
        &["AzurePublicCloud", "AzureCloud"],
        "https://login.microsoftonline.com",
        "https://management.azure.com",
    ),
    (
        &["AzureChinaCloud"],
        "https://login.chinacloudapi.cn",
        "https://management.chinacloudapi.cn",
    ),
    (
        &["AzureUSGovernmentCloud", "AzureUSGovernment"],
        "https://login.microsoftonline.us",
        "https://management.usgovcloudapi.net",
    ),
];

#[derive(Clone, Debug)]
pub struct Cloud {
    /// The name for an AzureCluster's `azureEnvironment`.
    pub name: &'static str,
    pub authority: Url,
    pub resource_manager: Url,
    /// The OAuth scope of tokens for ARM.
    pub scope: String,
}

impl Cloud {
    pub fn read(variables: &Variables) -> Result<Self, UsageError> {
        let wanted = variables.get("AZURE_ENVIRONMENT").unwrap_or(CLOUDS[0].0[0]);
        let known = CLOUDS
            .iter()
            .find(|(names, ..)| names.iter().any(|name| name.eq_ignore_ascii_case(wanted)));
        let (names, authority, resource_manager) = known.ok_or_else(|| {
            UsageError::new(format!(
                "AZURE_ENVIRONMENT: `{wanted}` is none of {}; for another cloud set AZURE_AUTHORITY_HOST and AZURE_RESOURCE_MANAGER_ENDPOINT instead",
                CLOUDS.map(|(names, ..)| names[0]).join(", ")
            ))
        })?;
        let endpoint = |name: &str, default: &str| {
            let text = variables.get(name).unwrap_or(default);
            let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
            url.ok_or_else(|| UsageError::new(format!("{name}: `{text}` is not an https URL")))
        };
        let resource_manager = endpoint("AZURE_RESOURCE_MANAGER_ENDPOINT", resource_manager)?;
        let audience = variables
            .get("AZURE_RESOURCE_MANAGER_AUDIENCE")
            .unwrap_or(resource_manager.as_str());
        Ok(Self {
            name: names[0],
            authority: endpoint("AZURE_AUTHORITY_HOST", authority)?,
            scope: format!("{}/.default", audience.trim_end_matches('/')),
            resource_manager,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_brings_its_endpoints_and_each_can_be_replaced() {
        let read = |pairs: &[(&str, &str)]| Cloud::read(&pairs.iter().copied().collect());
        let china = read(&[("AZURE_ENVIRONMENT", "azurechinacloud")]).unwrap();
        assert_eq!(
            (china.authority.as_str(), china.scope.as_str()),
            (
                "https://login.chinacloudapi.cn/",
                "https://management.chinacloudapi.cn/.default"
            )
        );
        assert_eq!(
            read(&[("AZURE_ENVIRONMENT", "AzureUSGovernment")])
                .unwrap()
                .name,
            "AzureUSGovernmentCloud"
        );
        assert_eq!(
            read(&[("AZURE_RESOURCE_MANAGER_ENDPOINT", "https://127.0.0.1:1")])
                .unwrap()
                .scope,
            "https://127.0.0.1:1/.default"
        );
        assert!(read(&[("AZURE_ENVIRONMENT", "Mars")]).is_err());
        assert!(read(&[("AZURE_AUTHORITY_HOST", "http://127.0.0.1")]).is_err());
    }
}
