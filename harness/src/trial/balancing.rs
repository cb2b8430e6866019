//! Creates, changes and deletes LoadBalancer Services, and checks each step in ARM.

use std::net::IpAddr;
use std::sync::Arc;

use kubetrial_model::check::ownership::Owner;
use serde_json::json;
use tokio::time::Instant;

use super::{Service, Trial};
use crate::error::ErrorKind;
use crate::kubernetes::{Kind, Occurrence};
use crate::settings::Wait;
use crate::wait::Subject;
use crate::{Error, Result, ensure};

impl Trial {
    /// Creates or changes a Service, waits until ARM matches it, and returns its addresses.
    pub async fn apply_service(&self, service: &Service) -> Result<Vec<IpAddr>> {
        self.submit_service(service).await?;
        self.expect_wired(service).await
    }

    /// Creates or changes a Service, and does not wait.
    pub async fn submit_service(&self, service: &Service) -> Result {
        self.provider_config()?;
        let name = &service.name;
        let exists = self.0.ledger.lock().services.contains_key(name);
        self.step(format!(
            "{} Service {name}",
            if exists { "change" } else { "create" }
        ));
        self.provider_knows_the_pools()?;
        self.create_namespace().await?;
        let manifest = service.manifest(&self.topology().families);
        self.answer_as_probed(&manifest).await?;
        self.record_of(name, |record| {
            (record.changed, record.has_old_shape) = (Instant::now(), exists);
            (record.wanted, record.is_settled) = (Some(service.clone()), false);
            record.was_changed = exists;
        });
        let (_, applied) = self
            .workload()
            .kube
            .apply(self.namespace(), &manifest)
            .await?;
        self.learn(&applied).map(drop)
    }

    /// Waits until the Service has its addresses and ARM matches it: frontends, rules, probes,
    /// pool members and security rules, with nothing left of an earlier shape.
    pub async fn expect_wired(&self, service: &Service) -> Result<Vec<IpAddr>> {
        let addresses = self.await_wiring(service).await?;
        self.record_of(&service.name, |record| record.is_settled = true);
        Ok(addresses)
    }

    async fn await_wiring(&self, service: &Service) -> Result<Vec<IpAddr>> {
        let (name, workload) = (&service.name, self.workload());
        let since = self.record_of(name, |record| record.changed);
        self.step(format!("wait for the address of Service {name}"));
        if self.record_of(name, |record| std::mem::take(&mut record.has_old_shape)) {
            self.let_provider_catch_up(name, since).await;
        }
        let addressed = || {
            let live = workload
                .services
                .current()?
                .get(self.namespace(), name)
                .ok_or_else(|| Error::new("the Service does not exist"))?;
            let addresses = Vec::from_iter(self.learn(&live)?.addresses());
            ensure!(!addresses.is_empty(), "its status is {}", live["status"]);
            Ok(addresses)
        };
        let waiting = self.waiting(
            Wait::Service,
            format!("Service {}/{name} to get an address", self.namespace()),
        );
        waiting
            .watching(&workload.services)
            .about(self.service_since(name, since))
            .until_seen(addressed)
            .await?;
        if !self.can_check_in_arm("the wiring of Services") {
            return self
                .await_sync(name, since)
                .await
                .and_then(|()| addressed());
        }

        self.step(format!("check Service {name} in ARM"));
        let began = Instant::now();
        let wired = || async {
            let looked = Instant::now();
            self.wiring_of(name).await.map_err(|error| {
                // Once the provider says that it is done, it gets only the grace period for ARM to show that.
                let done = self
                    .synced_at(name, since)
                    .map(|at| at.max(began) + self.0.timeouts.of(Wait::Grace));
                if done.is_some_and(|done| looked >= done) {
                    error.final_verdict()
                } else if error.kind() == ErrorKind::Blocked {
                    // What the checks cannot judge may be a step on the provider's way.
                    Error::new(error)
                } else {
                    error
                }
            })
        };
        let waiting = self.waiting(
            Wait::Service,
            format!("ARM to match Service {}/{name}", self.namespace()),
        );
        waiting
            .about(self.service_since(name, since))
            .until(wired)
            .await
    }

    /// Makes the provider go over the Service again without any change, and waits until it has.
    pub async fn resync(&self, service: &Service) -> Result {
        self.resync_by_name(&service.name).await
    }

    pub(super) async fn resync_by_name(&self, name: &str) -> Result {
        let since = Instant::now();
        self.step(format!("resync Service {name}"));
        let patch =
            json!({"metadata": {"annotations": {"kubetrial.io/resync": crate::random_suffix()}}});
        self.workload()
            .kube
            .merge(&self.service_path(name), &patch)
            .await?;
        self.await_sync(name, since).await
    }

    /// Deletes a Service, waits until it is gone, and checks that ARM holds nothing that it owned.
    pub async fn delete_service(&self, service: &Service) -> Result {
        self.delete_by_name(&service.name).await
    }

