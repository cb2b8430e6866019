//! Version 1 of the format. The comments here are the descriptions in its JSON Schema.

use std::collections::BTreeMap;

use kubetrial_model::{Family, Os};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::provider::{Fault, ProviderAction, ProviderNeeds};
use super::scalars::{self, Period, PortNumber, Reach, SpecName};
use kubetrial_harness::need::NeedName;
use kubetrial_harness::settings::config_file::FormatVersion;

/// A spec for `kubetrial run --spec`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "kubetrial spec")]
pub(super) struct File {
    /// The version of this format.
    #[serde(rename = "version")]
    #[schemars(with = "u32", extend("const" = 1))]
    pub _version: FormatVersion,
    /// `<group>::<spec>`, or a bare name, whose group is `yaml`.
    pub name: SpecName,
    /// What it needs of a cluster, beyond what its steps imply.
    #[serde(default)]
    pub needs: Vec<NeedName>,
    /// Which release and settings of the provider it needs.
    #[schemars(with = "Option<ProviderNeeds>")]
    pub provider: Option<Spanned<ProviderNeeds>>,
    /// After each step, expect every Service to be wired and reachable, and ARM to be in order.
    #[serde(default, deserialize_with = "scalars::switch")]
    pub check_each_step: bool,
    /// What it does, in order.
    #[schemars(with = "Vec<Step>", length(min = 1))]
    pub steps: Vec<Spanned<Step>>,
}

