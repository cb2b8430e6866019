//! The provider's settings, `azure.json`, as far as they change what the checks must expect.

mod keys;
mod selector;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use self::selector::Selector;
use crate::path::PROXY_HEALTH_PORTS;
use crate::view::words;
use crate::yaml;

/// Settings as they are written.
pub type Written = Map<String, Value>;

const BALANCERS: &str = "multipleStandardLoadBalancerConfigurations";
const POOL_TYPE: &str = "loadBalancerBackendPoolConfigurationType";
const PROBE_MODE: &str = "clusterServiceLoadBalancerHealthProbeMode";
const PROBE_PORT: &str = "clusterServiceSharedLoadBalancerHealthProbePort";

/// What the checks know of the provider's settings. The default is that they could not be seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProviderConfig {
    pub(crate) is_known: bool,
    /// The probe that all Services with the policy Cluster have, if they share one.
    pub(crate) shared_probe: Option<SharedProbe>,
    /// Empty unless there are several Standard load balancers.
    pub(crate) balancers: Vec<Balancer>,
    /// The tags that the provider puts on what it writes, with their names in lower case.
    pub(crate) tags: Vec<(String, String)>,
    /// Unless this is empty, the provider removes the tags whose names begin with none of these.
    system_tags: Vec<String>,
    /// Whether pools list Nodes by address. `None` where that is not known.
    pub(crate) pools_by_address: Option<bool>,
    /// Where the load balancers are, if not in the cluster's group.
    pub(crate) balancer_group: Option<String>,
    /// Where private link services are, if not in the cluster's group.
    link_group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedProbe {
    pub port: u16,
    pub path: String,
}

/// A public load balancer, and its twin `<name>-internal`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Balancer {
    pub name: String,
    /// The scale set whose Nodes always join it.
    pub primary_vm_set: Option<String>,
    pub services: Option<Selector>,
    pub nodes: Option<Selector>,
}

/// A setting under which the checks could give a wrong verdict.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the checks cannot judge Services under the provider setting {key}: {reason}")]
pub struct BeyondTheChecks {
    key: String,
    reason: String,
}

/// A key that no provider release is known to have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the provider has no setting `{key}`{} If your build has it, name it in KUBETRIAL_ACCEPTED_SETTINGS", nearest.map(|key| format!("; did you mean `{key}`?")).unwrap_or(".".into()))]
pub struct UnknownKey {
    /// As it was written.
    pub key: String,
    nearest: Option<&'static str>,
}

words!(Sku { Standard = "standard" });
words!(PoolType { Nics = "nodeIPConfiguration", Addresses = "nodeIP" });
words!(ProbeMode { NodePort = "servicenodeport", Shared = "shared" });

impl ProviderConfig {
    /// Reads all of the provider's settings. Those that are `accepted` count as harmless.
    pub fn read(written: &Written, accepted: &[String]) -> Result<Self, BeyondTheChecks> {
        let mut set = written.clone();
        set.retain(|key, value| !is_unset(value) && !is_accepted(key, accepted));
        let mut unread = set.keys();
        if let Some(key) = unread.find(|key| !keys::is_among(key, &[keys::NEUTRAL, keys::READ])) {
            return Err(beyond(
                key,
                match keys::is_among(key, &[keys::BEYOND_THE_CHECKS]) {
                    true => "they do not model what it changes",
                    false => "they do not know it",
                },
            ));
        }
        field::<Sku>(&set, "loadBalancerSku")?;
        Ok(Self {
            is_known: true,
            shared_probe: shared_probe(&set)?,
            balancers: balancers(&set)?,
            tags: tags(&set)?,
            system_tags: (field::<String>(&set, "systemTags")?.iter())
                .flat_map(|list| list.split(','))
                .map(|name| name.trim().to_lowercase())
                .collect(),
            pools_by_address: Some(field(&set, POOL_TYPE)? == Some(PoolType::Addresses)),
            balancer_group: field(&set, "loadBalancerResourceGroup")?,
            link_group: field(&set, "privateLinkServiceResourceGroup")?,
        })
    }

    /// Whether the settings were seen. If not, the checks expect the provider's defaults.
    pub fn is_known(&self) -> bool {
        self.is_known
    }

    /// Whether a Service with the policy Local has a pool of the Nodes that its endpoints are on.
    pub fn has_pools_of_services(&self) -> bool {
        !self.balancers.is_empty()
    }

    /// The resource groups besides the cluster's in which the provider makes things.
    pub fn other_groups(&self) -> impl Iterator<Item = &str> {
        let groups = self.balancer_group.iter().chain(&self.link_group);
        groups.map(String::as_str)
    }

    /// Whether the provider takes this tag, whose name is in lower case, off what it writes.
    pub(crate) fn removes_tag(&self, tag: &str) -> bool {
        !self.system_tags.is_empty() && !self.system_tags.iter().any(|kept| tag.starts_with(kept))
    }

