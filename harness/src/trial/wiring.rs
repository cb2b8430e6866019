//! Checks that ARM holds what a Service asks for. An address in its status alone proves little.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, ingress_of, machine_of};
use kubetrial_model::path::{self, Packet, Protocol, Source, Stage};
use kubetrial_model::{ArmId, ArmState, Family, Frontend, KubeState};
use serde_json::Value;

use super::service::ANNOTATION_PREFIX;
use crate::cluster::workload::is_control_plane;
use crate::{Error, Result, ensure};

/// Addresses from documentation ranges, which stand for "anyone" in a walk through the state.
const STRANGERS: [IpAddr; 4] = [
    IpAddr::V4(Ipv4Addr::new(198, 51, 100, 10)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 2, 10)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x10)),
    IpAddr::V6(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0x10)),
];

pub(super) struct Wiring<'a> {
    pub arm: &'a ArmState,
    pub service: &'a Value,
    pub nodes: &'a [Arc<Value>],
}

impl<'a> Wiring<'a> {
    pub fn check(&self) -> Result {
        let rules = self.rules().map_err(|error| error.check("wiring"))?;
        let mut objects: Vec<Value> = self.nodes.iter().map(|node| Value::clone(node)).collect();
        objects.push(self.service.clone());
        let kube = KubeState::new(objects);
        rules.iter().try_for_each(|(destination, protocol, _)| {
            self.path_is_open(&kube, *destination, *protocol)
        })?;
        self.pools()?
            .iter()
            .try_for_each(|(pool, family)| self.has_every_node(pool, *family))
    }

    /// Also demands that no machine is in the Service's pools whose Node is excluded or gone.
    pub fn check_pools_exactly(&self) -> Result {
        let admitted = self
            .nodes
            .iter()
            .filter(|node| !is_excluded(node) || is_control_plane(node));
        let machines: HashSet<ArmId> = admitted.filter_map(|node| machine_of(node)).collect();
        for (pool, family) in self.pools()? {
            self.has_every_node(&pool, family)?;
            let members = self.arm.pool_members(&pool);
            let intruders = members
                .iter()
                .filter_map(|member| member.machine.as_ref())
                .filter(|machine| !machines.contains(machine));
            let mut intruders: Vec<&str> = intruders.map(ArmId::short).collect();
            let listed = self.arm.get(&pool).map_or(&[][..], |pool| {
                pool.items("/properties/loadBalancerBackendAddresses")
            });
            let is_member = |text: &&str| {
                members
                    .iter()
                    .any(|member| member.address == text.parse().ok())
            };
            intruders.extend(
                listed
                    .iter()
                    .filter_map(|entry| entry.text("/properties/ipAddress"))
                    .filter(|text| !is_member(text)),
            );
            if !intruders.is_empty() {
                let message = format!(
                    "backend pool {} still holds {}, whose Node is excluded or deleted",
                    pool.short(),
                    intruders.join(", ")
                );
                return Err(Error::new(message).check("pool-membership"));
            }
        }
        Ok(())
    }

