//! Which load balancer a Service is on, and which Nodes are in its backend pools.

use std::collections::HashSet;

use super::{Gaps, Miswired, Result, Route, Unchecked, Wiring};
use crate::ArmId;
use crate::arm::Listener;
use crate::kube::Node;
use crate::provider_config::Balancer;

impl<'a> Wiring<'a> {
    /// With several load balancers, it must be on one of them, and on one that it names if it names any.
    pub(super) fn check_placement(&self, listener: &Listener) -> Result {
        let configured = self.config.balancers.iter().map(|one| one.name.as_str());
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
        Err(Miswired::NodesLinger {
            pool: pool.clone(),
            members,
        })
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
        !self.config.balancers.is_empty() && self.service.is_local()
    }

    /// The load balancer whose primaryVMSet holds `node`. The provider chooses for other Nodes.
    fn home_of(&self, node: &Node) -> Option<&'a Balancer> {
        let scale_set = node.machine()?.parent()?;
        self.config.balancers.iter().find(|balancer| {
            let primary = balancer.primary_vm_set.as_ref();
            primary.is_some_and(|name| name.eq_ignore_ascii_case(scale_set.name()))
        })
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
