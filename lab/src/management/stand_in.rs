//! Runs the stand-in, and shows it where CAPZ's controller would be.

use serde_json::json;

use super::{Management, Shown};
use crate::kubelet::Witness;
use crate::scratch;
use crate::tasks::Tasks;

const MANAGER: &str = "capz-controller-manager";

impl Management {
    pub async fn start_standin(
        &self,
        config: kubetrial_standin::Config,
        tasks: &Tasks,
    ) -> anyhow::Result<()> {
        let log = config.log.clone();
        scratch::write(&log, "")?;
        let shown = Shown {
            namespace: "capz-system",
            deployment: MANAGER,
            pod: format!("{MANAGER}-standin"),
            labels: json!({
                "cluster.x-k8s.io/provider": "infrastructure-azure",
                "control-plane": MANAGER,
                // The harness reads this label, and skips the specs that test Cluster API and CAPZ.
                "kubetrial.io/stand-in": "true",
            }),
            image: concat!("kubetrial-standin:v", env!("CARGO_PKG_VERSION")),
            args: Vec::new(),
        };
        let definitions = kubetrial_standin::install_crds(&self.server.client);
        let ((), mut pod) = tokio::try_join!(definitions, self.show(shown))?;
        pod.started(&log, self.host.off.child_token()).await;
        let (shown_log, off) = (log.clone(), self.host.off.clone());
        // The stand-in keeps its state in memory, so only its pod is made again.
        tasks.spawn("the stand-in's pod", async move {
            loop {
                pod.is_replaced().await;
                pod.started(&shown_log, off.child_token()).await;
            }
        });
        tasks.spawn("the stand-in for Cluster API", async move {
            let cause = kubetrial_standin::run(config).await.err();
            let cause = cause.map_or("ended".into(), |error| format!("{error:#}"));
            let lines = crate::process::last_lines(&log).unwrap_or_default();
            anyhow::bail!("{cause}; its last lines:\n{lines}")
        });
        Ok(())
    }
}
