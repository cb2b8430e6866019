//! Stops a machine, and starts it again after the spec.

use http::Method;
use kubetrial_model::ArmId;
use kubetrial_model::kube_state::{has_condition, machine_of};

use super::{Trial, Undo};
use crate::azure::api_version;
use crate::settings::Wait;
use crate::{Result, ensure};

impl Trial {
    /// Deallocates a VM or an instance, and waits until its Node is not Ready. It is started again afterwards.
    pub async fn stop_machine(&self, machine: &ArmId) -> Result {
        self.need_disruption(format!("stop {}", machine.short()))?;
        self.step(format!("stop {}", machine.short()));
        self.register(Undo::Start(machine.clone()));
        self.set_running(machine, false).await
    }

    pub(super) async fn start_again(&self, machine: &ArmId) -> Result {
        self.set_running(machine, true).await?;
        // The provider remembers a stopped machine for ten minutes, and would keep it out of later specs' pools.
        if self.0.cluster.can_be_steered() {
            self.replace_provider().await?;
        }
        Ok(())
    }

    async fn set_running(&self, machine: &ArmId, running: bool) -> Result {
        let (arm, _) = self.azure()?;
        let action = if running { "start" } else { "deallocate" };
        let url = arm.url(
            &format!("{machine}/{action}"),
            api_version(machine.as_str()),
        );
        arm.write(Method::POST, url, None).await?;
        let nodes = &self.workload().nodes;
        let follows = || {
            let all = nodes.current()?.all();
            let mut own = all
                .iter()
                .filter(|node| machine_of(node).as_ref() == Some(machine));
            ensure!(
                own.any(|node| has_condition(node, "Ready")) == running,
                "it does not"
            );
            Ok(())
        };
        let what = format!("the Node of {} to follow its {action}", machine.short());
        self.waiting(Wait::NodesReady, what)
            .watching(nodes)
            .until_seen(follows)
            .await
    }
}
