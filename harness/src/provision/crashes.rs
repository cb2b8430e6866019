//! Judges the crashes that happen outside every test.
//!
//! While machines come and go, a healthy controller may lose its API server and exit. So here only
//! a controller under test counts, and only for a death of its own making. The others get a notice.

use super::{HeldCluster, Provisioner};
use crate::cluster::{Crash, Crashes, Management};
use crate::context::RunContext;
use crate::kubernetes::Kind;
use crate::{Error, Result};

/// The pods that hold the provider's code, by a part of their names. kube-controller-manager has the in-tree one.
const PROVIDER_PODS: [&str; 2] = ["controller-manager", "cloud-node-manager"];

/// Resolves once the provider of a cluster that is coming up has crashed.
pub(super) async fn first_of_provider(crashes: &Crashes) -> Error {
    let mut position = 0;
    loop {
        if let Some(error) = providers_fault(crashes, &crashes.at(position).await).await {
            return error;
        }
        position += 1;
    }
}

/// Fails if the provider has crashed by now. The first tests would not see that.
pub(super) async fn none_of_provider(crashes: &Crashes) -> Result {
    for crash in crashes.unreported().iter().rev() {
        if let Some(error) = providers_fault(crashes, crash).await {
            return Err(error);
        }
    }
    Ok(())
}

async fn providers_fault(crashes: &Crashes, crash: &Crash) -> Option<Error> {
    let error = is_provider(crash).then_some(crash)?.own_fault().await?;
    crashes.note_as_reported(crash);
    Some(error)
}

impl HeldCluster {
    pub(super) async fn unreported_crashes(&self) -> Result {
        let Some(workload) = &self.workload else {
            return Ok(());
        };
        // The watch may lag behind a crash in the last cleanup.
        let pods = workload.kube.list(&Kind::core("Pod"), "kube-system").await;
        let observer = self.crashes.of_workload(&workload.kube, &workload.nodes);
        pods.iter().flatten().for_each(observer);
        judge(&self.context, &self.crashes, is_provider).await
    }
}

impl Provisioner {
    pub(super) async fn unreported_crashes(&self, management: &Management) -> Result {
        // Azure Service Operator exits with 0 to start anew.
        let counts = |crash: &Crash| crash.exit_code() != Some(0);
        judge(&self.context, &management.crashes, counts).await
    }
}

async fn judge(context: &RunContext, crashes: &Crashes, counts: impl Fn(&Crash) -> bool) -> Result {
    let (mut judged, mut faults) = (Vec::new(), Vec::new());
    for crash in crashes.unreported() {
        let name = crash.name();
        if judged.contains(&name) {
            continue;
        }
        match crash.own_fault().await.filter(|_| counts(&crash)) {
            Some(error) => faults.push(error),
            None => context.bus.notice(format!(
                "{name} restarted outside any test, which does not fail the run; its log says why"
            )),
        }
        judged.push(name);
    }
    Error::all(faults)
}

fn is_provider(crash: &Crash) -> bool {
    PROVIDER_PODS.iter().any(|name| crash.pod.contains(name))
}
