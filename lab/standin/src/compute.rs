//! VMs and scale sets as ARM resources. Nothing here does I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::json::{Json, merged, non_empty, pruned};
use crate::network::layout::{Layout, Resource, reference};
use crate::network::spec::{Role, Subnet, has_ipv6};
use crate::{Fault, image, names};

pub fn is_windows(machine: &Value) -> bool {
    machine.text("/osDisk/osType") == Some("Windows")
}

pub fn is_flexible(pool: &Value) -> bool {
    pool.text("/orchestrationMode") == Some("Flexible")
}

/// The part of a scale set that holds custom data. ARM never shows that, so a tag has its hash.
pub fn custom_data_of_scale_set(custom_data: &str) -> Value {
    let encoded = BASE64_STANDARD.encode(custom_data);
    let hash = Sha256::digest(&encoded).into_iter();
    json!({
        "tags": {"capz-custom-data-hash": hash.map(|byte| format!("{byte:02x}")).collect::<String>()},
        "properties": {"virtualMachineProfile": {"osProfile": {"customData": encoded}}},
    })
}

/// What a VM, or every instance of a scale set, is made from.
pub struct Blueprint<'a> {
    pub layout: &'a Layout,
    /// An AzureMachine's spec, or an AzureMachinePool's template with the pool's identity.
    pub machine: &'a Value,
    pub role: Role,
    pub image: &'a Value,
    pub accelerated: bool,
    pub custom_data: &'a str,
    pub zones: Vec<String>,
}

/// Each step of a VM needs the one before.
pub struct VirtualMachine {
    /// Its public address, or its SSH rule on the API server's load balancer.
    pub access: Option<Resource>,
    pub nic: Resource,
    pub vm: Resource,
    pub extensions: Vec<Resource>,
    /// The ids of the disks, which come with the VM but do not go with it.
    pub disks: Vec<String>,
}

