//! The state machine: it answers requests and knows nothing of HTTP.

use std::{collections::BTreeMap, time::Instant};

use serde_json::Value;

use crate::{
    Config, Fault, Quota,
    activity::{ActivityLog, Status, Write},
    controls::{self, Calls, Injections},
    dns,
    error::{ArmError, Result, UNKNOWN_ROUTE, refuse},
    groups::Group,
    json::Json,
    key::Key,
    kind::Kind,
    message::{Reply, Request},
    network::PublicAddresses,
    operations::Operations,
    render::{View, render},
    roles::RoleAssignments,
    sign_in::Directory,
    store::Store,
    throttle::{Throttle, with_remaining_calls},
};

pub struct Cloud {
    pub subscriptions: [String; 2],
    pub tenant: String,
    pub quota: Quota,
    faults: Vec<Fault>,
    pub now: Instant,
    /// Counts changes of state.
    pub revision: u64,
    pub directory: Directory,
    pub groups: BTreeMap<Key, Group>,
    pub store: Store,
    pub operations: Operations,
    pub activity: ActivityLog,
    pub calls: Calls,
    pub injections: Injections,
    pub public_addresses: PublicAddresses,
    pub role_assignments: RoleAssignments,
    throttle: Throttle,
    /// Routes asked for in vain, until someone takes them.
    pub unknown_routes: Vec<String>,
}

impl Cloud {
    pub fn new(config: &Config) -> Self {
        Self {
            subscriptions: [&config.subscription, &config.second_subscription].map(String::clone),
            tenant: config.tenant.clone(),
            quota: config.quota,
            faults: config.faults.clone(),
            now: Instant::now(),
            revision: 0,
            directory: Directory::new(config),
            groups: BTreeMap::new(),
            store: Store::default(),
            operations: Operations::default(),
            activity: ActivityLog::default(),
            calls: Calls::default(),
            injections: Injections::default(),
            public_addresses: PublicAddresses::default(),
            role_assignments: RoleAssignments::new(),
            throttle: Throttle::default(),
            unknown_routes: Vec::new(),
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Answers a request. One that is refused changes nothing.
    pub fn handle(&mut self, mut request: Request) -> Reply {
        let recorded = self.activity.recorded();
        let before = self.written_by(&request);
        let result = self.admit_and_route(&mut request);
        if let Err(error) = &result {
            self.store.roll_back();
            if error.code == UNKNOWN_ROUTE {
                self.unknown_routes.push(request.route());
            }
        }
        self.commit();
        if request.caller.is_empty() || controls::is_control(&request) {
            return result.unwrap_or_else(Reply::from);
        }
        let status = result.as_ref().map_or_else(|it| it.status, |it| it.status);
        self.record_call(&request, status, result.as_ref().err(), before);
        // An operation has recorded its own start.
        if !request.is_read() && self.activity.recorded() == recorded {
            let refusal = result.as_ref().err().cloned();
            let status = refusal.map_or(Status::Succeeded, Status::Failed);
            self.activity.record(Write::of(&request), status);
        }
        let reply = result.unwrap_or_else(|error| dns::refusal(&request, error));
        with_remaining_calls(&request, reply)
            .with_header("x-ms-correlation-request-id", request.correlation)
    }

    fn admit_and_route(&mut self, request: &mut Request) -> Result<Reply> {
        let first = request.path.split('/').nth(1).unwrap_or_default();
        match first.to_ascii_lowercase().as_str() {
            "subscriptions" | "tenants" | "providers" => {}
            "bootdiagnostics" => return self.serial_log(request),
            _ => return self.directory.route(request),
        }
        let principal = self.directory.authenticate(request)?;
        (request.caller, request.principal) = (principal.client_id.clone(), principal.clone());
        if request.api_version().is_empty() {
            let message =
                "The api-version query parameter (?api-version=) is required for all requests.";
            return refuse("MissingApiVersionParameter", message);
        }
        if principal.read_only && !request.is_read() {
            let (caller, scope) = (&request.caller, &request.path);
            let action = Write::of(request).action();
            let message = format!(
                "The client '{caller}' does not have authorization to perform action '{action}' over scope '{scope}'."
            );
            return Err(ArmError::new(403, "AuthorizationFailed", message));
        }
        if self.has(Fault::Throttling) && !request.is_poll() && !controls::is_control(request) {
            self.throttle.admit(request, self.now)?;
        }
        self.store.writer.clone_from(&request.caller);
        self.route_under_fault(request)
    }

    pub fn holder_of(&self, address: std::net::IpAddr) -> Option<String> {
        let mut addresses = self.store.all().filter(|ip| ip.kind == Kind::PublicIp);
        let ip = addresses.find(|ip| ip.doc.text("properties/ipAddress").parse() == Ok(address))?;
        let rendered = render(&self.store, ip, View::NEWEST);
        Some(rendered.text("properties/ipConfiguration/id").to_owned()).filter(|id| !id.is_empty())
    }

    pub fn commit(&mut self) {
        self.revision += u64::from(self.store.commit());
        self.store.writer.clear();
    }

    pub fn resources(&self, group: &str) -> Vec<Value> {
        let groups = self.subscriptions.iter();
        let groups =
            groups.map(|id| Key::new(&format!("/subscriptions/{id}/resourceGroups/{group}")));
        let resources = groups.flat_map(|group| self.store.below(&group));
        resources
            .map(|found| render(&self.store, found, View::NEWEST))
            .collect()
    }
}

#[cfg(test)]
mod tests;
