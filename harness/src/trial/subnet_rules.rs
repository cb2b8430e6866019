//! The security rules that CAPZ keeps in the nodes' group, beside the cloud provider's.

use std::collections::BTreeSet;

use kubetrial_model::json::JsonExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Trial, Undo};
use crate::settings::Wait;
use crate::{Error, Result, ensure};

impl Trial {
    /// Gives each node subnet of the AzureCluster these security rules beside its template's, in
    /// place of those of an earlier call, and waits until ARM has them. They are removed afterwards.
    pub async fn set_capz_security_rules(&self, rules: &[Value]) -> Result {
        let names: Vec<String> = rules.iter().map(|rule| rule.name().to_owned()).collect();
        self.step(format!("give CAPZ the security rules {names:?}"));
        self.need_disruption("change the AzureCluster")?;
        self.register(Undo::CapzRules(names));
        let undo = self.0.ledger.lock().undo.clone();
        let ours = undo.into_iter().flat_map(|undo| match undo {
            Undo::CapzRules(names) => names,
            _ => Vec::new(),
        });
        self.replace_capz_rules(&ours.collect::<Vec<_>>(), rules)
            .await
    }

    pub(super) async fn replace_capz_rules(&self, old: &[String], new: &[Value]) -> Result {
        let (objects, since) = (self.objects()?, Instant::now());
        let cluster = objects.cluster()?.unwrap_or_default();
        let (azure_cluster, path) = objects
            .follow(&cluster["spec"]["infrastructureRef"])
            .await?;
        let mut subnets = azure_cluster.items("/spec/networkSpec/subnets").to_vec();
        let mut groups = BTreeSet::new();
        for subnet in subnets
            .iter_mut()
            .filter(|one| !one.is("/role", "control-plane"))
        {
            let mut rules = subnet.items("/securityGroup/securityRules").to_vec();
            rules.retain(|rule| !old.iter().any(|name| name == rule.name()));
            rules.extend_from_slice(new);
            subnet["securityGroup"]["securityRules"] = rules.into();
            groups.insert(subnet["securityGroup"].name().to_owned());
        }
        let arm = self.arm().await?;
        let is_here = |name: &String| {
            arm.of_kind("networkSecurityGroups")
                .any(|one| one.name() == name)
        };
        if groups.is_empty() || !groups.iter().all(is_here) {
            return Err(Error::skip(
                "needs node subnets whose security groups CAPZ made",
            ));
        }
        let patch = json!({"spec": {"networkSpec": {"subnets": subnets}}});
        objects.kube.merge(&path, &patch).await?;

        let wanted: BTreeSet<&str> = new.iter().map(JsonExt::name).collect();
        let written = || async {
            let arm = self.arm().await?;
            let all = arm.of_kind("networkSecurityGroups");
            for group in all.filter(|group| groups.contains(group.name())) {
                let names = group
                    .items("/properties/securityRules")
                    .iter()
                    .map(JsonExt::name);
                let is_ours =
                    |name: &&str| wanted.contains(name) || old.iter().any(|old| old == name);
                let found: BTreeSet<&str> = names.filter(is_ours).collect();
                ensure!(found == wanted, "{} has {found:?} of them", group.name());
            }
            Ok(())
        };
        let what = format!("CAPZ to make its security rules {wanted:?}");
        let waiting = objects.waiting(&self.0.timeouts, Wait::ArmOperation, what, Some(since));
        waiting.polling().until(written).await
    }
}
