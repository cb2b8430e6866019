//! What only a lab can offer, as the resource provider `Kubetrial.Lab`: every call, and faults on demand.

mod calls;
mod changes;
mod faults;

use serde_json::json;

pub use calls::Calls;
pub use faults::{Effect, Injection, Injections};

use crate::{
    cloud::Cloud,
    error::Result,
    key,
    message::{Reply, Request},
};

pub const NAMESPACE: &str = "kubetrial.lab";

pub fn is_control(request: &Request) -> bool {
    let mut segments = request.path.split('/');
    segments.any(|segment| segment.eq_ignore_ascii_case(NAMESPACE))
}

impl Cloud {
    /// `path` is what follows the namespace, under a resource group that need not exist.
    pub fn route_control(&mut self, request: &Request, path: &[&str]) -> Result<Reply> {
        let group = key::group(&request.path).to_lowercase();
        match (request.method.as_str(), path) {
            ("GET", ["calls"]) => self.calls.list(request, &group),
            ("GET", ["calls", "latest"]) => Ok(Reply::ok(json!({"position": self.calls.count()}))),
            ("PUT", ["faults", name]) => self.injections.add(request, &group, name, &self.store),
            ("GET", ["faults", name]) => self.injections.show(request, &group, name),
            ("DELETE", ["faults", name]) => Ok(self.injections.lift(&group, name)),
            _ => request.unknown_route(),
        }
    }
}
