//! Finds, in the record of ARM calls, the write that broke a packet's way.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;

use jiff::Timestamp;
use kubetrial_model::ArmId;
use kubetrial_model::call::{ArmCall, Change, KUBETRIAL, PROVIDER};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube::Service;
use kubetrial_model::path::{Packet, Stage, Trace};
use serde_json::Value;

use super::State;
use crate::log::line;
use crate::{Blame, Evidence, Failure, Finding};

/// A write that ARM carried out during the failed test.
struct Write {
    call: ArmCall,
    number: u64,
    line: String,
}

/// What is wrong in ARM, as a write would have brought it about.
enum Damage<'a> {
    /// A security group lacks its rule with this `access` for the packet.
    SecurityRuleGone { access: &'static str },
    /// This security rule decides wrongly.
    SecurityRuleThere(&'a str),
    /// This frontend lacks its rule for the packet's port.
    RuleGone(&'a str),
    /// No frontend has a name that begins so.
    FrontendGone(String),
    /// This pool is empty.
    MembersGone(&'a str),
}

impl State {
    /// Leads `finding` with who brought about its cause and when, if the record shows that.
    pub(super) fn name_the_writer(
        &self,
        finding: &mut Finding,
        failure: &Failure,
        packet: &Packet,
        trace: &Trace,
    ) -> Option<()> {
        let group = (trace.hops.iter()).find(|hop| hop.stage == Stage::SecurityGroup);
        let hop = group.or(trace.broken())?;
        let resource = hop.resource.as_deref();
        let damage = match finding.id.as_str() {
            "security-rule-missing" => Damage::SecurityRuleGone { access: "Allow" },
            "deny-rule-missing" => Damage::SecurityRuleGone { access: "Deny" },
            "security-group-denies" | "security-rule-too-wide" => {
                Damage::SecurityRuleThere(hop.detail.rsplit_once(" by rule ")?.1)
            }
            "no-load-balancing-rule" => Damage::RuleGone(resource?),
            "no-frontend" => Damage::FrontendGone(self.frontend_prefix(packet)?),
            "empty-pool" => Damage::MembersGone(resource?),
            _ => return None,
        };
        // A pool's members are written in their machines, and a lost frontend names no resource.
        let place = (resource.and_then(|id| id.parse::<ArmId>().ok()))
            .filter(|_| !matches!(damage, Damage::MembersGone(_)))
            .map(|id| id.parent().unwrap_or(id));
        let mut writes = self.writes(failure)?;
        writes.retain(|write| {
            let written = write.call.resource();
            (place.as_ref()).is_none_or(|place| written.is_some_and(|id| id.is_within(place)))
        });
        let culprit = writes.iter().rev().find_map(|write| {
            let mut changes = write.call.changes.iter().flatten();
            let deed = |change| self.deed(&damage, &write.call, change, packet.destination);
            Some((write, changes.find_map(deed)?))
        });
        let write = match culprit {
            Some((write, deed)) => {
                write.answer_for(&deed, finding);
                write
            }
            // The activity log tells who wrote, and not what.
            None => {
                let (place, last) = (place?, writes.last()?);
                last.call.changes.is_none().then_some(())?;
                let (name, caller, time) = (place.name(), &last.call.caller, last.clock());
                finding.summary += &format!(". The last write to {name} was {caller}'s, at {time}");
                last
            }
        };
        let evidence = Evidence {
            file: self.calls_name.clone(),
            line: write.number,
            text: line::excerpt(&write.line, &write.call.caller),
        };
        finding.evidence.insert(0, evidence);
        Some(())
    }

    /// The provider names a frontend after its Service's UID.
    fn frontend_prefix(&self, packet: &Packet) -> Option<String> {
        let service = self.kube.of_kind("Service").find(|service| {
            Service::read(service).is_ok_and(|it| it.has_address(packet.destination.ip()))
        })?;
        let uid = service.text("/metadata/uid")?.replace('-', "");
        Some(format!("a{uid}").chars().take(32).collect())
    }

    /// Oldest first. An earlier test may have had the same address, so its writes do not count.
    fn writes(&self, failure: &Failure) -> Option<Vec<Write>> {
        let span = failure.started.parse::<Timestamp>().ok()?..=failure.ended.parse().ok()?;
        let lines = BufReader::new(File::open(&self.calls_path).ok()?).lines();
        let write = |(line, number): (String, u64)| {
            let call: ArmCall = serde_json::from_str(&line).ok()?;
            let took_effect = !call.is_read() && call.error.is_none() && call.status < 400;
            (took_effect && span.contains(&call.time)).then_some(Write { call, number, line })
        };
        let mut writes = Vec::from_iter(lines.map_while(Result::ok).zip(1..).filter_map(write));
        writes.sort_by_key(|write| write.call.time);
        Some(writes)
    }

    /// What `change` did, in words, if it did that `damage`.
    fn deed(
        &self,
        damage: &Damage,
        call: &ArmCall,
        change: &Change,
        destination: SocketAddr,
    ) -> Option<String> {
        let holds = |side: &Option<Value>, text: &str| {
            let side = side.as_ref().map(|value| value.to_string().to_lowercase());
            side.is_some_and(|side| side.contains(&text.to_lowercase()))
        };
        let took_out = |text: &str| holds(&change.before, text) && !holds(&change.after, text);
        let (subject, is_whole) = subject_of(call, change)?;
        let (kind, name) = (subject.kind(), subject.name());
        let removed = (change.before.as_ref()).filter(|_| is_whole && change.after.is_none());
        match (damage, kind.as_str()) {
            (Damage::SecurityRuleGone { access }, "networksecuritygroups/securityrules") => {
                let rule = removed.or_else(|| self.arm.get(&subject))?;
                let address = destination.ip();
                let fits = rule.is("/properties/access", access)
                    && covers_port(rule, destination.port())
                    && took_out(&format!("\"{address}\""));
                fits.then(|| match removed {
                    Some(_) => format!("removed the security rule {name}"),
                    None => format!("took {address} out of the security rule {name}"),
                })
            }
            (Damage::SecurityRuleThere(rule), "networksecuritygroups/securityrules") => {
                let is_new = is_whole && change.before.is_none();
                let verb = if is_new { "added" } else { "changed" };
                (name.eq_ignore_ascii_case(rule))
                    .then(|| format!("{verb} the security rule {name}"))
            }
            (Damage::RuleGone(frontend), "loadbalancers/loadbalancingrules") => {
                let rule = removed?;
                let fits = rule["properties"]["frontendPort"] == destination.port()
                    && rule.is("/properties/frontendIPConfiguration/id", frontend);
                fits.then(|| format!("removed the load-balancing rule {name}"))
            }
            (Damage::FrontendGone(own), "loadbalancers/frontendipconfigurations") => {
                (removed.is_some() && name.starts_with(own))
                    .then(|| format!("removed the frontend {name}"))
            }
            (Damage::FrontendGone(own), "loadbalancers") => (removed.is_some() && took_out(own))
                .then(|| format!("deleted load balancer {name}")),
            (Damage::MembersGone(pool), _) if !kind.starts_with("loadbalancers") => {
                took_out(&format!("{pool}\""))
                    .then(|| format!("took {} out of the pool", call.target()))
            }
            _ => None,
        }
    }
}

/// The resource or its child that `change` is in, and whether it is of the whole of that.
fn subject_of(call: &ArmCall, change: &Change) -> Option<(ArmId, bool)> {
    let resource = call.resource()?;
    let child = || {
        let (collection, rest) = change.path.strip_prefix("properties.")?.split_once('[')?;
        let (name, field) = rest.split_once(']')?;
        let id = format!("{resource}/{collection}/{name}").parse().ok()?;
        Some((id, field.is_empty()))
    };
    child().or(Some((resource.clone(), change.path.is_empty())))
}

fn covers_port(rule: &Value, port: u16) -> bool {
    let listed = rule.items("/properties/destinationPortRanges").iter();
    let mut ranges =
        (listed.filter_map(Value::as_str)).chain(rule.text("/properties/destinationPortRange"));
    ranges.any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let ends = first.parse().ok().zip(last.parse().ok());
        range == "*" || ends.is_some_and(|(first, last)| (first..=last).contains(&port))
    })
}

impl Write {
    fn clock(&self) -> String {
        self.call.time.strftime("%H:%M:%S UTC").to_string()
    }

    fn answer_for(&self, deed: &str, finding: &mut Finding) {
        const FOREIGN: &str = "That writer must keep what the provider has put into the resource. Changing an annotation of the Service makes the provider write it again.";
        let (who, blame, next_step) = match self.call.caller.as_str() {
            KUBETRIAL => (
                "kubetrial's own step",
                Blame::Config,
                "The spec made that write itself. The provider repairs such a change only when it next syncs the Service, so add a resync after it.",
            ),
            PROVIDER => (
                "The cloud provider",
                Blame::CloudProvider,
                "Read the provider's log at that time to see which Service it was syncing, and report that with the write.",
            ),
            "capz" => ("CAPZ", Blame::Capz, FOREIGN),
            other => (other, Blame::Config, FOREIGN),
        };
        finding.summary = format!("{who} {deed} at {}. {}", self.clock(), finding.summary);
        // The provider denies what a Service asks it to deny.
        if finding.id != "security-group-denies" || blame != Blame::CloudProvider {
            (finding.blame, finding.next_step) = (blame, next_step.to_owned());
        }
    }
}
