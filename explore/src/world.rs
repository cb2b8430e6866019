//! What a user may do next without making a mistake. It looks at steps, never at a cluster.

use std::collections::{BTreeMap, BTreeSet};

use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::{PoolKind, Topology};
use kubetrial_model::{Family, Os};
use serde_json::Value;

use super::mischief::REFUSED;
use kubetrial_harness::Need;
use kubetrial_harness::cluster::Provider;
use kubetrial_scenario::format::{Scale, Scaler, ServiceOptions, Step};
use kubetrial_scenario::needs;
use kubetrial_scenario::play::EXCLUDE_LABEL;

pub(super) const DNS_LABEL: &str = "azure-dns-label-name";
pub(super) const HA_PORTS: &str = "azure-load-balancer-enable-high-availability-ports";
pub(super) const NO_FLOATING_IP: &str = "azure-disable-load-balancer-floating-ip";
pub(super) const PIP_NAME: &str = "azure-pip-name";
pub(super) const PROBE_PATH: &str = "azure-load-balancer-health-probe-request-path";
pub(super) const PROBE_PROTOCOL: &str = "azure-load-balancer-health-probe-protocol";

pub(super) const ALLOWED_RANGES: &str = "azure-allowed-ip-ranges";
pub(super) const DENY_ALL: &str = "azure-deny-all-except-load-balancer-source-ranges";
pub(super) const PIP_TAGS: &str = "azure-pip-tags";
pub(super) const PRIVATE_LINK: &str = "azure-pls-create";
pub(super) const NO_TCP_RESET: &str = "azure-load-balancer-disable-tcp-reset";
/// Only a recent provider is given these.
const RECENT: [&str; 5] = [
    ALLOWED_RANGES,
    DENY_ALL,
    PIP_TAGS,
    PRIVATE_LINK,
    NO_TCP_RESET,
];

/// Azure's default quotas are small, and more machines show nothing new.
const MOST_ADDED_MACHINES: u32 = 2;

/// A fresh cluster, as far as it decides which steps make sense.
#[derive(Clone)]
pub(super) struct Shape {
    pub topology: Topology,
    pub provider: Provider,
    /// Whether its provider can be restarted, and given settings and faults.
    pub can_be_steered: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Node {
    Unpicked,
    Serving,
    Excluded,
    Deleted,
    /// Its pool was scaled in since.
    OutOfSight,
}

/// What a list of steps leaves standing.
#[derive(Clone)]
pub(super) struct World<'a> {
    pub shape: &'a Shape,
    pub services: BTreeMap<String, ServiceOptions>,
    pub backends: BTreeSet<String>,
    /// By name. The public IPs among them have a family.
    pub resources: BTreeMap<String, Option<Family>>,
    /// Of the first pool, which is the one that gets scaled.
    pub replicas: u32,
    pub node: Node,
    pub has_fault: bool,
    /// Whether a Service stands that the provider has refused.
    pub has_refused: bool,
    /// Under some of them, pools list addresses, which a private link service cannot use.
    has_settings: bool,
}

impl Shape {
    pub fn replicas(&self) -> u32 {
        self.topology
            .workers()
            .next()
            .map_or(0, |pool| pool.replicas)
    }

    pub fn plain_family(&self) -> Family {
        self.topology
            .families
            .iter()
            .copied()
            .min()
            .unwrap_or(Family::V4)
    }

    pub fn has_workers(&self, os: Os) -> bool {
        self.meets(Need::Os(os))
    }

    /// Whether the provider is one whose newer options and refusals are known.
    pub fn is_recent(&self) -> bool {
        self.meets(Need::ProviderSince(34))
    }

    fn meets(&self, need: Need) -> bool {
        kubetrial_harness::need::is_met(need, &self.topology, &self.provider)
    }
}

impl<'a> World<'a> {
    pub fn new(shape: &'a Shape) -> Self {
        Self {
            shape,
            services: BTreeMap::new(),
            backends: BTreeSet::new(),
            resources: BTreeMap::new(),
            replicas: shape.replicas(),
            node: Node::Unpicked,
            has_fault: false,
            has_refused: false,
            has_settings: false,
        }
    }