    pub(super) async fn delete_by_name(&self, name: &str) -> Result {
        let last = self.check_rest(name).await?;
        self.delete_and_check(name).await?;
        match last {
            Some(last) => self.check_history(last).await,
            None => Ok(()),
        }
    }

    pub(super) async fn delete_and_check(&self, name: &str) -> Result {
        self.step(format!("delete Service {name}"));
        let owner = self.start_removing(name).await?.await?;
        let outcome = self.expect_nothing_left(&[owner]).await;
        if outcome.is_err() {
            // The cleanup would report the same leak again, and give up the cluster for it.
            self.0.ledger.lock().deleted_services.pop();
        }
        outcome
    }

    /// Deletes the Service, and returns the wait for it to be gone.
    pub(super) async fn start_removing(
        &self,
        name: &str,
    ) -> Result<impl Future<Output = Result<Owner>>> {
        let (workload, path) = (self.workload(), self.service_path(name));
        let live = workload.kube.get(&path).await?;
        // The Service must go even if it cannot be read.
        let learned = live.as_ref().map(|live| self.learn(live)).transpose();
        let uid = live.map(|live| live["metadata"]["uid"].clone());
        // A second try, in cleanup, goes by the errors that the first has met.
        let since = self.record_of(name, |record| {
            *record.deleted.get_or_insert_with(Instant::now)
        });
        // Only a watch that has shown the Service can tell that it is gone.
        let is_watched = workload
            .services
            .get(self.namespace(), name)
            .is_some_and(|seen| Some(&seen["metadata"]["uid"]) == uid.as_ref());
        workload.kube.delete(&path).await?;
        Ok(async move {
            let gone = || async {
                let live = match workload.services.current()?.get(self.namespace(), name) {
                    None if !is_watched => workload.kube.get(&path).await?.map(Arc::new),
                    live => live,
                };
                live.map_or(Ok(()), |live| {
                    Err(Error::new(format!(
                        "it still has the finalizers {}",
                        live["metadata"]["finalizers"]
                    )))
                })
            };
            let waiting = self.waiting(
                Wait::DeleteService,
                format!("Service {}/{name} to be deleted", self.namespace()),
            );
            waiting
                .watching(&workload.services)
                .about(self.service_since(name, since))
                .until(gone)
                .await?;
            let owner = self.record_of(name, |record| record.owner.clone());
            let mut ledger = self.0.ledger.lock();
            ledger.services.remove(name);
            ledger.deleted_services.push(owner.clone());
            learned.map(|_| owner)
        })
    }

    async fn expect_nothing_left(&self, owners: &[Owner]) -> Result {
        if !self.can_check_in_arm("what deleted Services leave") {
            return Ok(());
        }
        let clean = || async { self.nothing_left(&*self.arm().await?, owners) };
        self.waiting(Wait::Grace, "ARM to hold nothing of the deleted Service")
            .until(clean)
            .await
    }

    /// ARM's old state may suit a changed Service, although the provider is about to move its address.
    /// Some changes start no sync and events get dropped, so the checks that follow give the verdict.
    async fn let_provider_catch_up(&self, name: &str, since: Instant) {
        let begun = || {
            let events = self.events_of(name, since);
            ensure!(events.iter().any(Occurrence::begins_sync), "it has not");
            Ok(())
        };
        let waiting = self.waiting(Wait::Grace, "the provider to begin a sync");
        let waiting = waiting.watching(&self.workload().events.mirror);
        if waiting.until_seen(begun).await.is_ok() {
            self.await_sync(name, since).await.ok();
        }
    }

    pub(super) async fn await_sync(&self, name: &str, since: Instant) -> Result {
        let synced = || {
            self.synced_at(name, since)
                .map(drop)
                .ok_or_else(|| Error::new("it has not reported a successful sync"))
        };
        let waiting = self.waiting(
            Wait::Service,
            format!("the provider to sync Service {}/{name}", self.namespace()),
        );
        waiting
            .watching(&self.workload().events.mirror)
            .about(self.service_since(name, since))
            .until_seen(synced)
            .await
    }

    /// When the provider finished a sync that it began after `since`, if that is its latest word.
    fn synced_at(&self, name: &str, since: Instant) -> Option<Instant> {
        Occurrence::end_of_latest_sync(&self.events_of(name, since))
    }

    pub(super) fn events_of(&self, name: &str, since: Instant) -> Vec<Occurrence> {
        self.workload().events.about(self.namespace(), |event| {
            event.kind == "Service" && event.name == name && event.seen >= since
        })
    }

    fn service_since<'a>(&'a self, name: &'a str, since: Instant) -> Subject<'a> {
        self.subject(since, move |event| {
            event.kind == "Service" && event.name == name
        })
    }

    pub(super) fn service_path(&self, name: &str) -> String {
        Kind::core("Service").path(self.namespace(), name)
    }
}
