//! Services that get no load balancer: those that the provider must refuse, and those of another type.

use serde_json::Value;

use super::{Service, Trial};
use crate::kubernetes::Occurrence;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

const FAILED_SYNC: &str = "SyncLoadBalancerFailed";

impl Trial {
    /// Creates or changes a Service, and expects the provider to refuse it with a Warning event,
    /// whose message it returns. The Service must still be deletable.
    pub async fn expect_refused(&self, service: &Service) -> Result<String> {
        self.0.ledger.lock().expects_refusal = true;
        self.submit_service(service).await?;
        let name = &service.name;
        let since = self.record_of(name, |record| record.changed);
        let refused = || {
            let events = self.events_of(name, since);
            if Occurrence::end_of_latest_sync(&events).is_some() {
                return Err(Error::for_good("the provider accepted it").check("refusal"));
            }
            let warning = events.into_iter().find(|event| event.reason == FAILED_SYNC);
            Ok(warning
                .ok_or_else(|| Error::new("it has no such event"))?
                .message)
        };
        let what = format!("the provider to refuse Service {name} with a Warning");
        self.step(format!("wait for {what}"));
        let waiting = self.waiting(Wait::Service, what);
        (waiting
            .watching(&self.workload().events.mirror)
            .until_seen(refused))
        .await
    }

    /// Changes a Service's type by a merge patch of its `spec`, and expects ARM to hold nothing of it.
    pub async fn change_type(&self, service: &Service, spec: &Value) -> Result {
        let (name, kube) = (&service.name, &self.workload().kube);
        self.step(format!(
            "change the type of Service {name} to {}",
            spec["type"]
        ));
        let path = self.service_path(name);
        self.record_of(name, |record| record.is_settled = false);
        kube.merge(&path, &serde_json::json!({"spec": spec}))
            .await?;
        let released = || {
            let live = self
                .workload()
                .services
                .current()?
                .get(self.namespace(), name);
            let live = live.ok_or_else(|| Error::for_good("the Service is gone"))?;
            let (finalizers, status) = (&live["metadata"]["finalizers"], &live["status"]);
            ensure!(
                finalizers.is_null(),
                "it still has the finalizers {finalizers}"
            );
            ensure!(
                status["loadBalancer"]["ingress"].is_null(),
                "its status is {status}"
            );
            Ok(())
        };
        let what = format!("the provider to let go of Service {name}");
        let waiting = self.waiting(Wait::DeleteService, what);
        waiting
            .watching(&self.workload().services)
            .until_seen(released)
            .await?;
        self.delete_and_check(name).await
    }

    /// The messages of the Warning events that the Service has had.
    pub fn warnings_of(&self, service: &Service) -> Vec<String> {
        let events = self.workload().events.about(self.namespace(), |event| {
            event.warning && event.kind == "Service" && event.name == service.name
        });
        let lines = events
            .iter()
            .map(|it| format!("{}: {}", it.reason, it.message));
        lines.collect()
    }
}
