//! What a Service owns in ARM, and so what must go when it changes or is deleted.
//!
//! It owns its frontends, rules, probes and security rules, and the addresses and private link
//! services that the provider made for it. Backend pools are shared, unless one bears its name.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::Verdict;
use crate::arm::{Kind, Listener, Resources, Rule, SecurityRule};
use crate::kube::Service;
use crate::{ArmId, Family};

/// The tags in which old and new providers name the Service that set a public IP's DNS label.
/// While one stands, no other Service can set a label there.
pub(super) const DNS_LABEL_TAGS: [&str; 2] = [
    "kubernetes-dns-label-service",
    "k8s-azure-dns-label-service",
];

/// The provider names things `a<the Service's UID without dashes>`, cut to this length.
const PREFIX_LENGTH: usize = 32;

/// What is wrong with the things of one Service.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Leftover {
    /// It has outlived its Service.
    #[error("left in ARM: {}", .0.short())]
    Leaked(ArmId),
    /// Its Service no longer needs it.
    #[error("left in ARM from an earlier shape of the Service: {}", .0.short())]
    Stale(ArmId),
    /// A public IP still reserves its DNS label for the deleted Service.
    #[error("left in ARM: the tag {} of {}, which names the deleted Service", .1, .0.short())]
    DnsLabelTag(ArmId, &'static str),
    /// It serves the Service under a name by which no leak could be found later.
    #[error("the checks cannot tell what the Service owns: {} is not named after its UID", .0.short())]
    Unrecognised(ArmId),
}

impl Verdict for Leftover {
    fn check(&self) -> &'static str {
        "leak"
    }

    fn is_inconclusive(&self) -> bool {
        matches!(self, Self::Unrecognised(_))
    }
}

/// What is known of one Service.
#[derive(Clone, Debug)]
pub struct Owner {
    /// `<namespace>/<name>`.
    key: String,
    /// How the provider's names for it begin. `None` until the API server has accepted it.
    prefix: Option<String>,
    /// Every address that it has had.
    addresses: BTreeSet<IpAddr>,
}

/// The cluster in which leftovers are looked for.
pub struct Surroundings<'a> {
    /// Its resources.
    pub arm: &'a Resources,
    /// All its Services.
    pub services: &'a [Service],
    /// Whether a resource is CAPZ's or the user's.
    pub is_foreign: &'a dyn Fn(&ArmId) -> bool,
}

