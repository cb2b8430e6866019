//! Scale sets: their model and their capacity.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    Guest,
    flexible::is_flexible,
    instance::{MODEL_NICS, Model, fill_nic_defaults},
    profile,
    sizes::Size,
};
use crate::{
    Fault,
    cloud::Cloud,
    draft::Draft,
    error::{ArmError, Result, refuse},
    json::Json,
    key::{self, Key},
    kind::Kind,
    message::{Reply, Request},
    network,
    operations::{Timer, Work},
    store::{Resource, State, Store},
};

pub const PROFILE: &str = "properties/virtualMachineProfile";
const LARGEST: u64 = 1000;
const MOST_MODELS: usize = 10;
/// When a spare instance goes even though it never booted.
const SPARE_DEADLINE: Duration = Duration::from_secs(20);

/// What Azure remembers of a scale set beyond its document.
#[derive(Clone, Default)]
pub struct Fleet {
    pub model: Model,
    next_instance: u64,
    /// Load balancers that it left while it stayed in another.
    left: BTreeSet<Arc<str>>,
}

pub fn prepare(store: &Store, draft: &mut Draft) -> Result<()> {
    draft.keep_fixed("properties/virtualMachineProfile/osProfile/computerNamePrefix")?;
    draft.keep_fixed("properties/orchestrationMode")?;
    let doc = &mut draft.doc;
    doc.set("properties/uniqueId", draft.guid.to_string());
    doc.fill("properties/orchestrationMode", "Uniform");
    let (flexible, is_spread) = (is_flexible(doc), doc.items("zones").len() > 1);
    let is_large = doc.at("sku/capacity").as_u64() > Some(100);
    doc.fill(
        "properties/singlePlacementGroup",
        !(flexible || is_spread || is_large),
    );
    if is_spread {
        doc.fill("properties/zoneBalance", false);
    }
    if flexible {
        check_flexible(doc)?;
        if !doc.has(PROFILE) {
            // It makes no VMs, and holds those that name it.
            return Ok(());
        }
    } else {
        let domains = if doc.items("zones").is_empty() { 5 } else { 1 };
        doc.fill("properties/platformFaultDomainCount", domains);
        doc.fill("properties/overprovision", true);
    }
    let size = Size::named(doc.text("sku/name"))?;
    doc.fill("sku/tier", "Standard");
    doc.fill("sku/capacity", 0);
    if !matches!(doc.at("sku/capacity").as_u64(), Some(0..=LARGEST)) {
        return refuse(
            "InvalidParameter",
            format!("sku.capacity must be from 0 to {LARGEST}."),
        );
    }
    doc.fill("properties/upgradePolicy/mode", "Manual");
    profile::fill_defaults(doc.slot(PROFILE), &size);
    profile::check_computer_name(doc.at(PROFILE), "computerNamePrefix", 6)?;
    fill_nic_defaults(doc.items_mut(MODEL_NICS))?;
    network::check_balancers(store, draft)
}

fn check_flexible(set: &Value) -> Result<()> {
    let set = set.at("properties");
    let complaint = if !set.has("platformFaultDomainCount") {
        "needs platformFaultDomainCount"
    } else if set.at("overprovision") == true {
        "cannot be overprovisioned"
    } else if set.has("virtualMachineProfile")
        && !set.has("virtualMachineProfile/networkProfile/networkApiVersion")
    {
        "needs networkProfile.networkApiVersion"
    } else {
        return Ok(());
    };
    refuse(
        "InvalidParameter",
        format!("A Flexible scale set {complaint}."),
    )
}

fn balancers(set: &Resource) -> BTreeSet<Key> {
    let targets = set.links.iter().map(|link| link.to.top_level());
    targets
        .filter(|target| key::collection(target.as_str()) == "loadbalancers")
        .collect()
}

