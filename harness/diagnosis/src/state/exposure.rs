//! Why a packet gets in that should not.

use kubetrial_model::kube::{Objects, Service};
use kubetrial_model::path::{Packet, Stage, Trace};

use super::{Cause, State};
use crate::Blame;

/// The cause, for a `trace` that no hop before the endpoint has stopped.
pub(super) fn cause(
    state: &State,
    kube: &Objects,
    packet: &Packet,
    trace: &Trace,
) -> Option<Cause> {
    let (destination, services) = (packet.destination, kube.services().iter());
    let (takers, neighbours): (Vec<&Service>, Vec<&Service>) = services
        .filter(|service| service.has_address(destination.ip()))
        .partition(|service| {
            let mut ports = service.balanced_ports();
            ports.any(|port| port == (packet.protocol, destination.port()))
        });
    let service = takers.first()?;
    let hop = (trace.hops.iter()).find(|hop| hop.stage == Stage::SecurityGroup && hop.ok)?;
    let (senders, name, reason) = (service.senders(), service.key(), &hop.detail);
    let (id, blame, summary, next_step) = if senders.include(packet.source) {
        (
            "sender-is-allowed",
            Blame::Config,
            format!("Service {name} is open to this sender, and {reason}"),
            "Give the Service source ranges that leave the sender out, or expect it to be reachable.",
        )
    } else if senders.needs_deny_rule {
        let shared = neighbours.first().map(|neighbour| neighbour.key());
        (
            "deny-rule-missing",
            shared
                .as_ref()
                .map_or(Blame::Unknown, |_| Blame::CloudProvider),
            format!(
                "The deny rule of Service {name} for {} is gone, so {reason}{}",
                destination.ip(),
                (shared.map(|other| format!(
                    ". Service {other} shares the address, and asks for no such rule"
                )))
                .unwrap_or_default()
            ),
            "arm-calls.jsonl names the security group's last writer. Provider v1.34.3 removes the rule when it syncs another Service on the same address: give each its own.",
        )
    } else if service.is_internal() {
        (
            "no-deny-rule-asked",
            Blame::Config,
            format!("Source ranges alone do not close the internal Service {name}: {reason}"),
            "Set service.beta.kubernetes.io/azure-deny-all-except-load-balancer-source-ranges to true.",
        )
    } else {
        (
            "security-rule-too-wide",
            Blame::Unknown,
            format!("A sender that Service {name} leaves out gets in: {reason}"),
            "Look at that rule in arm.json. arm-calls.jsonl names the security group's last writer.",
        )
    };
    Some(Cause {
        id,
        blame,
        summary,
        next_step,
        evidence: match &hop.resource {
            Some(group) => state.arm_file.definition(group),
            None => state.kube_file.evidence("\"Service\""),
        },
    })
}
