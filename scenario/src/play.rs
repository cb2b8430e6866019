//! Carries out steps, through the same methods that a spec in Rust calls.

mod service;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::machine_of;
use kubetrial_model::topology::{Pool, PoolKind};
use kubetrial_model::{ArmId, Os};
use serde_json::{Value, json};

use self::service::service_of;
pub use self::traffic::EXCLUDE_LABEL;
use self::traffic::{can_answer, takes_traffic};
use super::format::{
    Machines, NewResource, OnOs, ResourceChange, Scale, Scaler, ServiceOptions, Step,
};
use super::provider::ProviderAction;
use super::{Scenario, expect, matching, placeholders};
use json_patch::merge;
use kubetrial_harness::cluster::workload::is_control_plane;
use kubetrial_harness::trial::internals::TrialInternals;
use kubetrial_harness::{Backend, Error, InjectedFault, Result, Service, Trial};

/// The backend of the Services that name none.
const DEFAULT_BACKEND: &str = "default-backend";

/// One scenario on one trial, and what its steps have made so far.
pub struct Player {
    trial: Trial,
    check_each_step: bool,
    used: BTreeSet<String>,
    values: BTreeMap<String, String>,
    /// The workers as they were at first, so that a pool at zero can still be chosen.
    pools: Vec<Pool>,
    backends: BTreeMap<String, Backend>,
    services: BTreeMap<String, (ServiceOptions, Service)>,
    faults: BTreeMap<String, InjectedFault>,
}

impl Player {
    pub fn new(trial: Trial, scenario: &Scenario) -> Self {
        let topology = trial.topology();
        let values = [
            ("namespace", Some(trial.namespace().to_owned())),
            ("cluster.name", Some(topology.name.clone())),
            ("cluster.group", Some(topology.resource_group.clone())),
            ("cluster.location", topology.location.clone()),
            ("cluster.family", Some(trial.family().to_string())),
        ];
        Self {
            values: values
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
            pools: topology.workers().cloned().collect(),
            check_each_step: scenario.check_each_step,
            used: scenario.placeholders.clone(),
            backends: BTreeMap::new(),
            services: BTreeMap::new(),
            faults: BTreeMap::new(),
            trial,
        }
    }

    pub async fn play(&mut self, step: &Step) -> Result {
        self.find_cluster_resources().await?;
        let value_of = |name: &str| {
            self.values
                .get(name)
                .cloned()
                .ok_or_else(|| format!("`${{{name}}}` has no value here"))
        };
        let step = placeholders::fill(step, value_of).map_err(Error::new)?;
        self.act(&step).await?;
        if self.check_each_step {
            self.check_after(&step).await
        } else {
            Ok(())
        }
    }

