//! The kinds of ARM resource that a snapshot reads, and what the checks must know of each.

use crate::{ArmId, yaml};

/// One kind of resource.
#[derive(Debug)]
pub struct Kind {
    /// Its resource provider.
    pub namespace: &'static str,
    /// Its types without the provider: `virtualMachineScaleSets/virtualMachines`.
    pub name: &'static str,
    /// Whether those that a new cluster has must stay as they are. Machines come and go.
    pub(crate) is_guarded: bool,
    /// The lists in its properties whose items are guarded one by one.
    pub(crate) children: &'static [&'static str],
    /// The properties, its own or a child's, that change when a neighbour does.
    pub(crate) volatile: &'static [&'static str],
    /// If the provider makes these for Services: the tags in which it lists those Services.
    pub(crate) service_tags: &'static [&'static str],
}

const fn network(name: &'static str, volatile: &'static [&'static str]) -> Kind {
    Kind {
        namespace: "Microsoft.Network",
        name,
        is_guarded: true,
        children: &[],
        volatile,
        service_tags: &[],
    }
}

const fn machine(name: &'static str) -> Kind {
    Kind {
        namespace: "Microsoft.Compute",
        is_guarded: false,
        ..network(name, &[])
    }
}

/// Every kind that a snapshot reads.
pub const KINDS: &[Kind] = &[
    Kind {
        children: &[
            "frontendIPConfigurations",
            "loadBalancingRules",
            "probes",
            "outboundRules",
            "inboundNatRules",
        ],
        // The provider shares the backend pools. The rest are references back to rules.
        ..network(
            "loadBalancers",
            &[
                "backendAddressPools",
                "backendIPConfiguration",
                "loadBalancingRules",
                "outboundRules",
                "inboundNatRules",
                "inboundNatPools",
            ],
        )
    },
    Kind {
        service_tags: &["service", "k8s-azure-service"],
        ..network("publicIPAddresses", &["ipConfiguration", "natGateway"])
    },
    network(
        "publicIPPrefixes",
        &[
            "publicIPAddresses",
            "natGateway",
            "loadBalancerFrontendIpConfiguration",
        ],
    ),
    Kind {
        service_tags: &["k8s-azure-owner-service"],
        ..network(
            "privateLinkServices",
            &["networkInterfaces", "privateEndpointConnections"],
        )
    },
    Kind {
        children: &["securityRules"],
        ..network(
            "networkSecurityGroups",
            &["subnets", "networkInterfaces", "flowLogs"],
        )
    },
    network("applicationSecurityGroups", &[]),
    Kind {
        children: &["subnets"],
        ..network(
            "virtualNetworks",
            &[
                "virtualNetworkPeerings",
                "ipConfigurations",
                "ipConfigurationProfiles",
                "privateEndpoints",
                "purpose",
                "serviceAssociationLinks",
                // The provider turns this off for a private link service.
                "privateLinkServiceNetworkPolicies",
            ],
        )
    },
    network("natGateways", &["subnets"]),
    // The provider keeps a route for each Node.
    network("routeTables", &["subnets", "routes"]),
    Kind {
        is_guarded: false,
        ..network(
            "networkInterfaces",
            &["virtualMachine", "macAddress", "primary"],
        )
    },
    machine("virtualMachines"),
    Kind {
        is_guarded: true,
        // Scaling changes the capacity, the provider the pools, and a roll by CAPZ the rest.
        volatile: &[
            "capacity",
            "loadBalancerBackendAddressPools",
            "storageProfile",
            "osProfile",
            "extensionProfile",
            "timeCreated",
        ],
        ..machine("virtualMachineScaleSets")
    },
    machine("virtualMachineScaleSets/virtualMachines"),
    machine("virtualMachineScaleSets/virtualMachines/networkInterfaces"),
];

/// A kind of resource that no snapshot holds, so that none can say whether there are any.
#[derive(Clone, Debug, thiserror::Error)]
#[error("a snapshot of ARM does not read `{name}`; {advice}")]
pub struct UnreadKind {
    name: String,
    advice: String,
}

impl Kind {
    /// The kind called `name`, in any case.
    pub fn named(name: &str) -> Result<&'static Self, UnreadKind> {
        let names = || KINDS.iter().map(|kind| kind.name);
        Self::find(name).ok_or_else(|| UnreadKind {
            name: name.to_owned(),
            advice: match yaml::nearest(name, names()) {
                Some(nearest) => format!("the nearest kind that it reads is `{nearest}`"),
                None => format!("it reads {}", Vec::from_iter(names()).join(", ")),
            },
        })
    }

    /// The kind of `id`, or of the resource that embeds it.
    pub(crate) fn of(id: &ArmId) -> Option<&'static Self> {
        Self::find(&id.kind()).or_else(|| Self::of(&id.parent()?))
    }

    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        KINDS
            .iter()
            .find(|kind| kind.name.eq_ignore_ascii_case(name))
    }

    /// The last segment of the path that lists these in each resource of `parent`, if one does.
    pub fn listed_in(&self, parent: &Self) -> Option<&'static str> {
        let below = self.name.strip_prefix(parent.name)?.strip_prefix('/')?;
        below.rsplit('/').next()
    }

    /// Whether a resource group lists these itself.
    pub fn is_top_level(&self) -> bool {
        !self.name.contains('/')
    }
}
