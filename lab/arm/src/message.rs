//! Requests and replies, free of any transport.

use bytes::Bytes;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Principal,
    controls::Injection,
    error::{ArmError, Result, UNKNOWN_ROUTE, refuse},
    json::drop_nulls,
    key,
};

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    /// Scheme, host and port, as the client wrote them.
    pub origin: String,
    /// Decoded, without empty segments.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The client id, once the token has been checked.
    pub caller: String,
    /// Who that is.
    pub principal: Principal,
    /// The fault that a spec has set for it.
    pub fault: Option<Injection>,
    /// What its entries in the activity log have in common.
    pub correlation: Uuid,
}

impl Request {
    pub fn new(method: Method, origin: String, target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = percent_decode_str(path).decode_utf8_lossy();
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self {
            method,
            origin,
            path: segments.flat_map(|segment| ["/", segment]).collect(),
            query: form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            caller: String::new(),
            principal: Principal::default(),
            fault: None,
            correlation: Uuid::new_v4(),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.query.iter();
        let (_, value) = pairs.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn api_version(&self) -> &str {
        self.parameter("api-version").unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_read(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Whether it asks how an operation stands.
    pub fn is_poll(&self) -> bool {
        key::collection(&self.path).starts_with("operation")
    }

    pub fn expands(&self, what: &str) -> bool {
        let mut expanded = self.parameter("$expand").unwrap_or_default().split(',');
        expanded.any(|item| item.eq_ignore_ascii_case(what))
    }

    /// The operand of `field operator 'operand'` in `$filter`.
    pub fn filter(&self, field_and_operator: &str) -> Option<&str> {
        let filter = self.parameter("$filter")?;
        let wanted = field_and_operator.to_ascii_lowercase();
        let start = filter.to_ascii_lowercase().find(&wanted)? + wanted.len();
        let rest = filter.get(start..)?.trim_start();
        match rest.strip_prefix('\'') {
            Some(quoted) => quoted.split('\'').next(),
            None => rest.split(' ').next(),
        }
    }

    /// The body, which must be a JSON object.
    pub fn json(&self) -> Result<Value> {
        let reason = match serde_json::from_slice::<Value>(&self.body) {
            Ok(mut body) if body.is_object() => {
                drop_nulls(&mut body);
                if body.get("properties").is_none_or(Value::is_object) {
                    return Ok(body);
                }
                "properties is not an object".to_owned()
            }
            Ok(_) => "it is not an object".to_owned(),
            Err(error) => error.to_string(),
        };
        let message = format!("The request content was invalid: {reason}.");
        refuse("InvalidRequestContent", message)
    }

    /// Not 404, which clients would take for an absent resource.
    pub fn unknown_route<T>(&self) -> Result<T> {
        let message = format!("The ARM emulator has no route {}.", self.route());
        refuse(UNKNOWN_ROUTE, message)
    }

    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

pub enum Body {
    Empty,
    Json(Value),
    Text(String),
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Body,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Body::Empty,
        }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self {
            body: Body::Json(body),
            ..Self::empty(status)
        }
    }

    pub fn ok(body: Value) -> Self {
        Self::json(200, body)
    }

    pub fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

impl From<ArmError> for Reply {
    fn from(error: ArmError) -> Self {
        let reply = Reply::json(error.status, json!({"error": error.to_json()}))
            .with_header("x-ms-error-code", error.code);
        match error.retry_after {
            Some(seconds) => reply.with_header("retry-after", seconds),
            None => reply,
        }
    }
}
