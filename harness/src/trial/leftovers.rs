//! Keeps track of a spec's Services, so as to find what they leave in ARM.

use kubetrial_model::check::ownership::{Owner, Surroundings};
use kubetrial_model::kube::{self, Objects};
use kubetrial_model::{ArmId, ArmState};
use serde_json::Value;
use tokio::time::Instant;

use super::verdicts::{error_of, unreadable, views};
use super::{Service, Trial};
use crate::{Error, Result};

/// What is known of one Service until its deletion is confirmed.
pub(super) struct ServiceRecord {
    pub owner: Owner,
    pub changed: Instant,
    /// Whether its status and ARM may still be those from before its last change.
    pub has_old_shape: bool,
    pub deleted: Option<Instant>,
    /// As the spec last described it.
    pub wanted: Option<Service>,
    /// Whether it has had another shape.
    pub was_changed: bool,
    /// Whether ARM was seen to match its latest shape.
    pub is_settled: bool,
}

impl Trial {
    pub(super) fn record_of<T>(&self, name: &str, work: impl FnOnce(&mut ServiceRecord) -> T) -> T {
        let mut ledger = self.0.ledger.lock();
        let entry = ledger.services.entry(name.to_owned());
        work(entry.or_insert_with(|| ServiceRecord {
            owner: Owner::new(self.namespace(), name),
            changed: Instant::now(),
            has_old_shape: false,
            deleted: None,
            wanted: None,
            was_changed: false,
            is_settled: false,
        }))
    }

    /// Takes note of a Service's UID and addresses.
    pub(super) fn learn(&self, service: &Value) -> Result<kube::Service> {
        let service = kube::Service::read(service).map_err(unreadable)?;
        self.record_of(service.name(), |record| record.owner.learn(&service));
        Ok(service)
    }

    /// Fails with one cause for each thing that the deleted Services have left.
    pub(super) fn nothing_left(&self, arm: &ArmState, owners: &[Owner]) -> Result {
        let services = self.workload().services.all();
        let kube = Objects::read(services.iter().map(|one| &**one)).map_err(unreadable)?;
        let around = Surroundings {
            arm: views(arm)?,
            services: kube.services(),
            is_foreign: &|id| self.is_foreign(id),
        };
        let mut leaks = Vec::new();
        for leak in owners.iter().flat_map(|owner| owner.leaks(&around)) {
            // Several Services may have shared a security rule.
            if !leaks.contains(&leak) {
                leaks.push(leak);
            }
        }
        Error::all(leaks.into_iter().map(error_of))
    }

    pub(super) fn is_foreign(&self, id: &ArmId) -> bool {
        self.0.cluster.baseline.lock().holds(id) || self.0.ledger.lock().resources.holds(id)
    }
}