impl Cloud {
    pub fn write_scale_set(&mut self, id: &str, body: Value) -> Result<Work> {
        let old = self.store.get(&Key::new(id)).cloned();
        let mut set = self.save(Kind::ScaleSet, id, body)?;
        let mut work = Work::on(&set.key);
        if !set.doc.has(PROFILE) {
            return Ok(work);
        }
        let mut fleet = set.fleet.take().unwrap_or_default();
        if let Some(old) = old.as_ref().filter(|_| self.has(Fault::StaleLbReference)) {
            work.failure = self.trip_on_stale_reference(old, &set, &mut fleet);
            if work.failure.is_some() {
                self.store.roll_back();
                return Ok(work);
            }
        }
        fleet.model = Model::of(&set);
        let mut guest = Guest::new(profile::custom_data(set.doc.at(PROFILE))?);
        guest.scaled_out = old.is_some();

        let mut instances = self.counted_instances(&set.key);
        let capacity = set.doc.at("sku/capacity").as_u64().unwrap_or_default() as usize;
        work.removes = instances.split_off(capacity.min(instances.len()));
        if !set.doc.is("properties/upgradePolicy/mode", "Manual") {
            self.upgrade(&set, &instances, &mut work)?;
        }
        self.check_model_count(&set, &instances)?;
        self.add_instances(
            &set,
            &mut fleet,
            guest,
            capacity - instances.len(),
            &mut work,
        )?;
        self.store.update(&set.key, |set| set.fleet = Some(fleet));
        Ok(work)
    }

    fn trip_on_stale_reference(
        &self,
        old: &Resource,
        set: &Resource,
        fleet: &mut Fleet,
    ) -> Option<ArmError> {
        let (before, after) = (balancers(old), balancers(set));
        let leaving: Vec<_> = before.difference(&after).collect();
        let deleted = fleet.left.iter().find(|id| self.store.require(id).is_err());
        if let Some(id) = deleted.filter(|_| !leaving.is_empty()) {
            return Some(ArmError::new(
                404,
                "NotFound",
                format!("Resource {id} not found."),
            ));
        }
        let leaving = leaving.into_iter().filter_map(|key| self.store.get(key));
        fleet
            .left
            .extend(leaving.map(|balancer| balancer.id.clone()));
        if after.is_empty() {
            fleet.left.clear();
        }
        None
    }

