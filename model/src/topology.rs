//! The shape of a cluster, read from its rendered template.

use ipnet::IpNet;
use serde_json::Value;

use crate::json::JsonExt;
use crate::{Family, Os};

/// What a cluster is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The Cluster's name.
    pub name: String,
    /// Its resource group.
    pub resource_group: String,
    /// Its region.
    pub location: Option<String>,
    /// The IP families of its Services, the primary one first.
    pub families: Vec<Family>,
    /// Its machines, in groups.
    pub pools: Vec<Pool>,
    /// Whether AKS runs its control plane.
    pub managed: bool,
    /// Whether its machines come from a ClusterClass, so that the template does not show them.
    #[doc(hidden)]
    pub from_class: bool,
}

/// A group of like machines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pool {
    /// The name of its Cluster API object.
    pub name: String,
    /// What it is.
    pub kind: PoolKind,
    /// Its operating system.
    pub os: Os,
    /// How many machines it should have.
    pub replicas: u32,
    /// Their VM size.
    pub size: Option<String>,
}

impl Pool {
    /// A pool whose VM size is not known.
    #[doc(hidden)]
    pub fn new(name: String, kind: PoolKind, os: Os, replicas: u32) -> Self {
        Self {
            name,
            kind,
            os,
            replicas,
            size: None,
        }
    }
}

/// How a group of machines exists in Azure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PoolKind {
    /// The control plane's VMs.
    ControlPlane,
    /// Standalone VMs, from a MachineDeployment.
    StandaloneVms,
    /// A Uniform scale set, from a MachinePool.
    ScaleSet,
    /// A Flexible scale set, from a MachinePool.
    FlexibleScaleSet,
}

/// The most machines in one pool, which is also Azure's limit for a scale set.
pub const MAX_REPLICAS: u32 = 1000;

/// A template that does not describe one cluster.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TopologyError {
    /// The index of the document at fault.
    pub document: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl Topology {
    /// Reads the documents of a rendered template.
    #[doc(hidden)]
    pub fn of(documents: &[Value]) -> Result<Self, TopologyError> {
        let template = Template(documents);
        let clusters: Vec<&Value> = documents
            .iter()
            .filter(|document| document.is("/kind", "Cluster"))
            .collect();
        let [cluster] = clusters[..] else {
            let message = format!(
                "a template must hold exactly one Cluster, and this one holds {}",
                clusters.len()
            );
            return Err(TopologyError {
                document: None,
                message,
            });
        };
        let infrastructure = template.follow(cluster, "/spec/infrastructureRef")?;
        let control_plane = template.follow(cluster, "/spec/controlPlaneRef")?;
        let setting = |pointer: &str| {
            [infrastructure, control_plane]
                .into_iter()
                .flatten()
                .find_map(|object| object.text(pointer))
        };
        let group = setting("/spec/resourceGroup").or_else(|| setting("/spec/resourceGroupName"));
        Ok(Self {
            name: cluster.name().to_owned(),
            resource_group: group
                .filter(|group| !group.is_empty())
                .unwrap_or(cluster.name())
                .to_owned(),
            location: setting("/spec/location").map(str::to_owned),
            families: template.families(cluster)?,
            pools: documents
                .iter()
                .filter_map(|document| template.pool(document).transpose())
                .collect::<Result<_, _>>()?,
            managed: control_plane
                .and_then(|object| object.text("/kind"))
                .is_some_and(|kind| kind.contains("Managed")),
            from_class: cluster.pointer("/spec/topology").is_some(),
        })
    }

    /// The pools that have machines for workloads.
    pub fn workers(&self) -> impl Iterator<Item = &Pool> {
        self.pools
            .iter()
            .filter(|pool| pool.kind != PoolKind::ControlPlane && pool.replicas > 0)
    }

    /// How many machines it should have in all.
    pub fn machines(&self) -> u32 {
        self.pools.iter().map(|pool| pool.replicas).sum()
    }
}

struct Template<'a>(&'a [Value]);

impl<'a> Template<'a> {
    fn error(&self, object: &Value, problem: &str) -> TopologyError {
        TopologyError {
            document: self
                .0
                .iter()
                .position(|document| std::ptr::eq(document, object)),
            message: format!(
                "{} {} {problem}",
                object.text("/kind").unwrap_or_default(),
                object.name()
            ),
        }
    }

