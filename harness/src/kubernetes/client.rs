//! Calls one API server, and tries again where that can help.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::client::Body;
use kube::config::Kubeconfig;
use kube::core::Request as Collection;
use kubetrial_model::json::JsonExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Contact, Kind, SILENT};
use crate::error::with_causes;
use crate::http::{Retries, is_retryable, retry_after};
use crate::secrets::Secrets;
use crate::{Error, Result};

/// The longest that a single request may go unanswered.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// How often a call is repeated after a 401, since a plugin or a file may have renewed the token.
const TOKEN_RETRIES: u32 = 7;

type Request = http::Request<Vec<u8>>;

/// A cluster's API. Objects are addressed by [`Kind::path`].
#[derive(Clone)]
pub struct Kube {
    pub contact: Contact,
    /// Its address.
    pub server: String,
    pub(super) client: kube::Client,
    pub(super) patience: Duration,
    pub(super) kinds: Arc<Mutex<HashMap<String, Vec<Kind>>>>,
    pub(super) kubeconfig: Arc<Kubeconfig>,
    pub(super) secrets: Secrets,
}

/// Why one attempt at a call failed.
#[derive(Default)]
pub(super) struct Failure {
    /// Absent if there was no answer.
    status: Option<u16>,
    message: String,
    retry_after: Option<Duration>,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let (status, message) = match error {
            kube::Error::Api(status) => (Some(status.code), status.message),
            other => (None, with_causes(&other)),
        };
        Self {
            status,
            message,
            retry_after: None,
        }
    }
}

impl Failure {
    fn of(&self, call: &str) -> Error {
        Error::new(match self.status {
            Some(status) => format!("{call} answered {status}: {}", self.message),
            None => format!("{call}: {}", self.message),
        })
    }
}

