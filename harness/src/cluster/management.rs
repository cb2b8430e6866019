//! The management cluster.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use kubetrial_report::Event;
use parking_lot::Mutex;
use serde_json::Value;

use super::Crashes;
use super::troubles::Abandoned;
use crate::artifacts::Folder;
use crate::context::RunContext;
use crate::kubernetes::{Kind, Kube, LogStreams, Mirror, Selection};
use crate::settings::Wait;
use crate::{Result, ensure};

/// Where `clusterctl init` puts the controllers.
const CONTROLLER_NAMESPACES: [&str; 5] = [
    "capz-system",
    "capi-system",
    "capi-kubeadm-bootstrap-system",
    "capi-kubeadm-control-plane-system",
    "caaph-system",
];

/// The cluster in which Cluster API runs.
pub struct Management {
    pub kube: Kube,
    pub pods: Mirror,
    pub logs: LogStreams,
    pub folder: Folder,
    pub crashes: Crashes,
    pub(super) abandoned: Abandoned,
    /// The API server's warnings that the run has shown.
    warned: Mutex<BTreeSet<String>>,
    _notices: Mirror,
}

impl Management {
    pub async fn connect(kubeconfig: &Path, context: &RunContext) -> Result<Self> {
        let kube = Kube::from_file(
            kubeconfig,
            context.settings.timeouts.of(Wait::Api),
            &context.secrets,
        )
        .await?;
        let cluster_api = kube
            .get("/apis/cluster.x-k8s.io")
            .await
            .map_err(|error| error.context("cannot reach the management cluster"))?;
        ensure!(
            cluster_api.is_some(),
            "the management cluster has no Cluster API; run `clusterctl init --infrastructure azure --addon helm` there"
        );
        let folder = context.artifacts.join("clusters").join("bootstrap");
        let crashes = Crashes::default();
        let observer = crashes.of_management(&kube, &CONTROLLER_NAMESPACES);
        let pods = Mirror::observed(&kube, Kind::core("Pod"), Selection::default(), observer);
        let log_folder = folder.join("logs");
        let abandoned = Abandoned::default();
        let reader = abandoned.clone();
        let listener = Arc::new(move |time, line: &str| reader.read(time, line));
        let logs = LogStreams::start(
            &kube,
            &pods,
            &CONTROLLER_NAMESPACES,
            Some(listener),
            move |pod| {
                log_folder
                    .join(namespace_of(pod))
                    .join(deployment_of(pod))
                    .join(pod.name())
            },
        );
        // Whatever runs the management cluster can put a line into the report this way.
        let (bus, selection) = (
            context.bus.clone(),
            Selection {
                namespace: "kube-system",
                labels: "kubetrial.io/notice=true",
            },
        );
        let notices = Mirror::observed(&kube, Kind::core("Event"), selection, move |event| {
            bus.emit(Event::Notice {
                message: event.text("/message").unwrap_or_default().to_owned(),
            });
        });
        Ok(Self {
            kube,
            pods,
            logs,
            folder,
            crashes,
            abandoned,
            warned: Mutex::default(),
            _notices: notices,
        })
    }

    /// Whether Cluster API and CAPZ are only imitated there.
    pub async fn is_stand_in(&self) -> bool {
        let path = "/api/v1/namespaces/capz-system/pods?labelSelector=kubetrial.io/stand-in";
        let pods = self.kube.get(path).await.ok().flatten();
        pods.is_some_and(|pods| !pods.items("/items").is_empty())
    }

    /// Shows those of the API server's `warnings` about a template that are new to the run.
    pub fn pass_on(&self, mut warnings: Vec<String>, context: &RunContext) {
        warnings.retain(|warning| self.warned.lock().insert(warning.clone()));
        if !warnings.is_empty() {
            context.bus.notice(format!(
                "the management cluster warns: {}",
                warnings.join("; ")
            ));
        }
    }

    pub fn controllers(&self) -> Vec<Arc<Value>> {
        CONTROLLER_NAMESPACES
            .iter()
            .flat_map(|namespace| self.pods.within(namespace))
            .collect()
    }
}

/// A Deployment's pods are called `<deployment>-<hash>-<suffix>`.
fn deployment_of(pod: &Value) -> &str {
    pod.name().rsplitn(3, '-').nth(2).unwrap_or(pod.name())
}
