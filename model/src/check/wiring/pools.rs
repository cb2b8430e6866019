//! Which load balancer a Service is on, and which Nodes are in its backend pools.

use std::collections::HashSet;

use super::{Gaps, Miswired, Result, Route, Unchecked, Wiring};
use crate::ArmId;
use crate::arm::Listener;
use crate::kube::Node;
use crate::provider_config::Balancer;

impl<'a> Wiring<'a> {
    /// With several load balancers, it must be on one of them, that selects it, and that it names if it names any.
    pub(super) fn check_placement(&self, listener: &Listener) -> Result {
        let (balancer, group) = (&listener.balancer.id, self.config.balancer_group.as_ref());
        if let Some(group) = group.filter(|group| !group.eq_ignore_ascii_case(balancer.group())) {
            return Err(Miswired::WrongGroup(balancer.clone(), group.clone()));
        }
        let labels = self.service.labels();
        let configured = (self.config.balancers.iter())
            .filter(|one| one.services.as_ref().is_none_or(|it| it.selects(labels)))
            .map(|one| one.name.as_str());
        let named = Vec::from_iter(self.service.listed("azure-load-balancer-configurations"));
        let allowed: Vec<&str> = configured
            .filter(|name| named.is_empty() || named.iter().any(|it| it.eq_ignore_ascii_case(name)))
            .collect();
        if allowed.is_empty() || allowed.iter().any(|name| is_called(listener, name)) {
            return Ok(());
        }
        Err(Miswired::WrongBalancer {
            found: listener.balancer.id.name().to_owned(),
            allowed: allowed.into_iter().map(str::to_owned).collect(),
        })
    }

    /// Whether a packet must find a Node behind the rule.
    pub(super) fn has_backends(&self, route: &Route) -> Result<bool> {
        if self.workers().any(|node| self.must_join(route, node)) {
            return Ok(true);
        }
        if self.workers().next().is_none() || self.has_own_pool() {
            return Ok(false);
        }
        // Only with several load balancers can there be workers of which none must join.
        let members = route.pool().map(|pool| self.arm.pool_members(pool));
        if members.is_some_and(|members| members.is_empty()) {
            let name = route.listener.balancer.id.name();
            return Err(Miswired::BalancerWithoutNodes(name.to_owned()));
        }
        Ok(true)
    }

    pub(super) fn has_every_node(&self, route: &Route, gaps: &mut Gaps) -> Result {
        let Some(pool) = route.pool() else {
            return Ok(());
        };
        let members = self.arm.pool_members(pool);
        let joined: HashSet<&ArmId> = (members.iter())
            .filter(|member| member.family == route.family())
            .filter_map(|member| member.machine.as_ref())
            .collect();
        // A Node without a machine is the concern of the node specs.
        let is_absent =
            |machine: ArmId| !joined.contains(&machine) && self.arm.all.contains_key(&machine);
        let mut nodes = Vec::new();
        for node in self
            .workers()
            .filter(|node| node.machine().is_some_and(is_absent))
        {
            if self.must_join(route, node) {
                nodes.push(node.name().to_owned());
            } else if !self.has_own_pool() && self.home_of(node).is_none() {
                gaps.insert(Unchecked::Placement(node.name().to_owned()));
            }
        }
        if nodes.is_empty() {
            return Ok(());
        }
        Err(Miswired::NodesMissing {
            pool: pool.clone(),
            family: route.family(),
            nodes,
        })
    }

    pub(super) fn has_only_nodes(&self, route: &Route) -> Result {
        let Some(pool) = route.pool() else {
            return Ok(());
        };
        let admitted: HashSet<ArmId> = (self.kube.nodes.iter())
            .filter(|node| !node.is_excluded() || node.is_control_plane())
            .filter(|node| !self.has_own_pool() || self.kube.runs_pod_of(node, self.service))
            .filter_map(Node::machine)
            .collect();
        let members = self.arm.pool_members(pool);
        let machines = (members.iter().filter_map(|member| member.machine.as_ref()))
            .filter(|machine| !admitted.contains(machine))
            .map(|machine| machine.short().to_owned());
        let addresses = (self.arm.pool_addresses(pool))
            .filter(|listed| members.iter().all(|member| member.address != Some(*listed)))
            .map(|address| address.to_string());
        let members: Vec<String> = machines.chain(addresses).collect();
        if members.is_empty() {
            return Ok(());
        }
        if self.has_own_pool() {
            return Err(Miswired::NodesWithoutPods(pool.clone(), members));
        }
        Err(Miswired::NodesLinger {
            pool: pool.clone(),
            members,
        })
    }