    /// `steps` without those that make no sense after the ones before.
    pub fn prune(shape: &Shape, mut steps: Vec<Step>) -> Vec<Step> {
        let mut world = World::new(shape);
        steps.retain(|step| world.take(step));
        steps
    }

    /// Takes the step, unless it would be a mistake or change nothing.
    pub fn take(&mut self, step: &Step) -> bool {
        // With no machine to run a backend, the only sensible moves are to leave or to grow.
        if self.replicas == 0
            && !matches!(
                step,
                Step::DeleteService(_)
                    | Step::DeleteResource(_)
                    | Step::Scale(_)
                    | Step::LiftFault(_)
            )
        {
            return false;
        }
        let is_steered = self.shape.can_be_steered && self.shape.is_recent();
        match step {
            Step::ConfigureProvider(_) => {
                let is_possible = is_steered && self.services.is_empty();
                self.has_settings |= is_possible;
                is_possible
            }
            Step::Provider(_) => is_steered && !self.services.is_empty(),
            Step::InjectFault(_) => is_steered && !std::mem::replace(&mut self.has_fault, true),
            Step::LiftFault(_) => std::mem::take(&mut self.has_fault),
            Step::ChangeType(change) => {
                self.shape.is_recent() && self.services.remove(&change.name).is_some()
            }
            Step::CreateService(options) if options.refused == Some(true) => {
                // Without its annotation it would be accepted.
                self.shape.is_recent()
                    && self.shape.plain_family() == Family::V4
                    && !options.annotations.is_empty()
                    && !std::mem::replace(&mut self.has_refused, true)
            }
            Step::DeleteService(name) if name == REFUSED => std::mem::take(&mut self.has_refused),
            Step::CreateBackend(backend) => {
                self.node != Node::Deleted && self.backends.insert(backend.name.clone())
            }
            Step::CreateService(options) => {
                !self.services.contains_key(&options.name) && self.apply(options)
            }
            Step::ChangeService(options) => {
                self.services.contains_key(&options.name) && self.apply(options)
            }
            Step::Resync(name) => self.services.contains_key(name),
            Step::DeleteService(name) => self.services.remove(name).is_some(),
            Step::CreateResource(resource) => {
                let version = Value::from(resource.body.clone())
                    .text("/properties/publicIPAddressVersion")
                    .map(|version| {
                        if version == "IPv6" {
                            Family::V6
                        } else {
                            Family::V4
                        }
                    });
                let name = resource
                    .name
                    .clone()
                    .filter(|name| !self.resources.contains_key(name));
                name.map(|name| self.resources.insert(name, version))
                    .is_some()
            }
            Step::DeleteResource(id) => resource_in(id).is_some_and(|name| {
                self.users_of(name).next().is_none() && self.resources.remove(name).is_some()
            }),
            Step::Scale(scale) => self.scale(scale),
            Step::PickNode(_) => {
                self.has_spare_node() && self.move_node(&[Node::Unpicked], Node::Serving)
            }
            Step::ChangeNode(change) => match change.labels.get(EXCLUDE_LABEL) {
                Some(Some(_)) => self.move_node(&[Node::Serving], Node::Excluded),
                _ => self.move_node(&[Node::Excluded], Node::Serving),
            },
            Step::DeleteNode(_) => self.move_node(&[Node::Serving, Node::Excluded], Node::Deleted),
            _ => false,
        }
    }

