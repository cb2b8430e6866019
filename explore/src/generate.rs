//! Makes up sequences of steps. It proposes at random, and the [`World`] refuses what makes no sense.

use kubetrial_model::{Family, Os};
use serde_json::{Value, json};

use super::dice::Dice;
use super::mischief::{self, FAULT, REFUSED};
use super::world::{
    ALLOWED_RANGES, DENY_ALL, DNS_LABEL, HA_PORTS, NO_FLOATING_IP, NO_TCP_RESET, Node, PIP_NAME,
    PIP_TAGS, PRIVATE_LINK, PROBE_PATH, PROBE_PROTOCOL, Shape, World,
};
use kubetrial_harness::Port::{Tcp, Udp};
use kubetrial_scenario::format::{
    NewResource, NodeChange, OnOs, Scale, Scaler, ServiceOptions, Step,
};
use kubetrial_scenario::play::EXCLUDE_LABEL;
use kubetrial_scenario::provider::ProviderAction;
use kubetrial_scenario::scalars::PortNumber;

const SERVICES: [&str; 3] = ["svc1", "svc2", "svc3"];
const ADDRESSES: [&str; 2] = ["ip1", "ip2"];
const RULE: &str = "rule1";
const NODE: &str = "node1";
const WINDOWS_BACKEND: &str = "windows1";

/// Each with the values that it may take. `{}` is the Service's name.
const ANNOTATIONS: [(&str, &[&str]); 13] = [
    (
        ALLOWED_RANGES,
        &["203.0.113.0/24, 192.0.2.0/28", "0.0.0.0/0"],
    ),
    (DENY_ALL, &["true"]),
    (PIP_TAGS, &["stage=a", "stage=b,owner=c"]),
    (PRIVATE_LINK, &["true"]),
    (NO_TCP_RESET, &["true"]),
    (PROBE_PROTOCOL, &["Tcp", "Http"]),
    (PROBE_PATH, &["/healthz", "/hostname"]),
    ("azure-load-balancer-health-probe-interval", &["7", "10"]),
    ("azure-load-balancer-tcp-idle-timeout", &["5", "30"]),
    ("azure-shared-securityrule", &["true"]),
    (NO_FLOATING_IP, &["true"]),
    (HA_PORTS, &["true"]),
    (DNS_LABEL, &["${namespace}-{}-a", "${namespace}-{}-b"]),
];

const PORTS: [&[kubetrial_harness::Port]; 6] = [
    &[Tcp(80)],
    &[Tcp(443)],
    &[Tcp(80), Tcp(443)],
    &[Tcp(8080), Tcp(8443)],
    &[Udp(5353)],
    &[Tcp(5353), Udp(5353)],
];

/// How many options [`Generator::vary`] knows: five fields, then the annotations.
const OPTIONS: usize = 5 + ANNOTATIONS.len();

struct Generator<'a> {
    dice: Dice,
    world: World<'a>,
    steps: Vec<Step>,
}

/// Sequence number `index` of `seed`. Its last steps take back what it did, but for a deleted Node,
/// so that sequences can be joined into one.
pub(super) fn sequence(shape: &Shape, seed: u64, index: u64) -> Vec<Step> {
    let mut generator = Generator {
        dice: Dice::new(seed, index),
        world: World::new(shape),
        steps: Vec::new(),
    };
    let length = 4 + generator.dice.below(5);
    if generator.dice.one_in(3) {
        mischief::settings(&mut generator.dice).map(|step| generator.offer(step));
    }
    generator.create_service();
    for _ in 0..200 {
        if generator.steps.len() < length {
            generator.propose();
        }
    }
    generator.wind_up();
    generator.steps
}

