//! The simulated network. A packet arrives only if the state of ARM and Kubernetes lets it.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::reflector::Store;
use kubetrial_arm_emulator::Emulator;
use kubetrial_model::json::JsonExt;
use kubetrial_model::path::{self, Packet, Protocol, Source};
use kubetrial_model::server::{Answer, Server};
use kubetrial_model::{ArmId, ArmState, KubeState};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::kube_api;

/// The runner's addresses on the Internet.
const RUNNER: (Ipv4Addr, Ipv6Addr) = (
    Ipv4Addr::new(198, 51, 100, 10),
    Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x10),
);
/// The addresses from which pods appear there.
const OUTBOUND: (Ipv4Addr, Ipv6Addr) = (
    Ipv4Addr::new(198, 51, 100, 20),
    Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x20),
);

/// A cluster's place in the network.
pub struct Site {
    pub client: kube::Client,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    /// The resource groups of its machines, network and load balancers.
    pub groups: Mutex<BTreeSet<String>>,
    /// The version at which it serves EndpointSlices.
    pub discovery_version: &'static str,
    /// Cancelled when its control plane stops. From then on it has no objects.
    pub closed: CancellationToken,
}

#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Runner,
    /// A pod of this site, with the address of its node.
    Pod(&'a Site, IpAddr),
}

pub enum Failure {
    TimedOut,
    Refused,
}

pub struct Network {
    emulator: Emulator,
    sites: Mutex<Vec<Weak<Site>>>,
}

impl Network {
    pub fn new(emulator: Emulator) -> Self {
        Self {
            emulator,
            sites: Mutex::default(),
        }
    }

    /// Connects a site for as long as it lives.
    pub fn attach(&self, site: &Arc<Site>) {
        let mut sites = self.sites.lock();
        sites.retain(|site| site.strong_count() > 0);
        sites.push(Arc::downgrade(site));
    }

    /// The address that `host` is, or that a public IP of that DNS name has.
    pub fn resolve(&self, host: &str) -> Option<IpAddr> {
        host.trim_matches(['[', ']']).parse().ok().or_else(|| {
            let groups = self
                .sites()
                .into_iter()
                .flat_map(|site| site.groups.lock().clone());
            let mut resources = groups.flat_map(|group| self.emulator.resources(&group));
            let named = resources.find(|ip| ip.is("/properties/dnsSettings/fqdn", host))?;
            named.text("/properties/ipAddress")?.parse().ok()
        })
    }

    /// Sends an HTTP GET of `target`, a path and query.
    pub async fn get(
        &self,
        sender: Sender<'_>,
        destination: SocketAddr,
        target: &str,
    ) -> anyhow::Result<Result<Answer, Failure>> {
        Ok(
            match self.deliver(sender, destination, Protocol::Tcp).await? {
                Some((server, port)) => server.http(port, target).ok_or(Failure::Refused),
                None => Err(Failure::TimedOut),
            },
        )
    }

    /// The server that a packet reaches, and the port on which it arrives.
    pub async fn deliver(
        &self,
        sender: Sender<'_>,
        destination: SocketAddr,
        protocol: Protocol,
    ) -> anyhow::Result<Option<(Server, u16)>> {
        let address = destination.ip();
        let packet = |source| Packet {
            source,
            destination,
            protocol,
        };
        let (own, outside) = match sender {
            Sender::Runner => (None, internet(RUNNER, address)),
            Sender::Pod(site, node) => (Some((site, node)), internet(OUTBOUND, address)),
        };
        if let Some((site, node)) = own {
            let services = site.services().await?;
            let arm = self.arm_state(site, &services);
            if let Some(frontend) = arm.frontend_at(address) {
                let source = match frontend.is_public() {
                    true => outside,
                    false => Source::VirtualNetwork(node),
                };
                return site.receive(&arm, services, &packet(source)).await;
            }
        }
        let holder = self.emulator.holder_of(address);
        let Some(holder) = holder.and_then(|id| id.parse::<ArmId>().ok()) else {
            return Ok(None);
        };
        let group = holder.group().to_lowercase();
        let mut sites = self.sites();
        sites.retain(|site| site.groups.lock().contains(&group));
        for site in sites {
            let services = site.services().await?;
            let arm = self.arm_state(&site, &services);
            if arm.frontend_at(address).is_some()
                && let Some(receiver) = site.receive(&arm, services, &packet(outside)).await?
            {
                return Ok(Some(receiver));
            }
        }
        Ok(None)
    }

    fn sites(&self) -> Vec<Arc<Site>> {
        self.sites.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn arm_state(&self, site: &Site, services: &[Value]) -> ArmState {
        const PUBLIC_IP_GROUP: &str =
            "/metadata/annotations/service.beta.kubernetes.io~1azure-load-balancer-resource-group";
        let mut groups = site.groups.lock().clone();
        let named = services
            .iter()
            .filter_map(|service| service.text(PUBLIC_IP_GROUP));
        groups.extend(named.map(str::to_lowercase));
        let resources = groups
            .iter()
            .flat_map(|group| self.emulator.resources(group));
        ArmState::new(resources.collect())
    }
}

impl Site {
    async fn receive(
        &self,
        arm: &ArmState,
        mut objects: Vec<Value>,
        packet: &Packet,
    ) -> anyhow::Result<Option<(Server, u16)>> {
        let version = self.discovery_version;
        let slices = format!("/apis/discovery.k8s.io/{version}/endpointslices");
        objects.extend(self.list(&slices, "EndpointSlice").await?);
        for pod in self.pods.state() {
            objects.push(serde_json::to_value(pod)?);
        }
        for node in self.nodes.state() {
            objects.push(serde_json::to_value(node)?);
        }
        let kube = KubeState::new(objects);
        Ok(path::trace(arm, &kube, packet).delivery.and_then(|to| {
            let pod = kube.pod(&to.namespace, &to.pod)?;
            Some((Server::of(pod), to.port))
        }))
    }

    async fn services(&self) -> anyhow::Result<Vec<Value>> {
        self.list("/api/v1/services", "Service").await
    }

    /// Read afresh, so that a request sees whatever its sender has just seen.
    async fn list(&self, path: &str, kind: &str) -> anyhow::Result<Vec<Value>> {
        #[derive(serde::Deserialize)]
        struct List {
            items: Vec<serde_json::Map<String, Value>>,
        }
        let request = http::Request::get(path).body(Vec::new())?;
        let list = kube_api::persist(|| self.client.request::<List>(request.clone()));
        let list = self.closed.run_until_cancelled(list).await.transpose()?;
        let items = list.into_iter().flat_map(|list| list.items);
        let with_kind = items.map(|mut item| {
            item.insert("kind".into(), kind.into());
            Value::Object(item)
        });
        Ok(with_kind.collect())
    }
}

fn internet((v4, v6): (Ipv4Addr, Ipv6Addr), peer: IpAddr) -> Source {
    Source::Internet(if peer.is_ipv4() { v4.into() } else { v6.into() })
}
