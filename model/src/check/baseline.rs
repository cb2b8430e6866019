//! What in ARM belongs to CAPZ or to the user, and must stay as it is while Services come and go.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Verdict;
use super::ownership::{DNS_LABEL_TAGS, bears_a_uid};
use crate::arm::{KINDS, Kind, Resources};
use crate::json::JsonExt;
use crate::provider_config::ProviderConfig;
use crate::{ArmId, ArmState};

/// Fields that change with every write. Each [`Kind`] adds its own.
const VOLATILE: [&str; 2] = ["etag", "provisioningState"];

/// CAPZ renews this tag of a scale set whenever it scales it out with a fresh join token.
const CUSTOM_DATA_HASH: &str = "capz-custom-data-hash";

/// How the names begin of what the provider shares between Services.
const SHARED_BY_SERVICES: [&str; 3] = ["k8s-azure-lb_", "shared-", "cluster-service-shared"];

const PREAMBLE: &str = "what belongs to no Service has changed";

/// A change to what no Service owns.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Change {
    /// It is gone.
    #[error("{PREAMBLE}: {}{} was deleted", if .0.kind() == "publicipaddresses" { "the public IP " } else { "" }, .0.short())]
    Deleted(ArmId),
    /// A field or a tag was changed, added or removed.
    #[error("{PREAMBLE}: {field} of {} went from {} to {}", id.short(), before.as_deref().unwrap_or("nothing"), now.as_deref().unwrap_or("nothing"))]
    Altered {
        /// The resource.
        id: ArmId,
        /// A path below its properties, or `tag NAME`.
        field: String,
        /// The old value, as JSON.
        before: Option<String>,
        /// The new one.
        now: Option<String>,
    },
    /// The scale sets have fewer instances than their pools ask for.
    #[error("{PREAMBLE}: the capacity of the scale sets went from {wanted} to {found}")]
    Shrunk {
        /// The sum of the pools' replicas.
        wanted: u32,
        /// The sum of the capacities.
        found: u32,
    },
}

impl Verdict for Change {
    fn check(&self) -> &'static str {
        "foreign-change"
    }
}

type Fields = BTreeMap<String, String>;

/// Resources, each with all its fields but the volatile ones.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    guarded: BTreeMap<ArmId, Fields>,
    /// What CAPZ makes for a single VM and deletes with it, each with that VM.
    parts_of_vms: BTreeMap<ArmId, ArmId>,
}

impl Baseline {
    /// All that is there, less what the provider made for Services that the cluster already has.
    pub fn of(arm: &ArmState) -> Self {
        let mut baseline = Self::default();
        let kinds = KINDS.iter().filter(|kind| kind.is_guarded);
        for resource in kinds.flat_map(|kind| arm.of_kind(kind.name)) {
            let frontends = resource.items("/properties/frontendIPConfigurations");
            if frontends.is_empty() || !frontends.iter().all(is_made_for_services) {
                baseline.learn(resource);
            }
        }
        for vm in arm.machines().filter_map(|vm| vm.arm_id("/id")) {
            let parts = baseline.guarded.keys().filter(|id| is_part_of(id, &vm));
            let pairs = parts.map(|id| (id.clone(), vm.clone()));
            baseline.parts_of_vms.extend(pairs);
        }
        baseline
    }

    /// Takes `resource` and its children as they are now.
    pub fn learn(&mut self, resource: &Value) {
        let kind = resource.arm_id("/id").and_then(|id| Kind::find(&id.kind()));
        let children = (kind.iter().flat_map(|kind| kind.children))
            .flat_map(|list| resource.items(&format!("/properties/{list}")));
        for item in children.chain([resource]) {
            if let Some(id) = item.arm_id("/id").filter(|_| !is_made_for_services(item)) {
                self.guarded.insert(id.clone(), fields_of(&id, item));
            }
        }
    }

    /// Takes `id` and its children as `now` has them. True if that alters anything that was guarded.
    pub fn accept(&mut self, id: &ArmId, now: &ArmState) -> bool {
        let mut altered = false;
        self.guarded.retain(|known, fields| {
            if !known.is_within(id) {
                return true;
            }
            let current = now.get(known).map(|item| fields_of(known, item));
            altered |= current.as_ref() != Some(fields);
            current.map(|current| *fields = current).is_some()
        });
        altered
    }

    /// Whether it guards `id`.
    pub fn holds(&self, id: &ArmId) -> bool {
        self.guarded.contains_key(id)
    }

    /// What it guards and `arm` lacks. A snapshot holds only some kinds, and mostly of one group,
    /// so these must be read one by one before [`Self::changes`] can call them deleted.
    pub fn absent_from(&self, arm: &ArmState) -> Vec<ArmId> {
        let expected = self.expected(arm).map(|(id, _)| id);
        let is_unseen = |id: &&ArmId| {
            let embedder = id.parent().filter(|_| Kind::of(id).is_some());
            arm.get(embedder.as_ref().unwrap_or(id)).is_none()
        };
        expected.filter(is_unseen).cloned().collect()
    }

