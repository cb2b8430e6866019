//! Faults that a spec sets for chosen calls of one cluster's provider.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use wildmatch::WildMatch;

use crate::{
    cloud::Cloud,
    error::{ArmError, Result, refuse},
    json::Json,
    key::Key,
    kind::Kind,
    message::{Reply, Request},
    operations::Work,
    store::{State, Store},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Effect {
    /// The call changes nothing, and gets this error.
    Refuse { status: u16, code: String },
    /// The write is accepted, and its operation fails.
    FailOperation { code: String },
    /// The call waits until the fault is lifted, or for so many milliseconds.
    Hold { milliseconds: Option<u64> },
    /// The call takes effect, and its answer stops after the headers until the fault is lifted.
    HoldAnswer,
    /// The read shows what was there when the fault was set.
    Lag,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// An HTTP method, or `WRITE` for any that is no read.
    method: String,
    /// A pattern for the path from the resource's type on.
    resource: String,
    /// How many matching calls are let through first.
    #[serde(default)]
    skip: u32,
    /// How many are hit. Without it, all.
    times: Option<u32>,
    effect: Effect,
}

/// What a call has met.
#[derive(Clone)]
pub struct Injection {
    pub effect: Effect,
    pub lifted: CancellationToken,
    past: Option<Arc<parking_lot::Mutex<Store>>>,
}

struct Armed {
    wanted: Wanted,
    injection: Injection,
    matched: u32,
    /// The calls that it has hit.
    hit: Vec<String>,
}

/// By the group of the provider's cluster, and by name.
#[derive(Default)]
pub struct Injections(BTreeMap<(String, String), Armed>);

impl Injections {
    pub fn add(
        &mut self,
        request: &Request,
        group: &str,
        name: &str,
        store: &Store,
    ) -> Result<Reply> {
        let wanted: Wanted = match serde_json::from_value(request.json()?) {
            Ok(wanted) => wanted,
            Err(error) => return refuse("InvalidRequestContent", format!("The fault: {error}.")),
        };
        let lags = matches!(wanted.effect, Effect::Lag);
        if lags && !wanted.method.eq_ignore_ascii_case("GET") {
            return refuse("InvalidRequestContent", "Only a GET can lag.");
        }
        self.lift(group, name);
        let armed = Armed {
            injection: Injection {
                effect: wanted.effect.clone(),
                lifted: CancellationToken::new(),
                past: lags.then(|| Arc::new(store.clone().into())),
            },
            wanted,
            matched: 0,
            hit: Vec::new(),
        };
        self.0.insert((group.into(), name.into()), armed);
        self.show(request, group, name)
    }

    pub fn show(&self, request: &Request, group: &str, name: &str) -> Result<Reply> {
        let armed = self.0.get(&(group.into(), name.into()));
        let armed = armed.ok_or_else(|| ArmError::missing(&request.path))?;
        Ok(Reply::ok(json!({"name": name, "hit": armed.hit})))
    }

    pub fn lift(&mut self, group: &str, name: &str) -> Reply {
        if let Some(armed) = self.0.remove(&(group.into(), name.into())) {
            armed.injection.lifted.cancel();
        }
        Reply::empty(204)
    }
}

impl Armed {
    fn hits(&mut self, request: &Request) -> bool {
        let Wanted { method, skip, .. } = &self.wanted;
        let target = request.path.splitn(8, '/').nth(7).unwrap_or_default();
        let is_method = method.eq_ignore_ascii_case(request.method.as_str())
            || method.eq_ignore_ascii_case("write") && !request.is_read();
        if !is_method || !WildMatch::new_case_insensitive(&self.wanted.resource).matches(target) {
            return false;
        }
        self.matched += 1;
        let is_spent = (self.wanted.times).is_some_and(|times| self.hit.len() >= times as usize);
        let hits = self.matched > *skip && !is_spent;
        if hits {
            self.hit.push(format!("{} {target}", request.method));
        }
        hits
    }
}

impl Cloud {
    /// The first fault that is set for this call.
    pub fn meet_fault(&mut self, request: &mut Request) -> Option<Injection> {
        if self.injections.0.is_empty() || request.is_poll() {
            return None;
        }
        let principal = self.directory.authenticate(request).ok()?;
        (request.caller, request.principal) = (principal.client_id.clone(), principal.clone());
        let home = (request.principal.home.as_ref()).filter(|_| request.principal.is_provider())?;
        let home = home.to_lowercase();
        let mut armed = (self.injections.0.iter_mut()).filter(|((group, _), _)| *group == home);
        armed.find_map(|(_, armed)| armed.hits(request).then(|| armed.injection.clone()))
    }

    /// Routes a call under the fault that it has met, if any.
    pub fn route_under_fault(&mut self, request: &Request) -> Result<Reply> {
        let Some(fault) = &request.fault else {
            return self.route(request);
        };
        if let Effect::Refuse { status, code } = &fault.effect {
            return Err(injected(*status, code));
        }
        let Some(past) = &fault.past else {
            return self.route(request);
        };
        let mut past = past.lock();
        std::mem::swap(&mut self.store, &mut past);
        let reply = self.route(request);
        std::mem::swap(&mut self.store, &mut past);
        reply
    }

    /// Makes the operation that `request` begins fail, if its fault says so.
    pub fn spoil(&mut self, request: &Request, work: &mut Work) {
        let Some(Effect::FailOperation { code }) = request.fault.as_ref().map(|it| &it.effect)
        else {
            return;
        };
        work.failure = Some(injected(500, code));
        work.settles.append(&mut work.removes);
        // Azure gives a public IP its address as the first operation on it succeeds.
        let key = Key::new(&request.path);
        let ip = self.store.get(&key).filter(|it| it.kind == Kind::PublicIp);
        let is_unused = self.store.users(&key).next().is_none();
        if is_unused && ip.is_some_and(|ip| ip.operation.is_none() || ip.state == State::Failed) {
            self.store.update(&key, |ip| {
                Arc::make_mut(&mut ip.doc).unset("properties/ipAddress");
                ip.claims = Arc::new([]);
            });
        }
    }
}

fn injected(status: u16, code: &str) -> ArmError {
    ArmError::new(status, code.to_owned(), "A spec made this call fail.")
}
