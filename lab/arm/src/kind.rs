//! The types of resource that the emulator knows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ApplicationSecurityGroup,
    AvailabilitySet,
    BastionHost,
    Disk,
    DnsLink,
    DnsRecordA,
    DnsRecordAaaa,
    DnsZone,
    Extension,
    Identity,
    Instance,
    InstanceNic,
    LoadBalancer,
    NatGateway,
    Nic,
    PrivateLinkService,
    PublicIp,
    PublicIpPrefix,
    RouteTable,
    ScaleSet,
    SecurityGroup,
    VirtualNetwork,
    Vm,
}

use Kind::*;

#[rustfmt::skip]
const TYPES: &[(Kind, &str)] = &[
    (ApplicationSecurityGroup, "Microsoft.Network/applicationSecurityGroups"),
    (AvailabilitySet, "Microsoft.Compute/availabilitySets"),
    (BastionHost, "Microsoft.Network/bastionHosts"),
    (Disk, "Microsoft.Compute/disks"),
    (DnsLink, "Microsoft.Network/privateDnsZones/virtualNetworkLinks"),
    (DnsRecordA, "Microsoft.Network/privateDnsZones/A"),
    (DnsRecordAaaa, "Microsoft.Network/privateDnsZones/AAAA"),
    (DnsZone, "Microsoft.Network/privateDnsZones"),
    (Extension, "Microsoft.Compute/virtualMachines/extensions"),
    (Identity, "Microsoft.ManagedIdentity/userAssignedIdentities"),
    (Instance, "Microsoft.Compute/virtualMachineScaleSets/virtualMachines"),
    (InstanceNic, "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/networkInterfaces"),
    (LoadBalancer, "Microsoft.Network/loadBalancers"),
    (NatGateway, "Microsoft.Network/natGateways"),
    (Nic, "Microsoft.Network/networkInterfaces"),
    (PrivateLinkService, "Microsoft.Network/privateLinkServices"),
    (PublicIp, "Microsoft.Network/publicIPAddresses"),
    (PublicIpPrefix, "Microsoft.Network/publicIPPrefixes"),
    (RouteTable, "Microsoft.Network/routeTables"),
    (ScaleSet, "Microsoft.Compute/virtualMachineScaleSets"),
    (SecurityGroup, "Microsoft.Network/networkSecurityGroups"),
    (VirtualNetwork, "Microsoft.Network/virtualNetworks"),
    (Vm, "Microsoft.Compute/virtualMachines"),
];

impl Kind {
    pub fn from_type(name: &str) -> Option<Kind> {
        let mut types = TYPES.iter();
        let (kind, _) = types.find(|(_, known)| known.eq_ignore_ascii_case(name))?;
        Some(*kind)
    }

    pub fn type_name(self) -> &'static str {
        let found = TYPES.iter().find(|(kind, _)| *kind == self);
        found.map_or("", |(_, name)| name)
    }

    /// Whether Azure's network provider serves it. Private DNS has only its namespace in common.
    pub fn is_network(self) -> bool {
        self == InstanceNic || self.type_name().starts_with("Microsoft.Network/") && !self.is_dns()
    }

    pub fn is_dns(self) -> bool {
        matches!(self, DnsZone | DnsLink) || self.is_dns_record()
    }

    pub fn is_dns_record(self) -> bool {
        matches!(self, DnsRecordA | DnsRecordAaaa)
    }

    /// Whether it lies directly in a resource group.
    pub fn is_top_level(self) -> bool {
        self.type_name().matches('/').count() == 1
    }

    /// Whether a write is complete when it is answered.
    pub fn is_synchronous(self) -> bool {
        matches!(self, AvailabilitySet | Identity) || self.is_dns_record()
    }

    /// The lists under `properties` whose items have ids of their own.
    pub fn collections(self) -> &'static [&'static str] {
        match self {
            LoadBalancer => &[
                "frontendIPConfigurations",
                "backendAddressPools",
                "loadBalancingRules",
                "probes",
                "inboundNatRules",
                "inboundNatPools",
                "outboundRules",
            ],
            Nic | InstanceNic | PrivateLinkService | BastionHost => &["ipConfigurations"],
            RouteTable => &["routes"],
            SecurityGroup => &["securityRules"],
            VirtualNetwork => &["subnets", "virtualNetworkPeerings"],
            _ => &[],
        }
    }
}

/// Whether the items of a collection can be written alone, not only with their parent.
pub fn is_writable_child(collection: &str) -> bool {
    matches!(
        collection,
        "backendAddressPools"
            | "inboundNatRules"
            | "routes"
            | "securityRules"
            | "subnets"
            | "virtualNetworkPeerings"
    )
}