    /// A pool lists its Nodes in the way that the settings say, and a Node is behind one load balancer only.
    pub(super) fn check_pool_entries(&self, route: &Route) -> Result {
        let balancer = route.listener.balancer;
        let Some(pool) = (balancer.pools.iter()).find(|it| Some(&it.id) == route.pool()) else {
            return Ok(());
        };
        if let Some(address) = pool.address_without_network() {
            return Err(Miswired::AddressWithoutNetwork(pool.id.clone(), address));
        }
        let has_nics = (self.arm.ip_configurations.iter()).any(|ip| ip.pools.contains(&pool.id));
        match self.config.pools_by_address {
            Some(true) if has_nics => return Err(Miswired::WrongPoolType(pool.id.clone(), "NICs")),
            Some(false) if pool.addresses().next().is_some() => {
                return Err(Miswired::WrongPoolType(pool.id.clone(), "addresses"));
            }
            _ => {}
        }
        let is_public = route.listener.is_public();
        let rivals = self
            .arm
            .listeners()
            .filter(|other| other.is_public() == is_public && other.balancer.id != balancer.id);
        let namesakes = rivals
            .flat_map(|other| &other.balancer.pools)
            .filter(|other| other.id.name().eq_ignore_ascii_case(pool.id.name()));
        for other in namesakes {
            if let Some(address) = other
                .addresses()
                .find(|it| pool.addresses().any(|own| own == *it))
            {
                return Err(Miswired::NodeTwice(
                    address,
                    pool.id.clone(),
                    other.id.clone(),
                ));
            }
        }
        Ok(())
    }

    /// Whether a control-plane Node joins differs by release, so nothing is demanded of one.
    fn workers(&self) -> impl Iterator<Item = &'a Node> {
        let nodes = self.kube.nodes.iter();
        nodes.filter(|node| node.is_ready() && !node.is_excluded() && !node.is_control_plane())
    }

    fn must_join(&self, route: &Route, node: &Node) -> bool {
        if self.has_own_pool() {
            return self.kube.runs_pod_of(node, self.service);
        }
        let home = self.home_of(node);
        self.config.balancers.is_empty()
            || home.is_some_and(|home| is_called(&route.listener, &home.name))
    }

    /// With several load balancers, a Local Service has a pool of the Nodes that run its pods.
    fn has_own_pool(&self) -> bool {
        self.config.has_pools_of_services() && self.service.is_local()
    }

    /// The load balancer whose primaryVMSet holds `node`, or else the only one that selects it.
    /// The provider chooses for other Nodes.
    fn home_of(&self, node: &Node) -> Option<&'a Balancer> {
        let scale_set = node.machine().and_then(|machine| machine.parent());
        let balancers = || self.config.balancers.iter();
        let primary = balancers().find(|balancer| {
            let names = balancer.primary_vm_set.as_ref().zip(scale_set.as_ref());
            names.is_some_and(|(name, set)| name.eq_ignore_ascii_case(set.name()))
        });
        let mut selecting = balancers().filter(|balancer| {
            (balancer.nodes.as_ref()).is_some_and(|it| it.selects(node.labels()))
        });
        primary.or(selecting.next().filter(|_| selecting.next().is_none()))
    }
}

/// Whether the frontend is on the load balancer that the settings call `name`, or on its internal twin.
fn is_called(listener: &Listener, name: &str) -> bool {
    let suffix = if listener.is_public() {
        ""
    } else {
        "-internal"
    };
    (listener.balancer.id.name()).eq_ignore_ascii_case(&format!("{name}{suffix}"))
}
