//! A cluster's resource group and network, from creation to deletion.

pub mod layout;
pub mod spec;

use anyhow::ensure;
use futures::future::{try_join, try_join_all};
use kubetrial_model::json::JsonExt;

use self::layout::{Layout, Resource};
use crate::arm::Arm;
use crate::json::Json;

/// Each type is deleted before the types that it refers to.
const DELETION_ORDER: [&str; 10] = [
    "Compute/virtualMachineScaleSets",
    "Compute/virtualMachines",
    "Compute/disks",
    "Network/networkInterfaces",
    "Network/loadBalancers",
    "Network/virtualNetworks",
    "Network/natGateways",
    "Network/publicIPAddresses",
    "Network/networkSecurityGroups",
    "Network/routeTables",
];

/// One cluster's place in Azure.
pub struct Cloud {
    pub arm: Arm,
    pub layout: Layout,
}

impl Cloud {
    pub async fn ensure(&self, resources: &[Resource]) -> anyhow::Result<()> {
        try_join_all(
            resources
                .iter()
                .map(|Resource { id, body }| self.arm.ensure(id, body)),
        )
        .await?;
        Ok(())
    }

    /// Creates what is missing.
    pub async fn provision(&self) -> anyhow::Result<()> {
        let layout = &self.layout;
        let groups: Vec<_> = layout
            .groups()
            .into_iter()
            .map(|name| layout.group(name))
            .collect();
        self.ensure(&groups).await?;
        try_join(
            self.ensure_vnet(),
            self.ensure(&layout.balancer_addresses()),
        )
        .await?;
        let network = &layout.spec.network;
        let balancers: Vec<_> = network
            .load_balancers()
            .map(|spec| layout.load_balancer(spec))
            .collect();
        self.ensure(&balancers).await
    }

    async fn ensure_vnet(&self) -> anyhow::Result<()> {
        let layout = &self.layout;
        let existing = self.arm.get(&layout.vnet_id()).await?;
        // Whoever made the network also made its subnets, security groups and routes.
        if let Some(vnet) = existing.filter(|vnet| !layout.owns(vnet)) {
            for wanted in &layout.spec.network.subnets {
                let mut names = vnet
                    .items("/properties/subnets")
                    .iter()
                    .map(|subnet| subnet.name());
                ensure!(
                    names.any(|name| name.eq_ignore_ascii_case(&wanted.name)),
                    "custom vnet {} was provided but subnet {} is missing",
                    vnet.name(),
                    wanted.name,
                );
            }
            return Ok(());
        }
        let [first, gateways, subnets] = layout.vnet_steps();
        // Azure writes one subnet of a network at a time.
        for step in [&first[..], &gateways].into_iter().chain(subnets.chunks(1)) {
            self.ensure(step).await?;
        }
        Ok(())
    }

    /// Deletes the groups that the cluster owns, and its own resources from any other.
    pub async fn delete(&self) -> anyhow::Result<()> {
        for name in self.layout.groups() {
            let id = self.layout.group_id(name);
            let group = match self.arm.get(&id).await {
                // A principal that cannot sign in has created nothing.
                Err(_) if !self.arm.has_signed_in() => return Ok(()),
                group => group?,
            };
            match group {
                Some(group) if self.layout.owns(&group) => self.arm.delete(&id).await?,
                Some(_) => self.delete_from(&id).await?,
                None => {}
            }
        }
        Ok(())
    }

    async fn delete_from(&self, group: &str) -> anyhow::Result<()> {
        for path in DELETION_ORDER {
            let mut resources = self
                .arm
                .list(&format!("{group}/providers/Microsoft.{path}"))
                .await?;
            resources.retain(|resource| self.layout.owns(resource));
            try_join_all(
                resources
                    .iter()
                    .map(|resource| self.arm.delete(resource.text_or_empty("/id"))),
            )
            .await?;
        }
        Ok(())
    }
}