    async fn act(&mut self, step: &Step) -> Result {
        let t = self.trial.clone();
        match step {
            Step::CreateBackend(backend) => self
                .start_backend(&backend.name, backend.os)
                .await
                .map(drop),
            Step::CreateService(options) | Step::ChangeService(options) => {
                self.apply_service(options).await
            }
            Step::Resync(name) => t.resync(self.service(name)?).await,
            Step::DeleteService(name) => {
                t.delete_service(self.service(name)?).await?;
                self.services.remove(name);
                Ok(())
            }
            Step::ChangeType(change) => {
                let spec = change.spec.clone().into();
                t.change_type(self.service(&change.name)?, &spec).await?;
                self.services.remove(&change.name);
                Ok(())
            }
            Step::ConfigureProvider(settings) => {
                t.set_provider_settings(&settings.clone().into()).await
            }
            Step::Provider(action) => action.befall(&t).await,
            Step::InjectFault(fault) => {
                let injected = t.inject(&fault.to_arm_fault()).await?;
                self.faults.insert(fault.name.clone(), injected);
                Ok(())
            }
            Step::AwaitFault(name) => t.await_hit(self.fault(name)?).await.map(drop),
            Step::LiftFault(name) => t.lift(self.fault(name)?).await,
            Step::Pause(period) => {
                t.pause(period.0).await;
                Ok(())
            }
            Step::CreateObject(manifest) => t.apply(&manifest.clone().into()).await.map(drop),
            Step::ChangeObject(object) => t
                .patch(
                    &object.api_version,
                    &object.kind,
                    &object.name,
                    &object.patch.clone().into(),
                )
                .await
                .map(drop),
            Step::DeleteObject(object) => {
                t.delete(&object.api_version, &object.kind, &object.name)
                    .await
            }
            Step::PickNode(node) => self.pick_node(node).await,
            Step::ChangeNode(change) => {
                let mut patch = Value::from(change.patch.clone());
                // Merging would drop the nulls, which must reach the API server.
                for (label, value) in &change.labels {
                    merge(&mut patch, &json!({"metadata": {"labels": {}}}));
                    patch["metadata"]["labels"][label] = json!(value);
                }
                t.patch("v1", "Node", self.node(&change.name)?, &patch)
                    .await
                    .map(drop)
            }
            Step::DeleteNode(name) => t.delete("v1", "Node", self.node(name)?).await,
            Step::Scale(scale) => self.scale(scale).await,
            Step::CreateResource(resource) => self.create_resource(resource).await,
            Step::ChangeResource(change) => self.change_resource(change).await,
            Step::DeleteResource(id) => t.delete_resource(&t.resource_id(id)?).await,
            Step::ExpectWired(name) => self.expect_wired(name).await,
            Step::ExpectPoolsMatch(name) => t.expect_pools_match(self.service(name)?).await,
            Step::ExpectReachable(reach) => {
                expect::reach(&t, self.service(&reach.0.name)?, &reach.0, true).await
            }
            Step::ExpectUnreachable(reach) => {
                expect::reach(&t, self.service(&reach.0.name)?, &reach.0, false).await
            }
            Step::ExpectObject(state) => expect::object(&t, state).await,
            Step::ExpectResource(state) => expect::resource(&t, state).await,
        }
    }

    /// Requests are slow, so they go only where the step can have mattered. ARM is checked for all.
    async fn check_after(&self, step: &Step) -> Result {
        let t = &self.trial;
        let only = match step {
            Step::CreateService(options) | Step::ChangeService(options)
                if options.wait != Some(false) && options.refused != Some(true) =>
            {
                Some(&options.name)
            }
            Step::CreateService(_)
            | Step::ChangeService(_)
            | Step::CreateBackend(_)
            | Step::InjectFault(_)
            | Step::AwaitFault(_)
            | Step::Provider(ProviderAction::CutOff)
            | Step::PickNode(_) => return Ok(()),
            Step::Resync(name) | Step::ExpectWired(name) => Some(name),
            _ => None,
        };
        let services = self.services.iter();
        for (name, (options, service)) in services.filter(|(_, (it, _))| it.refused != Some(true)) {
            t.expect_wired(service).await?;
            t.expect_pools_match(service).await?;
            if only.is_none_or(|only| only == name)
                && options.source_ranges.is_none()
                && !options
                    .annotations
                    .keys()
                    .any(|name| name.starts_with("azure-allowed-"))
                && self.backends_can_answer().await?
            {
                t.expect_reachable(service).await?;
            }
        }
        t.check_invariants().await
    }

    /// A spec may empty a pool, or exclude or delete the Node of its own backend.
    async fn backends_can_answer(&self) -> Result<bool> {
        let (nodes, pods) = (
            self.trial.list("v1", "Node").await?,
            self.backend_pods().await?,
        );
        Ok(self
            .backends
            .keys()
            .all(|backend| can_answer(backend, &pods, &nodes)))
    }

    async fn backend_pods(&self) -> Result<Vec<Value>> {
        let mut pods = self.trial.list("v1", "Pod").await?;
        pods.retain(|pod| {
            pod.text("/metadata/labels/app")
                .is_some_and(|app| self.backends.contains_key(app))
        });
        Ok(pods)
    }

