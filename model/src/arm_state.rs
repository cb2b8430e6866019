//! A snapshot of ARM resources, indexed for the questions that checks and traces ask.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use serde_json::Value;

use crate::arm::{Kind, Resources, UnreadKind};
use crate::json::JsonExt;
use crate::{ArmId, Family, Unreadable};

/// ARM resources as GET returns them. Scale-set instances and their NICs are resources of their own.
#[derive(Clone, Debug, Default)]
pub struct ArmState {
    resources: BTreeMap<ArmId, Value>,
    by_kind: HashMap<String, Vec<ArmId>>,
    /// Of the resources that could be read.
    pub(crate) views: Resources,
    /// The first that could not.
    pub(crate) unreadable: Option<Unreadable>,
}

/// One address of one NIC.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IpConfiguration {
    /// Its own id.
    pub id: ArmId,
    /// The NIC that has it.
    pub nic: ArmId,
    /// The VM or scale-set instance that has the NIC.
    pub machine: Option<ArmId>,
    /// Its private address.
    pub address: Option<IpAddr>,
    /// Its IP family.
    pub family: Family,
    /// Its subnet.
    pub subnet: Option<ArmId>,
    /// The backend pools that it has joined.
    pub pools: Vec<ArmId>,
}

/// A load balancer's frontend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frontend<'a> {
    /// The load balancer.
    pub balancer: &'a Value,
    /// The `frontendIPConfigurations` entry.
    pub configuration: &'a Value,
    /// Its public IP, unless it is internal.
    pub public_ip: Option<&'a Value>,
    /// The address that it listens on.
    pub address: Option<IpAddr>,
}

impl<'a> Frontend<'a> {
    /// Whether it faces the Internet.
    pub fn is_public(&self) -> bool {
        self.configuration
            .text("/properties/publicIPAddress/id")
            .is_some()
    }

    /// The load-balancing rules that listen on it.
    pub fn rules(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let id = self.configuration.text("/id").unwrap_or_default();
        let rules = self.balancer.items("/properties/loadBalancingRules").iter();
        rules.filter(move |rule| rule.is("/properties/frontendIPConfiguration/id", id))
    }
}

impl ArmState {
    /// Indexes `resources`. Anything without an id is dropped, and makes the views unreadable.
    #[doc(hidden)]
    pub fn new(resources: Vec<Value>) -> Self {
        let mut state = Self::default();
        let mut nameless = Vec::new();
        for resource in resources {
            match resource.arm_id("/id") {
                Some(id) => drop(state.resources.insert(id, resource)),
                None => nameless.push(resource),
            }
        }
        for id in state.resources.keys() {
            state.by_kind.entry(id.kind()).or_default().push(id.clone());
        }
        for resource in state.resources.values().chain(&nameless) {
            if let Err(problem) = state.views.add(resource) {
                state.unreadable.get_or_insert(problem);
            }
        }
        state
    }

    /// Every resource, ordered by id.
    pub fn resources(&self) -> impl Iterator<Item = (&ArmId, &Value)> {
        self.resources.iter()
    }

    /// The resources of one [kind](ArmId::kind), in any case: `loadBalancers`,
    /// `virtualMachineScaleSets/virtualMachines`.
    ///
    /// # Panics
    ///
    /// If snapshots do not read that kind, which fails the spec. See [`Self::try_of_kind`].
    #[track_caller]
    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> + use<'_> {
        match self.try_of_kind(kind) {
            Ok(resources) => resources,
            Err(unread) => panic!("{unread}"),
        }
    }

    /// Like [`Self::of_kind`], with an error for a kind that snapshots do not read.
    pub fn try_of_kind(
        &self,
        kind: &str,
    ) -> Result<impl Iterator<Item = &Value> + use<'_>, UnreadKind> {
        let ids = self.by_kind.get(&Kind::named(kind)?.name.to_lowercase());
        Ok((ids.into_iter().flatten()).filter_map(|id| self.resources.get(id)))
    }

    /// A resource, or a child resource that its parent embeds, such as a probe or a subnet.
    pub fn get(&self, id: &ArmId) -> Option<&Value> {
        self.resources.get(id).or_else(|| {
            let collections = self
                .get(&id.parent()?)?
                .get("properties")?
                .as_object()?
                .values();
            collections
                .filter_map(Value::as_array)
                .flatten()
                .find(|child| child.is("/id", id.as_str()))
        })
    }

    /// What the id at `pointer` in `resource` refers to.
    pub fn follow(&self, resource: &Value, pointer: &str) -> Option<&Value> {
        self.get(&resource.arm_id(pointer)?)
    }

    /// Standalone VMs and scale-set instances.
    pub fn machines(&self) -> impl Iterator<Item = &Value> {
        self.of_kind("virtualMachines")
            .chain(self.of_kind("virtualMachineScaleSets/virtualMachines"))
    }

    /// Every address of every NIC.
    pub fn ip_configurations(&self) -> &[IpConfiguration] {
        &self.views.ip_configurations
    }

    /// The members of a backend pool, whether it lists NICs or addresses.
    pub fn pool_members(&self, pool: &ArmId) -> Vec<&IpConfiguration> {
        self.views.pool_members(pool)
    }

    /// Every frontend of every load balancer.
    pub fn frontends(&self) -> impl Iterator<Item = Frontend<'_>> {
        self.of_kind("loadBalancers").flat_map(move |balancer| {
            balancer
                .items("/properties/frontendIPConfigurations")
                .iter()
                .map(move |configuration| {
                    let public_ip = self.follow(configuration, "/properties/publicIPAddress/id");
                    let address = match public_ip {
                        Some(public_ip) => public_ip.text("/properties/ipAddress"),
                        None => configuration.text("/properties/privateIPAddress"),
                    };
                    Frontend {
                        balancer,
                        configuration,
                        public_ip,
                        address: address.and_then(|text| text.parse().ok()),
                    }
                })
        })
    }

    /// The frontend that listens on `address`.
    pub fn frontend_at(&self, address: IpAddr) -> Option<Frontend<'_>> {
        self.frontends()
            .find(|frontend| frontend.address == Some(address))
    }
}