    /// A setting in use that only out-of-tree releases from 1.28 on honour.
    pub fn recent_setting(&self) -> Option<&'static str> {
        let shared = self.shared_probe.as_ref().map(|_| PROBE_MODE);
        shared.or(self.balancers.first().map(|_| BALANCERS))
    }
}

/// Refuses a key that the provider would ignore without a word, unless it is `accepted`.
pub fn check_keys(written: &Written, accepted: &[String]) -> Result<(), UnknownKey> {
    let check = |written: &Written, lists: &[&'static str]| {
        let is_unknown = |key: &&String| !keys::is_among(key, lists) && !is_accepted(key, accepted);
        written.keys().find(is_unknown).map_or(Ok(()), |key| {
            Err(UnknownKey {
                key: key.clone(),
                nearest: yaml::nearest(key, keys::all_of(lists)),
            })
        })
    };
    check(
        written,
        &[keys::NEUTRAL, keys::READ, keys::BEYOND_THE_CHECKS],
    )?;
    let entries = get(written, BALANCERS).and_then(Value::as_array);
    (entries.into_iter().flatten().filter_map(Value::as_object))
        .try_for_each(|entry| check(entry, &[keys::OF_A_BALANCER]))
}

/// Replaces each key of `base` that `overlay` has, in any case.
pub fn lay_over(base: &mut Written, overlay: &Written) {
    base.retain(|key, _| get(overlay, key).is_none());
    base.extend(overlay.clone());
}

fn shared_probe(set: &Written) -> Result<Option<SharedProbe>, BeyondTheChecks> {
    if field(set, PROBE_MODE)? != Some(ProbeMode::Shared) {
        return Ok(None);
    }
    let port = field(set, PROBE_PORT)?.unwrap_or(PROXY_HEALTH_PORTS[0]);
    if !PROXY_HEALTH_PORTS.contains(&port) {
        let reason = format!("they know kube-proxy's health only on {PROXY_HEALTH_PORTS:?}");
        return Err(beyond(PROBE_PORT, reason));
    }
    let path = field(set, "clusterServiceSharedLoadBalancerHealthProbePath")?;
    Ok(Some(SharedProbe {
        port,
        path: path.unwrap_or("/healthz".into()),
    }))
}

fn balancers(set: &Written) -> Result<Vec<Balancer>, BeyondTheChecks> {
    let pools = field(set, POOL_TYPE)?;
    let entries: Vec<Written> = field(set, BALANCERS)?.unwrap_or_default();
    if !entries.is_empty() && pools != Some(PoolType::Addresses) {
        let reason = "it needs loadBalancerBackendPoolConfigurationType: nodeIP";
        return Err(beyond(BALANCERS, reason));
    }
    let balancer = |entry: &Written| {
        Ok(Balancer {
            name: field(entry, "name")?.ok_or_else(|| beyond(BALANCERS, "an entry has no name"))?,
            primary_vm_set: field(entry, "primaryVMSet")?,
            services: field(entry, "serviceLabelSelector")?,
            nodes: field(entry, "nodeSelector")?,
        })
    };
    entries.iter().map(balancer).collect()
}

fn tags(set: &Written) -> Result<Vec<(String, String)>, BeyondTheChecks> {
    let list: String = field(set, "tags")?.unwrap_or_default();
    let map: BTreeMap<String, String> = field(set, "tagsMap")?.unwrap_or_default();
    let mapped = map.iter().map(|(name, is)| (name.as_str(), is.as_str()));
    let all = pairs(&list).chain(mapped);
    let by_name = all.map(|(name, value)| (name.trim().to_lowercase(), value.to_owned()));
    Ok(Vec::from_iter(BTreeMap::from_iter(by_name)))
}

/// The entries of a list such as `a=b, c=d`.
pub(crate) fn pairs(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    let trimmed = pairs.map(|(name, value)| (name.trim(), value.trim()));
    trimmed.filter(|(name, value)| !name.is_empty() && !value.contains('='))
}

fn get<'a>(written: &'a Written, key: &str) -> Option<&'a Value> {
    let mut entries = written.iter();
    entries.find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
}

fn field<T: DeserializeOwned>(set: &Written, key: &str) -> Result<Option<T>, BeyondTheChecks> {
    get(set, key).map_or(Ok(None), |value| {
        serde_json::from_value(value.clone()).map_err(|problem| beyond(key, problem))
    })
}

/// Go reads these as it reads an absent key.
fn is_unset(value: &Value) -> bool {
    matches!(
        value.to_string().as_str(),
        "null" | "false" | "0" | "\"\"" | "[]" | "{}"
    )
}

fn is_accepted(key: &str, accepted: &[String]) -> bool {
    accepted.iter().any(|one| one.eq_ignore_ascii_case(key))
}

fn beyond(key: &str, reason: impl ToString) -> BeyondTheChecks {
    BeyondTheChecks {
        key: key.to_owned(),
        reason: reason.to_string(),
    }
}
