//! A client for ARM's REST API: tokens, throttling, paging and asynchronous operations.

mod response;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::time::sleep;
use url::Url;

use self::response::Response;
use crate::context::{InFlight, Shared};
use crate::json::Json;

const ATTEMPTS: u32 = 5;

#[derive(Clone)]
pub struct Credentials {
    pub tenant: String,
    pub client_id: String,
    pub secret: String,
    /// Whether an AzureClusterIdentity names it as one.
    pub is_service_principal: bool,
}

pub struct Arm {
    shared: Arc<Shared>,
    in_flight: InFlight,
    pub credentials: Credentials,
    token: Mutex<Option<(String, Instant)>>,
}

/// A write that ARM has accepted and may not have finished.
#[must_use]
pub struct Operation(Response);

impl Operation {
    pub fn is_pending(&self) -> bool {
        self.0.header("azure-asyncoperation").is_some() || self.0.status == StatusCode::ACCEPTED
    }
}

impl Arm {
    pub fn new(shared: Arc<Shared>, in_flight: InFlight, credentials: Credentials) -> Self {
        Self {
            shared,
            in_flight,
            credentials,
            token: Mutex::default(),
        }
    }

    pub async fn get(&self, id: &str) -> anyhow::Result<Option<Value>> {
        let response = self.send(Method::GET, self.url(id), None).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(response.accepted()?.body))
    }

    pub async fn list(&self, collection: &str) -> anyhow::Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut next = Some(self.url(collection));
        while let Some(url) = next {
            let page;
            (page, next) = self.page(url).await?;
            items.extend(page);
        }
        Ok(items)
    }

    /// One page of a list, and where the next is.
    pub async fn page(&self, url: Url) -> anyhow::Result<(Vec<Value>, Option<Url>)> {
        let mut page = self.send(Method::GET, url, None).await?.accepted()?.body;
        let next = page.filled("/nextLink").map(Url::parse);
        let items = page.get_mut("value").and_then(Value::as_array_mut);
        Ok((
            items.map(std::mem::take).unwrap_or_default(),
            next.transpose()?,
        ))
    }

    pub fn skus_url(&self, subscription: &str, location: &str) -> Url {
        let mut url = self.url(&format!(
            "/subscriptions/{subscription}/providers/Microsoft.Compute/skus"
        ));
        url.query_pairs_mut()
            .append_pair("$filter", &format!("location eq '{location}'"));
        url
    }

    pub async fn begin(&self, method: Method, id: &str, body: &Value) -> anyhow::Result<Operation> {
        Ok(Operation(
            self.send(method, self.url(id), Some(body))
                .await?
                .accepted()?,
        ))
    }

    pub async fn write(&self, method: Method, id: &str, body: &Value) -> anyhow::Result<()> {
        let written = async { self.finish(self.begin(method, id, body).await?).await };
        written
            .await
            .with_context(|| failure("create or update", id))
    }

    /// Whether a resource exists and has not failed.
    pub async fn is_sound(&self, id: &str) -> anyhow::Result<bool> {
        let existing = self.get(id).await?;
        Ok(existing
            .is_some_and(|found| found.text("/properties/provisioningState") != Some("Failed")))
    }

    /// Creates a resource, unless a sound one exists: others may have added to that since.
    pub async fn ensure(&self, id: &str, body: &Value) -> anyhow::Result<()> {
        let sound = self.is_sound(id).await;
        if sound.with_context(|| failure("get existing", id))? {
            return Ok(());
        }
        self.write(Method::PUT, id, body).await
    }

    pub async fn delete(&self, id: &str) -> anyhow::Result<()> {
        let deleted = async {
            let response = self.send(Method::DELETE, self.url(id), None).await?;
            if response.status == StatusCode::NOT_FOUND {
                return Ok(());
            }
            self.finish(Operation(response.accepted()?)).await
        };
        deleted.await.with_context(|| failure("delete", id))
    }

    pub async fn finish(&self, operation: Operation) -> anyhow::Result<()> {
        if !operation.is_pending() {
            return Ok(());
        }
        let Operation(mut last) = operation;
        let monitor = last.header("azure-asyncoperation");
        let has_status = monitor.is_some();
        let url = monitor
            .or(last.header("location"))
            .context("ARM named no operation to poll")?;
        let url = Url::parse(url)?;
        let mut least = Duration::from_millis(10);
        loop {
            sleep(retry_after(&last).unwrap_or_default().max(least)).await;
            // A machine can take long to boot, and several clusters poll at once.
            least = least.mul_f32(1.3).min(Duration::from_millis(200));
            last = self
                .send(Method::GET, url.clone(), None)
                .await?
                .accepted()?;
            match last.body.text_or_empty("/status") {
                "Failed" | "Canceled" => return Err(last.into()),
                "Succeeded" => return Ok(()),
                _ if !has_status && last.status != StatusCode::ACCEPTED => return Ok(()),
                _ => {}
            }
        }
    }

    fn url(&self, id: &str) -> Url {
        let version = match id {
            _ if id.ends_with("/Microsoft.Compute/skus") => "2021-07-01",
            _ if id.contains("/Microsoft.Compute/disks") => "2023-10-02",
            _ if id.contains("/Microsoft.Compute/") => "2024-07-01",
            _ if id.contains("/Microsoft.Network/") => "2023-11-01",
            _ => "2021-04-01",
        };
        let mut url = self.shared.config.resource_manager.clone();
        url.set_path(id);
        url.set_query(Some(&format!("api-version={version}")));
        url
    }

    /// Sends a request again while it meets throttling, a server error or a stale token.
    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> anyhow::Result<Response> {
        let mut attempt = 1;
        loop {
            let mut request = self.shared.http.request(method.clone(), url.clone());
            request = request.bearer_auth(self.token().await?);
            let response = match body {
                Some(body) => self.in_flight.run(exchange(request.json(body))).await?,
                None => exchange(request).await?,
            };
            let status = response.status;
            if status == StatusCode::UNAUTHORIZED {
                self.expire_token();
            } else if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
                return Ok(response);
            }
            let backoff = Duration::from_millis(50 << attempt);
            sleep(retry_after(&response).unwrap_or_default().max(backoff)).await;
            if attempt == ATTEMPTS {
                return Ok(response);
            }
            attempt += 1;
        }
    }

    pub fn has_signed_in(&self) -> bool {
        self.token.lock().is_some()
    }

    fn expire_token(&self) {
        if let Some((_, renew)) = &mut *self.token.lock() {
            *renew = Instant::now();
        }
    }

    async fn token(&self) -> anyhow::Result<String> {
        let cached = self.token.lock().clone();
        if let Some((token, _)) = cached.filter(|(_, renew)| Instant::now() < *renew) {
            return Ok(token);
        }
        let Credentials {
            tenant,
            client_id,
            secret,
            ..
        } = &self.credentials;
        let mut url = self.shared.config.authority.clone();
        url.set_path(&format!("/{tenant}/oauth2/v2.0/token"));
        let scope = self.shared.config.resource_manager.join("/.default")?;
        let request = self.shared.http.post(url).form(&[
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("client_secret", secret),
            ("scope", scope.as_str()),
        ]);
        let granted = exchange(request).await.and_then(Response::accepted);
        let granted = granted
            .context("ClientSecretCredential authentication failed")?
            .body;
        let token = granted.text_or_empty("/access_token").to_owned();
        let lifetime = granted.at("/expires_in").as_u64().unwrap_or(600).min(3600);
        let renew = Instant::now() + Duration::from_secs(lifetime) / 2;
        *self.token.lock() = Some((token.clone(), renew));
        Ok(token)
    }
}

