//! Checks one living Service against ARM.

use std::net::IpAddr;

use kubetrial_model::check::ownership::Surroundings;
use kubetrial_model::check::wiring::{Gaps, Wiring};
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube::{self, Objects};
use kubetrial_model::provider_config::ProviderConfig;
use serde_json::Value;

use super::Trial;
use super::verdicts::{error_of, unreadable, views};
use crate::{Error, Result};

impl Trial {
    /// What the checks must expect of the provider. Under some settings they cannot judge.
    pub(super) fn provider_config(&self) -> Result<ProviderConfig> {
        let config = self.0.cluster.provider_config.lock().clone();
        let config = config.map_err(Error::blocked)?;
        if !config.is_known() {
            self.skip_check(
                "that the provider's settings suit the checks: its azure.json is not at hand, so they \
                 expect its defaults; state the settings in KUBETRIAL_PROVIDER_SETTINGS"
                    .into(),
            );
        }
        Ok(config)
    }

    /// The Service's addresses, if ARM matches it and holds nothing of an earlier shape.
    pub(super) async fn wiring_of(&self, name: &str) -> Result<Vec<IpAddr>> {
        self.judge(name, |wiring| {
            let owner = self.record_of(name, |record| {
                record.owner.learn(wiring.service);
                record.owner.clone()
            });
            let gaps = wiring.check().map_err(error_of)?;
            let around = Surroundings {
                arm: wiring.arm,
                services: wiring.kube.services(),
                is_foreign: &|id| self.is_foreign(id),
            };
            Error::all(
                owner
                    .stale(&around, wiring.service)
                    .into_iter()
                    .map(error_of),
            )?;
            Ok(gaps)
        })
        .await
    }

    pub(super) async fn pools_match(&self, name: &str) -> Result {
        let check = |wiring: &Wiring| wiring.check_pools_exactly().map_err(error_of);
        self.judge(name, check).await.map(drop)
    }

    /// Gives `check` the Service as it is now, and reports what that leaves unchecked.
    pub(super) async fn judge(
        &self,
        name: &str,
        check: impl FnOnce(&Wiring) -> Result<Gaps>,
    ) -> Result<Vec<IpAddr>> {
        let (live, arm) = (self.live_json(name).await?, self.arm().await?);
        let workload = self.workload();
        // The watch may still show an earlier version of this Service.
        let mut objects = workload.services.all();
        objects.retain(|other| other.text("/metadata/uid") != live.text("/metadata/uid"));
        objects.extend(workload.nodes.all());
        objects.extend(workload.pods.within(self.namespace()));
        let service = kube::Service::read(&live).map_err(unreadable)?;
        let (config, mut slices) = (self.provider_config()?, Vec::new());
        if config.has_pools_of_services() && service.is_local() {
            slices = self.list("discovery.k8s.io/v1", "EndpointSlice").await?;
        }
        let objects = objects.iter().map(|object| &**object);
        let objects = objects.chain(&slices).chain([&live]);
        let gaps = check(&Wiring {
            arm: views(&arm)?,
            kube: &Objects::read(objects).map_err(unreadable)?,
            config: &config,
            is_foreign: &|id| self.is_foreign(id),
            service: &service,
        })?;
        for gap in gaps {
            self.skip_check(format!("of Service {name}, {gap}"));
        }
        Ok(service.addresses().collect())
    }

    pub(super) async fn live_service(&self, name: &str) -> Result<kube::Service> {
        kube::Service::read(&self.live_json(name).await?).map_err(unreadable)
    }

    async fn live_json(&self, name: &str) -> Result<Value> {
        let live = self.workload().kube.get(&self.service_path(name)).await?;
        live.ok_or_else(|| Error::for_good(format!("Service {name} does not exist")))
    }
}
