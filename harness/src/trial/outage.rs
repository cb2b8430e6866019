//! Watches a Service from outside while something is done to its cluster.

use std::time::Duration;

use tokio::time::Instant;

use super::request::Sender;
use super::{Service, Trial};
use crate::Result;
use crate::settings::{Wait, spelled};

/// A load balancer needs two failed probes, five seconds apart, to give a Node up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);

impl Trial {
    /// Does `work`, and expects a public Service to answer the runner meanwhile. Requests may fail
    /// for the `grace` timeout or 30 s, whichever is less.
    pub async fn while_reachable<T>(
        &self,
        service: &Service,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // The client pod could be drained with its Node, and its request would not cross the load balancer.
        let mut requests = self.requests_to(service).await?;
        requests.retain(|request| request.sender == Sender::Runner);
        if requests.is_empty() {
            self.skip_check(format!(
                "that Service {} answers meanwhile: the runner cannot reach it",
                service.name
            ));
        }
        let limit = self.0.timeouts.of(Wait::Grace).min(LONGEST_OUTAGE);
        let watch = async {
            let mut failing_since = vec![None; requests.len()];
            loop {
                for (request, since) in requests.iter().zip(&mut failing_since) {
                    let sent = Instant::now();
                    let Err(problem) = self.is_answered(request).await else {
                        *since = None;
                        continue;
                    };
                    let outage = sent - *since.get_or_insert(sent);
                    if outage > limit {
                        let outage = format!("{request} failed for {}", spelled(outage));
                        return Err(problem.context(outage));
                    }
                }
                tokio::time::sleep(self.0.timeouts.of(Wait::Poll)).await;
            }
        };
        tokio::select! {
            done = work => done,
            outage = watch => outage,
        }
    }
}
