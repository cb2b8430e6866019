//! kubetrial's own variables, read once into types. A target that starts may change them.

use std::path::PathBuf;
use std::time::Duration;

use kubetrial_model::provider_config::check_keys;
use serde_json::{Map, Value};

use super::{Variables, parse_duration};
use crate::error::UsageError;

/// Each costs several calls to ARM, and after a failure megabytes of logs.
const EVIDENCE_MACHINES: u32 = 20;

/// `docs/settings.md` describes each.
#[derive(Clone, Debug)]
pub struct Options {
    pub run_everything: bool,
    pub any_images: bool,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    /// The most tests at once.
    pub threads: Option<usize>,
    /// How many machines of a cluster evidence is collected from.
    pub evidence_machines: usize,
    pub management_kubeconfig: Option<PathBuf>,
    pub known_failures: Option<PathBuf>,
    pub signatures: Option<PathBuf>,
    /// Carries the requests that are sent to a Service from outside.
    pub http_proxy: Option<reqwest::Proxy>,
    /// What is laid over the provider's `azure.json`.
    pub provider_settings: Option<Map<String, Value>>,
    /// Keys of `azure.json` that the user declares harmless, though the checks do not know them.
    pub accepted_settings: Vec<String>,
    /// Whether to check rest, history and the provider's calls. `None` leaves it to the cluster.
    pub thorough: Option<bool>,
    pub roll_version: Option<String>,
    /// What the target says that it simulates.
    pub simulated: Option<String>,
    pub images: Images,
}

/// The images of the pods that kubetrial starts.
#[derive(Clone, Debug)]
pub struct Images {
    /// It needs `curl`, and BusyBox's `sh` and `nc`.
    pub client: String,
    pub server: String,
    pub windows_server: String,
    pub host: String,
    pub windows_host: String,
}

impl Options {
    pub(super) fn read(variables: &Variables) -> Result<Self, UsageError> {
        let text = |name| variables.get(name).map(str::to_owned);
        let evidence_machines = variables.count("KUBETRIAL_EVIDENCE_MACHINES")?;
        let accepted = variables
            .get("KUBETRIAL_ACCEPTED_SETTINGS")
            .unwrap_or_default();
        let accepted_settings =
            Vec::from_iter(accepted.split(',').map(|key| key.trim().to_owned()));
        Ok(Self {
            run_everything: variables.flag("KUBETRIAL_RUN_EVERYTHING")?,
            any_images: variables.flag("KUBETRIAL_ANY_IMAGES")?,
            timeout: variables.parsed("KUBETRIAL_TIMEOUT", parse_duration)?,
            retries: variables.count("KUBETRIAL_RETRIES")?,
            threads: (variables.count("GINKGO_NODES")?).map(|nodes| nodes.max(1) as usize),
            evidence_machines: evidence_machines.unwrap_or(EVIDENCE_MACHINES) as usize,
            management_kubeconfig: variables.path("KUBETRIAL_MANAGEMENT_KUBECONFIG"),
            known_failures: variables.path("KUBETRIAL_KNOWN_FAILURES"),
            signatures: variables.path("KUBETRIAL_SIGNATURES"),
            http_proxy: variables.parsed("KUBETRIAL_HTTP_PROXY", |proxy| {
                reqwest::Proxy::all(proxy).map_err(|_| "write it as http://HOST:PORT".to_owned())
            })?,
            provider_settings: variables.parsed("KUBETRIAL_PROVIDER_SETTINGS", |json| {
                let written = serde_json::from_str(json)
                    .map_err(|cause| format!("it is not a JSON object: {cause}"))?;
                check_keys(&written, &accepted_settings).map_err(|key| key.to_string())?;
                Ok(written)
            })?,
            accepted_settings,
            thorough: (variables.get("KUBETRIAL_THOROUGH"))
                .map(|_| variables.flag("KUBETRIAL_THOROUGH"))
                .transpose()?,
            roll_version: text("KUBETRIAL_ROLL_VERSION"),
            simulated: text("KUBETRIAL_SIMULATED"),
            images: Images::read(variables),
        })
    }
}

impl Images {
    fn read(variables: &Variables) -> Self {
        // Kubernetes' own test server, which is built for Linux and for Windows.
        const AGNHOST: &str = "registry.k8s.io/e2e-test-images/agnhost:2.53";
        let image = |name, default| variables.get(name).unwrap_or(default).to_owned();
        Self {
            client: image("KUBETRIAL_CLIENT_IMAGE", "quay.io/curl/curl:8.11.1"),
            server: image("KUBETRIAL_SERVER_IMAGE", AGNHOST),
            windows_server: image("KUBETRIAL_WINDOWS_SERVER_IMAGE", AGNHOST),
            host: image(
                "KUBETRIAL_HOST_IMAGE",
                "registry.k8s.io/e2e-test-images/busybox:1.36.1-1",
            ),
            windows_host: image(
                "KUBETRIAL_WINDOWS_HOST_IMAGE",
                "mcr.microsoft.com/oss/kubernetes/windows-host-process-containers-base-image:v1.0.0",
            ),
        }
    }
}
