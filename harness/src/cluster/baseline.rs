//! What in ARM belongs to CAPZ or to the user, and must stay as it is while Services come and go.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kubetrial_model::json::JsonExt;
use kubetrial_model::{ArmId, ArmState};
use regex::Regex;
use serde_json::Value;

const KINDS: [&str; 5] = [
    "loadBalancers",
    "publicIPAddresses",
    "networkSecurityGroups",
    "virtualNetworks",
    "virtualMachineScaleSets",
];

/// Backend pools are not here: they and their members are shared with the provider.
const CHILDREN: [&str; 7] = [
    "frontendIPConfigurations",
    "loadBalancingRules",
    "probes",
    "outboundRules",
    "inboundNatRules",
    "securityRules",
    "subnets",
];

/// The properties that say what a resource does. Etags and back-references change with every neighbour.
const PROPERTIES: &[&str] = &[
    "ipAddress",
    "privateIPAddress",
    "publicIPAddress/id",
    "dnsSettings/domainNameLabel",
    "protocol",
    "frontendPort",
    "backendPort",
    "port",
    "requestPath",
    "backendAddressPool/id",
    "frontendIPConfiguration/id",
    "probe/id",
    "priority",
    "access",
    "direction",
    "sourceAddressPrefix",
    "destinationAddressPrefix",
    "destinationPortRange",
    "addressPrefix",
    "networkSecurityGroup/id",
    "routeTable/id",
    "natGateway/id",
];

/// CAPZ renews this tag of a scale set whenever it scales it out with a fresh join token.
const CUSTOM_DATA_HASH: &str = "capz-custom-data-hash";

/// How the provider names what it makes for Services.
static PROVIDER_MADE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("a[0-9a-f]{31}|^k8s-azure-lb_|^shared-|^cluster-service-shared")
        .expect("the pattern is a constant")
});

/// Resources, each with the values that must not change.
#[derive(Clone, Default)]
pub struct Baseline {
    guarded: BTreeMap<ArmId, BTreeMap<String, String>>,
    /// What CAPZ makes for a single VM and deletes with it, each with that VM.
    parts_of_vms: BTreeMap<ArmId, ArmId>,
}

impl Baseline {
    /// All that is there, less what the provider made for Services that the cluster already has.
    pub fn of(arm: &ArmState) -> Self {
        let mut baseline = Self::default();
        for resource in KINDS.iter().flat_map(|kind| arm.of_kind(kind)) {
            let frontends = resource.items("/properties/frontendIPConfigurations");
            if frontends.is_empty()
                || !frontends
                    .iter()
                    .all(|frontend| PROVIDER_MADE.is_match(frontend.name()))
            {
                baseline.learn(resource);
            }
        }
        for vm in arm.of_kind("virtualMachines") {
            let parts = baseline
                .guarded
                .keys()
                .filter(|id| is_part_of(id, vm.name()));
            let pairs = parts.filter_map(|id| Some((id.clone(), vm.arm_id("/id")?)));
            baseline.parts_of_vms.extend(pairs);
        }
        baseline
    }

    /// Takes `resource` and its children as they are now.
    pub fn learn(&mut self, resource: &Value) {
        let children = CHILDREN
            .iter()
            .flat_map(|child| resource.items(&format!("/properties/{child}")));
        for item in children
            .chain([resource])
            .filter(|item| !PROVIDER_MADE.is_match(item.name()))
        {
            self.guarded
                .extend(item.arm_id("/id").map(|id| (id, values_of(item))));
        }
    }

    /// Takes `id` and its children as `now` has them. True if that alters anything that was guarded.
    pub fn accept(&mut self, id: &ArmId, now: &ArmState) -> bool {
        let mut altered = false;
        self.guarded.retain(|known, values| {
            if !known.is_within(id) {
                return true;
            }
            let current = now.get(known).map(values_of);
            altered |= current.as_ref() != Some(values);
            current.map(|current| *values = current).is_some()
        });
        altered
    }

    pub fn holds(&self, id: &ArmId) -> bool {
        self.guarded.contains_key(id)
    }

    /// What is no longer as it was, in words.
    pub fn changes(&self, arm: &ArmState) -> Vec<String> {
        let mut changes = Vec::new();
        for (id, before) in &self.guarded {
            if self
                .parts_of_vms
                .get(id)
                .is_some_and(|vm| arm.get(vm).is_none())
            {
                continue;
            }
            let Some(now) = arm.get(id).map(values_of) else {
                let what = if id.kind() == "publicipaddresses" {
                    "the public IP "
                } else {
                    ""
                };
                changes.push(format!("{what}{} was deleted", id.short()));
                continue;
            };
            for (name, value) in before
                .iter()
                .filter(|(name, value)| now.get(*name) != Some(value))
            {
                changes.push(format!(
                    "{name} of {} went from {value} to {}",
                    id.short(),
                    now.get(name).map_or("nothing", String::as_str)
                ));
            }
        }
        changes
    }
}

