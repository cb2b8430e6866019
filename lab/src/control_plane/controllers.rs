//! The controller-manager, the scheduler and the cloud provider of a workload cluster.

use std::path::Path;

use super::flags::Flags;
use crate::binaries::Ccm;
use crate::context::Context;
use crate::machines::ClusterConfiguration;
use crate::process::Program;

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
    pub azure_json: &'a Path,
}

/// Below this, the provider does not say what it does to Azure.
const PROVIDER_VERBOSITY: u32 = 2;

const CONTROLLERS: &str = "daemonset,deployment,disruption,endpoint,endpointslice,\
    garbagecollector,job,namespace,nodelifecycle,podgc,replicaset,serviceaccount,statefulset";

impl Setup<'_> {
    pub fn components(&self) -> Vec<Component> {
        let (manager, flags) = self.controller_manager();
        let ccm = self.lab.runtime.binaries.ccm.as_ref();
        let ccm = ccm.map(|ccm| self.cloud_controller_manager(ccm, &flags));
        ccm.into_iter().chain([manager, self.scheduler()]).collect()
    }

    fn controller_manager(&self) -> (Component, Flags) {
        const NAME: &str = "kube-controller-manager";
        let binaries = &self.lab.runtime.binaries;
        let mut flags = self.flags(NAME, binaries.release.minor <= 23);
        flags
            .set("cluster-name", &self.cluster.name)
            .set("configure-cloud-routes", false)
            // Only routes need a Node's range, and its allocator holds up the other controllers for 10 s.
            .set("allocate-node-cidrs", false);
        if binaries.ccm.is_some() {
            flags
                .set("cloud-provider", "external")
                .set("controllers", CONTROLLERS);
        } else {
            let controllers = format!("{CONTROLLERS},cloud-node-lifecycle,service");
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
        (component, flags)
    }

    fn cloud_controller_manager(&self, ccm: &Ccm, manager: &Flags) -> Component {
        const NAME: &str = "cloud-controller-manager";
        let mut flags = self.flags(NAME, ccm.has_insecure_port);
        self.add_provider(&mut flags);
        flags
            .set("configure-cloud-routes", false)
            // That controller's job is cloud-node-manager's, which the simulated nodes do.
            .set("controllers", "*,-cloud-node");
        let asked = manager.get("v").and_then(|level| level.parse().ok());
        let name = manager.get("cluster-name").unwrap_or(&self.cluster.name);
        flags
            .set("v", PROVIDER_VERBOSITY.max(asked.unwrap_or_default()))
            .set("cluster-name", name);
        let mut program = Program::new(&ccm.path, flags.args());
        program.env = self.provider_env();
        Component {
            name: NAME,
            image: format!("azure-{NAME}:{}", ccm.tag()),
            program,
        }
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
