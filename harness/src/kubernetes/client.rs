//! Calls one API server, and tries again where that can help.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use kube::api::ApiResource;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::{Retries, is_loopback, is_passing, retry_after};
use crate::secrets::Secrets;
use crate::{Error, Result};

/// The longest that a single request may go unanswered.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// A kind of object, and where its server keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    /// A kind of the core API, whose plurals are regular enough to need no discovery.
    pub fn core(name: &str) -> Self {
        let namespaced = !matches!(name, "Node" | "Namespace");
        Self {
            api_version: "v1".into(),
            name: name.into(),
            plural: format!("{}s", name.to_lowercase()),
            namespaced,
        }
    }

    /// The path of the objects in `namespace`, or in all if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        format!("{}{scope}/{}", group_path(&self.api_version), self.plural)
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }

    pub(super) fn resource(&self) -> ApiResource {
        let (group, version) = self
            .api_version
            .split_once('/')
            .unwrap_or(("", &self.api_version));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version.clone(),
            kind: self.name.clone(),
            plural: self.plural.clone(),
        }
    }
}

fn group_path(api_version: &str) -> String {
    format!(
        "/{}/{api_version}",
        if api_version.contains('/') {
            "apis"
        } else {
            "api"
        }
    )
}

/// A cluster's API. Objects are addressed by [`Kind::path`].
#[derive(Clone)]
pub struct Kube {
    pub(super) client: kube::Client,
    patience: Duration,
    kinds: Arc<Mutex<HashMap<String, Vec<Kind>>>>,
}

struct Reply {
    status: u16,
    body: Bytes,
    call: String,
    warnings: Vec<String>,
}

impl Reply {
    fn success(self) -> Result<Bytes> {
        if self.status < 300 {
            return Ok(self.body);
        }
        let status: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let reason = status
            .text("/message")
            .map_or_else(|| String::from_utf8_lossy(&self.body), Into::into);
        Err(Error::new(format!(
            "{} answered {}: {reason}",
            self.call, self.status
        )))
    }

    fn json(self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.success()?)?)
    }
}

impl Kube {
    pub async fn from_file(path: &Path, patience: Duration, secrets: &Secrets) -> Result<Self> {
        secrets.add_file(&kubetrial_model::text::read(path)?);
        let kubeconfig = Kubeconfig::read_from(path)
            .map_err(|cause| Error::from(cause).context(path.display()))?;
        Self::new(kubeconfig, patience)
            .await
            .map_err(|error| error.context(path.display()))
    }

    pub async fn from_text(text: &str, patience: Duration, secrets: &Secrets) -> Result<Self> {
        secrets.add_file(text);
        Self::new(Kubeconfig::from_yaml(text)?, patience).await
    }

    async fn new(kubeconfig: Kubeconfig, patience: Duration) -> Result<Self> {
        let names_proxy = kubeconfig.clusters.iter().any(|entry| {
            entry
                .cluster
                .as_ref()
                .is_some_and(|cluster| cluster.proxy_url.is_some())
        });
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // As with kubectl, HTTPS_PROXY does not apply to loopback.
        if !names_proxy && config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        config.default_retry = false;
        Ok(Self {
            client: config.try_into()?,
            patience,
            kinds: Arc::default(),
        })
    }

    /// The kinds that the server has in one API version; none if it lacks that version.
    pub async fn kinds(&self, api_version: &str) -> Result<Vec<Kind>> {
        let listing = self
            .get(&group_path(api_version))
            .await?
            .unwrap_or_default();
        let resources = listing
            .items("/resources")
            .iter()
            .filter(|resource| !resource.name().contains('/'));
        let kinds: Vec<Kind> = resources
            .map(|resource| Kind {
                api_version: api_version.into(),
                name: resource.text("/kind").unwrap_or_default().into(),
                plural: resource.name().into(),
                namespaced: resource.flag("/namespaced"),
            })
            .collect();
        self.kinds.lock().insert(api_version.into(), kinds.clone());
        Ok(kinds)
    }

