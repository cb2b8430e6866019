//! The simulated network. A packet arrives only if the state of ARM and Kubernetes lets it.

mod kube_proxy;
mod outbound;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::runtime::reflector::{ObjectRef, Store};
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
/// The addresses from which pods appear there, if their machine has no way out of its own.
const DEFAULT_OUTBOUND: (Ipv4Addr, Ipv6Addr) = (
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
    Pod(Origin<'a>),
}

/// A pod that sends, with its own address and its node's in the packet's family.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub site: &'a Site,
    pub pod: IpAddr,
    pub node: IpAddr,
    pub uses_kube_proxy: bool,
}

/// The server that a packet reaches, and the port on which it arrives.
type Receiver = (Server, u16);

#[derive(Debug, PartialEq)]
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

    /// The address that `host` is, or those of the public IPs with that DNS name, IPv4 first.
    pub fn resolve(&self, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.trim_matches(['[', ']']).parse() {
            return vec![address];
        }
        // A client may build the name in Azure's domain. The emulator reports it in one that cannot exist.
        let host = &(host.to_lowercase()).replace(".cloudapp.azure.com", ".cloudapp.invalid");
        let sites = self.sites();
        let resources = sites.iter().flat_map(|site| self.resources(site, &[]));
        let named = resources.filter(|ip| ip.is("/properties/dnsSettings/fqdn", host));
        let addresses = named.filter_map(|ip| ip.text("/properties/ipAddress")?.parse().ok());
        Vec::from_iter(addresses.collect::<BTreeSet<IpAddr>>())
    }

    /// The address under which the Internet sees a pod.
    pub fn outbound_address(&self, origin: &Origin) -> IpAddr {
        let found = outbound::address_of(origin.node, &self.resources(origin.site, &[]));
        found.unwrap_or(like(DEFAULT_OUTBOUND, origin.node))
    }

    /// Sends an HTTP GET of `target`, a path and query.
    pub async fn get(
        &self,
        sender: Sender<'_>,
        destination: SocketAddr,
        target: &str,
    ) -> anyhow::Result<Result<Answer, Failure>> {
        let receiver = self.deliver(sender, destination, Protocol::Tcp).await?;
        Ok(receiver.and_then(|(server, port)| server.http(port, target).ok_or(Failure::Refused)))
    }

    pub async fn deliver(
        &self,
        sender: Sender<'_>,
        destination: SocketAddr,
        protocol: Protocol,
    ) -> anyhow::Result<Result<Receiver, Failure>> {
        if let Sender::Pod(origin) = sender
            && origin.uses_kube_proxy
        {
            let services = origin.site.services().await?;
            if let Some(target) = kube_proxy::Target::among(&services, destination, protocol) {
                return origin.site.answer_on_the_node(&target, origin.pod).await;
            }
        }
        let receiver = self.through_load_balancer(sender, destination, protocol);
        Ok(receiver.await?.ok_or(Failure::TimedOut))
    }

    async fn through_load_balancer(
        &self,
        sender: Sender<'_>,
        destination: SocketAddr,
        protocol: Protocol,
    ) -> anyhow::Result<Option<Receiver>> {
        let address = destination.ip();
        let packet = |source| Packet {
            source,
            destination,
            protocol,
        };
        let outside = Source::Internet(match &sender {
            Sender::Runner => like(RUNNER, address),
            Sender::Pod(origin) => self.outbound_address(origin),
        });
        if let Sender::Pod(Origin { site, node, .. }) = sender {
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
        ArmState::new(self.resources(site, services))
    }

    /// All that is in the site's resource groups, and in those that `services` name.
    fn resources(&self, site: &Site, services: &[Value]) -> Vec<Value> {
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
        resources.collect()
    }
}

impl Site {
    async fn answer_on_the_node(
        &self,
        target: &kube_proxy::Target<'_>,
        source: IpAddr,
    ) -> anyhow::Result<Result<Receiver, Failure>> {
        let slices = self.slices().await?;
        let endpoint = match target.endpoint(source, &slices) {
            Ok(endpoint) => endpoint,
            Err(failure) => return Ok(Err(failure)),
        };
        let name = ObjectRef::new(endpoint.pod).within(endpoint.namespace);
        let pod = self.pods.get(&name).map(serde_json::to_value).transpose()?;
        let receiver = pod.map(|pod| (Server::of(&pod), endpoint.port));
        Ok(receiver.ok_or(Failure::TimedOut))
    }

    async fn receive(
        &self,
        arm: &ArmState,
        mut objects: Vec<Value>,
        packet: &Packet,
    ) -> anyhow::Result<Option<Receiver>> {
        objects.extend(self.slices().await?);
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

    async fn slices(&self) -> anyhow::Result<Vec<Value>> {
        let version = self.discovery_version;
        let path = format!("/apis/discovery.k8s.io/{version}/endpointslices");
        self.list(&path, "EndpointSlice").await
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

/// The one of two addresses that has the family of `peer`.
fn like((v4, v6): (Ipv4Addr, Ipv6Addr), peer: IpAddr) -> IpAddr {
    if peer.is_ipv4() { v4.into() } else { v6.into() }
}