    /// The instances of a Uniform scale set, or the VMs of a Flexible one.
    pub(super) fn members<'a>(
        &'a self,
        set: &Resource,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let vms = self
            .store
            .referrers(&set.key)
            .filter_map(|vm| self.store.get(&vm.owner));
        self.store
            .below(&set.key)
            .chain(vms)
            .filter(|found| found.guest.is_some())
    }

    /// The members that count towards the capacity, oldest first.
    pub(super) fn counted_instances(&self, set: &Key) -> Vec<Key> {
        let counts = |found: &&Resource| {
            found.state != State::Deleting && found.guest.as_ref().is_some_and(|guest| !guest.spare)
        };
        let members = self
            .store
            .get(set)
            .into_iter()
            .flat_map(|set| self.members(set));
        let mut members: Vec<_> = members.filter(counts).collect();
        members
            .sort_by_cached_key(|found| (key::name(&found.id).parse::<u64>().ok(), found.created));
        members.iter().map(|found| found.key.clone()).collect()
    }

    fn check_model_count(&self, set: &Resource, instances: &[Key]) -> Result<()> {
        let guests = instances
            .iter()
            .filter_map(|key| self.store.get(key)?.guest.as_ref());
        let mut models: HashSet<_> = guests.map(|guest| guest.model.machine).collect();
        models.insert(Model::of(set).machine);
        if models.len() <= MOST_MODELS || is_flexible(&set.doc) {
            return Ok(());
        }
        let message = format!(
            "Virtual Machine Scale Set {} has reached its limit of {MOST_MODELS} models that its VMs may reference. Upgrade them to the latest model first.",
            set.id
        );
        Err(ArmError::new(
            409,
            "VMScaleSetActiveModelsCountLimitReached",
            message,
        ))
    }

    fn add_instances(
        &mut self,
        set: &Resource,
        fleet: &mut Fleet,
        mut guest: Guest,
        count: usize,
        work: &mut Work,
    ) -> Result<()> {
        let extensions = set.doc.at(PROFILE).items("extensionProfile/extensions");
        let bootstrap = extensions
            .iter()
            .find(|extension| profile::is_bootstrap(extension));
        guest.bootstrap_extension = bootstrap.map(|extension| extension.text("name").into());
        guest.model = fleet.model;
        let overprovision = set.doc.at("properties/overprovision") == true;
        let spares = if overprovision {
            count.min(2).max(count / 5)
        } else {
            0
        };
        for index in 0..count + spares {
            guest.spare = index % 2 == 0 && index / 2 < spares;
            let instance = if is_flexible(&set.doc) {
                self.create_flexible_vm(set, fleet.next_instance, guest.clone())?
            } else {
                self.create_instance(set, fleet.next_instance, guest.clone())?
            };
            fleet.next_instance += 1;
            if let Some(spare) = self.store.get(&instance).filter(|_| guest.spare) {
                let timer = Timer::Spare(instance.clone(), spare.guid);
                self.operations.schedule(self.now + SPARE_DEADLINE, timer);
            } else if bootstrap.is_some() {
                work.boots.push(instance.clone());
            }
            work.settles.push(instance);
        }
        Ok(())
    }

    /// The instances that the body's `instanceIds` names.
    pub(super) fn chosen_instances(&self, request: &Request, set: &Resource) -> Result<Vec<Key>> {
        self.check_writable(request, &set.id, Some(set))?;
        let body = request.json()?;
        let instance = |id: &Value| {
            let mut members = self.members(set);
            if let Some(found) =
                members.find(|found| key::name(&found.id).eq_ignore_ascii_case(id.text("")))
            {
                return Ok(found.key.clone());
            }
            let message = format!(
                "The provided instanceId {id} is not an active Virtual Machine Scale Set VM instanceId."
            );
            refuse("InvalidParameter", message)
        };
        match body.items("instanceIds") {
            [] => refuse(
                "InvalidParameter",
                "Required parameter 'instanceIds' is missing.",
            ),
            [all] if all == "*" => Ok(self.counted_instances(&set.key)),
            ids => ids.iter().map(instance).collect(),
        }
    }

    pub fn upgrade_chosen_instances(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let set = self.store.require(id)?.clone();
        let instances = self.chosen_instances(request, &set)?;
        let mut work = Work::on(&set.key);
        self.upgrade(&set, &instances, &mut work)?;
        Ok(self.begin(request, 202, work))
    }

    pub fn delete_chosen_instances(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let instances = self.chosen_instances(request, self.store.require(id)?)?;
        let work = self.delete_instances(id, instances)?;
        Ok(self.begin(request, 202, work))
    }

    /// Deleting instances lowers the capacity, so that they are not replaced.
    pub fn delete_instances(&mut self, set: &str, instances: Vec<Key>) -> Result<Work> {
        let set = self.store.require(set)?.key.clone();
        self.recount(&set, &instances);
        Ok(Work {
            removes: instances,
            ..Work::on(&set)
        })
    }

    /// Sets the capacity to the number of members, without those that are `leaving`.
    pub(super) fn recount(&mut self, set: &Key, leaving: &[Key]) {
        let leaving: HashSet<_> = leaving.iter().collect();
        let members = self.counted_instances(set);
        let staying = members.iter().filter(|key| !leaving.contains(key)).count();
        self.store.update(set, |set| {
            if set.doc.has("sku") && set.doc.at("sku/capacity") != staying {
                Arc::make_mut(&mut set.doc).set("sku/capacity", staying);
                set.version += 1;
            }
        });
    }
}
