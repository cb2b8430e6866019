//! An AzureCluster's spec, and the defaults that CAPZ's webhook gives it.
//!
//! Fields that the stand-in does not read are kept, because the result is written back.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    #[serde(rename = "subscriptionID")]
    pub subscription: String,
    pub location: String,
    pub resource_group: String,
    pub azure_environment: String,
    #[serde(rename = "networkSpec")]
    pub network: NetworkSpec,
    #[serde(skip_serializing)]
    pub additional_tags: Map<String, Value>,
    #[serde(skip_serializing)]
    pub cloud_provider_config_overrides: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkSpec {
    pub vnet: Vnet,
    pub subnets: Vec<Subnet>,
    #[serde(rename = "apiServerLB")]
    pub api_server_lb: LoadBalancer,
    #[serde(rename = "nodeOutboundLB", skip_serializing_if = "Option::is_none")]
    pub node_outbound_lb: Option<LoadBalancer>,
    #[serde(
        rename = "controlPlaneOutboundLB",
        skip_serializing_if = "Option::is_none"
    )]
    pub control_plane_outbound_lb: Option<LoadBalancer>,
    #[serde(rename = "privateDNSZoneName", skip_serializing)]
    pub private_dns_zone: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Vnet {
    pub name: String,
    pub resource_group: String,
    pub cidr_blocks: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ControlPlane,
    #[default]
    Node,
    /// Both of the above.
    Cluster,
    Bastion,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subnet {
    pub name: String,
    pub role: Role,
    pub cidr_blocks: Vec<String>,
    pub security_group: Named,
    #[serde(skip_serializing_if = "Named::is_unset")]
    pub route_table: Named,
    #[serde(skip_serializing_if = "Named::is_unset")]
    pub nat_gateway: Named,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancer {
    pub name: String,
    #[serde(rename = "type")]
    exposure: String,
    #[serde(rename = "frontendIPs")]
    pub frontends: Vec<Frontend>,
    #[serde(rename = "frontendIPsCount", skip_serializing)]
    frontend_count: Option<u8>,
    pub backend_pool: Named,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Frontend {
    pub name: String,
    #[serde(rename = "privateIP", skip_serializing_if = "Option::is_none")]
    pub private_ip: Option<String>,
    #[serde(rename = "publicIP", skip_serializing_if = "Named::is_unset")]
    pub public_ip: Named,
}

fn fill(field: &mut String, default: impl Into<String>) {
    if field.is_empty() {
        *field = default.into();
    }
}

pub fn has_ipv6(blocks: &[String]) -> bool {
    blocks.iter().any(|block| block.contains(':'))
}

impl Named {
    pub fn is_unset(&self) -> bool {
        self.name.is_empty()
    }
}

impl Subnet {
    pub fn serves(&self, role: Role) -> bool {
        self.role == role || self.role == Role::Cluster
    }

    /// The name of the NAT gateway's address.
    pub fn nat_address(&self) -> String {
        let given = self
            .nat_gateway
            .rest
            .get("ip")
            .and_then(|ip| ip["name"].as_str());
        given.map_or_else(|| format!("pip-{}", self.nat_gateway.name), str::to_owned)
    }

    /// `index` counts the node subnets that the template declares, from 1.
    fn set_defaults(&mut self, cluster: &str, index: Option<usize>) {
        let suffix = index.map(|index| format!("-{index}")).unwrap_or_default();
        let (stem, block) = match self.role {
            Role::ControlPlane => (format!("{cluster}-controlplane"), 0),
            Role::Node => (format!("{cluster}-node"), index.unwrap_or(1)),
            Role::Cluster | Role::Bastion => (cluster.to_owned(), 0),
        };
        fill(&mut self.name, format!("{stem}-subnet{suffix}"));
        fill(&mut self.security_group.name, format!("{stem}-nsg"));
        if self.cidr_blocks.is_empty() {
            self.cidr_blocks.push(format!("10.{block}.0.0/16"));
        }
        if self.serves(Role::Node) {
            fill(&mut self.route_table.name, format!("{stem}-routetable"));
            if !has_ipv6(&self.cidr_blocks) && !self.rest.contains_key("id") {
                fill(&mut self.nat_gateway.name, format!("{stem}-natgw{suffix}"));
            }
        }
    }
}

impl LoadBalancer {
    pub fn is_internal(&self) -> bool {
        self.exposure == "Internal"
    }

    fn default_for_api(&mut self, cluster: &str) {
        fill(&mut self.exposure, "Public");
        fill(
            &mut self.name,
            format!("{cluster}-{}-lb", self.exposure.to_lowercase()),
        );
        fill(
            &mut self.backend_pool.name,
            format!("{}-backendPool", self.name),
        );
        if self.frontends.is_empty() {
            let mut frontend = Frontend {
                name: format!("{}-frontEnd", self.name),
                ..Frontend::default()
            };
            if self.is_internal() {
                frontend.private_ip = Some("10.0.0.100".into());
            } else {
                frontend.public_ip.name = format!("pip-{cluster}-apiserver");
            }
            self.frontends.push(frontend);
        }
    }

    fn default_for_outbound(&mut self, name: &str, address: &str) {
        self.exposure = "Public".into();
        fill(&mut self.name, name);
        fill(
            &mut self.backend_pool.name,
            format!("{}-outboundBackendPool", self.name),
        );
        let count = self.frontend_count.unwrap_or(1);
        let frontends = (1..=count).map(|index| {
            let suffix = if count > 1 {
                format!("-{index}")
            } else {
                String::new()
            };
            Frontend {
                name: format!("{}-frontEnd{suffix}", self.name),
                public_ip: Named {
                    name: format!("{address}{suffix}"),
                    ..Named::default()
                },
                private_ip: None,
            }
        });
        self.frontends = frontends.collect();
    }
}

impl ClusterSpec {
    /// Reads the spec of the AzureCluster `name`, and fills in what it leaves out.
    pub fn defaulted(name: &str, spec: &Value) -> serde_json::Result<Self> {
        let mut spec = Self::deserialize(crate::json::pruned(spec.clone()))?;
        fill(&mut spec.resource_group, name);
        fill(&mut spec.azure_environment, "AzurePublicCloud");
        let network = &mut spec.network;
        fill(&mut network.vnet.name, format!("{name}-vnet"));
        fill(&mut network.vnet.resource_group, &spec.resource_group);
        if network.vnet.cidr_blocks.is_empty() {
            network.vnet.cidr_blocks.push("10.0.0.0/8".into());
        }
        network.default_subnets(name);
        network.default_load_balancers(name);
        Ok(spec)
    }
}

impl NetworkSpec {
    pub fn subnet(&self, role: Role) -> Option<&Subnet> {
        let exact = self.subnets.iter().find(|subnet| subnet.role == role);
        exact.or_else(|| self.subnets.iter().find(|subnet| subnet.serves(role)))
    }

    pub fn load_balancers(&self) -> impl Iterator<Item = &LoadBalancer> {
        let outbound = self
            .node_outbound_lb
            .iter()
            .chain(&self.control_plane_outbound_lb);
        [&self.api_server_lb].into_iter().chain(outbound)
    }

    fn default_subnets(&mut self, cluster: &str) {
        let mut indexes = 1..;
        for subnet in &mut self.subnets {
            let index = if subnet.role == Role::Node {
                indexes.next()
            } else {
                None
            };
            subnet.set_defaults(cluster, index);
        }
        for role in [Role::ControlPlane, Role::Node] {
            if self.subnet(role).is_none() {
                let mut subnet = Subnet {
                    role,
                    ..Subnet::default()
                };
                subnet.set_defaults(cluster, None);
                self.subnets.push(subnet);
            }
        }
        let routes = self
            .subnet(Role::Node)
            .map(|subnet| subnet.route_table.name.clone());
        for subnet in self
            .subnets
            .iter_mut()
            .filter(|subnet| subnet.role == Role::ControlPlane)
        {
            fill(
                &mut subnet.route_table.name,
                routes.clone().unwrap_or_default(),
            );
        }
    }

    fn default_load_balancers(&mut self, cluster: &str) {
        self.api_server_lb.default_for_api(cluster);
        let ipv6_nodes =
            |subnet: &Subnet| subnet.serves(Role::Node) && has_ipv6(&subnet.cidr_blocks);
        if self.subnets.iter().any(ipv6_nodes) && !self.api_server_lb.is_internal() {
            self.node_outbound_lb.get_or_insert_default();
        }
        if let Some(balancer) = &mut self.node_outbound_lb {
            balancer.default_for_outbound(cluster, &format!("pip-{cluster}-node-outbound"));
        }
        if let Some(balancer) = &mut self.control_plane_outbound_lb {
            let address = format!("pip-{cluster}-controlplane-outbound");
            balancer.default_for_outbound(&format!("{cluster}-outbound-lb"), &address);
        }
    }
}
