//! A snapshot of ARM resources, indexed for the questions that checks and traces ask.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use serde_json::Value;

use crate::json::JsonExt;
use crate::{ArmId, Family};

/// ARM resources as GET returns them. Scale-set instances and their NICs are resources of their own.
#[derive(Clone, Debug, Default)]
pub struct ArmState {
    resources: BTreeMap<ArmId, Value>,
    by_kind: HashMap<String, Vec<ArmId>>,
    ip_configurations: Vec<IpConfiguration>,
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
    /// Indexes `resources`. Anything without an id is dropped.
    #[doc(hidden)]
    pub fn new(resources: Vec<Value>) -> Self {
        let resources: BTreeMap<ArmId, Value> = resources
            .into_iter()
            .filter_map(|resource| Some((resource.arm_id("/id")?, resource)))
            .collect();
        let mut by_kind = HashMap::<String, Vec<ArmId>>::new();
        let mut ip_configurations = Vec::new();
        for (id, resource) in &resources {
            let kind = id.kind();
            if kind.ends_with("networkinterfaces") {
                ip_configurations.extend(ip_configurations_of(id, resource));
            }
            by_kind.entry(kind).or_default().push(id.clone());
        }
        Self {
            resources,
            by_kind,
            ip_configurations,
        }
    }

    /// Every resource, ordered by id.
    pub fn resources(&self) -> impl Iterator<Item = (&ArmId, &Value)> {
        self.resources.iter()
    }

    /// The resources of one [kind](ArmId::kind), in any case: `loadBalancers`,
    /// `virtualMachineScaleSets/virtualMachines`.
    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> + use<'_> {
        let ids = self
            .by_kind
            .get(&kind.to_ascii_lowercase())
            .into_iter()
            .flatten();
        ids.filter_map(|id| self.resources.get(id))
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
        &self.ip_configurations
    }

    /// The members of a backend pool, whether it lists NICs or addresses.
    pub fn pool_members(&self, pool: &ArmId) -> Vec<&IpConfiguration> {
        let listed = self.get(pool).map_or(&[][..], |pool| {
            pool.items("/properties/loadBalancerBackendAddresses")
        });
        let addresses: HashSet<IpAddr> = listed
            .iter()
            .filter_map(|entry| entry.text("/properties/ipAddress")?.parse().ok())
            .collect();
        self.ip_configurations
            .iter()
            .filter(|ip| {
                ip.pools.contains(pool)
                    || ip
                        .address
                        .is_some_and(|address| addresses.contains(&address))
            })
            .collect()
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

fn ip_configurations_of<'a>(
    id: &'a ArmId,
    nic: &'a Value,
) -> impl Iterator<Item = IpConfiguration> + 'a {
    nic.items("/properties/ipConfigurations")
        .iter()
        .filter_map(move |entry| {
            let pools = entry.items("/properties/loadBalancerBackendAddressPools");
            Some(IpConfiguration {
                id: entry.arm_id("/id")?,
                nic: id.clone(),
                machine: nic
                    .arm_id("/properties/virtualMachine/id")
                    .or_else(|| id.parent()),
                address: entry
                    .text("/properties/privateIPAddress")
                    .and_then(|text| text.parse().ok()),
                family: if entry.is("/properties/privateIPAddressVersion", "IPv6") {
                    Family::V6
                } else {
                    Family::V4
                },
                subnet: entry.arm_id("/properties/subnet/id"),
                pools: pools.iter().filter_map(|pool| pool.arm_id("/id")).collect(),
            })
        })
}
