//! Calls ARM: tokens, retries, paging and long-running operations.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use kubetrial_model::ArmId;
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::cloud::Cloud;
use super::credential::Tokens;
use crate::error::{UsageError, with_causes};
use crate::http::{Retries, is_retryable, pauses, retry_after};
use crate::secrets::Secrets;
use crate::settings::{Timeouts, Variables, Wait, spelled};
use crate::{Error, Result};

/// A subscription. Clones share tokens and connections.
#[derive(Clone)]
pub struct Arm {
    shared: Arc<Shared>,
    reads: Arc<AtomicU64>,
    /// The test on whose behalf it calls.
    test: Option<Arc<str>>,
}

struct Shared {
    cloud: Cloud,
    subscription: String,
    http: reqwest::Client,
    tokens: Tokens,
    timeouts: Timeouts,
    /// Our own writes by their correlation ids, each with its test.
    writes: Mutex<HashMap<String, Option<Arc<str>>>>,
}

/// What a request carries.
#[derive(Default)]
pub struct Content<'a> {
    pub bytes: Bytes,
    pub etag: Option<&'a str>,
}

/// ARM's last word on a request, success or not.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    call: String,
}

impl Reply {
    /// The body of a success. A failure becomes an error that quotes ARM.
    pub fn json(&self) -> Result<Value> {
        if self.status >= 300 {
            let body = String::from_utf8_lossy(&self.body);
            let error = Error::new(format!("{} answered {}: {body}", self.call, self.status));
            let answer = serde_json::from_str(&body).unwrap_or_default();
            return Err(with_code_in(&answer, error));
        }
        if self.body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&self.body).map_err(|cause| Error::from(cause).context(&self.call))
    }

    fn link(&self, header: &str) -> Option<Url> {
        self.headers.get(header)?.to_str().ok()?.parse().ok()
    }

    fn is_busy(&self) -> bool {
        self.status == 409
            && memchr::memmem::find(&self.body, b"AnotherOperationInProgress").is_some()
    }
}

impl Arm {
    pub fn new(
        variables: &Variables,
        timeouts: &Timeouts,
        secrets: &Secrets,
    ) -> Result<Self, UsageError> {
        let subscription = variables.get("AZURE_SUBSCRIPTION_ID").map(str::to_owned);
        let subscription = subscription.ok_or_else(|| {
            UsageError::new("set AZURE_SUBSCRIPTION_ID; `az account show` prints it")
        })?;
        let cloud = Cloud::read(variables)?;
        let http = crate::http::client(&cloud.resource_manager, variables)?;
        let tokens = Tokens::new(&cloud, variables, secrets)?;
        Ok(Self {
            shared: Arc::new(Shared {
                cloud,
                subscription,
                http,
                tokens,
                timeouts: timeouts.clone(),
                writes: Mutex::default(),
            }),
            reads: Arc::default(),
            test: None,
        })
    }

    /// The same client for one test, with a count of reads of its own.
    #[must_use]
    pub fn for_test(&self, test: &str) -> Self {
        Self {
            shared: self.shared.clone(),
            reads: Arc::default(),
            test: Some(test.into()),
        }
    }

    /// If the write with this correlation id was ours, the test that made it, if any.
    pub fn author_of(&self, correlation: &str) -> Option<Option<Arc<str>>> {
        let writes = self.shared.writes.lock();
        writes.get(&correlation.to_lowercase()).cloned()
    }

    pub fn reads(&self) -> u64 {
        self.reads.load(Ordering::Relaxed)
    }

    pub fn cloud(&self) -> &Cloud {
        &self.shared.cloud
    }

    pub fn subscription(&self) -> &str {
        &self.shared.subscription
    }

    pub fn group_id(&self, group: &str) -> ArmId {
        ArmId::of_group(self.subscription(), group)
    }

    pub fn url(&self, path: &str, api_version: &str) -> Url {
        let mut url = self.shared.cloud.resource_manager.clone();
        url.set_path(path);
        url.query_pairs_mut()
            .append_pair("api-version", api_version);
        url
    }

    pub fn url_of(&self, id: &ArmId) -> Url {
        self.url(id.as_str(), api_version(id.as_str()))
    }

    /// The resource, unless it does not exist.
    pub async fn get(&self, url: Url) -> Result<Option<Value>> {
        let reply = self.send(Method::GET, url, Content::default()).await?;
        if reply.status == 404 {
            Ok(None)
        } else {
            reply.json().map(Some)
        }
    }