    /// Those of the kinds `names` that the server has in an API group, each in the best version that has it.
    pub async fn served(&self, group: &str, names: &[&str]) -> Result<Vec<Kind>> {
        let listing = self
            .get(&format!("/apis/{group}"))
            .await?
            .unwrap_or_default();
        let mut found: Vec<Kind> = Vec::new();
        let versions = listing.items("/versions").iter();
        for version in versions.filter_map(|version| version.text("/groupVersion")) {
            // Azure Service Operator serves the versions that it stores, but they are not for clients.
            if found.len() == names.len() || version.ends_with("storage") {
                continue;
            }
            for kind in self.kinds(version).await? {
                if names.contains(&&*kind.name) && found.iter().all(|known| known.name != kind.name)
                {
                    found.push(kind);
                }
            }
        }
        Ok(found)
    }

    pub async fn kind(&self, api_version: &str, name: &str) -> Result<Kind> {
        let find = |kinds: &Vec<Kind>| kinds.iter().find(|kind| kind.name == name).cloned();
        let known = self.kinds.lock().get(api_version).and_then(find);
        let kind = match known {
            Some(kind) => Some(kind),
            None => find(&self.kinds(api_version).await?),
        };
        kind.ok_or_else(|| Error::new(format!("the cluster has no kind {name} in {api_version}")))
    }

    pub async fn kind_of(&self, object: &Value) -> Result<Kind> {
        self.kind(
            object.text("/apiVersion").unwrap_or_default(),
            object.text("/kind").unwrap_or_default(),
        )
        .await
    }

    /// Where `object` belongs, which is in `namespace` unless it names another.
    pub async fn path_of(&self, namespace: &str, object: &Value) -> Result<String> {
        let namespace = object.text("/metadata/namespace").unwrap_or(namespace);
        Ok(self.kind_of(object).await?.path(namespace, object.name()))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        let reply = self.send(Method::GET, path, None).await?;
        if reply.status == 404 {
            Ok(None)
        } else {
            reply.json().map(Some)
        }
    }