    async fn start_backend(&mut self, name: &str, os: Option<Os>) -> Result<Backend> {
        if let Some(backend) = self.backends.get(name) {
            return Ok(backend.clone());
        }
        let backend = self.trial.backend(name, self.os_or_default(os)).await?;
        self.backends.insert(name.to_owned(), backend.clone());
        Ok(backend)
    }

    fn os_or_default(&self, os: Option<Os>) -> Os {
        os.or(self.pools.iter().map(|pool| pool.os).min())
            .unwrap_or_default()
    }

    async fn apply_service(&mut self, change: &ServiceOptions) -> Result {
        let mut options = self
            .services
            .get(&change.name)
            .map(|(options, _)| options.clone())
            .unwrap_or_default();
        options.update(change);
        let backend = self
            .start_backend(options.backend.as_deref().unwrap_or(DEFAULT_BACKEND), None)
            .await?;
        let service = service_of(&options, &backend)?;
        let is_refused = change.refused == Some(true);
        match is_refused {
            true => drop(self.trial.expect_refused(&service).await?),
            false => self.trial.submit_service(&service).await?,
        }
        self.services
            .insert(change.name.clone(), (options, service));
        if change.wait == Some(false) || is_refused {
            Ok(())
        } else {
            self.expect_wired(&change.name).await
        }
    }

    async fn expect_wired(&mut self, name: &str) -> Result {
        let addresses = self.trial.expect_wired(self.service(name)?).await?;
        let [address, balancer, public_ip] = ["address", "load-balancer", "public-ip"]
            .map(|field| format!("service.{name}.{field}"));
        self.set(address, addresses.first());
        if self.used.contains(&balancer) || self.used.contains(&public_ip) {
            let arm = self.trial.arm().await?;
            let frontend = addresses
                .first()
                .and_then(|address| arm.frontend_at(*address));
            self.set(
                balancer,
                frontend
                    .as_ref()
                    .and_then(|frontend| frontend.balancer.text("/id")),
            );
            self.set(
                public_ip,
                frontend.and_then(|frontend| frontend.public_ip?.text("/id")),
            );
        }
        Ok(())
    }

    async fn pick_node(&mut self, wanted: &OnOs) -> Result {
        let (nodes, pods) = (
            self.trial.list("v1", "Node").await?,
            self.backend_pods().await?,
        );
        let os = self.os_or_default(wanted.os);
        let is_picked = |node: &Value| {
            self.values
                .iter()
                .any(|(name, value)| name.starts_with("node.") && value == node.name())
        };
        let node = nodes
            .iter()
            .filter(|node| {
                takes_traffic(node)
                    && !is_picked(node)
                    && node.is("/metadata/labels/kubernetes.io~1os", os.as_str())
            })
            .min_by_key(|node| pods.iter().any(|pod| pod.is("/spec/nodeName", node.name())))
            .ok_or_else(|| Error::skip(format!("needs one more {os} worker")))?;
        self.trial
            .step(format!("pick Node {} as {}", node.name(), wanted.name));
        self.set(format!("node.{}.name", wanted.name), Some(node.name()));
        self.set(format!("node.{}.machine", wanted.name), machine_of(node));
        Ok(())
    }

    async fn scale(&self, scale: &Scale) -> Result {
        let autoscales = scale.via == Some(Scaler::Autoscaler);
        let kind = scale
            .kind
            .or(autoscales.then_some(Machines::ScaleSet))
            .map(|kind| match kind {
                Machines::ScaleSet => PoolKind::ScaleSet,
                Machines::StandaloneVms => PoolKind::StandaloneVms,
            });
        let fits = |pool: &&Pool| {
            scale.os.is_none_or(|os| pool.os == os) && kind.is_none_or(|kind| pool.kind == kind)
        };
        let name = &self
            .pools
            .iter()
            .find(fits)
            .ok_or_else(|| Error::skip("needs a pool of workers that fits its `scale` step"))?
            .name;
        let now: u32 = self
            .trial
            .topology()
            .pools
            .iter()
            .filter(|pool| pool.name == *name)
            .map(|pool| pool.replicas)
            .sum();
        let replicas = scale.to.or_else(|| now.checked_add_signed(scale.by?));
        let replicas = replicas
            .ok_or_else(|| Error::skip(format!("needs more than {now} machines in pool {name}")))?;
        if autoscales {
            self.trial.autoscale(name, replicas).await
        } else {
            self.trial.scale(name, replicas).await
        }
    }