    /// Whether `service` could exist beside the others.
    pub fn permits(&self, service: &ServiceOptions) -> bool {
        let has = |annotation: &str| service.annotations.contains_key(annotation);
        let is_internal = service.internal == Some(true);
        let families = service
            .families
            .clone()
            .unwrap_or_else(|| vec![self.shape.plain_family()]);
        let probes_by_http = service
            .annotations
            .get(PROBE_PROTOCOL)
            .is_some_and(|protocol| protocol.as_deref() == Some("Http"));
        let address_suits = address_of(service).is_none_or(|address| {
            let family = self.resources.get(address).copied().flatten();
            // A DNS label would be written into the user's own address.
            !is_internal
                && !has(DNS_LABEL)
                && families.len() == 1
                && family == families.first().copied()
                && self
                    .users_of(address)
                    .all(|other| other.name == service.name || can_share(service, other))
        });
        let is_v4 = families == [Family::V4];
        let recent_ones_suit = (self.shape.is_recent() || !RECENT.into_iter().any(has))
            && (!has(ALLOWED_RANGES) || is_v4 && service.source_ranges.is_none())
            && (!has(DENY_ALL) || is_internal && service.source_ranges.is_some())
            && (!has(PRIVATE_LINK) || is_v4 && is_internal && !has(HA_PORTS) && !self.has_settings)
            && (!has(PIP_TAGS) || !is_internal);
        address_suits
            && recent_ones_suit
            && needs::of_service(service)
                .into_iter()
                .all(|need| self.shape.meets(need))
            && service
                .backend
                .as_ref()
                .is_none_or(|backend| self.backends.contains(backend))
            && !(service.address.is_some() && has(PIP_NAME))
            && (is_internal || !has(HA_PORTS))
            // Without a floating IP a rule leads to one node port, which a rule for all ports cannot.
            && !(has(HA_PORTS) && has(NO_FLOATING_IP))
            && (!is_internal || !has(DNS_LABEL))
            && (probes_by_http || !has(PROBE_PATH))
            && (service.source_ranges.is_none() || families == [Family::V4])
    }

    fn apply(&mut self, change: &ServiceOptions) -> bool {
        let before = self.services.get(&change.name);
        let mut service = before.cloned().unwrap_or_default();
        service.update(change);
        let is_valid = before != Some(&service) && self.permits(&service);
        if is_valid {
            self.services.insert(change.name.clone(), service);
        }
        is_valid
    }

    fn scale(&mut self, scale: &Scale) -> bool {
        let is_scale_set = self
            .shape
            .topology
            .workers()
            .next()
            .is_some_and(|pool| pool.kind == PoolKind::ScaleSet);
        let replicas = scale
            .to
            .or_else(|| self.replicas.checked_add_signed(scale.by?));
        let most = self.shape.replicas() + MOST_ADDED_MACHINES;
        let Some(replicas) =
            replicas.filter(|replicas| *replicas != self.replicas && *replicas <= most)
        else {
            return false;
        };
        let can_scale = match scale.via {
            Some(Scaler::Autoscaler) => is_scale_set && self.replicas > 0,
            _ => self.shape.replicas() > 0,
        };
        // Scaling in may take the Node that was picked, which must then need no further step.
        let scales_in = replicas < self.replicas;
        if !can_scale || self.node == Node::Deleted || scales_in && self.node == Node::Excluded {
            return false;
        }
        if scales_in {
            self.move_node(&[Node::Serving], Node::OutOfSight);
        }
        self.replicas = replicas;
        true
    }

    fn has_spare_node(&self) -> bool {
        self.replicas >= 2
    }

    fn move_node(&mut self, from: &[Node], to: Node) -> bool {
        from.contains(&self.node).then(|| self.node = to).is_some()
    }

    fn users_of<'s>(&'s self, address: &'s str) -> impl Iterator<Item = &'s ServiceOptions> {
        self.services
            .values()
            .filter(move |service| address_of(service) == Some(address))
    }
}

/// The name of the user's public IP that a Service asks for.
pub(super) fn address_of(service: &ServiceOptions) -> Option<&str> {
    let named = || service.annotations.get(PIP_NAME)?.as_deref();
    resource_in(service.address.as_deref().or_else(named)?)
}

pub(super) fn resource_in(placeholder: &str) -> Option<&str> {
    Some(placeholder.strip_prefix("${resource.")?.split_once('.')?.0)
}

/// Services on one address need ports of their own, and cannot be told apart by their source ranges.
fn can_share(one: &ServiceOptions, other: &ServiceOptions) -> bool {
    let ports = |service: &ServiceOptions| {
        service.ports.clone().unwrap_or_else(|| {
            vec![kubetrial_scenario::scalars::PortNumber(
                kubetrial_harness::Port::Tcp(80),
            )]
        })
    };
    let is_open = |service: &ServiceOptions| {
        service.source_ranges.is_none() && !service.annotations.contains_key(ALLOWED_RANGES)
    };
    is_open(one) && is_open(other) && !ports(one).iter().any(|port| ports(other).contains(port))
}
