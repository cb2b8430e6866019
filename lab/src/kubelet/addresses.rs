//! The addresses of pods, and those of a Node that only the metadata service knows.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{Stream, StreamExt};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Host, Kubelet};
use crate::cluster::ranges_of;
use crate::kube_api;

/// As many addresses as a Node's usual IPv4 range has.
const ATTEMPTS: usize = 256;

impl Kubelet {
    /// A free address from each range of the host's Node, or else from each of the cluster's.
    pub(super) fn allocate_addresses(&self, host: &Host) -> Vec<IpAddr> {
        let node = self.site.nodes.get(&ObjectRef::new(&host.name));
        let own = node.map(|node| ranges_of(&node)).unwrap_or_default();
        if own.is_empty() {
            return self.next_addresses(&self.pod_subnets);
        }
        let pods: Vec<_> = self.pods_on(host).collect();
        let taken: Vec<IpAddr> = (pods.iter())
            .filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok())
            .chain(own.iter().map(IpNet::network))
            .collect();
        let mut candidates = (0..ATTEMPTS).map(|_| self.next_addresses(&own));
        let free = candidates.find(|addresses| !addresses.iter().any(|one| taken.contains(one)));
        free.unwrap_or_else(|| self.next_addresses(&own))
    }

    fn next_addresses(&self, subnets: &[IpNet]) -> Vec<IpAddr> {
        let count = self.addresses_given.fetch_add(1, Ordering::Relaxed) + 2;
        let nth = |subnet: &IpNet| match subnet {
            IpNet::V4(net) => {
                IpAddr::from(net.network() | (Ipv4Addr::from(count) & net.hostmask()))
            }
            IpNet::V6(net) => {
                IpAddr::from(net.network() | (Ipv6Addr::from(u128::from(count)) & net.hostmask()))
            }
        };
        subnets.iter().map(nth).collect()
    }

    /// Puts a Node's IPv6 address back when the provider drops it. Through ARM the provider finds
    /// only the primary address. On Azure it reads the metadata service, which lists both.
    pub async fn keep_ipv6_addresses(self: Arc<Self>, events: impl Stream<Item = Event<Node>>) {
        let mut events = std::pin::pin!(events);
        while let Some(event) = events.next().await {
            if let Event::Apply(node) | Event::InitApply(node) = event
                && let Some(addresses) = self.with_ipv6_address(&node)
            {
                // If the Node has changed since, the write is refused and another event follows.
                let patch = json!({
                    "metadata": {"resourceVersion": node.resource_version()},
                    "status": {"addresses": addresses},
                });
                let nodes = Api::<Node>::all(self.site.client.clone());
                kube_api::patch_status(&nodes, &node.name_any(), patch).await;
            }
        }
    }

    fn with_ipv6_address(&self, node: &Node) -> Option<Vec<NodeAddress>> {
        let host = self.hosts.lock().get(&node.name_any())?.clone();
        let own = NodeAddress {
            type_: "InternalIP".into(),
            address: host.addresses.iter().find(|ip| ip.is_ipv6())?.to_string(),
        };
        let mut addresses = node.status.as_ref()?.addresses.clone()?;
        (!addresses.contains(&own)).then(|| {
            addresses.push(own);
            addresses
        })
    }
}
