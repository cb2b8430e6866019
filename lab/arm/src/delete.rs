//! Deleting resources, and what forbids it.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    cloud::Cloud,
    compute,
    conflicts::check_etag,
    dns,
    error::{ArmError, Result},
    json::Json,
    key::{self, Key},
    kind::Kind,
    message::{Reply, Request},
    operations::Work,
    store::{Referrer, Resource},
};

impl Cloud {
    pub fn delete(&mut self, request: &Request, id: &str) -> Result<Reply> {
        let Some(resource) = self.store.get(&Key::new(id)).cloned() else {
            return Ok(Reply::empty(204));
        };
        if let Err(error) = check_etag(request, id, Some(&resource)) {
            return self.fail_later(request, resource.kind, error);
        }
        dns::check_unlinked(&self.store, &resource.key)?;
        self.check_unused(&resource.key, &resource)?;
        if resource.kind.is_synchronous() {
            self.erase(&resource.key);
            return Ok(Reply::empty(200));
        }
        let work = match (
            resource.kind,
            resource.doc.text("properties/virtualMachineScaleSet/id"),
        ) {
            (Kind::Instance, _) => self.delete_instances(key::parent(id), vec![resource.key])?,
            (Kind::Vm, set) if !set.is_empty() => self.delete_instances(set, vec![resource.key])?,
            _ => Work::removing(resource.key),
        };
        Ok(self.begin(request, 202, work))
    }

    /// Refuses to remove `target`, which is `resource` or a child of it, while it is in use.
    pub fn check_unused(&self, target: &Key, resource: &Resource) -> Result<()> {
        // NICs are detached, and the VMs of a Flexible scale set go with it.
        let gives_way = |user: &Referrer| {
            matches!(
                (resource.kind, user.kind),
                (Kind::LoadBalancer, Kind::Nic) | (Kind::ScaleSet, Kind::Vm)
            )
        };
        match self.store.users(target).find(|user| !gives_way(user)) {
            Some(user) => Err(in_use(target, resource, user)),
            None => Ok(()),
        }
    }

    /// Takes standalone NICs out of a load balancer, or a part of one, that is going away.
    pub fn detach_nics(&mut self, target: &Key) {
        let users = self.store.users(target);
        let nics = users.filter(|user| user.kind == Kind::Nic);
        for nic in nics.map(|user| user.owner.clone()).collect::<Vec<_>>() {
            self.store.update(&nic, |nic| detach(nic, target));
        }
    }

    /// Removes a resource, all that lies under it, and what is to be deleted with it.
    pub fn erase(&mut self, key: &Key) {
        let nested = self.store.below(key).map(|nested| nested.key.clone());
        for key in nested.chain([key.clone()]).collect::<Vec<_>>() {
            let Some(resource) = self.store.remove(&key) else {
                continue;
            };
            self.touch_targets(&key, &resource.links, &[]);
            let dependents = match resource.kind {
                Kind::LoadBalancer => {
                    self.detach_nics(&key);
                    continue;
                }
                Kind::ScaleSet => self
                    .store
                    .referrers(&key)
                    .map(|vm| vm.owner.clone())
                    .collect(),
                Kind::Vm => deleted_with(resource.doc.at("properties")),
                _ => continue,
            };
            dependents
                .iter()
                .for_each(|dependent| self.erase(dependent));
        }
    }
}

/// The NICs and disks that a VM takes with it.
fn deleted_with(vm: &Value) -> Vec<Key> {
    let nics = vm.items("networkProfile/networkInterfaces").iter();
    let nics = nics.filter(|nic| nic.is("properties/deleteOption", "Delete"));
    let disks = compute::disks_of(vm).filter(|disk| disk.is("deleteOption", "Delete"));
    let all = nics.chain(disks.map(|disk| disk.at("managedDisk")));
    all.filter(|part| part.has("id"))
        .map(|part| Key::new(part.text("id")))
        .collect()
}

fn detach(nic: &mut Resource, target: &Key) {
    let doc = Arc::make_mut(&mut nic.doc);
    for configuration in doc.items_mut("properties/ipConfigurations") {
        for list in [
            "loadBalancerBackendAddressPools",
            "loadBalancerInboundNatRules",
        ] {
            if let Some(Value::Array(items)) = configuration.slot("properties").at_mut(list) {
                items.retain(|item| !Key::new(item.text("id")).within(target));
            }
        }
    }
    let kept = nic.links.iter().filter(|link| !link.to.within(target));
    nic.links = kept.cloned().collect();
    nic.version += 1;
}

fn in_use(target: &Key, resource: &Resource, user: &Referrer) -> ArmError {
    let (id, by) = (&resource.id, &user.link.from);
    let part = resource.children.get(&user.link.to).unwrap_or(id);
    let by_scale_set = matches!(user.kind, Kind::ScaleSet | Kind::InstanceNic);
    let (name, set) = (key::name(part), key::top_level(by));
    let code = match resource.kind {
        // The provider takes the scale set's name from the end of this sentence.
        Kind::LoadBalancer if by_scale_set && *target == resource.key => {
            let message = format!(
                "Cannot delete load balancer {id} since its child resources {name} are in use by virtual machine scale set {set}."
            );
            return ArmError::new(400, "LoadBalancerInUseByVirtualMachineScaleSet", message);
        }
        Kind::LoadBalancer if by_scale_set => {
            let message = format!(
                "Cannot remove {name} from load balancer since it is in use by virtual machine scale set {set}."
            );
            let code = "LoadBalancerBackendAddressPoolInUseByVirtualMachineScaleSet";
            return ArmError::new(400, code, message);
        }
        Kind::PublicIp => {
            let message = format!(
                "Public IP address {id} can not be deleted since it is still allocated to resource {by}."
            );
            return ArmError::new(400, "PublicIPAddressCannotBeDeleted", message);
        }
        Kind::AvailabilitySet => {
            let message = format!("Availability set {id} cannot be deleted while it holds {by}.");
            return ArmError::new(409, "OperationNotAllowed", message);
        }
        Kind::Disk => {
            let message = format!("Disk {name} is attached to VM {by}.");
            return ArmError::new(409, "OperationNotAllowed", message);
        }
        Kind::VirtualNetwork if part != id => "InUseSubnetCannotBeDeleted",
        Kind::SecurityGroup => "InUseNetworkSecurityGroupCannotBeDeleted",
        Kind::RouteTable => "InUseRouteTableCannotBeDeleted",
        Kind::NatGateway => "InUseNatGatewayCannotBeDeleted",
        Kind::PublicIpPrefix => "InUsePublicIpPrefixCannotBeDeleted",
        Kind::Nic => "NicInUse",
        _ => "InUseResourceCannotBeDeleted",
    };
    let message = format!("{part} is in use by {by} and cannot be deleted.");
    ArmError::new(400, code, message)
}
