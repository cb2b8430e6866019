//! Cluster API replaces a pool's machines: to roll it to another release, or since one is unhealthy.

use std::collections::BTreeSet;

use kubetrial_model::json::JsonExt;
use kubetrial_model::topology::PoolKind;
use kubetrial_model::version;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Trial, Undo};
use crate::kubernetes::Kind;
use crate::{Error, Result, ensure};

/// A Node condition that nothing else sets or watches.
const UNHEALTHY: &str = "KubetrialUnhealthy";

impl Trial {
    /// The Kubernetes release that a pool asks for, such as `v1.34.3`.
    pub fn release_of(&self, pool: &str) -> Result<String> {
        let (object, _) = self.objects()?.pool(self.pool(pool)?.kind, pool)?;
        let release = object.text("/spec/template/spec/version");
        let release = release.ok_or_else(|| Error::skip("needs a pool of workers with a version"));
        release.map(str::to_owned)
    }

    /// Another release that a pool can run: `KUBETRIAL_ROLL_VERSION`, or else the patch before its own.
    pub fn other_release(&self, pool: &str) -> Result<String> {
        let own = self.release_of(pool)?;
        let chosen = self.0.context.settings.options.roll_version.as_deref();
        other_release(&own, chosen)
    }

    /// Rolls a pool of workers to `release` through Cluster API, and waits until each of its Nodes
    /// is a new one that runs it. It is rolled back afterwards.
    pub async fn roll(&self, pool: &str, release: &str) -> Result {
        self.step(format!("roll pool {pool} to {release}"));
        self.need_disruption(format!("roll pool {pool}"))?;
        self.ensure_it_can_roll(pool).await?;
        let is_known =
            |undo: &Undo| matches!(undo, Undo::Roll { pool: known, .. } if known == pool);
        if !self.0.ledger.lock().undo.iter().any(is_known) {
            self.register(Undo::Roll {
                pool: pool.to_owned(),
                release: self.release_of(pool)?,
            });
        }
        self.set_release(pool, release).await
    }

    /// Makes one machine of a MachineDeployment fail a MachineHealthCheck, and waits until a new
    /// one has taken its place.
    pub async fn replace_unhealthy(&self, pool: &str) -> Result {
        self.need_disruption(format!("replace a machine of pool {pool}"))?;
        let (objects, kind, since) = (self.objects()?, self.pool(pool)?.kind, Instant::now());
        if kind != PoolKind::StandaloneVms {
            return Err(Error::skip("needs a MachineDeployment"));
        }
        let node = objects.nodes_of(pool)?.into_iter().next();
        let node = node.ok_or_else(|| Error::new(format!("pool {pool} has no Node")))?;
        self.step(format!("make Node {node} unhealthy"));
        let check = health_check(self.namespace(), &objects.pool(kind, pool)?.0);
        let path = objects.kube.path_of(&objects.namespace, &check).await?;
        self.register(Undo::DeleteHealthCheck(path));
        objects.kube.apply(&objects.namespace, &check).await?;
        self.add_condition(&node).await?;
        let what = format!("Node {node} to be replaced");
        self.await_pool(pool, since, what, || self.are_gone(pool, [&node]))
            .await
    }

    pub(super) async fn set_release(&self, pool: &str, release: &str) -> Result {
        let (objects, since) = (self.objects()?, Instant::now());
        let (_, path) = objects.pool(self.pool(pool)?.kind, pool)?;
        let nodes = &self.workload().nodes;
        let runs = |node: &str| {
            let node = nodes.get("", node)?;
            node.text("/status/nodeInfo/kubeletVersion")
                .map(str::to_owned)
        };
        let is_right = |node: &str| runs(node).is_some_and(|runs| is_same(&runs, release));
        let mut old = objects.nodes_of(pool)?;
        old.retain(|node| !is_right(node));
        let patch = json!({"spec": {"template": {"spec": {"version": release}}}});
        objects.kube.merge(&path, &patch).await?;
        let rolled = || {
            self.are_gone(pool, &old)?;
            let nodes = objects.nodes_of(pool)?;
            let Some(stray) = nodes.iter().find(|node| !is_right(node)) else {
                return Ok(());
            };
            Err(match runs(stray) {
                Some(other) => Error::for_good(format!("the new Node {stray} runs {other}")),
                None => Error::new(format!("the new Node {stray} has not shown yet")),
            })
        };
        self.await_pool(pool, since, format!("pool {pool} to run {release}"), rolled)
            .await
    }