impl Owner {
    /// A Service that is about to be created.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            key: format!("{namespace}/{name}"),
            prefix: None,
            addresses: BTreeSet::new(),
        }
    }

    /// Takes note of the Service as it is now.
    pub fn learn(&mut self, service: &Service) {
        self.prefix = Some(prefix_of(service));
        (self.addresses).extend(service.addresses().chain(service.additional_addresses()));
    }

    /// Text by which a call to ARM can be told to concern the Service, in lower case.
    pub fn marks(&self) -> impl Iterator<Item = String> {
        let addresses = self.addresses.iter().map(|it| format!("\"{it}\""));
        self.prefix.iter().cloned().chain(addresses)
    }

    /// What is left of the Service after its deletion.
    pub fn leaks(&self, around: &Surroundings) -> Vec<Leftover> {
        let unneeded = self.unneeded(around, None);
        let mut leaks: Vec<Leftover> = unneeded.iter().cloned().map(Leftover::Leaked).collect();
        // A new Service of the same name may have set the tag.
        if around.services.iter().all(|live| live.key() != self.key) {
            for (id, resource) in around
                .arm
                .all
                .iter()
                .filter(|(id, _)| !unneeded.contains(id))
            {
                let tags = DNS_LABEL_TAGS.into_iter();
                let tags = tags.filter(|tag| resource.tag_lists(tag, &self.key));
                leaks.extend(tags.map(|tag| Leftover::DnsLabelTag(id.clone(), tag)));
            }
        }
        leaks
    }

    /// What the living `service` owns and no longer needs, and what it needs but does not seem to own.
    pub fn stale(&self, around: &Surroundings, service: &Service) -> Vec<Leftover> {
        let unneeded = self.unneeded(around, Some(service)).into_iter();
        let unrecognised = self.unrecognised(around.arm, service).into_iter();
        (unneeded.map(Leftover::Stale))
            .chain(unrecognised.map(Leftover::Unrecognised))
            .collect()
    }

    fn is_named(&self, id: &ArmId) -> bool {
        let prefix = self.prefix.as_ref();
        prefix.is_some_and(|prefix| id.name().to_lowercase().contains(prefix))
    }

    fn unrecognised(&self, arm: &Resources, service: &Service) -> BTreeSet<ArmId> {
        let mut strange = BTreeSet::new();
        for listener in service.addresses().filter_map(|own| arm.listener_at(own)) {
            // A shared address keeps the frontend of the Service that had it first.
            let frontend = &listener.frontend.id;
            if !bears_a_uid(frontend.name()) {
                strange.insert(frontend.clone());
            }
            let rules = (service.balanced_ports())
                .filter_map(|(protocol, port)| listener.rule_for(protocol, port));
            let rules = rules.map(|rule| &rule.id).filter(|id| !self.is_named(id));
            strange.extend(rules.cloned());
        }
        strange
    }

    /// What it owns that neither its `current` shape nor any other Service needs.
    fn unneeded(&self, around: &Surroundings, current: Option<&Service>) -> Vec<ArmId> {
        let mut left = self.in_balancers(around, current);
        left.extend(self.whole_resources(around));
        let rules = around.arm.security_rules().filter(|rule| {
            (current.is_none() && self.is_named(&rule.id)) || self.opens_needlessly(around, rule)
        });
        left.extend(rules.map(|rule| &rule.id));
        left.retain(|id| !(around.is_foreign)(id));
        left.into_iter().cloned().collect()
    }

    fn in_balancers<'a>(
        &self,
        around: &Surroundings<'a>,
        current: Option<&Service>,
    ) -> Vec<&'a ArmId> {
        let mut left = Vec::new();
        for listener in around.arm.listeners() {
            if !around.is_used(listener.address()) {
                left.push(&listener.frontend.id);
            }
            let rules = listener.rules();
            let idle = rules.filter(|rule| !current.is_some_and(|it| serves(&listener, rule, it)));
            left.extend(idle.map(|rule| &rule.id));
        }
        for balancer in &around.arm.balancers {
            let used = || balancer.rules.iter().filter_map(|rule| rule.probe.as_ref());
            let probes = balancer.probes.iter().map(|probe| &probe.id);
            left.extend(probes.filter(|id| current.is_none() || used().all(|it| it.id != **id)));
        }
        left.retain(|id| self.is_named(id));
        left.extend(self.idle_pools(around.arm));
        left
    }

    /// With several load balancers, a Service with the policy Local has pools of its own.
    fn idle_pools<'a>(&self, arm: &'a Resources) -> Vec<&'a ArmId> {
        let name = self.key.replace('/', "-");
        let names = [format!("{name}-{}", Family::V6), name];
        let mut idle = Vec::new();
        for balancer in &arm.balancers {
            let used = || balancer.rules.iter().filter_map(|rule| rule.pool.as_ref());
            idle.extend(balancer.pools.iter().map(|pool| &pool.id).filter(|id| {
                names
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(id.name()))
                    && used().all(|link| link.id != **id)
            }));
        }
        idle
    }

    /// The resources that the provider made for it, and that lead to no Service's address.
    fn whole_resources<'a>(&self, around: &Surroundings<'a>) -> Vec<&'a ArmId> {
        let arm = around.arm;
        let mut left = Vec::new();
        for (id, resource) in &arm.all {
            let tags = Kind::of(id).map_or(&[][..], |kind| kind.service_tags);
            let lists_it = tags.iter().any(|tag| resource.tag_lists(tag, &self.key));
            let address = address_of(arm, id);
            // An address that it never had may be on its way to a new Service of the same name.
            let was_its = address.is_none_or(|address| self.addresses.contains(&address));
            if (self.is_named(id) || (lists_it && was_its)) && !around.is_used(address) {
                left.push(id);
            }
        }
        left
    }

    /// Newer providers share rules between Services, so those are known by the addresses in them.
    fn opens_needlessly(&self, around: &Surroundings, rule: &SecurityRule) -> bool {
        let mut ours = rule.addresses().filter(|one| self.addresses.contains(one));
        ours.any(|address| {
            let users = || around.services.iter().filter(|it| it.has_address(address));
            if users().next().is_none() {
                // Azure may have given the address to a Service that does not show it yet.
                return around.arm.listener_at(address).is_none();
            }
            let is_served = |port: u16| {
                let mut ports = users().flat_map(|service| &service.spec.ports);
                ports.any(|own| own.port == port || own.node_port == Some(port))
            };
            let mut ports = rule.ports.iter().filter_map(|port| port.parse().ok());
            !ports.all(is_served)
        })
    }
}

impl Surroundings<'_> {
    fn is_used(&self, address: Option<IpAddr>) -> bool {
        address.is_some_and(|address| self.services.iter().any(|it| it.has_address(address)))
    }
}

/// The address of a public IP, or of the frontend behind a private link service.
fn address_of(arm: &Resources, id: &ArmId) -> Option<IpAddr> {
    if let Some(ip) = arm.public_ips.iter().find(|ip| ip.id == *id) {
        return ip.address;
    }
    let link = arm.private_links.iter().find(|link| link.id == *id)?;
    let frontend = &link.frontends.first()?.id;
    arm.listeners()
        .find(|listener| listener.frontend.id == *frontend)?
        .address()
}

fn serves(listener: &Listener, rule: &Rule, service: &Service) -> bool {
    let mut ports = service.balanced_ports();
    listener.address().is_some_and(|it| service.has_address(it))
        && rule.takes_all_ports() == service.wants_all_ports()
        && (rule.takes_all_ports() || ports.any(|(protocol, port)| rule.takes(protocol, port)))
}

/// How the provider's names for `service` begin.
pub(super) fn prefix_of(service: &Service) -> String {
    let letters = "a".chars().chain(service.uid().chars());
    let letters = letters.filter(|letter| *letter != '-');
    letters.take(PREFIX_LENGTH).collect()
}

/// Whether `name` holds the prefix of any Service.
pub(super) fn bears_a_uid(name: &str) -> bool {
    let mut windows = name.as_bytes().windows(PREFIX_LENGTH);
    windows.any(|part| part.starts_with(b"a") && part.iter().all(u8::is_ascii_hexdigit))
}