impl Blueprint<'_> {
    /// `index` is the machine's place in its group.
    pub fn virtual_machine(&self, name: &str, index: usize) -> VirtualMachine {
        let layout = self.layout;
        let network = &layout.spec.network;
        let address =
            (self.role == Role::Node && self.machine["allocatePublicIP"] == true).then(|| {
                layout.public_ip(
                    layout.id("Network/publicIPAddresses", &format!("pip-{name}")),
                    None,
                )
            });
        let has_gateway = self
            .subnet()
            .is_some_and(|subnet| !subnet.nat_gateway.is_unset());
        let balancers = match self.role {
            Role::ControlPlane if network.api_server_lb.is_internal() => {
                vec![
                    Some(&network.api_server_lb),
                    network.control_plane_outbound_lb.as_ref(),
                ]
            }
            Role::ControlPlane => vec![Some(&network.api_server_lb)],
            _ if has_gateway || address.is_some() => vec![],
            _ => vec![network.node_outbound_lb.as_ref()],
        };
        let ssh = layout
            .ssh_rule(name, index)
            .filter(|_| self.role == Role::ControlPlane);
        let pools = balancers
            .into_iter()
            .flatten()
            .map(|balancer| layout.pool(balancer));
        let primary = json!({
            "loadBalancerInboundNatRules": ssh.as_ref().map(|rule| [reference(rule.id.as_str())]),
            "privateIPAllocationMethod": "Dynamic",
            "publicIPAddress": address.as_ref().map(|address| reference(address.id.as_str())),
            "loadBalancerBackendAddressPools": pools.collect::<Value>(),
        });
        let nic = json!({"tags": self.tags(), "properties": {
            "enableAcceleratedNetworking": self.accelerated,
            "enableIPForwarding": self.machine["enableIPForwarding"] == true,
            "ipConfigurations": self.ip_configurations("pipConfig", primary, true),
        }});
        let nic = layout.resource(
            layout.id("Network/networkInterfaces", &format!("{name}-nic")),
            None,
            nic,
        );

        let os_disk = format!("{name}_OSDisk");
        let properties = merged(
            self.profile(),
            json!({
                "hardwareProfile": {"vmSize": self.machine["vmSize"]},
                "osProfile": {"computerName": name, "allowExtensionOperations": self.allows_extensions()},
                "storageProfile": {
                    "osDisk": {"name": os_disk},
                    "dataDisks": self.data_disks(name),
                },
                "networkProfile": {"networkInterfaces": [
                    {"id": nic.id, "properties": {"primary": true}},
                ]},
            }),
        );
        let vm = self.resource(
            "Compute/virtualMachines",
            name,
            json!({"properties": properties}),
        );
        let extensions = self.extensions().map(|extension| Resource {
            id: format!("{}/extensions/{}", vm.id, extension.name()),
            body: json!({"location": layout.spec.location, "properties": extension["properties"]}),
        });
        let data_disks = self.data_disks(name);
        let disks = data_disks
            .iter()
            .map(|disk| disk.name())
            .chain([os_disk.as_str()]);
        VirtualMachine {
            disks: disks.map(|disk| layout.id("Compute/disks", disk)).collect(),
            extensions: extensions.collect(),
            access: address.or(ssh),
            nic,
            vm,
        }
    }

    pub fn scale_set(&self, name: &str, capacity: usize, faults: &[Fault]) -> Resource {
        let outbound = self.layout.spec.network.node_outbound_lb.as_ref();
        let pools = outbound.map(|balancer| [self.layout.pool(balancer)]);
        let some = |items: Vec<Value>| Some(items).filter(|items| !items.is_empty());
        let primary = json!({"loadBalancerBackendAddressPools": pools});
        let spares = is_windows(self.machine) && faults.contains(&Fault::VmssOverprovision);
        let ipv6 = !faults.contains(&Fault::VmssNoIpv6);
        let profile = merged(
            self.profile(),
            json!({
                "osProfile": {"computerNamePrefix": name},
                "extensionProfile": {"extensions": some(self.extensions().collect())},
                "storageProfile": {"dataDisks": some(self.data_disks(name))},
                "networkProfile": {"networkInterfaceConfigurations": [{
                    "name": format!("{name}-nic-0"),
                    "properties": {
                        "primary": true,
                        "enableAcceleratedNetworking": self.accelerated,
                        "enableIPForwarding": true,
                        "ipConfigurations": self.ip_configurations("ipConfig0", primary, ipv6),
                    },
                }]},
            }),
        );
        let body = json!({
            "sku": {"name": self.machine["vmSize"], "tier": "Standard", "capacity": capacity},
            "properties": {
                "singlePlacementGroup": false,
                "virtualMachineProfile": profile,
            },
        });
        let mode = if is_flexible(self.machine) {
            json!({
                "orchestrationMode": "Flexible",
                "platformFaultDomainCount": 1,
                "virtualMachineProfile": {"networkProfile": {"networkApiVersion": "2020-11-01"}},
            })
        } else {
            json!({"orchestrationMode": "Uniform", "overprovision": spares, "upgradePolicy": {"mode": "Manual"}})
        };
        let body = merged(body, json!({"properties": mode}));
        let body = merged(body, custom_data_of_scale_set(self.custom_data));
        self.resource("Compute/virtualMachineScaleSets", name, body)
    }

    fn data_disks(&self, owner: &str) -> Vec<Value> {
        let disk = |disk: &Value| {
            let ultra = disk.text("/managedDisk/storageAccountType") == Some("UltraSSD_LRS");
            let usual = if ultra { "None" } else { "ReadWrite" };
            json!({
                "name": format!("{owner}_{}", disk.text_or_empty("/nameSuffix")),
                "lun": disk["lun"],
                "diskSizeGB": disk["diskSizeGB"],
                "caching": disk.filled("/cachingType").unwrap_or(usual),
                "managedDisk": disk["managedDisk"],
                "createOption": "Empty",
            })
        };
        self.machine.items("/dataDisks").iter().map(disk).collect()
    }

    /// The machine's own, and the one by which the cloud provider would know its cluster.
    fn tags(&self) -> Value {
        let owned = json!({format!("kubernetes.io_cluster_{}", self.layout.cluster): "owned"});
        merged(self.machine["additionalTags"].clone(), owned)
    }

    fn resource(&self, path: &str, name: &str, body: Value) -> Resource {
        let role = if self.role == Role::ControlPlane {
            "control-plane"
        } else {
            "node"
        };
        let assigned = self.machine.items("/userAssignedIdentities").iter();
        let assigned = assigned.map(|identity| {
            (
                identity
                    .text_or_empty("/providerID")
                    .trim_start_matches("azure://"),
                json!({}),
            )
        });
        let identity = match self.machine.text_or_empty("/identity") {
            "SystemAssigned" => json!({"type": "SystemAssigned"}),
            "UserAssigned" => {
                json!({"type": "UserAssigned", "userAssignedIdentities": Value::from_iter(assigned)})
            }
            _ => Value::Null,
        };
        let common = json!({
            "identity": identity,
            "zones": (!self.zones.is_empty()).then_some(&self.zones),
            "tags": self.tags(),
        });
        self.layout
            .resource(self.layout.id(path, name), Some(role), merged(body, common))
    }

    fn subnet_name(&self) -> &str {
        let named = ["/networkInterfaces/0/subnetName", "/subnetName"]
            .map(|pointer| self.machine.text_or_empty(pointer));
        let usual = self
            .layout
            .spec
            .network
            .subnet(self.role)
            .map(|subnet| subnet.name.as_str());
        named
            .into_iter()
            .find_map(non_empty)
            .or(usual)
            .unwrap_or_default()
    }

    fn subnet(&self) -> Option<&Subnet> {
        self.layout
            .spec
            .network
            .subnets
            .iter()
            .find(|subnet| subnet.name == self.subnet_name())
    }

    fn ip_configurations(&self, name: &str, primary: Value, allow_ipv6: bool) -> Value {
        let configuration = |version| {
            json!({
                "primary": version == "IPv4",
                "privateIPAddressVersion": version,
                "subnet": reference(self.layout.subnet_id(self.subnet_name())),
            })
        };
        let ipv4 = json!({"name": name, "properties": merged(configuration("IPv4"), primary)});
        let ipv6 = (allow_ipv6 && has_ipv6(&self.layout.spec.network.vnet.cidr_blocks))
            .then(|| json!({"name": "ipConfigv6", "properties": configuration("IPv6")}));
        [ipv4].into_iter().chain(ipv6).collect()
    }

    /// The part that a VM and a scale set's model have in common.
    fn profile(&self) -> Value {
        let key = self
            .machine
            .decoded("/sshPublicKey")
            .filter(|key| !key.is_empty());
        let login = match key {
            _ if is_windows(self.machine) => json!({
                "adminPassword": names::admin_password(),
                "windowsConfiguration": {"enableAutomaticUpdates": false},
            }),
            Some(key) => json!({"linuxConfiguration": {
                "disablePasswordAuthentication": true,
                "ssh": {"publicKeys": [
                    {"path": "/home/capi/.ssh/authorized_keys", "keyData": key},
                ]},
            }}),
            // Azure wants some way to log in. CAPZ would make up a key and throw it away.
            None => json!({
                "adminPassword": names::admin_password(),
                "linuxConfiguration": {"disablePasswordAuthentication": false},
            }),
        };
        let user = json!({
            "adminUsername": "capi",
            "customData": BASE64_STANDARD.encode(self.custom_data),
        });
        json!({
            "osProfile": merged(user, login),
            "diagnosticsProfile": {"bootDiagnostics": {"enabled": true}},
            "storageProfile": {
                "imageReference": image::to_arm(self.image),
                "osDisk": {
                    "osType": self.os(),
                    "createOption": "FromImage",
                    "caching": self.machine.filled("/osDisk/cachingType").unwrap_or("None"),
                    "diskSizeGB": self.machine.at("/osDisk/diskSizeGB"),
                    "managedDisk": self.machine.at("/osDisk/managedDisk"),
                },
            },
        })
    }

    fn os(&self) -> &'static str {
        if is_windows(self.machine) {
            "Windows"
        } else {
            "Linux"
        }
    }

    fn allows_extensions(&self) -> bool {
        self.machine["disableExtensionOperations"] != true
    }

    /// The template's own and, if it asks, the one that tells Azure whether the machine joined.
    fn extensions(&self) -> impl Iterator<Item = Value> {
        let bootstrap = json!({
            "name": format!("CAPZ.{}.Bootstrapping", self.os()),
            "publisher": "Microsoft.Azure.ContainerUpstream",
            "version": "1.0",
        });
        let declared = self.machine.items("/vmExtensions").iter().cloned();
        let asked =
            self.machine["disableVMBootstrapExtension"] == false && self.allows_extensions();
        declared.chain(asked.then_some(bootstrap)).map(|extension| {
            pruned(json!({"name": extension["name"], "properties": {
                "publisher": extension["publisher"],
                "type": extension["name"],
                "typeHandlerVersion": extension["version"],
                "settings": extension["settings"],
                "protectedSettings": extension["protectedSettings"],
            }}))
        })
    }
}