    /// Succeeds when `old` Nodes and their Machines are gone, and the pool has a Node for each replica.
    fn are_gone<'a>(&self, pool: &str, old: impl IntoIterator<Item = &'a String>) -> Result {
        let (claimed, nodes) = (self.objects()?.nodes_of(pool)?, &self.workload().nodes);
        let stays = |node: &&String| claimed.contains(*node) || nodes.get("", node).is_some();
        let left: BTreeSet<&String> = old.into_iter().filter(stays).collect();
        ensure!(left.is_empty(), "these are not replaced yet: {left:?}");
        let wanted = self.pool(pool)?.replicas as usize;
        let have = claimed.len();
        ensure!(
            have == wanted,
            "{have} of its Machines have a Node, not {wanted}"
        );
        Ok(())
    }

    async fn ensure_it_can_roll(&self, pool: &str) -> Result {
        let (objects, kind) = (self.objects()?, self.pool(pool)?.kind);
        let (object, _) = objects.pool(kind, pool)?;
        let reference = &object["spec"]["template"]["spec"]["infrastructureRef"];
        let (machines, _) = objects.follow(reference).await?;
        let images = ["/spec/template/image", "/spec/template/spec/image"];
        if images.iter().any(|at| machines.pointer(at).is_some()) {
            return Err(Error::skip("needs a pool whose image follows its version"));
        }
        let keeps_instances = |pod: &std::sync::Arc<Value>| {
            let containers = pod["spec"]["containers"].to_string();
            containers.contains("SkipMachinePoolModelReconciliation=true")
        };
        let controllers = self
            .0
            .cluster
            .management
            .iter()
            .flat_map(|management| management.controllers());
        let controllers: Vec<_> = controllers.collect();
        if kind != PoolKind::StandaloneVms && controllers.iter().any(keeps_instances) {
            return Err(Error::skip(
                "needs a CAPZ that replaces old instances; set EXP_SKIP_MACHINE_POOL_MODEL_RECONCILIATION=false",
            ));
        }
        Ok(())
    }

    async fn add_condition(&self, node: &str) -> Result {
        let (kube, path) = (&self.workload().kube, Kind::core("Node").path("", node));
        let object = kube.get(&path).await?.unwrap_or_default();
        let mut conditions = object.items("/status/conditions").to_vec();
        conditions.push(json!({
            "type": UNHEALTHY,
            "status": "True",
            "reason": "Test",
            "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()),
        }));
        let patch = json!({"status": {"conditions": conditions}});
        kube.merge(&format!("{path}/status"), &patch)
            .await
            .map(drop)
    }
}

fn is_same(one: &str, other: &str) -> bool {
    version::parse(one).is_some_and(|one| version::parse(other) == Some(one))
}

/// kubeadm joins only a control plane of its own minor release.
fn other_release(own: &str, chosen: Option<&str>) -> Result<String> {
    let unreadable = |text| Error::new(format!("`{text}` is not a release such as v1.34.2"));
    let mut release = version::parse(own).ok_or_else(|| unreadable(own))?;
    let Some(chosen) = chosen else {
        release.patch = release.patch.checked_sub(1).unwrap_or(1);
        return Ok(format!("v{release}"));
    };
    let other = version::parse(chosen).ok_or_else(|| unreadable(chosen));
    let other = other.map_err(|error| error.context("KUBETRIAL_ROLL_VERSION"))?;
    ensure!(
        other.minor == release.minor && other.patch != release.patch,
        "KUBETRIAL_ROLL_VERSION is {chosen}, and must be another patch of the pool's {own}"
    );
    Ok(format!("v{other}"))
}

/// In the API version of `deployment`. It leaves slow machines alone.
fn health_check(name: &str, deployment: &Value) -> Value {
    let mut spec = if deployment.is("/apiVersion", "cluster.x-k8s.io/v1beta1") {
        json!({
            "nodeStartupTimeout": "0s",
            "unhealthyConditions": [{"type": UNHEALTHY, "status": "True", "timeout": "1s"}],
        })
    } else {
        json!({"checks": {
            "nodeStartupTimeoutSeconds": 0,
            "unhealthyNodeConditions": [{"type": UNHEALTHY, "status": "True", "timeoutSeconds": 1}],
        }})
    };
    spec["clusterName"] = deployment["spec"]["clusterName"].clone();
    spec["selector"] =
        json!({"matchLabels": {"cluster.x-k8s.io/deployment-name": deployment.name()}});
    json!({
        "apiVersion": deployment["apiVersion"],
        "kind": "MachineHealthCheck",
        "metadata": {"name": name},
        "spec": spec,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_release_is_another_patch_of_the_same_minor() {
        let other = |own, chosen| other_release(own, chosen).map_err(|error| error.to_string());
        assert_eq!(other("v1.34.3", None).unwrap(), "v1.34.2");
        assert_eq!(other("v1.34.0", None).unwrap(), "v1.34.1");
        assert_eq!(other("v1.34.3", Some("1.34.7")).unwrap(), "v1.34.7");
        for wrong in ["v1.33.2", "v1.34.3", "latest"] {
            let message = other("v1.34.3", Some(wrong)).unwrap_err();
            assert!(message.contains("KUBETRIAL_ROLL_VERSION"), "{message}");
        }
    }
}