    /// Every page of a list. A parent that does not exist has no children.
    pub async fn list(&self, url: Url) -> Result<Vec<Value>> {
        every_page(url, |url| self.get(url)).await
    }

    /// Writes, and waits until the operation has succeeded. An `etag` in the body must still hold.
    pub async fn write(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Value> {
        let content = Content {
            bytes: body.map(|body| body.to_string().into()).unwrap_or_default(),
            etag: body.and_then(|body| body.text("/etag")),
        };
        let reply = self.send(method.clone(), url, content).await?;
        if method == Method::DELETE && reply.status == 404 {
            return Ok(Value::Null);
        }
        self.finish(reply).await
    }

    /// Follows the operation that `started` began, and returns its last answer.
    pub async fn finish(&self, started: Reply) -> Result<Value> {
        let first = started.json()?;
        let status_link = started.link("azure-asyncoperation");
        let Some(link) = status_link
            .clone()
            .or_else(|| started.link("location").filter(|_| started.status == 202))
        else {
            return Ok(first);
        };
        let (call, timeouts) = (&started.call, &self.shared.timeouts);
        let poll = async {
            let mut asked = retry_after(&started.headers);
            for pause in pauses(Duration::from_millis(20), timeouts.of(Wait::Poll)) {
                tokio::time::sleep(pause.max(asked.unwrap_or_default())).await;
                let reply = self
                    .send(Method::GET, link.clone(), Content::default())
                    .await?;
                let answer = reply.json().map_err(|error| error.context(call))?;
                if answer.is("/status", "Failed") || answer.is("/status", "Canceled") {
                    let error = Error::new(format!("{call} failed: {answer}"));
                    return Err(with_code_in(&answer, error));
                }
                if if status_link.is_some() {
                    answer.is("/status", "Succeeded")
                } else {
                    reply.status != 202
                } {
                    return Ok(answer);
                }
                asked = retry_after(&reply.headers);
            }
            Ok(Value::Null)
        };
        let limit = timeouts.of(Wait::ArmOperation);
        let timed_out = |_| {
            Error::new(format!(
                "{call} was still in progress after {} (wait `arm-operation`)",
                spelled(limit)
            ))
        };
        tokio::time::timeout(limit, poll).await.map_err(timed_out)?
    }

    /// Sends one request until ARM gives an answer that another attempt would not change.
    pub async fn send(&self, method: Method, url: Url, content: Content<'_>) -> Result<Reply> {
        let call = format!("{method} {}", url.path());
        if url.origin() != self.shared.cloud.resource_manager.origin() {
            return Err(Error::new(format!(
                "{call}: ARM pointed to {}, which gets no token of ours",
                url.origin().ascii_serialization()
            )));
        }
        let mut retries = Retries::within(self.shared.timeouts.of(Wait::Api));
        let (mut refused, mut refusals) = (None, 0);
        loop {
            let token = match self.shared.tokens.get(refused.as_deref()).await {
                Ok(token) => token,
                Err(cause) if sign_in_may_recover(&cause) && retries.pause(None).await => continue,
                Err(cause) => {
                    return Err(
                        Error::for_good(with_causes(&cause)).context("cannot sign in to Azure")
                    );
                }
            };
            let outcome = self.attempt(&method, &url, &content, &token, &call).await;
            let again = match &outcome {
                Ok(reply) if reply.status == 401 => {
                    (refused, refusals) = (Some(token), refusals + 1);
                    refusals < 8
                }
                Ok(reply) => {
                    (is_retryable(reply.status) || reply.is_busy())
                        && retries.pause(retry_after(&reply.headers)).await
                }
                Err(_) => retries.pause(None).await,
            };
            if !again {
                return outcome.map_err(|cause| Error::from(cause.without_url()).context(call));
            }
        }
    }

    async fn attempt(
        &self,
        method: &Method,
        url: &Url,
        content: &Content<'_>,
        token: &str,
        call: &str,
    ) -> reqwest::Result<Reply> {
        let mut request = self
            .shared
            .http
            .request(method.clone(), url.clone())
            .bearer_auth(token);
        if matches!(*method, Method::GET | Method::HEAD) {
            self.reads.fetch_add(1, Ordering::Relaxed);
        } else {
            // ARM demands a Content-Length even where there is no body.
            request = request
                .header("content-type", "application/json")
                .header("content-length", content.bytes.len())
                .body(content.bytes.clone());
        }
        if let Some(etag) = content.etag {
            request = request.header("if-match", etag);
        }
        if let Some(test) = self.test.as_ref().filter(|test| test.is_ascii()) {
            let agent = format!("{} test/{test}", crate::http::USER_AGENT);
            request = request.header("user-agent", agent);
        }
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let correlation = headers.get("x-ms-correlation-request-id");
        if let Some(id) = correlation.filter(|_| *method != Method::GET) {
            let id = id.to_str().unwrap_or_default().to_lowercase();
            self.shared.writes.lock().insert(id, self.test.clone());
        }
        tracing::debug!(status, "{call}");
        Ok(Reply {
            status,
            headers,
            body: response.bytes().await?,
            call: call.to_owned(),
        })
    }
}

/// A list that breaks off is an error: to take it for whole would hide what its rest holds.
async fn every_page<F: Future<Output = Result<Option<Value>>>>(
    first: Url,
    get: impl Fn(Url) -> F,
) -> Result<Vec<Value>> {
    let broken = |problem: String| Error::new(format!("the list {} {problem}", first.path()));
    let Some(mut page) = get(first.clone()).await? else {
        return Ok(Vec::new());
    };
    let (mut all, mut visited) = (Vec::new(), HashSet::from([first.clone()]));
    loop {
        match page.get_mut("value") {
            Some(Value::Array(items)) => all.append(items),
            _ => return Err(broken("has a page without `value`".into())),
        }
        let link = &page["nextLink"];
        if link.is_null() || link == "" {
            return Ok(all);
        }
        let next = link.as_str().and_then(|link| link.parse::<Url>().ok());
        let next =
            next.ok_or_else(|| broken(format!("has the nextLink {link}, which is no URL")))?;
        if !visited.insert(next.clone()) {
            return Err(broken("leads back to an earlier page".into()));
        }
        let found = get(next).await?;
        page = found.ok_or_else(|| broken("broke off: a later page answered 404".into()))?;
    }
}

fn with_code_in(answer: &Value, error: Error) -> Error {
    match answer.text("/error/code") {
        Some(code) => error.azure_code(code),
        None => error,
    }
}

/// A refused secret stays refused; a network error or an overloaded server does not.
fn sign_in_may_recover(error: &azure_core::Error) -> bool {
    use azure_core::error::ErrorKind;
    let causes =
        std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |cause| {
            cause.source()
        });
    causes.into_iter().any(|cause| {
        match cause
            .downcast_ref::<azure_core::Error>()
            .map(azure_core::Error::kind)
        {
            Some(ErrorKind::HttpResponse { status, .. }) => is_retryable(u16::from(*status)),
            _ => cause.is::<reqwest::Error>(),
        }
    })
}