    /// Whatever is no longer as it was.
    pub fn changes(&self, arm: &ArmState, config: &ProviderConfig) -> Vec<Change> {
        let mut changes = Vec::new();
        for (id, before) in self.expected(arm) {
            let Some(now) = arm.get(id).map(|item| fields_of(id, item)) else {
                changes.push(Change::Deleted(id.clone()));
                continue;
            };
            for field in BTreeSet::from_iter(before.keys().chain(now.keys())) {
                let (before, now) = (before.get(field), now.get(field));
                if before != now
                    && !provider_may_set(field, before.is_none(), now.is_none(), config)
                {
                    changes.push(Change::Altered {
                        id: id.clone(),
                        field: field.clone(),
                        before: before.cloned(),
                        now: now.cloned(),
                    });
                }
            }
        }
        changes
    }

    fn expected(&self, arm: &ArmState) -> impl Iterator<Item = (&ArmId, &Fields)> {
        self.guarded.iter().filter(|(id, _)| {
            let vm = self.parts_of_vms.get(id);
            vm.is_none_or(|vm| arm.get(vm).is_some())
        })
    }
}

/// Whether the scale sets together have lost instances, where the pools ask for `wanted`.
pub fn lost_capacity(arm: &Resources, wanted: u32) -> Option<Change> {
    let found = arm.all.values().filter_map(|one| one.capacity()).sum();
    (found < wanted).then_some(Change::Shrunk { wanted, found })
}

fn is_made_for_services(item: &Value) -> bool {
    let name = item.name();
    bears_a_uid(name) || SHARED_BY_SERVICES.iter().any(|it| name.starts_with(it))
}

/// A control-plane machine's rule for SSH, or the address of a machine that asks for one.
fn is_part_of(id: &ArmId, vm: &ArmId) -> bool {
    match id.kind().as_str() {
        "loadbalancers/inboundnatrules" => id.name().eq_ignore_ascii_case(vm.name()),
        "publicipaddresses" => id
            .name()
            .eq_ignore_ascii_case(&format!("pip-{}", vm.name())),
        _ => false,
    }
}

/// The provider writes the tags of its settings, and gives the user's address the label that a
/// Service asks for. Where its settings are unknown, any new tag may be one of them.
fn provider_may_set(field: &str, is_new: bool, is_gone: bool, config: &ProviderConfig) -> bool {
    match field.strip_prefix("tag ") {
        Some(tag) => {
            config.tags.iter().any(|(own, _)| own == tag)
                || (is_new && !config.is_known)
                || (is_gone && config.removes_tag(tag))
        }
        None => is_new && field.starts_with("dnsSettings/"),
    }
}

fn fields_of(id: &ArmId, item: &Value) -> Fields {
    let kind = Kind::of(id);
    let lists = Kind::find(&id.kind()).map_or(&[][..], |kind| kind.children);
    let volatile = [&VOLATILE[..], kind.map_or(&[], |kind| kind.volatile), lists].concat();
    let mut fields = Fields::new();
    for (name, value) in item.as_object().into_iter().flatten() {
        match name.as_str() {
            "properties" => flatten("", value, &volatile, &mut fields),
            "tags" => {
                for (tag, value) in value.as_object().into_iter().flatten() {
                    let tag = tag.to_lowercase();
                    // The ownership check judges the tags for DNS labels.
                    if tag != CUSTOM_DATA_HASH && !DNS_LABEL_TAGS.contains(&tag.as_str()) {
                        fields.insert(format!("tag {tag}"), value.to_string().to_lowercase());
                    }
                }
            }
            // These name the resource. A child has them only in some answers.
            "id" | "name" | "type" | "etag" => {}
            _ => flatten(name, value, &volatile, &mut fields),
        }
    }
    fields
}

/// Adds every value below `value` by its path. ARM changes the case of ids, and writes an absent
/// value as an empty one, so neither counts.
pub(super) fn flatten(path: &str, value: &Value, volatile: &[&str], fields: &mut Fields) {
    let below = |step: &str| format!("{path}/{step}").trim_start_matches('/').to_owned();
    match value {
        Value::Object(object) => {
            for (name, value) in object {
                if !volatile.contains(&name.as_str()) {
                    flatten(&below(name), value, volatile, fields);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&below(&index.to_string()), item, volatile, fields);
            }
        }
        Value::Null => {}
        Value::String(text) if text.is_empty() => {}
        _ => drop(fields.insert(path.to_owned(), value.to_string().to_lowercase())),
    }
}
