//! The controller-manager, the scheduler and the cloud provider of a workload cluster.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::by_hand;
use super::flags::Flags;
use crate::binaries::{Ccm, cnm};
use crate::context::Context;
use crate::machines::ClusterConfiguration;
use crate::process::{Program, Steered, laid_over};

/// A process that a kubelet would run as a static pod.
pub struct Component {
    pub name: &'static str,
    pub image: String,
    pub program: Program,
}

/// What the components are told about their cluster.
pub struct Setup<'a> {
    pub lab: &'a Context,
    pub cluster: &'a ClusterConfiguration,
    pub kubeconfig: &'a Path,
    /// The provider's own, which leads through a line that can be cut.
    pub provider_kubeconfig: &'a Path,
    pub steered: &'a Arc<Mutex<Steered>>,
    pub azure_json: &'a Path,
    /// The same settings, with the credentials of cloud-node-manager.
    pub node_azure_json: &'a Path,
}

/// Below this, the provider does not say what it does to Azure.
const PROVIDER_VERBOSITY: u32 = 2;

const CONTROLLERS: &str = "daemonset,deployment,disruption,endpoint,endpointslice,\
    garbagecollector,job,namespace,nodelifecycle,podgc,replicaset,serviceaccount,statefulset";

impl Setup<'_> {
    pub fn components(&self) -> anyhow::Result<Vec<Component>> {
        let (manager, flags) = self.controller_manager()?;
        let mut components = Vec::new();
        if let Some(ccm) = &self.lab.runtime.binaries.ccm {
            components.push(self.cloud_controller_manager(ccm, &flags)?);
        }
        components.extend([manager, self.scheduler()]);
        Ok(components)
    }

    fn controller_manager(&self) -> anyhow::Result<(Component, Flags)> {
        const NAME: &str = "kube-controller-manager";
        let binaries = &self.lab.runtime.binaries;
        let mut flags = self.flags(NAME, binaries.release.minor <= 23);
        self.add_routes(flags.set("cluster-name", &self.cluster.name))?;
        if binaries.ccm.is_some() {
            flags
                .set("cloud-provider", "external")
                .set("controllers", CONTROLLERS);
        } else {
            let controllers = format!("{CONTROLLERS},cloud-node-lifecycle,route,service");
            self.add_provider(flags.set("controllers", controllers));
            if binaries.release.minor == 29 {
                flags.add_gates("DisableCloudProviders=false");
            }
        }
        (self.lab.notices).extend(flags.merge(&self.cluster.controller_manager));
        let mut component = self.kubernetes(NAME, &flags);
        if binaries.ccm.is_none() {
            component.program.env = self.provider_env();
        }
        Ok((component, flags))
    }

    fn cloud_controller_manager(&self, ccm: &Ccm, manager: &Flags) -> anyhow::Result<Component> {
        const NAME: &str = "cloud-controller-manager";
        let mut flags = self.flags(NAME, ccm.has_insecure_port);
        self.add_provider(&mut flags);
        self.add_routes(&mut flags)?;
        // cloud-node-manager or the lab initialises Nodes, and the lab gives them their ranges.
        let controllers = match ccm.has_range_allocator {
            true => "*,-cloud-node,-node-ipam",
            false => "*,-cloud-node",
        };
        let asked = manager.get("v").and_then(|level| level.parse().ok());
        let name = manager.get("cluster-name").unwrap_or(&self.cluster.name);
        flags
            .set("controllers", controllers)
            .set("v", PROVIDER_VERBOSITY.max(asked.unwrap_or_default()))
            .set("cluster-name", name);
        flags.set("kubeconfig", self.provider_kubeconfig.display());
        let extras = &self.lab.provider.extras;
        let args = laid_over(&flags.args(), &extras.args);
        let mut program = Program::new(&ccm.path, args);
        (program.steered, program.ends_gently) = (self.steered.clone(), true);
        (program.env, program.user_env) = (self.provider_env(), extras.env.clone());
        if let Some(script) = self.lab.provider.by_hand.lock().take() {
            program = by_hand::leave(&program, &self.lab.runtime.launcher, &script)?;
        }
        Ok(Component {
            name: NAME,
            image: format!("azure-{NAME}:{}", ccm.tag()),
            program,
        })
    }

    /// cloud-node-manager, without the flag that names its Node.
    pub fn node_manager(&self) -> Option<Component> {
        const NAME: &str = "cloud-node-manager";
        let cnm = self.lab.runtime.binaries.cnm.as_ref()?;
        let mut args = vec![
            format!("--kubeconfig={}", self.kubeconfig.display()),
            format!("--cloud-config={}", self.node_azure_json.display()),
            format!("--{}=false", cnm::METADATA_FLAG),
            "--secure-port=0".into(),
            // Each update would drop the Node's IPv6 address until the kubelet puts it back.
            "--node-status-update-frequency=8760h".into(),
            format!("--v={PROVIDER_VERBOSITY}"),
        ];
        // The provider's own e2e suite reads the region and the zone from these labels.
        args.extend((cnm.has_beta_labels_flag).then(|| format!("--{}", cnm::BETA_LABELS_FLAG)));
        let mut program = Program::new(&cnm.path, args);
        program.env = self.provider_env();
        Some(Component {
            name: NAME,
            image: format!("azure-{NAME}:dev"),
            program,
        })
    }

    fn add_routes(&self, flags: &mut Flags) -> anyhow::Result<()> {
        let cluster = self.cluster;
        flags
            .set("allocate-node-cidrs", cluster.allocates_node_cidrs())
            .set("configure-cloud-routes", cluster.has_cloud_routes());
        if cluster.allocates_node_cidrs() {
            let subnets = cluster.pod_subnets()?;
            let subnets: Vec<String> = subnets.iter().map(ToString::to_string).collect();
            flags.set("cluster-cidr", subnets.join(","));
        }
        Ok(())
    }

    fn scheduler(&self) -> Component {
        const NAME: &str = "kube-scheduler";
        let mut flags = self.flags(NAME, self.lab.runtime.binaries.release.minor <= 23);
        (self.lab.notices).extend(flags.merge(&self.cluster.scheduler));
        self.kubernetes(NAME, &flags)
    }

    /// The flags that turn off a component's ports, leader election and rate limits.
    fn flags(&self, name: &'static str, has_insecure_port: bool) -> Flags {
        let mut flags = Flags::new(name, &self.lab.runtime.binaries.release);
        flags
            .set("kubeconfig", self.kubeconfig.display())
            .set("leader-elect", false)
            .set("secure-port", 0)
            .set("kube-api-qps", 1000)
            .set("kube-api-burst", 2000);
        if has_insecure_port {
            flags.set("port", 0);
        }
        flags
    }

    fn add_provider(&self, flags: &mut Flags) {
        flags
            .set("cloud-provider", "azure")
            .set("cloud-config", self.azure_json.display())
            .set("v", PROVIDER_VERBOSITY);
    }

    fn provider_env(&self) -> Vec<(&'static str, String)> {
        let access = &self.lab.provider;
        let files = [
            ("AZURE_ENVIRONMENT_FILEPATH", &access.environment_file),
            ("SSL_CERT_FILE", &access.ca_file),
            // Without this, Go also trusts the system's certificate folders. A file is an empty folder to it.
            ("SSL_CERT_DIR", &access.ca_file),
        ];
        (files.map(|(name, path)| (name, path.display().to_string()))).to_vec()
    }

    fn kubernetes(&self, name: &'static str, flags: &Flags) -> Component {
        let binaries = &self.lab.runtime.binaries;
        Component {
            name,
            image: image(name, &format!("v{}", binaries.release)),
            program: Program::new(binaries.kubernetes.join(name), flags.args()),
        }
    }
}

/// The image in which a real cluster would get this program.
pub fn image(name: &str, tag: &str) -> String {
    format!("registry.k8s.io/{name}:{tag}")
}
