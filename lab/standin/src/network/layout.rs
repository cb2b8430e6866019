//! A cluster's network as ARM resources. Nothing here does I/O.

use serde_json::{Value, json};

use super::spec::{ClusterSpec, LoadBalancer, Named, Role, Subnet};
use crate::json::{Json, merged, non_empty, pruned};
use crate::names;

const TAG_PREFIX: &str = "sigs.k8s.io_cluster-api-provider-azure";

/// The lab's regions all have these.
pub const ZONES: [&str; 3] = ["1", "2", "3"];

pub struct Resource {
    pub id: String,
    pub body: Value,
}

/// Where a cluster's resources go, and what they are called.
pub struct Layout {
    pub cluster: String,
    pub spec: ClusterSpec,
    pub api_port: u64,
}

pub fn reference(id: impl Into<Value>) -> Value {
    json!({"id": id.into()})
}

impl Layout {
    pub fn group_id(&self, group: &str) -> String {
        format!(
            "/subscriptions/{}/resourceGroups/{group}",
            self.spec.subscription
        )
    }

    /// The cluster's group, then the virtual network's if that is another.
    pub fn groups(&self) -> Vec<&str> {
        let mut groups = vec![
            self.spec.resource_group.as_str(),
            &self.spec.network.vnet.resource_group,
        ];
        groups.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        groups
    }

    /// `path` is like `Compute/virtualMachines`.
    pub fn id(&self, path: &str, name: &str) -> String {
        format!(
            "{}/providers/Microsoft.{path}/{name}",
            self.group_id(&self.spec.resource_group)
        )
    }

    fn beside_vnet(&self, collection: &str, name: &str) -> String {
        let group = self.group_id(&self.spec.network.vnet.resource_group);
        format!("{group}/providers/Microsoft.Network/{collection}/{name}")
    }

    pub fn vnet_id(&self) -> String {
        self.beside_vnet("virtualNetworks", &self.spec.network.vnet.name)
    }

    pub fn subnet_id(&self, subnet: &str) -> String {
        format!("{}/subnets/{subnet}", self.vnet_id())
    }

    fn balancer_part(&self, balancer: &LoadBalancer, collection: &str, name: &str) -> Value {
        reference(format!(
            "{}/{collection}/{name}",
            self.id("Network/loadBalancers", &balancer.name)
        ))
    }

    pub fn pool(&self, balancer: &LoadBalancer) -> Value {
        self.balancer_part(balancer, "backendAddressPools", &balancer.backend_pool.name)
    }

    fn owner_tag(&self) -> String {
        format!("{TAG_PREFIX}_cluster_{}", self.cluster)
    }

    pub fn owns(&self, resource: &Value) -> bool {
        resource["tags"][self.owner_tag()] == "owned"
    }

    /// Gives `body` the cluster's location and tags.
    pub fn resource(&self, id: String, role: Option<&str>, body: Value) -> Resource {
        let ours = json!({
            self.owner_tag(): "owned",
            format!("{TAG_PREFIX}_role"): role,
            "Name": id.rsplit('/').next(),
        });
        let tags = merged(self.spec.additional_tags.clone().into(), ours);
        let body = pruned(merged(
            json!({"location": self.spec.location, "tags": tags}),
            body,
        ));
        Resource { id, body }
    }

    pub fn group(&self, name: &str) -> Resource {
        self.resource(self.group_id(name), Some("common"), json!({}))
    }

    pub fn public_ip(&self, id: String, host: Option<String>) -> Resource {
        let properties = json!({
            "publicIPAllocationMethod": "Static",
            "publicIPAddressVersion": "IPv4",
            "dnsSettings": host.map(|host| json!({"domainNameLabel": host.split('.').next(), "fqdn": host})),
        });
        self.resource(
            id,
            None,
            json!({"sku": {"name": "Standard"}, "zones": ZONES, "properties": properties}),
        )
    }

    /// The API server's public address, unless the cluster is private.
    fn api_address(&self) -> Option<&Named> {
        let balancer = &self.spec.network.api_server_lb;
        let mut addresses = balancer
            .frontends
            .iter()
            .map(|frontend| &frontend.public_ip);
        addresses
            .find(|address| !address.is_unset())
            .filter(|_| !balancer.is_internal())
    }