impl Generator<'_> {
    fn offer(&mut self, step: Step) -> bool {
        self.world
            .take(&step)
            .then(|| self.steps.push(step))
            .is_some()
    }

    /// Steps with machines take many times as long as the others, so they come less often.
    fn propose(&mut self) {
        let service = self.dice.pick(self.world.services.keys().cloned());
        match (self.dice.below(37), service) {
            (32, _) => drop(self.offer(Step::Provider(ProviderAction::Restart))),
            (33..35, _) => {
                let fault = mischief::fault(&mut self.dice);
                self.offer(fault);
            }
            (35, Some(name)) => {
                mischief::type_change(&mut self.dice, name).map(|step| self.offer(step));
            }
            (35.., _) => {
                mischief::refused_service(&mut self.dice).map(|step| self.offer(step));
            }
            (0..8, _) | (8..24, None) => self.create_service(),
            (8..18, Some(name)) => self.change_service(name),
            (18..22, Some(name)) => drop(self.offer(Step::DeleteService(name))),
            (22..24, Some(name)) => drop(self.offer(Step::Resync(name))),
            (24..26, _) => drop(self.offer(security_rule())),
            (26..28, _) => {
                let name = self.dice.pick(self.world.resources.keys());
                name.map(|name| delete_resource(name))
                    .map(|step| self.offer(step));
            }
            (28..30, _) => {
                let (to, by, via) = match self.dice.below(4) {
                    0 => (Some(0), None, None),
                    1 => (None, Some(-1), None),
                    2 => (None, Some(1), None),
                    _ => (None, Some(1), Some(Scaler::Autoscaler)),
                };
                self.offer(Step::Scale(Scale {
                    to,
                    by,
                    via,
                    ..Scale::default()
                }));
            }
            _ => {
                self.offer(Step::PickNode(OnOs {
                    name: NODE.into(),
                    os: None,
                }));
                let step = if self.dice.one_in(4) {
                    Step::DeleteNode(NODE.into())
                } else {
                    exclusion(self.world.node != Node::Excluded)
                };
                self.offer(step);
            }
        }
    }

    fn create_service(&mut self) {
        let Some(name) = SERVICES
            .into_iter()
            .find(|name| !self.world.services.contains_key(*name))
        else {
            return;
        };
        let mut service = ServiceOptions {
            name: name.into(),
            ..ServiceOptions::default()
        };
        if self.world.shape.topology.families.len() > 1 {
            let families = self
                .dice
                .pick([
                    None,
                    Some(vec![Family::V6]),
                    Some(vec![Family::V4, Family::V6]),
                ])
                .flatten();
            self.try_change(&mut service, |change| change.families = families);
        }
        let shape = self.world.shape;
        if shape.has_workers(Os::Windows) && shape.has_workers(Os::Linux) && self.dice.one_in(4) {
            self.offer(Step::CreateBackend(OnOs {
                name: WINDOWS_BACKEND.into(),
                os: Some(Os::Windows),
            }));
            self.try_change(&mut service, |change| {
                change.backend = Some(WINDOWS_BACKEND.into())
            });
        }
        for option in 0..OPTIONS {
            if self.dice.one_in(3) {
                let change = self.vary(&service, option);
                self.try_change(&mut service, |slot| *slot = change);
            }
        }
        self.offer(Step::CreateService(service));
    }

    fn change_service(&mut self, name: String) {
        if let Some(service) = self.world.services.get(&name).cloned() {
            // Half of all changes go to the options that move a Service's frontend or rules.
            let among = if self.dice.one_in(2) { 5 } else { OPTIONS };
            let option = self.dice.below(among);
            let change = self.vary(&service, option);
            self.offer(Step::ChangeService(change));
        }
    }

    fn try_change(&self, service: &mut ServiceOptions, fill: impl FnOnce(&mut ServiceOptions)) {
        let (mut change, mut changed) = (
            ServiceOptions {
                name: service.name.clone(),
                ..ServiceOptions::default()
            },
            service.clone(),
        );
        fill(&mut change);
        changed.update(&change);
        if self.world.permits(&changed) {
            *service = changed;
        }
    }

    /// A change that sets one option of `service`, or takes it back.
    fn vary(&mut self, service: &ServiceOptions, option: usize) -> ServiceOptions {
        let mut change = ServiceOptions {
            name: service.name.clone(),
            ..ServiceOptions::default()
        };
        match option {
            0 => change.internal = Some(service.internal != Some(true)),
            1 => {
                change.ports = self
                    .dice
                    .pick(PORTS)
                    .map(|ports| ports.iter().copied().map(PortNumber).collect())
            }
            2 => change.local = Some(service.local != Some(true)),
            3 if service.address.is_some() => change.address = Some(String::new()),
            3 if service.annotations.contains_key(PIP_NAME) => {
                change.annotations = [(PIP_NAME.into(), None)].into()
            }
            3 if service.internal != Some(true)
                && service
                    .families
                    .as_ref()
                    .is_none_or(|families| families.len() == 1) =>
            {
                let name = self.dice.pick(ADDRESSES).unwrap_or_default();
                let family = service.families.iter().flatten().next().copied();
                self.offer(public_ip(
                    name,
                    family.unwrap_or(self.world.shape.plain_family()),
                ));
                if self.dice.one_in(3) {
                    change.annotations =
                        [(PIP_NAME.into(), Some(format!("${{resource.{name}.name}}")))].into();
                } else {
                    change.address = Some(format!("${{resource.{name}.address}}"));
                }
            }
            4 if service.source_ranges.is_some() => change.source_ranges = Some(Vec::new()),
            4 => {
                change.source_ranges = self
                    .dice
                    .pick([vec!["203.0.113.248/29"], vec!["192.0.2.0/28", "10.0.0.0/8"]])
                    .map(|ranges| ranges.into_iter().map(Into::into).collect())
            }
            _ => {
                if let Some((name, values)) = option
                    .checked_sub(5)
                    .and_then(|index| ANNOTATIONS.get(index))
                {
                    let value = self
                        .dice
                        .pick(*values)
                        .map(|value| value.replace("{}", &service.name));
                    let is_set = service.annotations.get(*name) == Some(&value);
                    change.annotations = [((*name).to_owned(), value.filter(|_| !is_set))].into();
                }
            }
        }
        change
    }

    fn wind_up(&mut self) {
        self.offer(Step::DeleteService(REFUSED.into()));
        while let Some(name) = self.dice.pick(self.world.services.keys().cloned()) {
            self.offer(Step::DeleteService(name));
        }
        self.offer(Step::LiftFault(FAULT.into()));
        for name in self.world.resources.clone().keys() {
            self.offer(delete_resource(name));
        }
        self.offer(exclusion(false));
        self.offer(Step::Scale(Scale {
            to: Some(self.world.shape.replicas()),
            ..Scale::default()
        }));
    }
}