    fn follow(&self, object: &Value, pointer: &str) -> Result<Option<&'a Value>, TopologyError> {
        let Some(reference) = object.pointer(pointer) else {
            return Ok(None);
        };
        let (kind, name) = (
            reference.text("/kind").unwrap_or_default(),
            reference.name(),
        );
        match self
            .0
            .iter()
            .find(|document| document.is("/kind", kind) && document.name() == name)
        {
            Some(found) => Ok(Some(found)),
            None => Err(self.error(
                object,
                &format!("refers to {kind} {name}, which the template does not hold"),
            )),
        }
    }

    fn families(&self, cluster: &Value) -> Result<Vec<Family>, TopologyError> {
        let services = cluster.texts("/spec/clusterNetwork/services/cidrBlocks");
        let blocks = if services.is_empty() {
            cluster.texts("/spec/clusterNetwork/pods/cidrBlocks")
        } else {
            services
        };
        let mut families = Vec::new();
        for block in blocks {
            let network: IpNet = block
                .parse()
                .map_err(|_| self.error(cluster, &format!("has `{block}` where a CIDR belongs")))?;
            let family = Family::of(network.addr());
            if !families.contains(&family) {
                families.push(family);
            }
        }
        Ok(if families.is_empty() {
            vec![Family::V4]
        } else {
            families
        })
    }

    fn pool(&self, object: &Value) -> Result<Option<Pool>, TopologyError> {
        let (mut kind, references): (_, &[&str]) = match object.text("/kind") {
            Some("KubeadmControlPlane") => (
                PoolKind::ControlPlane,
                &[
                    "/spec/machineTemplate/infrastructureRef",
                    "/spec/machineTemplate/spec/infrastructureRef",
                    "/spec/infrastructureTemplate",
                ],
            ),
            Some("MachineDeployment") => (
                PoolKind::StandaloneVms,
                &["/spec/template/spec/infrastructureRef"],
            ),
            Some("MachinePool") => (
                PoolKind::ScaleSet,
                &["/spec/template/spec/infrastructureRef"],
            ),
            _ => return Ok(None),
        };
        let infrastructure = references
            .iter()
            .find_map(|pointer| self.follow(object, pointer).transpose());
        let infrastructure =
            infrastructure.ok_or_else(|| self.error(object, "has no infrastructureRef"))??;
        if infrastructure.is("/spec/orchestrationMode", "Flexible") {
            kind = PoolKind::FlexibleScaleSet;
        }
        let machine = ["/spec/template/spec", "/spec/template", "/spec"]
            .iter()
            .find_map(|pointer| infrastructure.pointer(pointer));
        let field = |first: &str, second: &str| {
            machine.and_then(|machine| machine.text(first).or_else(|| machine.text(second)))
        };
        let replicas = match object.pointer("/spec/replicas") {
            None | Some(Value::Null) => 1,
            Some(count) => count
                .as_u64()
                .and_then(|count| u32::try_from(count).ok())
                .filter(|count| *count <= MAX_REPLICAS)
                .ok_or_else(|| {
                    self.error(
                        object,
                        &format!(
                            "has {count} replicas; give a whole number from 0 to {MAX_REPLICAS}"
                        ),
                    )
                })?,
        };
        Ok(Some(Pool {
            name: object.name().to_owned(),
            kind,
            os: Os::named(field("/osDisk/osType", "/osType").unwrap_or_default()),
            replicas,
            size: field("/vmSize", "/sku").map(str::to_owned),
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(replicas: Value) -> Vec<Value> {
        vec![
            json!({"kind": "Cluster", "metadata": {"name": "c"},
                "spec": {"clusterNetwork": {"services": {"cidrBlocks": ["fd00::/108", "10.0.0.0/16"]}}}}),
            json!({"kind": "MachinePool", "metadata": {"name": "win"},
                "spec": {"replicas": replicas, "template": {"spec": {"infrastructureRef": {"kind": "AzureMachinePool", "name": "win"}}}}}),
            json!({"kind": "AzureMachinePool", "metadata": {"name": "win"},
                "spec": {"template": {"vmSize": "Standard_B2s", "osDisk": {"osType": "Windows"}}}}),
        ]
    }

    #[test]
    fn reads_families_and_pools() {
        let topology = Topology::of(&template(json!(3))).unwrap();
        assert_eq!(
            (topology.resource_group.as_str(), &topology.families[..]),
            ("c", &[Family::V6, Family::V4][..])
        );
        let size = Some("Standard_B2s".into());
        assert_eq!(
            topology.pools,
            [Pool {
                name: "win".into(),
                kind: PoolKind::ScaleSet,
                os: Os::Windows,
                replicas: 3,
                size
            }]
        );
    }

    #[test]
    fn names_the_document_at_fault() {
        for replicas in [json!(-1), json!(1001), json!("two")] {
            assert_eq!(
                Topology::of(&template(replicas)).unwrap_err().document,
                Some(1)
            );
        }
        let error = Topology::of(&template(json!(1))[..2]).unwrap_err();
        assert_eq!(
            error.message,
            "MachinePool win refers to AzureMachinePool win, which the template does not hold"
        );
        assert!(
            Topology::of(&[])
                .unwrap_err()
                .message
                .contains("exactly one Cluster")
        );
    }
}