    /// CAPZ computes it, and does not ask Azure.
    pub fn api_host(&self) -> String {
        let (cluster, spec) = (&self.cluster, &self.spec);
        let Some(address) = self.api_address() else {
            let zone = spec.network.private_dns_zone.clone();
            return format!("apiserver.{}", zone.unwrap_or(format!("{cluster}.capz.io")));
        };
        if let Some(given) = address.rest.get("dnsName").and_then(|name| name.filled("")) {
            return given.into();
        }
        let label = names::dns_label(
            cluster,
            &spec.subscription,
            &spec.resource_group,
            &address.name,
        );
        let suffix = match spec.azure_environment.as_str() {
            "AzureChinaCloud" => "chinacloudapi.cn",
            "AzureUSGovernmentCloud" => "usgovcloudapi.net",
            _ => "azure.com",
        };
        format!("{label}.{}.cloudapp.{suffix}", spec.location).to_lowercase()
    }

    /// Forwards a port of the API server's public address to a control-plane machine.
    pub fn ssh_rule(&self, machine: &str, index: usize) -> Option<Resource> {
        self.api_address()?;
        let balancer = &self.spec.network.api_server_lb;
        let frontend = &balancer.frontends.first()?.name;
        let frontend = self.balancer_part(balancer, "frontendIPConfigurations", frontend);
        let body = json!({"properties": {
            "protocol": "Tcp",
            "frontendPort": if index == 0 { 22 } else { 2200 + index },
            "backendPort": 22,
            "enableFloatingIP": false,
            "idleTimeoutInMinutes": 4,
            "frontendIPConfiguration": frontend,
        }});
        let balancer = self.id("Network/loadBalancers", &balancer.name);
        Some(Resource {
            id: format!("{balancer}/inboundNatRules/{machine}"),
            body,
        })
    }

    pub fn balancer_addresses(&self) -> Vec<Resource> {
        let frontends = self
            .spec
            .network
            .load_balancers()
            .flat_map(|balancer| &balancer.frontends);
        let addresses = frontends.filter_map(|frontend| non_empty(&frontend.public_ip.name));
        let address = |name| {
            let api = self.api_address().filter(|api| api.name == name);
            self.public_ip(
                self.id("Network/publicIPAddresses", name),
                api.map(|_| self.api_host()),
            )
        };
        addresses.map(address).collect()
    }

    /// The virtual network, NAT gateways, and last the subnets. Each step needs the one before.
    pub fn vnet_steps(&self) -> [Vec<Resource>; 3] {
        let network = &self.spec.network;
        let (mut first, mut gateways, mut subnets) = (Vec::new(), Vec::new(), Vec::new());
        for subnet in &network.subnets {
            let security = self.security_group(subnet);
            let routes = non_empty(&subnet.route_table.name).map(|name| {
                self.resource(
                    self.beside_vnet("routeTables", name),
                    None,
                    json!({"properties": {}}),
                )
            });
            let gateway = non_empty(&subnet.nat_gateway.name).map(|name| {
                let address = self.beside_vnet("publicIPAddresses", &subnet.nat_address());
                let body = json!({
                    "sku": {"name": "Standard"},
                    "properties": {"publicIpAddresses": [reference(address.as_str())]},
                });
                first.push(self.public_ip(address, None));
                self.resource(self.beside_vnet("natGateways", name), None, body)
            });
            let single = subnet.cidr_blocks.len() == 1;
            let refer = |resource: &Resource| reference(resource.id.as_str());
            let body = pruned(json!({"properties": {
                "addressPrefix": subnet.cidr_blocks.first().filter(|_| single),
                "addressPrefixes": subnet.cidr_blocks,
                "networkSecurityGroup": refer(&security),
                "routeTable": routes.as_ref().map(refer),
                "natGateway": gateway.as_ref().map(refer),
            }}));
            subnets.push(Resource {
                id: self.subnet_id(&subnet.name),
                body,
            });
            first.extend(routes.into_iter().chain([security]));
            gateways.extend(gateway);
        }
        for shared in [&mut first, &mut gateways] {
            shared.sort_by(|a, b| a.id.cmp(&b.id));
            shared.dedup_by(|a, b| a.id == b.id);
        }
        let body = json!({"properties": {
            "addressSpace": {"addressPrefixes": network.vnet.cidr_blocks},
        }});
        first.push(self.resource(self.vnet_id(), Some("common"), body));
        [first, gateways, subnets]
    }