/// A control-plane machine's rule for SSH, or the address of a machine that asks for one.
fn is_part_of(id: &ArmId, vm: &str) -> bool {
    match id.kind().as_str() {
        "loadbalancers/inboundnatrules" => id.name().eq_ignore_ascii_case(vm),
        "publicipaddresses" => id.name().eq_ignore_ascii_case(&format!("pip-{vm}")),
        _ => false,
    }
}

fn values_of(resource: &Value) -> BTreeMap<String, String> {
    let properties = PROPERTIES.iter().filter_map(|name| {
        let value = name
            .split('/')
            .try_fold(resource.get("properties")?, |value, field| value.get(field))?;
        Some(((*name).to_owned(), value))
    });
    let tags = resource
        .get("tags")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter(|(name, _)| !name.eq_ignore_ascii_case(CUSTOM_DATA_HASH))
        .map(|(name, value)| (format!("tag {}", name.to_lowercase()), value));
    properties
        .chain(tags)
        .map(|(name, value)| (name, value.to_string().to_lowercase()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn group(etag: &str, rules: &[(&str, &str)]) -> ArmState {
        let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/networkSecurityGroups/nsg";
        let rule = |(name, access): &(&str, &str)| json!({"id": format!("{id}/securityRules/{name}"), "name": name, "etag": etag, "properties": {"access": access}});
        ArmState::new(vec![
            json!({"id": id, "name": "nsg", "etag": etag, "properties": {"securityRules": rules.iter().map(rule).collect::<Vec<_>>()}}),
        ])
    }

    fn resource(provider: &str, path: &str, mut fields: Value) -> Value {
        fields["id"] =
            format!("/subscriptions/s/resourceGroups/g/providers/Microsoft.{provider}/{path}")
                .into();
        fields["name"] = path.rsplit('/').next().into();
        fields
    }

    #[test]
    fn capz_may_renew_the_hash_of_a_scale_set_but_nobody_its_other_tags() {
        let state = |hash: &str, role: &str| {
            let tags = json!({"tags": {"capz-custom-data-hash": hash, "role": role}});
            ArmState::new(vec![resource(
                "Compute",
                "virtualMachineScaleSets/mp",
                tags,
            )])
        };
        let baseline = Baseline::of(&state("1", "node"));
        assert_eq!(baseline.changes(&state("2", "node")), [""; 0]);
        assert_eq!(baseline.changes(&state("2", "other")).len(), 1);
    }

    #[test]
    fn the_parts_of_a_vm_may_go_only_with_it() {
        let vm = resource("Compute", "virtualMachines/cp-a", json!({}));
        let balancer = |rules: &[Value]| {
            resource(
                "Network",
                "loadBalancers/lb",
                json!({"properties": {"inboundNatRules": rules}}),
            )
        };
        let baseline = Baseline::of(&ArmState::new(vec![
            vm.clone(),
            balancer(&[resource(
                "Network",
                "loadBalancers/lb/inboundNatRules/cp-a",
                json!({}),
            )]),
            resource("Network", "publicIPAddresses/pip-cp-a", json!({})),
        ]));
        assert_eq!(
            baseline.changes(&ArmState::new(vec![balancer(&[])])),
            [""; 0]
        );
        assert_eq!(
            baseline
                .changes(&ArmState::new(vec![balancer(&[]), vm]))
                .len(),
            2
        );
    }

    #[test]
    fn only_changes_to_what_was_foreign_count() {
        let baseline = Baseline::of(&group(
            "1",
            &[("ssh", "Allow"), ("k8s-azure-lb_allow_IPv4_x", "Allow")],
        ));
        assert_eq!(
            baseline.changes(&group("2", &[("SSH", "allow"), ("new", "Deny")])),
            [""; 0]
        );
        assert_eq!(
            baseline.changes(&group("2", &[])),
            ["networkSecurityGroups/nsg/securityRules/ssh was deleted"]
        );
        assert!(
            baseline.changes(&group("2", &[("ssh", "Deny")]))[0]
                .ends_with(r#"went from "allow" to "deny""#)
        );
    }
}