    fn annotation(&self, name: &str) -> Option<&'a str> {
        annotation(self.service, name)
    }

    /// The rule of each address and port, once it and its frontend and probe are as they should be.
    fn rules(&self) -> Result<Vec<(SocketAddr, Protocol, &'a Value)>> {
        let addresses = ingress_of(self.service);
        ensure!(!addresses.is_empty(), "the Service has no address");
        for family in self.service.texts("/spec/ipFamilies") {
            ensure!(
                addresses
                    .iter()
                    .any(|address| Family::of(*address).as_str() == family),
                "the Service has no {family} address, only {addresses:?}"
            );
        }
        let mut rules = Vec::new();
        for address in addresses {
            let frontend = self
                .arm
                .frontend_at(address)
                .ok_or_else(|| Error::new(format!("no frontend has its address {address}")))?;
            self.check_frontend(&frontend, address)?;
            for (protocol, port) in ports_of(self.service) {
                let rule = path::rule_for(&frontend, protocol, port).ok_or_else(|| {
                    Error::new(format!(
                        "the frontend of {address} has no rule for {protocol} port {port}"
                    ))
                })?;
                self.check_rule(rule, protocol)?;
                rules.push((SocketAddr::new(address, port), protocol, rule));
            }
        }
        Ok(rules)
    }

    fn check_frontend(&self, frontend: &Frontend, address: IpAddr) -> Result {
        let family = Family::of(address);
        ensure!(
            frontend.is_public() != is_internal(self.service),
            "its address {address} is {}",
            if frontend.is_public() {
                "public"
            } else {
                "internal"
            }
        );
        let asked = self
            .annotation(&format!(
                "azure-load-balancer-{}",
                family.as_str().to_lowercase()
            ))
            .or_else(|| self.service.text("/spec/loadBalancerIP"));
        if let Some(asked) = asked
            .and_then(|text| text.parse::<IpAddr>().ok())
            .filter(|asked| Family::of(*asked) == family)
        {
            ensure!(asked == address, "its address is {address}, not {asked}");
        }
        match frontend.public_ip {
            Some(ip) if self.service.texts("/spec/ipFamilies").len() <= 1 => {
                self.honours("azure-pip-name", ip.text("/name"))?;
                self.honours(
                    "azure-dns-label-name",
                    ip.text("/properties/dnsSettings/domainNameLabel"),
                )
            }
            Some(_) => Ok(()),
            None => self.honours(
                "azure-load-balancer-internal-subnet",
                frontend
                    .configuration
                    .arm_id("/properties/subnet/id")
                    .as_ref()
                    .map(ArmId::name),
            ),
        }
    }

    fn check_rule(&self, rule: &Value, protocol: Protocol) -> Result {
        let (name, all_ports) = (rule.name(), rule.is("/properties/protocol", "All"));
        ensure!(
            all_ports == wants_all_ports(self.service),
            "rule {name} {} an HA-ports rule",
            if all_ports { "is" } else { "is not" }
        );
        self.honours(
            "azure-disable-load-balancer-floating-ip",
            Some(!rule.flag("/properties/enableFloatingIP")),
        )?;
        if protocol != Protocol::Tcp {
            return Ok(());
        }
        self.honours(
            "azure-load-balancer-tcp-idle-timeout",
            rule.number("/properties/idleTimeoutInMinutes"),
        )?;
        let probe = self
            .arm
            .follow(rule, "/properties/probe/id")
            .ok_or_else(|| Error::new(format!("rule {name} has no health probe")))?;
        let port = probe.number("/properties/port");
        if self.service.is("/spec/externalTrafficPolicy", "Local") {
            let wanted = self.service.number("/spec/healthCheckNodePort");
            ensure!(
                port == wanted,
                "the probe of rule {name} asks port {}, not the Service's healthCheckNodePort {}",
                port.unwrap_or(0),
                wanted.unwrap_or(0)
            );
        } else if self
            .service
            .items("/spec/ports")
            .iter()
            .any(|entry| entry.number("/nodePort") == port)
        {
            // A probe of kube-proxy's own health is shared, and takes no annotations.
            self.honours(
                "azure-load-balancer-health-probe-protocol",
                probe.text("/properties/protocol"),
            )?;
            self.honours(
                "azure-load-balancer-health-probe-interval",
                probe.number("/properties/intervalInSeconds"),
            )?;
            if !probe.is("/properties/protocol", "Tcp") {
                self.honours(
                    "azure-load-balancer-health-probe-request-path",
                    probe.text("/properties/requestPath"),
                )?;
            }
        }
        Ok(())
    }

    fn honours(&self, annotation: &str, actual: Option<impl ToString>) -> Result {
        let actual = actual.map_or_else(|| "nothing".into(), |actual| actual.to_string());
        match self.annotation(annotation) {
            Some(asked) if !asked.eq_ignore_ascii_case(&actual) => Err(Error::new(format!(
                "{annotation} asks for {asked}, but ARM has {actual}"
            ))),
            _ => Ok(()),
        }
    }

    /// The packets that should get in do, and with source ranges, a stranger's do not.
    fn path_is_open(
        &self,
        kube: &KubeState,
        destination: SocketAddr,
        protocol: Protocol,
    ) -> Result {
        let internal = is_internal(self.service);
        let same_family = |address: &IpAddr| address.is_ipv4() == destination.is_ipv4();
        let ranges = source_ranges(self.service);
        let stranger = STRANGERS
            .into_iter()
            .filter(same_family)
            .find(|address| !ranges.iter().any(|range| range.contains(address)));
        let friend = if ranges.is_empty() {
            stranger
        } else {
            ranges.iter().map(IpNet::network).find(same_family)
        };
        let walk = |source: IpAddr| {
            let packet = Packet {
                source: if internal {
                    Source::VirtualNetwork(source)
                } else {
                    Source::Internet(source)
                },
                destination,
                protocol,
            };
            (
                path::trace(self.arm, kube, &packet)
                    .broken()
                    .filter(|hop| hop.stage < Stage::Endpoint)
                    .cloned(),
                packet,
            )
        };
        let has_nodes = self.nodes.iter().any(|node| belongs_in_pools(node));
        if let Some((Some(hop), packet)) = friend.filter(|_| has_nodes).map(walk) {
            return Err(Error::unreachable(
                &packet,
                format!(
                    "a packet for {destination} would stop at the {}: {}",
                    hop.stage, hop.detail
                ),
            ));
        }
        if let Some(stranger) = stranger
            .filter(|stranger| !internal && !ranges.is_empty() && walk(*stranger).0.is_none())
        {
            return Err(Error::new(format!("the security group lets {stranger} in to {destination}, which is outside the source ranges")).check("wiring"));
        }
        Ok(())
    }

    fn pools(&self) -> Result<HashSet<(ArmId, Family)>> {
        let rules = self
            .rules()
            .map_err(|error| error.check("wiring"))?
            .into_iter();
        Ok(rules
            .filter_map(|(destination, _, rule)| {
                Some((
                    rule.arm_id("/properties/backendAddressPool/id")?,
                    Family::of(destination.ip()),
                ))
            })
            .collect())
    }

    fn has_every_node(&self, pool: &ArmId, family: Family) -> Result {
        let members = self.arm.pool_members(pool);
        let joined: HashSet<&ArmId> = members
            .iter()
            .filter(|member| member.family == family)
            .filter_map(|member| member.machine.as_ref())
            .collect();
        // A Node without a machine is the concern of the node specs.
        let is_missing = |node: &&Arc<Value>| {
            machine_of(node).is_some_and(|machine| {
                !joined.contains(&machine) && self.arm.get(&machine).is_some()
            })
        };
        let missing: Vec<&str> = self
            .nodes
            .iter()
            .filter(|node| belongs_in_pools(node))
            .filter(is_missing)
            .map(|node| node.name())
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!(
            "backend pool {} lacks the {family} address of {}",
            pool.short(),
            missing.join(", ")
        ))
        .check("pool-membership"))
    }
}

