//! What a Service owns in ARM, and so what must go when it changes or is deleted.
//!
//! It owns its frontends, rules, probes, security rules and the addresses that the provider made for
//! it. Backend pools and their members are shared.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::ingress_of;
use kubetrial_model::{ArmId, ArmState};
use serde_json::Value;
use tokio::time::Instant;

/// The tags in which old and new providers list the Services that use a public IP.
const SERVICE_TAGS: [&str; 2] = ["/tags/service", "/tags/k8s-azure-service"];

/// What is known of one Service.
#[derive(Clone, Debug)]
pub(super) struct Owner {
    /// `<namespace>/<name>`.
    key: String,
    /// How the provider's names for it begin.
    prefix: Option<String>,
    /// Every address that it has had.
    pub addresses: BTreeSet<IpAddr>,
    pub changed: Instant,
    /// Whether its status and ARM may still be those from before its last change.
    pub has_old_shape: bool,
    pub deleted: Option<Instant>,
}

impl Owner {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            key: format!("{namespace}/{name}"),
            prefix: None,
            addresses: BTreeSet::new(),
            changed: Instant::now(),
            has_old_shape: false,
            deleted: None,
        }
    }

    pub fn learn(&mut self, service: &Value) {
        self.prefix = service.text("/metadata/uid").map(|uid| {
            format!("a{uid}")
                .chars()
                .filter(|letter| *letter != '-')
                .take(32)
                .collect()
        });
        self.addresses.extend(ingress_of(service));
    }

    fn named(&self, resource: &Value) -> bool {
        self.prefix
            .as_ref()
            .is_some_and(|prefix| resource.name().to_lowercase().contains(prefix))
    }

    /// What it owns that neither its `current` shape nor any of the cluster's `services` needs.
    pub fn leftovers(
        &self,
        arm: &ArmState,
        current: Option<&Value>,
        services: &[Arc<Value>],
        is_foreign: &dyn Fn(&ArmId) -> bool,
    ) -> Vec<String> {
        let in_use: BTreeSet<IpAddr> = services
            .iter()
            .flat_map(|service| ingress_of(service))
            .collect();
        let is_used =
            |address: Option<IpAddr>| address.is_some_and(|address| in_use.contains(&address));
        let mut left: Vec<&Value> = Vec::new();

        for frontend in arm.frontends() {
            if self.named(frontend.configuration) && !is_used(frontend.address) {
                left.push(frontend.configuration);
            }
            let serves = |rule: &Value| {
                current.is_some_and(|service| {
                    frontend
                        .address
                        .is_some_and(|address| ingress_of(service).contains(&address))
                        && has_port(service, rule)
                })
            };
            left.extend(
                frontend
                    .rules()
                    .filter(|rule| self.named(rule) && !serves(rule)),
            );
        }
        for balancer in arm.of_kind("loadBalancers") {
            let rules = balancer.items("/properties/loadBalancingRules");
            let is_probing = |probe: &Value| {
                current.is_some()
                    && rules.iter().any(|rule| {
                        rule.is(
                            "/properties/probe/id",
                            probe.text("/id").unwrap_or_default(),
                        )
                    })
            };
            left.extend(
                balancer
                    .items("/properties/probes")
                    .iter()
                    .filter(|probe| self.named(probe) && !is_probing(probe)),
            );
        }
        left.extend(arm.of_kind("publicIPAddresses").filter(|ip| {
            let lists_it = SERVICE_TAGS
                .iter()
                .filter_map(|tag| ip.text(tag))
                .any(|keys| keys.split(',').any(|key| key.trim() == self.key));
            let address = ip
                .text("/properties/ipAddress")
                .and_then(|text| text.parse().ok());
            let was_its = address.is_some_and(|address| self.addresses.contains(&address));
            (self.named(ip) || (lists_it && was_its))
                && !is_used(address)
                && !ip.arm_id("/id").is_some_and(|id| is_foreign(&id))
        }));
        let security_rules = arm
            .of_kind("networkSecurityGroups")
            .flat_map(|group| group.items("/properties/securityRules"));
        left.extend(security_rules.filter(|rule| {
            ((current.is_none() && self.named(rule)) || self.opens_needlessly(arm, rule, services))
                && !rule.arm_id("/id").is_some_and(|id| is_foreign(&id))
        }));
        left.iter()
            .filter_map(|resource| resource.arm_id("/id"))
            .map(|id| id.short().to_owned())
            .collect()
    }

    /// Newer providers share rules between Services, so those are known by the addresses in them.
    fn opens_needlessly(&self, arm: &ArmState, rule: &Value, services: &[Arc<Value>]) -> bool {
        let listed = |one: &str, many: &str| {
            rule.text(one)
                .into_iter()
                .chain(rule.texts(many))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let destinations = listed(
            "/properties/destinationAddressPrefix",
            "/properties/destinationAddressPrefixes",
        );
        let mut ours = destinations
            .iter()
            .filter_map(|text| text.parse().ok())
            .filter(|address| self.addresses.contains(address));
        ours.any(|address: IpAddr| {
            let users: Vec<_> = services
                .iter()
                .filter(|service| ingress_of(service).contains(&address))
                .collect();
            if users.is_empty() {
                // Azure may have given the address to a Service that does not show it yet.
                return arm.frontend_at(address).is_none();
            }
            let served = |port: i64| {
                users
                    .iter()
                    .flat_map(|service| service.items("/spec/ports"))
                    .any(|entry| {
                        entry.number("/port") == Some(port)
                            || entry.number("/nodePort") == Some(port)
                    })
            };
            let ports = listed(
                "/properties/destinationPortRange",
                "/properties/destinationPortRanges",
            );
            ports
                .iter()
                .filter_map(|port| port.parse().ok())
                .any(|port| !served(port))
        })
    }
}

fn has_port(service: &Value, rule: &Value) -> bool {
    if rule.is("/properties/protocol", "All") {
        return super::wiring::wants_all_ports(service);
    }
    service.items("/spec/ports").iter().any(|port| {
        port.number("/port") == rule.number("/properties/frontendPort")
            && rule.is(
                "/properties/protocol",
                port.text("/protocol").unwrap_or("TCP"),
            )
    })
}
