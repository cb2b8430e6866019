//! VM sizes and quota, against what the clusters that exist at once will take.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use futures::future::{join_all, join3};
use kubetrial_model::json::JsonExt;
use serde_json::Value;

use super::checkup::{Check, Finding};
use super::region_of;
use kubetrial_harness::Result;
use kubetrial_harness::azure::Arm;
use kubetrial_harness::cluster::flavor::Blueprint;
use kubetrial_harness::settings::Settings;

/// Compute's name for the quota of a whole region.
const REGIONAL_CORES: &str = "cores";
const PUBLIC_IPS: [&str; 3] = [
    "PublicIPAddresses",
    "StandardSkuPublicIpAddresses",
    "IPv4StandardSkuPublicIpAddresses",
];

struct Region<'a> {
    name: String,
    clusters: Vec<&'a Blueprint>,
    skus: Result<Vec<Value>>,
    cores: Result<Vec<Quota>>,
    network: Result<Vec<Quota>>,
}

struct Quota {
    name: String,
    used: i64,
    limit: i64,
}

/// Returns what the clusters take, in words, and the findings.
pub(super) async fn check(
    arm: &Arm,
    blueprints: &[Blueprint],
    settings: &Settings,
) -> (String, Vec<Finding>) {
    let mut by_region = BTreeMap::<_, Vec<_>>::new();
    for blueprint in blueprints {
        let region = region_of(&blueprint.topology, &settings.variables);
        by_region.entry(region).or_default().push(blueprint);
    }
    let regions = by_region
        .into_iter()
        .map(|(name, clusters)| Region::read(arm, name, clusters));
    let regions = join_all(regions).await;
    let findings = regions.iter().flat_map(|region| {
        region
            .sizes()
            .into_iter()
            .chain(region.quotas(arm, settings))
    });
    let parts: Vec<String> = regions.iter().map(Region::totals).collect();
    let totals = format!(
        "to be provisioned: {}; at most {} at once",
        parts.join("; "),
        count(settings.max_clusters, "cluster")
    );
    (totals, findings.collect())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl<'a> Region<'a> {
    async fn read(arm: &Arm, name: String, clusters: Vec<&'a Blueprint>) -> Self {
        let providers = format!("/subscriptions/{}/providers", arm.subscription());
        let mut skus = arm.url(&format!("{providers}/Microsoft.Compute/skus"), "2021-07-01");
        skus.query_pairs_mut()
            .append_pair("$filter", &format!("location eq '{name}'"));
        let cores = async {
            let pages = arm
                .compute()?
                .usage_client()
                .list(&name, arm.subscription());
            let pages: Vec<_> = pages.into_stream().try_collect().await?;
            let usages = pages.into_iter().flat_map(|page| page.value);
            let quotas = usages.filter_map(|usage| {
                Some(Quota {
                    name: usage.name.value?,
                    used: usage.current_value.into(),
                    limit: usage.limit,
                })
            });
            Ok(quotas.collect())
        };
        let network = async {
            let path = format!("{providers}/Microsoft.Network/locations/{name}/usages");
            let usages = arm
                .list(arm.url(&path, kubetrial_harness::azure::api_version(&path)))
                .await?;
            let quotas = usages.iter().filter_map(|usage| {
                let name = usage.text("/name/value")?.to_owned();
                Some(Quota {
                    name,
                    used: usage.number("/currentValue")?,
                    limit: usage.number("/limit")?,
                })
            });
            Ok(quotas.collect())
        };
        let (skus, cores, network) = join3(arm.list(skus), cores, network).await;
        Self {
            name,
            clusters,
            skus,
            cores,
            network,
        }
    }

    fn sku(&self, size: &str) -> Option<&Value> {
        let mut skus = self.skus.as_ref().ok()?.iter();
        skus.find(|sku| sku.is("/resourceType", "virtualMachines") && sku.is("/name", size))
    }

    /// The cores of a cluster that count against the quota `name`.
    fn cores_of(&self, cluster: &Blueprint, name: &str) -> i64 {
        let cores = cluster.topology.pools.iter().filter_map(|pool| {
            let sku = self.sku(pool.size.as_deref()?)?;
            let mut capabilities = sku.items("/capabilities").iter();
            let cores = capabilities.find(|capability| capability.is("/name", "vCPUs"))?;
            let cores: i64 = cores.text("/value")?.parse().ok()?;
            (name == REGIONAL_CORES || sku.is("/family", name))
                .then(|| cores.saturating_mul(pool.replicas.into()))
        });
        cores.sum()
    }

    fn totals(&self) -> String {
        let clusters = || self.clusters.iter();
        let machines: u32 = clusters().map(|cluster| cluster.topology.machines()).sum();
        let cores = match clusters()
            .map(|cluster| self.cores_of(cluster, REGIONAL_CORES))
            .sum()
        {
            0_i64 => "an unknown number of".to_owned(),
            cores => cores.to_string(),
        };
        let hidden = clusters().any(|cluster| cluster.topology.from_class);
        format!(
            "{} with {} and {cores} cores in {}{}",
            count(self.clusters.len(), "cluster"),
            count(machines as usize, "VM"),
            self.name,
            if hidden {
                ", besides the machines of a ClusterClass"
            } else {
                ""
            }
        )
    }

    fn sizes(&self) -> Vec<Finding> {
        let (check, region) = (Check::Sizes, &self.name);
        if let Err(error) = &self.skus {
            return vec![check.unchecked(error)];
        }
        let pools = self
            .clusters
            .iter()
            .flat_map(|cluster| &cluster.topology.pools);
        let sizes: BTreeSet<&str> = pools
            .filter(|pool| pool.replicas > 0)
            .filter_map(|pool| pool.size.as_deref())
            .collect();
        let judge = |size: &str| {
            let alternatives = format!(
                "az vm list-skus --location {region} --resource-type virtualMachines --output table"
            );
            let Some(sku) = self.sku(size) else {
                return check
                    .failed(format!(
                        "{region} has no VM size {size}; to see which it has:"
                    ))
                    .fix(alternatives);
            };
            let restriction = |kind| {
                sku.items("/restrictions")
                    .iter()
                    .find(|found| found.is("/type", kind))
            };
            match (restriction("Location"), restriction("Zone")) {
                (Some(found), _) => {
                    let reason = found.text("/reasonCode").unwrap_or_default();
                    check
                        .failed(format!(
                            "{size} is restricted in {region} ({reason}); to see which are not:"
                        ))
                        .fix(alternatives)
                }
                (_, Some(found)) => {
                    let zones = found.texts("/restrictionInfo/zones").join(", ");
                    check.warning(format!("{size} is restricted in zones {zones} of {region}"))
                }
                _ => check.passed(format!("{region} has {size}")),
            }
        };
        sizes.into_iter().map(judge).collect()
    }

    fn quotas(&self, arm: &Arm, settings: &Settings) -> Vec<Finding> {
        let (check, region) = (Check::Quota, &self.name);
        // A named cluster may be counted as used already, and spot machines have a quota of their own.
        let documents = || self.clusters.iter().flat_map(|cluster| &cluster.documents);
        let spot = [
            "/spec/template/spotVMOptions",
            "/spec/template/spec/spotVMOptions",
        ];
        let uncertain = settings.variables.get("CLUSTER_NAME").is_some()
            || documents().any(|document| {
                spot.iter()
                    .any(|pointer| document.pointer(pointer).is_some())
            });
        let judge = |provider: &str,
                     Quota { name, used, limit }: &Quota,
                     of: &dyn Fn(&Blueprint) -> i64| {
            let needed = peak(
                self.clusters.iter().map(|cluster| of(cluster)),
                settings.max_clusters,
            );
            let text = format!(
                "{name} in {region}: {needed} needed, {} of {limit} free",
                (limit - used).max(0)
            );
            let raise = format!(
                "az quota update --resource-name {} --scope /subscriptions/{}/providers/{provider}/locations/{region} --limit-object value={}",
                shell_words::quote(name),
                arm.subscription(),
                used + needed
            );
            (needed > 0).then(|| match used + needed <= *limit {
                true => check.passed(text),
                false if uncertain => check.warning(text).fix(raise),
                false => check.failed(text).fix(raise),
            })
        };
        let mut findings = Vec::new();
        match (&self.cores, &self.skus) {
            (Err(error), _) | (_, Err(error)) => findings.push(check.unchecked(error)),
            (Ok(quotas), _) if quotas.is_empty() => findings.push(
                check
                    .unchecked(format!(
                        "ARM lists no core quota in {region}; Compute may not be registered"
                    ))
                    .fix("az provider register --namespace Microsoft.Compute"),
            ),
            (Ok(quotas), _) => findings.extend(quotas.iter().filter_map(|quota| {
                judge("Microsoft.Compute", quota, &|cluster| {
                    self.cores_of(cluster, &quota.name)
                })
            })),
        }
        match &self.network {
            Err(error) => findings.push(check.unchecked(error)),
            Ok(quotas) => {
                let of_addresses = quotas.iter().filter(|quota| {
                    PUBLIC_IPS
                        .iter()
                        .any(|name| name.eq_ignore_ascii_case(&quota.name))
                });
                let tightest = of_addresses.min_by_key(|quota| quota.limit - quota.used);
                findings.extend(match tightest {
                    Some(quota) => judge("Microsoft.Network", quota, &public_ips),
                    None => {
                        Some(check.unchecked(format!("ARM lists no public IP quota in {region}")))
                    }
                });
            }
        }
        findings
    }
}

/// The most that `at_once` of the clusters take together.
fn peak(needs: impl Iterator<Item = i64>, at_once: usize) -> i64 {
    let mut needs: Vec<i64> = needs.collect();
    needs.sort_unstable();
    needs.iter().rev().take(at_once).sum()
}

/// The fewest that will do: the API server's, the ways out, a bastion's, and one Service's.
fn public_ips(cluster: &Blueprint) -> i64 {
    let mut documents = cluster.documents.iter();
    let azure = documents.find(|document| document.is("/kind", "AzureCluster"));
    let spec = azure.map_or(&Value::Null, |azure| &azure["spec"]);
    let network = &spec["networkSpec"];
    let is_public = !network.is("/apiServerLB/type", "Internal");
    let frontends = |balancer: &str| {
        let count = network.get(balancer)?["frontendIPsCount"].as_i64();
        Some(count.unwrap_or(1).clamp(0, 16))
    };
    let subnets = network.items("/subnets").iter();
    let of_nodes =
        subnets.filter(|subnet| subnet.is("/role", "node") || subnet.is("/role", "cluster"));
    let (ipv6, ipv4): (Vec<&Value>, Vec<&Value>) = of_nodes.partition(|subnet| {
        let blocks = subnet.texts("/cidrBlocks");
        blocks.iter().any(|block| block.contains(':'))
    });
    // CAPZ adds a subnet where none is for nodes, and gives each new one without IPv6 a NAT gateway.
    let new = ipv4.iter().filter(|subnet| subnet.get("id").is_none());
    let gateways: BTreeSet<_> = new
        .map(|subnet| subnet.text("/natGateway/name").unwrap_or(subnet.name()))
        .collect();
    i64::from(is_public)
        + gateways.len() as i64
        + i64::from(ipv4.is_empty() && ipv6.is_empty())
        + frontends("nodeOutboundLB").unwrap_or(i64::from(is_public && !ipv6.is_empty()))
        + frontends("controlPlaneOutboundLB").unwrap_or(0)
        + i64::from(spec.pointer("/bastionSpec/azureBastion").is_some())
        + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_clusters_may_meet() {
        assert_eq!(
            [1, 2, 9].map(|at_once| peak([6, 10, 8].into_iter(), at_once)),
            [10, 18, 24]
        );
    }
}
