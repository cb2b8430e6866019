//! A plain client of ARM, set up from the lab's environment alone.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use crate::cluster::{NAME, eventually};

pub struct Arm {
    http: reqwest::Client,
    endpoint: String,
    token: String,
    /// The id of the cluster's resource group.
    pub group: String,
}

impl Arm {
    pub async fn sign_in(environment: &BTreeMap<String, String>) -> Result<Self> {
        let setting = |name: &str| environment[name].trim_end_matches('/');
        let ca = reqwest::Certificate::from_pem(&std::fs::read(setting("KUBETRIAL_CA_FILE"))?)?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([ca])
            .build()?;
        let endpoint = setting("AZURE_RESOURCE_MANAGER_ENDPOINT").to_owned();
        let (authority, tenant) = (setting("AZURE_AUTHORITY_HOST"), setting("AZURE_TENANT_ID"));
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", setting("AZURE_CLIENT_ID")),
            ("client_secret", setting("AZURE_CLIENT_SECRET")),
            ("scope", &format!("{endpoint}/.default")),
        ];
        let request = http.post(format!("{authority}/{tenant}/oauth2/v2.0/token"));
        let answer: Value = request.form(&form).send().await?.json().await?;
        let subscription = setting("AZURE_SUBSCRIPTION_ID");
        Ok(Self {
            token: answer.text("/access_token").context("no token")?.into(),
            group: format!("/subscriptions/{subscription}/resourceGroups/{NAME}"),
            http,
            endpoint,
        })
    }

    async fn send(&self, method: reqwest::Method, id: &str, body: Option<&Value>) -> Result<Value> {
        let url = format!("{}{id}?api-version=2024-03-01", self.endpoint);
        let mut request = self.http.request(method, url).bearer_auth(&self.token);
        if let Some(body) = body {
            request = request.json(body);
        }
        let answer = request.send().await?;
        let (status, text) = (answer.status(), answer.text().await?);
        ensure!(status.is_success(), "{id}: {status} {text}");
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    pub async fn get(&self, id: &str) -> Result<Value> {
        self.send(reqwest::Method::GET, id, None).await
    }

    /// The group's resources at `path`, such as `Microsoft.Network/loadBalancers`.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let list = self
            .get(&format!("{}/providers/{path}", self.group))
            .await?;
        Ok(list.items("/value").to_vec())
    }

    /// The serial console of the group's machine at `path`.
    pub async fn boot_log(&self, path: &str) -> Result<String> {
        let id = format!(
            "{}/providers/{path}/retrieveBootDiagnosticsData",
            self.group
        );
        let links = self.send(reqwest::Method::POST, &id, None).await?;
        let url = links.text("/serialConsoleLogBlobUri").context("no log")?;
        Ok(self.http.get(url).send().await?.text().await?)
    }

    pub async fn post(&self, action: &str) -> Result<()> {
        self.send(reqwest::Method::POST, action, None)
            .await
            .map(drop)
    }

    pub async fn delete(&self, id: &str) -> Result<()> {
        self.send(reqwest::Method::DELETE, id, None).await.map(drop)
    }

    /// Writes a resource, and waits until that has succeeded.
    pub async fn put(&self, resource: &Value) -> Result<()> {
        let id = resource.text("/id").context("it has no id")?;
        self.send(reqwest::Method::PUT, id, Some(resource)).await?;
        eventually(|| async {
            let state = self.get(id).await?;
            ensure!(
                state.is("/properties/provisioningState", "Succeeded"),
                "{state}"
            );
            Ok(())
        })
        .await
    }
}
