//! Runs the Azure SDK's generated clients over [`Arm`].
//!
//! They get a placeholder for a token, since they would log a real one, and no retries of their own.
//! Their pollers take a failed operation for a success, so operations go through [`Arm::finish`].

use std::sync::Arc;

use azure_core_legacy::auth::{AccessToken, TokenCredential};
use azure_core_legacy::error::ErrorKind;
use azure_core_legacy::headers::Headers;
use azure_core_legacy::{
    Body, HttpClient, Request, Response, RetryOptions, StatusCode, TransportOptions,
};

use super::Arm;
use super::client::Content;
use crate::Result;

struct Adapter(Arm);

impl Arm {
    pub fn resources(&self) -> Result<azure_mgmt_resources::Client> {
        let adapter = Arc::new(Adapter(self.clone()));
        let builder = azure_mgmt_resources::Client::builder(adapter.clone())
            .endpoint(self.cloud().resource_manager.clone());
        Ok(builder
            .retry(RetryOptions::none())
            .transport(TransportOptions::new(adapter))
            .build()?)
    }

    pub fn compute(&self) -> Result<azure_mgmt_compute::Client> {
        let adapter = Arc::new(Adapter(self.clone()));
        let builder = azure_mgmt_compute::Client::builder(adapter.clone())
            .endpoint(self.cloud().resource_manager.clone());
        Ok(builder
            .retry(RetryOptions::none())
            .transport(TransportOptions::new(adapter))
            .build()?)
    }
}

impl std::fmt::Debug for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Adapter")
    }
}

#[async_trait::async_trait]
impl TokenCredential for Adapter {
    async fn get_token(&self, _scopes: &[&str]) -> azure_core_legacy::Result<AccessToken> {
        Ok(AccessToken::new(
            "placeholder",
            std::time::SystemTime::now().into(),
        ))
    }

    async fn clear_cache(&self) -> azure_core_legacy::Result<()> {
        Ok(())
    }
}

#[async_trait::async_trait]
impl HttpClient for Adapter {
    async fn execute_request(&self, request: &Request) -> azure_core_legacy::Result<Response> {
        let fail = |message: String| azure_core_legacy::Error::message(ErrorKind::Other, message);
        let method = request
            .method()
            .to_string()
            .parse::<http::Method>()
            .map_err(|cause| fail(cause.to_string()))?;
        let Body::Bytes(body) = request.body() else {
            return Err(fail("ARM takes no streamed body".into()));
        };
        let reply = self
            .0
            .send(
                method,
                request.url().clone(),
                Content {
                    bytes: body.clone(),
                    etag: None,
                },
            )
            .await
            .map_err(|cause| fail(cause.to_string()))?;
        let mut headers = Headers::new();
        for (name, value) in &reply.headers {
            headers.insert(
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into_owned(),
            );
        }
        let status = StatusCode::try_from(reply.status).map_err(|cause| fail(cause.to_string()))?;
        Ok(Response::new(
            status,
            headers,
            Box::pin(futures::stream::iter([Ok(reply.body)])),
        ))
    }
}