/// The API version to use for a path.
pub fn api_version(path: &str) -> &'static str {
    let path = path.to_ascii_lowercase();
    if path.contains("/microsoft.network/") {
        "2023-09-01"
    } else if path.contains("/virtualmachinescalesets/") && path.contains("/networkinterfaces") {
        // The network provider serves these under Compute's path, at this version alone.
        "2018-10-01"
    } else if path.contains("/microsoft.compute/") {
        "2024-07-01"
    } else if path.contains("/microsoft.managedidentity/") {
        "2023-01-31"
    } else {
        "2021-04-01"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Lists from page 0, where page N has the path `/N`.
    async fn list(pages: &[Value]) -> Result<Vec<Value>> {
        let get = |url: Url| {
            let number: usize = url.path()[1..].parse().unwrap();
            std::future::ready(Ok(pages.get(number).cloned()))
        };
        every_page("https://arm.invalid/0".parse().unwrap(), get).await
    }

    #[tokio::test]
    async fn a_list_is_whole_or_an_error() {
        let page = |item: u8, next: Value| json!({"value": [item], "nextLink": next});
        let to = |number: u8| json!(format!("https://arm.invalid/{number}"));
        let whole = [page(1, to(1)), page(2, json!(""))];
        assert_eq!(list(&whole).await.unwrap(), [1, 2]);
        assert!(list(&[]).await.unwrap().is_empty());
        for (first, words) in [
            (page(1, to(1)), "a later page answered 404"),
            (page(1, json!("page two")), "no URL"),
            (page(1, json!(2)), "no URL"),
            (page(1, to(0)), "leads back"),
            (json!({}), "without `value`"),
        ] {
            let error = list(&[first]).await.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