impl Kube {
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        let reply = self.send_unless(Some(404), get(path)?).await?;
        reply.map(json).transpose()
    }

    /// A body that is not JSON, such as a log.
    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(self.send(get(path)?).await?.body()).into_owned())
    }

    /// The objects in `namespace`, or in all if that is empty. Each has its `kind`.
    pub async fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>> {
        let list = self.get(&kind.collection(namespace)).await?;
        let Some(Value::Array(items)) = list.unwrap_or_default().get_mut("items").map(Value::take)
        else {
            return Ok(Vec::new());
        };
        Ok(items.into_iter().map(|item| kind.tidy(item)).collect())
    }

    /// Creates or changes an object by server-side apply, which is safe to repeat. Returns its path.
    pub async fn apply(&self, namespace: &str, object: &Value) -> Result<(String, Value)> {
        let reply = self.send_apply(namespace, object, false).await?;
        Ok((self.path_of(namespace, object).await?, json(reply)?))
    }

    /// Applies an object, and returns what the server warns of.
    pub async fn apply_for_warnings(&self, namespace: &str, object: &Value) -> Result<Vec<String>> {
        let reply = self.send_apply(namespace, object, false).await?;
        Ok(warnings_in(reply.headers()))
    }

    /// Fails if applying the object would, and stores nothing.
    pub async fn rehearse_apply(&self, namespace: &str, object: &Value) -> Result {
        self.send_apply(namespace, object, true).await.map(drop)
    }

    async fn send_apply(
        &self,
        namespace: &str,
        object: &Value,
        dry_run: bool,
    ) -> Result<http::Response<Bytes>> {
        // A refusal may quote the object.
        self.secrets.add_object(object);
        let path = self.path_of(namespace, object).await?;
        let (collection, name) = split(&path);
        let params = PatchParams {
            dry_run,
            ..PatchParams::apply("kubetrial").force().validation_strict()
        };
        self.send(collection.patch(name, &params, &Patch::Apply(object))?)
            .await
    }

    /// Creates an object as it is, status included, unless one of its name exists.
    pub async fn create(&self, object: &Value) -> Result {
        let namespace = object.text("/metadata/namespace").unwrap_or_default();
        let request = self.creation(namespace, object, false).await?;
        self.send_unless(Some(409), request).await.map(drop)
    }

    /// The object as the server would store it.
    pub async fn dry_run(&self, namespace: &str, object: &Value) -> Result<Value> {
        let request = self.creation(namespace, object, true).await?;
        json(self.send(request).await?)
    }

    async fn creation(&self, namespace: &str, object: &Value, dry_run: bool) -> Result<Request> {
        let collection = Collection::new(self.kind_of(object).await?.collection(namespace));
        let params = PostParams {
            dry_run,
            ..PostParams::default()
        };
        Ok(collection.create(&params, serde_json::to_vec(object)?)?)
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        let (collection, name) = split(path);
        let request = collection.patch(name, &PatchParams::default(), &Patch::Merge(patch))?;
        json(self.send(request).await?)
    }

    /// Asks for an object's deletion, and that of what it owns. One that is gone is no error.
    pub async fn delete(&self, path: &str) -> Result {
        let (collection, name) = split(path);
        let request = collection.delete(name, &DeleteParams::background())?;
        self.send_unless(Some(404), request).await.map(drop)
    }

    /// Opens a body that is read as it arrives.
    pub async fn stream(&self, path: &str) -> Result<Body> {
        let request = get(path)?;
        tokio::select! {
            biased;
            lost = self.contact.lost() => Err(lost),
            opened = self.open(request) => match opened {
                Ok(response) => Ok(response.into_body()),
                Err(failure) => Err(failure.of(&format!("GET {path}"))),
            },
        }
    }

    async fn open(&self, request: Request) -> Result<http::Response<Body>, Failure> {
        let response = self.client.send(request.map(Body::from)).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.collect().await?.to_bytes();
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = status.text("/message");
        let message = message.map_or_else(|| String::from_utf8_lossy(&body), Into::into);
        Err(Failure {
            status: Some(head.status.as_u16()),
            message: message.into_owned(),
            retry_after: retry_after(&head.headers),
        })
    }

    async fn send(&self, request: Request) -> Result<http::Response<Bytes>> {
        Ok(self.send_unless(None, request).await?.unwrap_or_default())
    }

    async fn send_unless(
        &self,
        expected: Option<u16>,
        request: Request,
    ) -> Result<Option<http::Response<Bytes>>> {
        let exchange = || async {
            let (head, body) = self.open(request.clone()).await?.into_parts();
            Ok(http::Response::from_parts(
                head,
                body.collect().await?.to_bytes(),
            ))
        };
        let call = format!("{} {}", request.method(), request.uri().path());
        self.call(&call, expected, exchange).await
    }

    /// Repeats `attempt` while that can help. The `expected` status is no error, and gives nothing.
    pub(super) async fn call<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        call: &str,
        expected: Option<u16>,
        attempt: impl Fn() -> F,
    ) -> Result<Option<T>> {
        let attempts = async {
            let (mut retries, mut token_retries) =
                (Retries::within(self.patience), 0..TOKEN_RETRIES);
            loop {
                let failure = match tokio::time::timeout(REQUEST_TIMEOUT, attempt()).await {
                    Ok(Ok(answer)) => return Ok(Some(answer)),
                    Ok(Err(failure)) => failure,
                    Err(_) => Failure {
                        message: "no answer".into(),
                        ..Failure::default()
                    },
                };
                let may_help = match failure.status {
                    None => true,
                    status if status == expected => return Ok(None),
                    Some(401) => token_retries.next().is_some(),
                    // The server answers an unknown field with 500.
                    Some(status) => is_retryable(status) && !breaks_schema(&failure.message),
                };
                if !may_help || !retries.pause(failure.retry_after).await {
                    return Err(match self.contact.silence().filter(|_| may_help) {
                        Some(silence) => Error::new(silence).check(SILENT),
                        None => failure.of(call),
                    });
                }
            }
        };
        tokio::select! {
            biased;
            lost = self.contact.lost() => Err(lost),
            outcome = attempts => outcome,
        }
    }
}

fn get(path: &str) -> Result<Request> {
    Ok(http::Request::get(path).body(Vec::new())?)
}

/// An object's collection and name.
fn split(path: &str) -> (Collection, &str) {
    let (collection, name) = path.rsplit_once('/').unwrap_or_default();
    (Collection::new(collection), name)
}

fn json(reply: http::Response<Bytes>) -> Result<Value> {
    Ok(serde_json::from_slice(reply.body())?)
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
