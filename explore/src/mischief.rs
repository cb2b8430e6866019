//! The steps that act on the provider itself, and the Services that get no load balancer.

use std::time::Duration;

use kubetrial_scenario::format::{ServiceOptions, Step, TypeChange};
use kubetrial_scenario::provider::{Effect, Fault, Method};
use kubetrial_scenario::scalars::Period;
use serde_json::{Value, json};

use super::dice::Dice;

pub(super) const FAULT: &str = "fault1";
pub(super) const REFUSED: &str = "bad1";

pub(super) fn settings(dice: &mut Dice) -> Option<Step> {
    let by_address = "loadBalancerBackendPoolConfigurationType";
    let settings = dice.pick([
        json!({by_address: "nodeIP"}),
        json!({"clusterServiceLoadBalancerHealthProbeMode": "shared"}),
        json!({"tags": "team=a"}),
        // With one entry every Node has a place, and Local Services still get pools of their own.
        json!({
            by_address: "nodeIP",
            "loadBalancerBackendPoolUpdateIntervalInSeconds": 1,
            "multipleStandardLoadBalancerConfigurations": [{"name": "${cluster.name}", "primaryVMSet": "none"}],
        }),
    ])?;
    Some(Step::ConfigureProvider(settings.as_object()?.clone()))
}

/// A fault for one of the provider's next writes.
pub(super) fn fault(dice: &mut Dice) -> Step {
    let is_delay = dice.one_in(4);
    Step::InjectFault(Fault {
        name: FAULT.into(),
        method: Method::Write,
        resource: "*".into(),
        effect: if is_delay {
            Effect::Delay
        } else {
            Effect::Refuse
        },
        after: Some(dice.below(4) as u32),
        by: is_delay.then_some(Period(Duration::from_secs(1))),
        every_time: None,
        status: None,
        code: None,
    })
}

pub(super) fn refused_service(dice: &mut Dice) -> Option<Step> {
    let (name, value) = dice.pick([
        ("azure-load-balancer-tcp-idle-timeout", "3"),
        ("azure-load-balancer-ipv4", "198.51.100.77"),
    ])?;
    Some(Step::CreateService(ServiceOptions {
        name: REFUSED.into(),
        annotations: [(name.to_owned(), Some(value.to_owned()))].into(),
        refused: Some(true),
        ..ServiceOptions::default()
    }))
}

pub(super) fn type_change(dice: &mut Dice, name: String) -> Option<Step> {
    let mut spec = dice.pick([
        json!({"type": "ClusterIP"}),
        json!({"type": "ExternalName", "externalName": "example.invalid"}),
    ])?;
    // Only a LoadBalancer may have them.
    spec["loadBalancerSourceRanges"] = Value::Null;
    let spec = spec.as_object()?.clone();
    Some(Step::ChangeType(TypeChange { name, spec }))
}
