//! Uniform scale sets: their model and their capacity.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    Guest,
    instance::{MODEL_NICS, Model, fill_nic_defaults},
    profile,
    sizes::Size,
};
use crate::{
    Fault,
    cloud::Cloud,
    draft::Draft,
    error::{ArmError, Result, not_emulated, refuse},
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
    let doc = &mut draft.doc;
    Size::named(doc.text("sku/name"))?;
    doc.fill("sku/tier", "Standard");
    doc.fill("sku/capacity", 0);
    if !matches!(doc.at("sku/capacity").as_u64(), Some(0..=LARGEST)) {
        return refuse(
            "InvalidParameter",
            format!("sku.capacity must be from 0 to {LARGEST}."),
        );
    }
    let set = doc.slot("properties");
    set.set("uniqueId", draft.guid.to_string());
    set.fill("orchestrationMode", "Uniform");
    set.fill("overprovision", true);
    set.fill("singlePlacementGroup", false);
    set.fill("upgradePolicy/mode", "Manual");
    if !set.is("orchestrationMode", "Uniform") {
        return not_emulated("it has only Uniform scale sets, not Flexible ones");
    }
    profile::fill_defaults(doc.slot(PROFILE));
    profile::check_computer_name(doc.at(PROFILE), "computerNamePrefix", 6)?;
    fill_nic_defaults(doc.items_mut(MODEL_NICS))?;
    network::check_balancers(store, draft)
}

fn balancers(set: &Resource) -> BTreeSet<Key> {
    let targets = set.links.iter().map(|link| link.to.top_level());
    targets
        .filter(|target| key::collection(target.as_str()) == "loadbalancers")
        .collect()
}

fn number(instance: &Key) -> u64 {
    key::name(instance.as_str()).parse().unwrap_or_default()
}

impl Cloud {
    pub fn write_scale_set(&mut self, id: &str, body: Value) -> Result<Work> {
        let old = self.store.get(&Key::new(id)).cloned();
        let mut set = self.save(Kind::ScaleSet, id, body)?;
        let mut work = Work::on(&set.key);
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

    /// The instances that count towards the capacity, oldest first.
    pub(super) fn counted_instances(&self, set: &Key) -> Vec<Key> {
        let counts = |found: &&Resource| {
            found.state != State::Deleting && found.guest.as_ref().is_some_and(|guest| !guest.spare)
        };
        let mut keys: Vec<_> = self
            .store
            .below(set)
            .filter(counts)
            .map(|found| found.key.clone())
            .collect();
        keys.sort_by_cached_key(number);
        keys
    }

    fn check_model_count(&self, set: &Resource, instances: &[Key]) -> Result<()> {
        let guests = instances
            .iter()
            .filter_map(|key| self.store.get(key)?.guest.as_ref());
        let mut models: HashSet<_> = guests.map(|guest| guest.model.machine).collect();
        models.insert(Model::of(set).machine);
        if models.len() <= MOST_MODELS {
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
            let instance = self.create_instance(set, fleet.next_instance, guest.clone())?;
            fleet.next_instance += 1;
            if guest.spare {
                let timer = Timer::Spare(instance.key.clone(), instance.guid);
                self.operations.schedule(self.now + SPARE_DEADLINE, timer);
            } else if bootstrap.is_some() {
                work.boots.push(instance.key.clone());
            }
            work.settles.push(instance.key);
        }
        Ok(())
    }

    /// The instances that the body's `instanceIds` names.
    pub(super) fn chosen_instances(&self, request: &Request, set: &Resource) -> Result<Vec<Key>> {
        self.check_writable(request, &set.id, Some(set))?;
        let body = request.json()?;
        let instance = |id: &Value| {
            let key = Key::new(&format!("{}/virtualMachines/{}", set.id, id.text("")));
            if self
                .store
                .get(&key)
                .is_some_and(|found| found.kind == Kind::Instance)
            {
                return Ok(key);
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
        let doomed: HashSet<_> = instances.iter().collect();
        let remaining = self
            .counted_instances(&set)
            .iter()
            .filter(|key| !doomed.contains(key))
            .count();
        self.store.update(&set, |set| {
            Arc::make_mut(&mut set.doc).set("sku/capacity", remaining);
            set.version += 1;
        });
        Ok(Work {
            removes: instances,
            ..Work::on(&set)
        })
    }
}
