//! Responses. A failed one prints as the Azure SDK for Go prints it: diagnosis reads that form.

use std::fmt;

use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use serde_json::Value;
use url::Url;

use crate::json::Json;

/// A response. As an error, it is a refusal or a failed operation.
#[derive(Debug)]
pub struct Response {
    pub method: Method,
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn accepted(self) -> anyhow::Result<Self> {
        if self.status.is_success() {
            Ok(self)
        } else {
            Err(self.into())
        }
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = "-".repeat(80);
        let Self {
            method,
            url,
            status,
            body,
            ..
        } = self;
        writeln!(f, "{method} {}", &url[..url::Position::AfterPath])?;
        writeln!(f, "{rule}\nRESPONSE {}: {status}", status.as_u16())?;
        match body.filled("/error/code").or(body.filled("/error")) {
            Some(code) => writeln!(f, "ERROR CODE: {code}")?,
            None => writeln!(f, "ERROR CODE UNAVAILABLE")?,
        }
        write!(f, "{rule}\n{body:#}\n{rule}")
    }
}

impl std::error::Error for Response {}