    async fn create_resource(&mut self, resource: &NewResource) -> Result {
        let id = self.trial.resource_id(&resource.id)?;
        let created = self
            .trial
            .create_resource(&id, &resource.body.clone().into())
            .await?;
        if let Some(name) = &resource.name {
            self.set(format!("resource.{name}.id"), Some(id.as_str()));
            self.set(format!("resource.{name}.name"), Some(id.name()));
            self.set(
                format!("resource.{name}.address"),
                created.text("/properties/ipAddress"),
            );
        }
        Ok(())
    }

    async fn change_resource(&self, change: &ResourceChange) -> Result {
        let id = self.trial.resource_id(&change.id)?;
        // A dry run, so that nothing is written where the change does not apply.
        let mut resource = self
            .trial
            .resource(&id)
            .await?
            .ok_or_else(|| Error::new(format!("{id} does not exist")))?;
        matching::edit(&mut resource, change)
            .map_err(|problem| Error::new(format!("cannot change {}: {problem}", id.short())))?;
        self.trial
            .change_resource(&id, |resource| drop(matching::edit(resource, change)))
            .await
            .map(drop)
    }

    /// Looks up, once, those of the first worker's resources that the spec mentions.
    async fn find_cluster_resources(&mut self) -> Result {
        let names = [
            "cluster.subnet",
            "cluster.security-group",
            "cluster.scale-set",
        ];
        if names
            .iter()
            .all(|name| !self.used.contains(*name) || self.values.contains_key(*name))
        {
            return Ok(());
        }
        let (arm, nodes) = (
            self.trial.arm().await?,
            self.trial.list("v1", "Node").await?,
        );
        let machines: Vec<ArmId> = nodes
            .iter()
            .filter(|node| !is_control_plane(node))
            .filter_map(machine_of)
            .collect();
        let mut of_workers = arm.ip_configurations().iter().filter(|ip| {
            ip.machine
                .as_ref()
                .is_some_and(|machine| machines.contains(machine))
        });
        let subnet = of_workers.find_map(|ip| ip.subnet.clone());
        let group = subnet.as_ref().and_then(|subnet| {
            arm.get(subnet)?
                .arm_id("/properties/networkSecurityGroup/id")
        });
        let scale_set = machines.iter().find_map(ArmId::parent);
        for (name, id) in names.into_iter().zip([subnet, group, scale_set]) {
            if id.is_none() && self.used.contains(name) {
                return Err(Error::skip(format!(
                    "needs `${{{name}}}`, which the workers lack in the cluster's resource group"
                )));
            }
            self.set(name.to_owned(), id);
        }
        Ok(())
    }

    fn set(&mut self, placeholder: String, value: Option<impl ToString>) {
        match value {
            Some(value) => self.values.insert(placeholder, value.to_string()),
            None => self.values.remove(&placeholder),
        };
    }

    fn service(&self, name: &str) -> Result<&Service> {
        let (_, service) = self
            .services
            .get(name)
            .ok_or_else(|| Error::new(format!("there is no Service {name}")))?;
        Ok(service)
    }

    fn fault(&self, name: &str) -> Result<&InjectedFault> {
        let fault = self.faults.get(name);
        fault.ok_or_else(|| Error::new(format!("there is no fault {name}")))
    }

    fn node(&self, name: &str) -> Result<&String> {
        self.values
            .get(&format!("node.{name}.name"))
            .ok_or_else(|| Error::new(format!("no Node was picked as {name}")))
    }
}
