//! All that ARM holds for one Service, free of names and addresses, so that two states can be compared.
//!
//! It knows no annotation. Whatever differs between two footprints of one Service is a finding.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde_json::Value;

use super::Verdict;
use super::baseline::flatten;
use super::ownership::prefix_of;
use crate::arm::Resources;
use crate::json::JsonExt;
use crate::kube::Service;
use crate::{ArmState, Family, Unreadable};

/// What Azure chooses, and references that follow from the rest.
const INCIDENTAL: [&str; 19] = [
    "alias",
    "backendAddressPool",
    "backendAddressPools",
    "etag",
    "fqdn",
    "frontendIPConfiguration",
    "id",
    "ipAddress",
    "ipConfiguration",
    "loadBalancerFrontendIpConfigurations",
    "loadBalancingRules",
    "name",
    "networkInterfaces",
    "privateIPAddress",
    "privateIPAllocationMethod",
    "provisioningState",
    "publicIPAddress",
    "resourceGuid",
    "type",
];

/// The provider documents that these stay when their annotation goes.
const KEPT: [&str; 3] = [
    "public IP tags/",
    "public IP properties/dnsSettings/",
    "private link ",
];

/// Facts about a Service's parts, by what each describes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint(BTreeMap<String, String>);

/// When two footprints of a Service must be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// Before and after a sync with nothing to change.
    Resync,
    /// Before and after a restart of the provider.
    Restart,
    /// After its changes, and created directly as it ended up.
    History,
    /// In a run with a fault, and in one without.
    Fault,
}

/// One fact that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    occasion: Occasion,
    fact: String,
    first: Option<String>,
    second: Option<String>,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fact = &self.fact;
        let [first, second] =
            [&self.first, &self.second].map(|it| it.as_deref().unwrap_or("absent"));
        match self.occasion {
            Occasion::Resync => write!(f, "a resync changed {fact} from {first} to {second}"),
            Occasion::Restart => write!(f, "a restart changed {fact} from {first} to {second}"),
            Occasion::History => write!(
                f,
                "{fact} is {first} after the Service's changes, and {second} when it is created directly"
            ),
            Occasion::Fault => write!(
                f,
                "{fact} is {first} after the fault, and {second} without it"
            ),
        }
    }
}

impl Verdict for Difference {
    fn check(&self) -> &'static str {
        match self.occasion {
            Occasion::Resync | Occasion::Restart => "rest",
            Occasion::History | Occasion::Fault => "history",
        }
    }
}

impl Footprint {
    /// That of `service` in `state`.
    pub fn of(state: &ArmState, service: &Service) -> Result<Self, Unreadable> {
        let (arm, mut facts) = (Resources::of(state)?, BTreeMap::new());
        for address in service.addresses() {
            let mut parts = Parts {
                family: Family::of(address),
                facts: &mut facts,
                service,
                state,
            };
            parts.add_listener(arm, address);
            parts.add_security_rules(arm, address);
        }
        Ok(Self(facts))
    }

    /// How `second` differs from this one.
    pub fn against(&self, second: &Self, occasion: Occasion) -> Vec<Difference> {
        let facts = BTreeSet::from_iter(self.0.keys().chain(second.0.keys()));
        let differences = facts.into_iter().filter_map(|fact| {
            let (first, second) = (self.0.get(fact), second.0.get(fact));
            // Whether a direct creation had those parts at all depends on what else is there.
            let is_kept = occasion == Occasion::History
                && second.is_none()
                && KEPT.iter().any(|kept| fact.contains(kept));
            (first != second && !is_kept).then(|| Difference {
                occasion,
                fact: fact.clone(),
                first: first.cloned(),
                second: second.cloned(),
            })
        });
        differences.collect()
    }
}

/// Collects the facts about one address.
struct Parts<'a> {
    state: &'a ArmState,
    service: &'a Service,
    family: Family,
    facts: &'a mut BTreeMap<String, String>,
}

impl Parts<'_> {
    fn add_listener(&mut self, arm: &Resources, address: IpAddr) {
        let Some(listener) = arm.listener_at(address) else {
            return;
        };
        let (state, prefix) = (self.state, prefix_of(self.service));
        self.add("frontend", state.get(&listener.frontend.id));
        if let Some(subnet) = &listener.frontend.subnet {
            self.note("frontend subnet", &subnet.id.name().to_lowercase());
        }
        self.add(
            "public IP",
            listener.public_ip.and_then(|ip| state.get(&ip.id)),
        );
        for rule in listener
            .rules()
            .filter(|rule| rule.id.name().contains(&prefix))
        {
            let name = format!("rule {} {}", rule.protocol, rule.frontend_port);
            self.add(&name, state.get(&rule.id));
            let probe = listener.probe_of(rule).and_then(|it| state.get(&it.id));
            self.add(&format!("probe of {name}"), probe);
        }
        for link in arm.links_of(&listener) {
            self.add("private link", state.get(&link.id));
        }
    }

    /// Rules are shared and regrouped, so only what they allow or deny counts.
    fn add_security_rules(&mut self, arm: &Resources, address: IpAddr) {
        let rules = arm.security_rules();
        for rule in rules.filter(|rule| rule.addresses().any(|listed| listed == address)) {
            let ports = self.service.spec.ports.iter();
            for port in ports.filter(|it| it.protocol().is_some_and(|p| rule.covers(p, it.port))) {
                for source in &rule.sources {
                    let (access, port) = (rule.access, port.port);
                    let name = format!("security rule {access} {source} to port {port}");
                    self.note(&name, "present");
                }
            }
        }
    }

    fn add(&mut self, part: &str, resource: Option<&Value>) {
        let mut fields = BTreeMap::new();
        resource.inspect(|it| flatten("", it, &INCIDENTAL, &mut fields));
        for (path, value) in fields {
            // These list the Services that share it.
            if !path.starts_with("tags/k8s-azure-") {
                let value = self.anonymous(&path, value);
                // ARM keeps the first spelling of a tag's name.
                let path = match path.starts_with("tags/") {
                    true => path.to_lowercase(),
                    false => path,
                };
                self.note(&format!("{part} {path}"), &value);
            }
        }
        let prefix = resource.and_then(|it| it.arm_id("/properties/publicIPPrefix/id"));
        prefix.inspect(|_| self.note(&format!("{part} prefix"), "present"));
    }

    /// Kubernetes chooses node ports anew each time, and a test has its own namespace.
    fn anonymous(&self, path: &str, value: String) -> String {
        let spec = &self.service.spec;
        let number = value
            .parse()
            .ok()
            .filter(|_| path.to_lowercase().ends_with("port"));
        let mut ports = spec.ports.iter();
        match ports.find(|port| number.is_some() && port.node_port == number) {
            Some(port) => format!("the node port of {}", port.port),
            None if number.is_some() && number == spec.health_check_node_port => {
                "the healthCheckNodePort".into()
            }
            None => value.replace(self.service.namespace(), "<namespace>"),
        }
    }

    fn note(&mut self, fact: &str, value: &str) {
        let fact = format!("the {} {fact}", self.family);
        self.facts.insert(fact, value.to_owned());
    }
}