    /// A body that is not JSON, such as a log.
    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(
            String::from_utf8_lossy(&self.send(Method::GET, path, None).await?.success()?)
                .into_owned(),
        )
    }

    /// The objects in `namespace`, or in all if that is empty. Each has its `kind`.
    pub async fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>> {
        let mut list = self
            .get(&kind.collection(namespace))
            .await?
            .unwrap_or_default();
        let Some(Value::Array(items)) = list.get_mut("items").map(Value::take) else {
            return Ok(Vec::new());
        };
        Ok(items.into_iter().map(|item| tidy(kind, item)).collect())
    }

    /// Creates or changes an object by server-side apply, which is safe to repeat. Returns its path.
    pub async fn apply(&self, namespace: &str, object: &Value) -> Result<(String, Value)> {
        let (path, reply) = self.send_apply(namespace, object, "").await?;
        Ok((path, reply.json()?))
    }

    /// Applies an object, and returns what the server warns of.
    pub async fn apply_for_warnings(&self, namespace: &str, object: &Value) -> Result<Vec<String>> {
        let (_, mut reply) = self.send_apply(namespace, object, "").await?;
        let warnings = std::mem::take(&mut reply.warnings);
        reply.success().map(|_| warnings)
    }

    /// Fails if applying the object would, and stores nothing.
    pub async fn rehearse_apply(&self, namespace: &str, object: &Value) -> Result {
        let (_, reply) = self.send_apply(namespace, object, "&dryRun=All").await?;
        reply.success().map(drop)
    }

    async fn send_apply(
        &self,
        namespace: &str,
        object: &Value,
        more: &str,
    ) -> Result<(String, Reply)> {
        let path = self.path_of(namespace, object).await?;
        let url = format!("{path}?fieldManager=kubetrial&force=true&fieldValidation=Strict{more}");
        let body = ("application/apply-patch+yaml", object);
        Ok((path, self.send(Method::PATCH, &url, Some(body)).await?))
    }

    /// Creates an object as it is, status included, unless one of its name exists.
    pub async fn create(&self, object: &Value) -> Result {
        let path = self
            .kind_of(object)
            .await?
            .collection(object.text("/metadata/namespace").unwrap_or_default());
        let reply = self
            .send(Method::POST, &path, Some(("application/json", object)))
            .await?;
        if reply.status == 409 {
            Ok(())
        } else {
            reply.success().map(drop)
        }
    }

    /// The object as the server would store it.
    pub async fn dry_run(&self, namespace: &str, object: &Value) -> Result<Value> {
        let path = format!(
            "{}?dryRun=All",
            self.kind_of(object).await?.collection(namespace)
        );
        self.send(Method::POST, &path, Some(("application/json", object)))
            .await?
            .json()
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(
            Method::PATCH,
            path,
            Some(("application/merge-patch+json", patch)),
        )
        .await?
        .json()
    }

    /// Asks for an object's deletion, and that of what it owns. One that is gone is no error.
    pub async fn delete(&self, path: &str) -> Result {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"});
        let reply = self
            .send(Method::DELETE, path, Some(("application/json", &options)))
            .await?;
        if reply.status == 404 {
            Ok(())
        } else {
            reply.success().map(drop)
        }
    }

    /// Opens a body that is read as it arrives.
    pub async fn stream(&self, path: &str) -> Result<kube::client::Body> {
        let response = self
            .client
            .send(http::Request::get(path).body(Vec::new().into())?)
            .await?;
        let status = response.status().as_u16();
        if status < 300 {
            return Ok(response.into_body());
        }
        let body = response.into_body().collect().await?.to_bytes();
        Reply {
            status,
            body,
            call: format!("GET {path}"),
            warnings: Vec::new(),
        }
        .success()
        .map(Into::into)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Reply> {
        let call = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let mut retries = Retries::within(self.patience);
        let mut refusals = 0;
        loop {
            let request = http::Request::builder().method(&method).uri(path);
            let request = match body {
                Some((content_type, body)) => request
                    .header("content-type", content_type)
                    .body(serde_json::to_vec(body)?.into())?,
                None => request.body(Vec::new().into())?,
            };
            let exchange = async {
                let (head, body) = self.client.send(request).await?.into_parts();
                let reply = Reply {
                    status: head.status.as_u16(),
                    body: body.collect().await?.to_bytes(),
                    call: call.clone(),
                    warnings: warnings_in(&head.headers),
                };
                Result::<_>::Ok((reply, retry_after(&head.headers)))
            };
            let outcome = tokio::time::timeout(REQUEST_TIMEOUT, exchange)
                .await
                .unwrap_or_else(|_| Err(Error::new("no answer")));
            let again = match &outcome {
                // A token that a plugin or a file supplies may have been renewed since.
                Ok((reply, _)) if reply.status == 401 => {
                    refusals += 1;
                    refusals < 8 && retries.pause(None).await
                }
                // The server answers an unknown field with 500.
                Ok((reply, _))
                    if reply.status == 500
                        && breaks_schema(&String::from_utf8_lossy(&reply.body)) =>
                {
                    false
                }
                Ok((reply, asked)) => is_passing(reply.status) && retries.pause(*asked).await,
                Err(_) => retries.pause(None).await,
            };
            if !again {
                return outcome
                    .map(|(reply, _)| reply)
                    .map_err(|error| error.context(call));
            }
        }
    }
}

/// Whether the server's `answer` says that an object has a field or a value that its schema forbids.
pub fn breaks_schema(answer: &str) -> bool {
    let signs = [
        "failed to create typed patch object",
        "strict decoding error",
        " is invalid: ",
    ];
    signs.iter().any(|sign| answer.contains(sign)) && !answer.contains("admission webhook")
}

/// Each header reads `299 - "text"`.
fn warnings_in(headers: &http::HeaderMap) -> Vec<String> {
    let headers = headers.get_all(http::header::WARNING).iter();
    let quoted = headers.filter_map(|header| header.to_str().ok()?.splitn(3, ' ').nth(2));
    quoted
        .filter_map(|text| serde_json::from_str(text).ok())
        .collect()
}

/// Lists leave out each item's kind. Managed fields are bulky and tell a reader nothing.
pub(super) fn tidy(kind: &Kind, mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
    if let Some(fields) = object.as_object_mut() {
        fields.shift_insert(0, "apiVersion".into(), kind.api_version.clone().into());
        fields.shift_insert(1, "kind".into(), kind.name.clone().into());
    }
    object
}