fn annotation<'a>(service: &'a Value, name: &str) -> Option<&'a str> {
    service
        .get("metadata")?
        .get("annotations")?
        .get(format!("{ANNOTATION_PREFIX}{name}"))?
        .as_str()
        .map(str::trim)
}

pub(super) fn is_internal(service: &Value) -> bool {
    annotation(service, "azure-load-balancer-internal") == Some("true")
}

pub(super) fn wants_all_ports(service: &Value) -> bool {
    is_internal(service)
        && annotation(
            service,
            "azure-load-balancer-enable-high-availability-ports",
        ) == Some("true")
}

pub(super) fn ports_of(service: &Value) -> impl Iterator<Item = (Protocol, u16)> + '_ {
    service.items("/spec/ports").iter().filter_map(|port| {
        Some((
            if port.is("/protocol", "UDP") {
                Protocol::Udp
            } else {
                Protocol::Tcp
            },
            port.number("/port")?.try_into().ok()?,
        ))
    })
}

fn source_ranges(service: &Value) -> Vec<IpNet> {
    let annotated = ["load-balancer-source-ranges", "azure-allowed-ip-ranges"]
        .into_iter()
        .filter_map(|name| annotation(service, name));
    let ranges = service
        .texts("/spec/loadBalancerSourceRanges")
        .into_iter()
        .chain(annotated.flat_map(|list| list.split(',')));
    ranges
        .filter_map(|range| range.trim().parse().ok())
        .collect()
}

fn is_excluded(node: &Value) -> bool {
    node.text("/metadata/labels/node.kubernetes.io~1exclude-from-external-load-balancers")
        .is_some()
}

/// Whether a control-plane Node joins differs by release, so nothing is demanded of one.
fn belongs_in_pools(node: &Value) -> bool {
    has_condition(node, "Ready") && !is_excluded(node) && !is_control_plane(node)
}
