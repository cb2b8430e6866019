//! Each Node's share of the pod subnets, in a cluster whose pods are reached through cloud routes.
//!
//! The lab writes them as it registers a Node. Kubernetes' allocator would hold up the other
//! controllers of its process for 10 s.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context as _;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;

use crate::machines::ClusterConfiguration;

/// Kubernetes' allocator has the same limit.
const MOST_RANGE_BITS: u8 = 16;

pub struct PodRanges {
    /// Each pod subnet, with the prefix length of a Node's range in it.
    subnets: Vec<(IpNet, u8)>,
    /// Ranges are given in turn, so that one is not reused while its old route may still exist.
    next: AtomicUsize,
}

impl PodRanges {
    /// `None` if the cluster's Nodes get no range.
    pub fn of(config: &ClusterConfiguration) -> anyhow::Result<Option<Self>> {
        if !config.allocates_node_cidrs() {
            return Ok(None);
        }
        let sized = |subnet: IpNet| {
            let (flag, default) = match subnet {
                IpNet::V4(_) => ("node-cidr-mask-size-ipv4", 24),
                IpNet::V6(_) => ("node-cidr-mask-size-ipv6", 64),
            };
            let flags = &config.controller_manager;
            let given = flags.get(flag).or(flags.get("node-cidr-mask-size"));
            let size = given.and_then(|size| size.parse().ok());
            (subnet, size.unwrap_or(default))
        };
        Ok(Some(Self {
            subnets: config.pod_subnets()?.into_iter().map(sized).collect(),
            next: AtomicUsize::new(0),
        }))
    }

    /// One range of each subnet, none of which is `taken`.
    pub fn allocate(&self, taken: &[IpNet]) -> anyhow::Result<Vec<IpNet>> {
        let bits = (self.subnets.iter()).map(|(net, size)| size.saturating_sub(net.prefix_len()));
        let count = 1 << bits.fold(MOST_RANGE_BITS, u8::min);
        let nth = |index| {
            let ranges = self.subnets.iter();
            let ranges = ranges.map(|(subnet, size)| subnet.subnets(*size).ok()?.nth(index));
            ranges.collect::<Option<Vec<IpNet>>>()
        };
        (0..count)
            .filter_map(|_| nth(self.next.fetch_add(1, Ordering::Relaxed) % count))
            .find(|ranges| !ranges.iter().any(|range| taken.contains(range)))
            .context("the pod subnets have no range left for it; give the Cluster larger ones")
    }
}

/// A Node's `podCIDRs`.
pub fn ranges_of(node: &Node) -> Vec<IpNet> {
    let listed = node
        .spec
        .iter()
        .flat_map(|spec| spec.pod_cidrs.iter().flatten());
    listed.filter_map(|range| range.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_given_in_turn_until_the_smaller_subnet_is_full() {
        let net = |text: &str| text.parse::<IpNet>().unwrap();
        let ranges = PodRanges {
            subnets: vec![(net("192.168.0.0/16"), 24), (net("fd00::/63"), 64)],
            next: AtomicUsize::new(0),
        };
        let first = ranges.allocate(&[]).unwrap();
        let second = ranges.allocate(&[]).unwrap();
        assert_eq!(first, [net("192.168.0.0/24"), net("fd00::/64")]);
        assert_eq!(second, [net("192.168.1.0/24"), net("fd00:0:0:1::/64")]);
        assert_eq!(ranges.allocate(&first).unwrap(), second);
        assert!(ranges.allocate(&[first, second].concat()).is_err());
    }
}
