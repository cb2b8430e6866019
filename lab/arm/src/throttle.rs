//! The throttling fault, and ARM's rate-limit headers.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    error::{ArmError, Result},
    key,
    message::{Reply, Request},
};

const ONE_IN: u32 = 5;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The in-tree provider drops a whole sync at one 429 and starts over after 5 or 10 seconds.
/// Without a respite that is longer, it would never finish one.
const RESPITE: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Client {
    calls: u32,
    /// The last route that was refused, and when.
    refused: Option<(String, Instant)>,
}

#[derive(Default)]
pub struct Throttle {
    /// By principal, user agent and resource group.
    clients: HashMap<[String; 3], Client>,
}

impl Throttle {
    pub fn admit(&mut self, request: &Request, now: Instant) -> Result<()> {
        let agent = request.header("user-agent").unwrap_or_default();
        let who = [&request.caller, agent, key::group(&request.path)].map(str::to_lowercase);
        let client = self.clients.entry(who).or_default();
        let route = request.route();
        match &client.refused {
            Some((refused, at)) if *refused == route && now < *at + RETRY_AFTER => {
                return Err(too_many(request));
            }
            Some((_, at)) if now < *at + RESPITE => return Ok(()),
            _ => client.calls += 1,
        }
        if client.calls < ONE_IN {
            return Ok(());
        }
        client.calls = 0;
        client.refused = Some((route, now));
        Err(too_many(request))
    }
}

/// Adds the header that tells how many calls remain. There is no budget that runs down.
pub fn with_remaining_calls(request: &Request, reply: Reply) -> Reply {
    let (header, budget) = if request.is_read() {
        ("x-ms-ratelimit-remaining-subscription-reads", 11_999)
    } else {
        ("x-ms-ratelimit-remaining-subscription-writes", 1_199)
    };
    let remaining = if reply.status == 429 { 0 } else { budget };
    reply.with_header(header, remaining)
}

fn too_many(request: &Request) -> ArmError {
    let message = "The server rejected the request because too many requests have been received for this subscription.";
    let error = if request.path.to_lowercase().contains("/microsoft.compute/") {
        let group = if request.is_read() {
            "HighCostGet3Min"
        } else {
            "PutVM3Min"
        };
        ArmError::new(429, "OperationNotAllowed", message).with_detail(
            "TooManyRequests",
            &json!({"operationGroup": group}).to_string(),
        )
    } else {
        ArmError::new(429, "SubscriptionRequestsThrottled", message)
    };
    error.retry_after(RETRY_AFTER.as_secs())
}