/// One action or expectation.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Start a pod that answers HTTP and UDP. A Service that names no backend gets one anyway.
    CreateBackend(OnOs),
    /// Create a LoadBalancer Service, and wait until ARM matches it.
    CreateService(ServiceOptions),
    /// Change the options that are given, and wait until ARM matches the Service.
    ChangeService(ServiceOptions),
    /// Make the provider go over a Service again.
    Resync(String),
    /// Delete a Service, and expect ARM to hold nothing of it.
    DeleteService(String),
    /// Make a Service no LoadBalancer, expect ARM to hold nothing of it, and delete it.
    ChangeType(TypeChange),
    /// Create a Kubernetes object from its manifest, in the spec's namespace.
    CreateObject(Map<String, Value>),
    /// Patch a Kubernetes object.
    ChangeObject(ObjectChange),
    /// Delete a Kubernetes object.
    DeleteObject(ObjectName),
    /// Choose a Ready worker, if possible one without the spec's pods, and give it a name.
    PickNode(OnOs),
    /// Label or patch a Node that was picked.
    ChangeNode(NodeChange),
    /// Delete a Node that was picked. Its machine stays.
    DeleteNode(String),
    /// Scale a pool of workers.
    Scale(Scale),
    /// Create a resource in ARM, as a user would.
    CreateResource(NewResource),
    /// Read a resource from ARM, change it, and write it back.
    ChangeResource(ResourceChange),
    /// Delete the resource with this id.
    DeleteResource(String),
    /// Restart the provider with these settings laid over its `azure.json`. `null` removes one.
    ConfigureProvider(Map<String, Value>),
    /// Do something to the provider.
    Provider(ProviderAction),
    /// Make a call of the provider's to ARM go wrong.
    InjectFault(Fault),
    /// Wait until a call has met the fault of this name.
    AwaitFault(String),
    /// End the fault of this name. A call that hangs goes on.
    LiftFault(String),
    /// Let time pass.
    Pause(Period),
    /// Expect a Service to have its addresses, and ARM to match it.
    ExpectWired(String),
    /// Expect a Service's backend pools to hold exactly the Nodes that belong there.
    ExpectPoolsMatch(String),
    /// Expect a Service's backend to answer on each address and port.
    ExpectReachable(Reach),
    /// Expect requests to a Service to fail.
    ExpectUnreachable(Reach),
    /// Expect a state of Kubernetes.
    ExpectObject(ObjectState),
    /// Expect a state of ARM.
    ExpectResource(ResourceState),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnOs {
    /// What later steps call it.
    pub name: String,
    /// The node's operating system. By default Linux, unless all workers run Windows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalars::os")]
    pub os: Option<Os>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServiceOptions {
    /// The Service's name.
    pub name: String,
    /// A backend that an earlier step created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// Whether it is on an internal load balancer. By default it is public.
    #[serde(default, deserialize_with = "scalars::switch")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internal: Option<bool>,
    /// Its IP families, the primary one first. By default IPv4, unless the cluster has only IPv6.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalars::families")]
    pub families: Option<Vec<Family>>,
    /// Its ports. By default 80.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<Vec<PortNumber>>,
    /// Whether its `externalTrafficPolicy` is `Local`.
    #[serde(default, deserialize_with = "scalars::switch")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<bool>,
    /// Its `loadBalancerIP`. An empty string removes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Its `loadBalancerSourceRanges`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_ranges: Option<Vec<String>>,
    /// A name without a `/` gets `service.beta.kubernetes.io/` in front. `null` removes one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "scalars::texts")]
    pub annotations: BTreeMap<String, Option<String>>,
    /// Its labels. `null` removes one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "scalars::texts")]
    pub labels: BTreeMap<String, Option<String>>,
    /// Any other fields of its `spec`, as a JSON merge patch.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub spec: Map<String, Value>,
    /// With `false` the step does not wait; `expect-wired` does that later.
    #[serde(default, deserialize_with = "scalars::switch")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,
    /// With `true` the step expects the provider to refuse the Service with a Warning event.
    #[serde(default, deserialize_with = "scalars::switch")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TypeChange {
    /// The Service's name.
    pub name: String,
    /// A JSON merge patch of its `spec`, with the new `type`.
    pub spec: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectName {
    #[serde(default = "core_api")]
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectChange {
    #[serde(default = "core_api")]
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// A JSON merge patch.
    pub patch: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectState {
    #[serde(default = "core_api")]
    pub api_version: String,
    pub kind: String,
    /// Without a name, any object of the kind will do.
    pub name: Option<String>,
    /// Fields that it must have. A list must hold a match for each item, and `null` means unset.
    #[serde(default, rename = "match")]
    pub pattern: Map<String, Value>,
    /// Expect that there is no such object.
    #[serde(default, deserialize_with = "scalars::switch")]
    pub absent: bool,
    /// Expect it from now on for this long, instead of eventually.
    pub throughout: Option<Period>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeChange {
    /// The name that `pick-node` gave it.
    pub name: String,
    /// Labels to set. `null` removes one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "scalars::texts")]
    pub labels: BTreeMap<String, Option<String>>,
    /// A JSON merge patch.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub patch: Map<String, Value>,
}

/// It takes the first pool that fits, of those that had workers when the spec began.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// The pool's operating system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "scalars::os")]
    pub os: Option<Os>,
    /// What the pool is made of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Machines>,
    /// The new number of machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<u32>,
    /// How many machines to add, or below zero to remove.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<i32>,
    /// Who scales it. By default Cluster API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Scaler>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Machines {
    ScaleSet,
    StandaloneVms,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scaler {
    /// Set the replicas in the management cluster, and wait for the Nodes.
    ClusterApi,
    /// Set the scale set's capacity in ARM, and do not wait.
    Autoscaler,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewResource {
    /// What placeholders call it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A whole id, or one in the cluster's group: `Microsoft.Network/publicIPAddresses/mine`.
    pub id: String,
    /// What to PUT. The location is the cluster's by default.
    pub body: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceChange {
    /// A whole id, or one in the cluster's group.
    pub id: String,
    /// A JSON merge patch.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub patch: Map<String, Value>,
    /// Changes to lists inside it, such as its security rules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<ChildChange>,
}

/// Exactly one of `add`, `patch` and `remove`. The last two must find a child.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChildChange {
    /// The list's path below `properties`, with `/` between its parts: `securityRules`.
    #[serde(rename = "in")]
    pub list: String,
    /// Only the children with these fields.
    #[serde(default, rename = "match")]
    pub pattern: Map<String, Value>,
    /// Only the children that have this value somewhere, such as an address.
    pub mentioning: Option<String>,
    /// A child to append.
    pub add: Option<Value>,
    /// A JSON merge patch for each.
    pub patch: Option<Map<String, Value>>,
    /// Remove them.
    #[serde(default, deserialize_with = "scalars::switch")]
    pub remove: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceState {
    /// A whole id, or one in the cluster's group. With `*` as its last part, any resource of the type will do.
    pub id: String,
    /// Fields that it must have, in any case. A list must hold a match for each item, and `null` means unset.
    #[serde(default, rename = "match")]
    pub pattern: Map<String, Value>,
    /// Expect that there is no such resource.
    #[serde(default, deserialize_with = "scalars::switch")]
    pub absent: bool,
    /// Expect it from now on for this long, instead of eventually.
    pub throughout: Option<Period>,
}

fn core_api() -> String {
    "v1".into()
}

impl ServiceOptions {
    /// Takes over the options that `change` gives.
    pub fn update(&mut self, change: &Self) {
        let (old, new) = (std::mem::take(self), change.clone());
        let mut spec = Value::Object(old.spec);
        json_patch::merge(&mut spec, &Value::Object(new.spec));
        let mut annotations = old.annotations;
        annotations.extend(new.annotations.into_iter().map(|(name, value)| {
            let short = name.strip_prefix("service.beta.kubernetes.io/");
            (short.unwrap_or(&name).to_owned(), value)
        }));
        annotations.retain(|_, value| value.is_some());
        let mut labels = old.labels;
        labels.extend(new.labels);
        labels.retain(|_, value| value.is_some());
        *self = Self {
            name: new.name,
            backend: new.backend.or(old.backend),
            internal: new.internal.or(old.internal),
            families: new.families.or(old.families),
            ports: new.ports.or(old.ports),
            local: new.local.or(old.local),
            address: new.address.or(old.address).filter(|text| !text.is_empty()),
            source_ranges: new
                .source_ranges
                .or(old.source_ranges)
                .filter(|ranges| !ranges.is_empty()),
            annotations,
            spec: spec.as_object().cloned().unwrap_or_default(),
            labels,
            wait: new.wait,
            refused: new.refused,
        };
    }
}