async fn exchange(request: RequestBuilder) -> anyhow::Result<Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let (method, url) = (request.method().clone(), request.url().clone());
    let response = client.execute(request).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    let text = response.text().await?;
    let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
    Ok(Response {
        method,
        url,
        status,
        headers,
        body,
    })
}

fn retry_after(response: &Response) -> Option<Duration> {
    let number = |name| response.header(name)?.parse().ok();
    let precise = number("retry-after-ms").map(Duration::from_millis);
    precise.or_else(|| number("retry-after").map(Duration::from_secs))
}

/// CAPZ's words for a failed call, which name the resource and its own service for that type.
pub fn failure(verb: &str, id: &str) -> String {
    let group = id.split('/').nth(4).unwrap_or_default();
    let mut tail = id.rsplit('/');
    let name = tail.next().unwrap_or_default();
    let service = match tail.next().unwrap_or_default() {
        "resourceGroups" => "group".to_owned(),
        "virtualMachineScaleSets" => "scalesets".to_owned(),
        "extensions" => "vmextensions".to_owned(),
        "networkInterfaces" => "interfaces".to_owned(),
        "publicIPAddresses" => "publicips".to_owned(),
        other => other.to_lowercase(),
    };
    format!("failed to {verb} resource {group}/{name} (service: {service})")
}