fn exclusion(excluded: bool) -> Step {
    let labels = [(
        EXCLUDE_LABEL.to_owned(),
        excluded.then(|| "true".to_owned()),
    )]
    .into();
    Step::ChangeNode(NodeChange {
        name: NODE.into(),
        labels,
        ..NodeChange::default()
    })
}

fn public_ip(name: &str, family: Family) -> Step {
    let properties =
        json!({"publicIPAllocationMethod": "Static", "publicIPAddressVersion": family});
    create_resource(
        name,
        format!("Microsoft.Network/publicIPAddresses/${{namespace}}-{name}"),
        json!({"sku": {"name": "Standard"}, "properties": properties}),
    )
}

/// Somebody else's rule in the group that the provider writes.
fn security_rule() -> Step {
    let properties = json!({
        "priority": 3987, "direction": "Inbound", "access": "Allow", "protocol": "Tcp", "sourcePortRange": "*",
        "sourceAddressPrefix": "192.0.2.0/24", "destinationAddressPrefix": "*", "destinationPortRange": "9987",
    });
    create_resource(
        RULE,
        "${cluster.security-group}/securityRules/${namespace}".into(),
        json!({"properties": properties}),
    )
}

fn create_resource(name: &str, id: String, body: Value) -> Step {
    Step::CreateResource(NewResource {
        name: Some(name.into()),
        id,
        body: body.as_object().cloned().unwrap_or_default(),
    })
}

fn delete_resource(name: &str) -> Step {
    Step::DeleteResource(format!("${{resource.{name}.id}}"))
}
