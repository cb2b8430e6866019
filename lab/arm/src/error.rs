//! Errors in ARM's shape.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::key;

pub type Result<T> = std::result::Result<T, ArmError>;

#[derive(Clone, Debug)]
pub struct ArmError {
    pub status: u16,
    pub code: Cow<'static, str>,
    pub message: String,
    pub details: Vec<Value>,
    pub retry_after: Option<u64>,
}

/// Marks a route that the emulator lacks, as opposed to one that Azure would refuse.
pub const UNKNOWN_ROUTE: &str = "RouteNotEmulated";

impl ArmError {
    pub fn new(
        status: u16,
        code: impl Into<Cow<'static, str>>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.into(),
            details: Vec::new(),
            retry_after: None,
        }
    }

    pub fn with_detail(mut self, code: &str, message: &str) -> Self {
        self.details.push(json!({"code": code, "message": message}));
        self
    }

    pub fn retry_after(mut self, seconds: u64) -> Self {
        self.retry_after = Some(seconds);
        self
    }

    /// 429 from the network provider, whose only detail says why.
    pub fn retryable(code: &str, message: &str) -> Self {
        Self::new(429, "RetryableError", "A retryable error occurred.").with_detail(code, message)
    }

    /// What a resource provider says of something that it does not have.
    pub fn missing(id: &str) -> Self {
        Self::new(404, "NotFound", format!("Resource {id} not found."))
    }

    /// ARM itself answers for what it tracks, and leaves the rest to the resource provider.
    pub fn not_found(id: &str) -> Self {
        if key::top_level(id) != id && key::collection(id) != "virtualNetworkLinks" {
            return Self::missing(id);
        }
        let resource = id.splitn(7, '/').last().unwrap_or(id);
        let group = key::group(id);
        let message =
            format!("The Resource '{resource}' under resource group '{group}' was not found.");
        Self::new(404, "ResourceNotFound", message)
    }

    /// The object under `error`.
    pub fn to_json(&self) -> Value {
        json!({"code": self.code, "message": self.message, "details": self.details})
    }
}

/// Fails for a limit of the emulator, with a code and in words that are not Azure's.
pub fn not_emulated<T>(limit: &str) -> Result<T> {
    let message = format!("This is a limit of the lab's ARM emulator, not of Azure: {limit}.");
    refuse("NotEmulated", message)
}

/// Fails with 409 `OperationNotAllowed`, which is Compute's code for a conflict with a state.
pub fn not_allowed<T>(message: impl Into<String>) -> Result<T> {
    Err(ArmError::new(409, "OperationNotAllowed", message))
}

/// Fails with 400.
pub fn refuse<T>(code: &'static str, message: impl Into<String>) -> Result<T> {
    Err(ArmError::new(400, code, message))
}