    fn security_group(&self, subnet: &Subnet) -> Resource {
        let declared = subnet.security_group.rest.get("securityRules");
        let mut rules = declared
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        if subnet.serves(Role::ControlPlane) {
            for (name, description, priority, port) in [
                ("allow_ssh", "Allow SSH", 2200, 22),
                (
                    "allow_apiserver",
                    "Allow K8s API Server",
                    2201,
                    self.api_port,
                ),
            ] {
                let port = port.to_string();
                if !rules
                    .iter()
                    .any(|rule| rule.text_or_empty("/destinationPorts") == port)
                {
                    rules.push(json!({
                        "name": name,
                        "description": description,
                        "priority": priority,
                        "protocol": "Tcp",
                        "direction": "Inbound",
                        "destinationPorts": port,
                    }));
                }
            }
        }
        let rules: Value = rules.iter().map(security_rule).collect();
        let id = self.beside_vnet("networkSecurityGroups", &subnet.security_group.name);
        self.resource(id, None, json!({"properties": {"securityRules": rules}}))
    }

    pub fn load_balancer(&self, balancer: &LoadBalancer) -> Resource {
        let network = &self.spec.network;
        let subnet = network
            .subnet(Role::ControlPlane)
            .map(|subnet| self.subnet_id(&subnet.name));
        let (mut frontends, mut references) = (Vec::new(), Vec::new());
        for frontend in &balancer.frontends {
            let properties = match non_empty(&frontend.public_ip.name) {
                _ if balancer.is_internal() => json!({
                    "privateIPAllocationMethod": "Static",
                    "privateIPAddress": frontend.private_ip,
                    "subnet": reference(subnet.clone()),
                }),
                Some(name) => {
                    let address = self.id("Network/publicIPAddresses", name);
                    json!({"publicIPAddress": reference(address)})
                }
                None => continue,
            };
            frontends.push(json!({"name": frontend.name, "properties": properties}));
            references.push(self.balancer_part(
                balancer,
                "frontendIPConfigurations",
                &frontend.name,
            ));
        }
        let outbound = json!([{"name": "OutboundNATAllProtocols", "properties": {
            "protocol": "All",
            "idleTimeoutInMinutes": 4,
            "frontendIPConfigurations": references,
            "backendAddressPool": self.pool(balancer),
        }}]);
        let probes = json!([{"name": "HTTPSProbe", "properties": {
            "protocol": "Https",
            "port": self.api_port,
            "requestPath": "/readyz",
            "intervalInSeconds": 15,
            "probeThreshold": 1,
        }}]);
        let rules = json!([{"name": "LBRuleHTTPS", "properties": {
            "protocol": "Tcp",
            "frontendPort": self.api_port,
            "backendPort": self.api_port,
            "idleTimeoutInMinutes": 4,
            "enableFloatingIP": false,
            "disableOutboundSnat": true,
            "loadDistribution": "Default",
            "frontendIPConfiguration": references.first(),
            "backendAddressPool": self.pool(balancer),
            "probe": self.balancer_part(balancer, "probes", "HTTPSProbe"),
        }}]);
        let role = match &network.node_outbound_lb {
            _ if balancer.name == network.api_server_lb.name => "apiserver",
            Some(nodes) if balancer.name == nodes.name => "nodeOutbound",
            _ => "controlPlaneOutbound",
        };
        let body = json!({"sku": {"name": "Standard"}, "tags": {"Name": null}, "properties": {
            "frontendIPConfigurations": frontends,
            "backendAddressPools": [{"name": balancer.backend_pool.name}],
            "outboundRules": (!balancer.is_internal()).then_some(outbound),
            "probes": (role == "apiserver").then_some(probes),
            "loadBalancingRules": (role == "apiserver").then_some(rules),
        }});
        self.resource(
            self.id("Network/loadBalancers", &balancer.name),
            Some(role),
            body,
        )
    }
}

fn security_rule(rule: &Value) -> Value {
    let or = |pointer, default| rule.filled(pointer).unwrap_or(default);
    json!({"name": rule["name"], "properties": {
        "description": rule["description"],
        "priority": rule["priority"],
        "direction": rule["direction"],
        "access": or("/action", "Allow"),
        "protocol": or("/protocol", "*"),
        "sourceAddressPrefix": rule["sources"].is_null().then(|| or("/source", "*")),
        "sourceAddressPrefixes": rule["sources"],
        "sourcePortRange": or("/sourcePorts", "*"),
        "destinationAddressPrefix": or("/destination", "*"),
        "destinationPortRange": or("/destinationPorts", "*"),
    }})
}
