//! The VMs of a KubeadmControlPlane or a MachineDeployment, each with its Machine and AzureMachine.

use std::slice::from_ref;

use anyhow::Context as _;
use futures::StreamExt;
use futures::future::{join, try_join3};
use futures::stream::FuturesUnordered;
use reqwest::Method;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::bootstrap::Step;
use crate::cluster::{Prepared, Site};
use crate::compute::{VirtualMachine, is_windows};
use crate::group::Group;
use crate::json::{Json, merged, pruned};
use crate::network::layout::ZONES;
use crate::network::spec::Role;
use crate::progress::{Key, Member};
use crate::{arm, kinds, names};

/// Returns once the group is deleted and its machines are gone.
pub async fn keep(site: &Site<'_>, group: &Group) {
    let cx = site.cx;
    // A deployment's machines are named after its MachineSet.
    let stem = if group.is_control_plane() {
        group.key.name.clone()
    } else {
        names::generated(&group.key.name)
    };
    let mut wanted = Vec::<CancellationToken>::new();
    let mut lives = FuturesUnordered::new();
    loop {
        let resized = cx.until(|| match group.current(cx) {
            Some(group) if group.replicas() == wanted.len() => None,
            changed => Some(changed),
        });
        let changed = tokio::select! {
            changed = resized => changed,
            Some(()) = lives.next() => continue,
        };
        // The newest go first, so the machine that ran `kubeadm init` stays.
        let replicas = changed.as_ref().map_or(0, Group::replicas);
        wanted
            .drain(replicas.min(wanted.len())..)
            .for_each(|unwanted| unwanted.cancel());
        let Some(group) = changed else { break };
        for index in wanted.len()..replicas {
            let unwanted = CancellationToken::new();
            wanted.push(unwanted.clone());
            let machine = Machine {
                site,
                group: group.clone(),
                name: names::generated(&stem),
                index,
            };
            lives.push(machine.live(unwanted));
        }
    }
    lives.collect::<()>().await;
}

struct Machine<'a> {
    site: &'a Site<'a>,
    group: Group,
    name: String,
    index: usize,
}

impl Machine<'_> {
    async fn live(self, unwanted: CancellationToken) {
        let cx = self.site.cx;
        let subject = Key::new(kinds::AZURE_MACHINE, &self.name);
        let prepared = self.site.prepare(&self.group, self.step());
        let Some(prepared) = unwanted.run_until_cancelled(prepared).await else {
            return;
        };
        let parts = self.parts(&prepared);
        let member = Member {
            name: self.name.clone(),
            provider_id: names::provider_id(&parts.vm.id),
            provisioned: false,
        };
        let serve = async {
            cx.log_info(&subject, "Reconciling AzureMachine");
            let register = async {
                cx.persist(&subject, || self.register(&prepared, &member))
                    .await;
                self.update_members(|members| members.push(member.clone()));
            };
            join(register, cx.persist(&subject, || self.create(&parts))).await;
            cx.log_info(&subject, "Successfully reconciled AzureMachine");
            self.update_members(|members| {
                members
                    .iter_mut()
                    .filter(|known| known.name == self.name)
                    .for_each(|known| known.provisioned = true);
            });
            std::future::pending::<()>().await;
        };
        unwanted.run_until_cancelled(serve).await;

        cx.log_info(&subject, "Handling deleted AzureMachine");
        cx.in_flight.landed().await;
        cx.persist(&subject, || self.remove(&parts, &member)).await;
        cx.set_problem(&subject, None);
        self.update_members(|members| members.retain(|known| known.name != self.name));
    }

    fn update_members(&self, change: impl FnOnce(&mut Vec<Member>)) {
        let key = self.group.key.clone();
        self.site
            .cx
            .progress
            .send_modify(|progress| change(progress.members.entry(key).or_default()));
    }

    fn step(&self) -> Step {
        match (self.group.is_control_plane(), self.index) {
            (true, 0) => Step::Init,
            (true, _) => Step::JoinControlPlane,
            (false, _) => Step::JoinWorker,
        }
    }

    /// A control plane is spread over the region's zones, from any of them. A deployment names
    /// its own, if any.
    fn zone(&self) -> Option<String> {
        if self.group.is_control_plane() {
            let uid = self.group.object.text_or_empty("/metadata/uid");
            let first: usize = uid.bytes().map(usize::from).sum();
            return Some(ZONES[(first + self.index) % ZONES.len()].into());
        }
        self.group
            .object
            .filled("/spec/template/spec/failureDomain")
            .map(str::to_owned)
    }

    fn parts(&self, prepared: &Prepared) -> VirtualMachine {
        let role = if self.group.is_control_plane() {
            Role::ControlPlane
        } else {
            Role::Node
        };
        let name = names::vm(&self.name, is_windows(&prepared.recipe.machine));
        prepared
            .blueprint(
                &self.site.cloud.layout,
                role,
                self.zone().into_iter().collect(),
            )
            .virtual_machine(&name, self.index)
    }

    async fn register(&self, prepared: &Prepared, member: &Member) -> anyhow::Result<()> {
        let (cx, name, group) = (self.site.cx, &self.name, &self.group);
        let labels = if group.is_control_plane() {
            json!({"cluster.x-k8s.io/control-plane": ""})
        } else {
            let given = group.object.at("/spec/template/metadata/labels").clone();
            merged(
                given,
                json!({"cluster.x-k8s.io/deployment-name": group.key.name}),
            )
        };
        let owner = json!({
            "apiVersion": group.key.kind.api_version(),
            "kind": group.key.kind.name,
            "name": group.key.name,
            "uid": group.object.at("/metadata/uid"),
        });
        let metadata = json!({"labels": labels, "ownerReferences": [owner]});
        let (infrastructure, v1beta2) = (kinds::AZURE_MACHINE, group.object.is_v1beta2());
        let machine = json!({"metadata": metadata, "spec": {
            "clusterName": cx.name,
            "version": group.version(),
            "providerID": member.provider_id,
            "failureDomain": self.zone(),
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {
                "apiVersion": (!v1beta2).then(|| infrastructure.api_version()),
                "apiGroup": v1beta2.then_some(infrastructure.group),
                "kind": infrastructure.name,
                "name": name,
            },
        }});
        let spec = merged(
            prepared.recipe.machine.clone(),
            json!({"providerID": member.provider_id}),
        );
        try_join3(
            cx.create(kinds::MACHINE, name, pruned(machine)),
            cx.create(
                kinds::AZURE_MACHINE,
                name,
                json!({"metadata": metadata, "spec": spec}),
            ),
            cx.create_secret(
                name,
                &[("format", "cloud-config"), ("value", &prepared.custom_data)],
            ),
        )
        .await?;
        Ok(())
    }

    async fn create(&self, parts: &VirtualMachine) -> anyhow::Result<()> {
        let Site { cx, cloud, .. } = self.site;
        cloud.ensure(parts.access.as_slice()).await?;
        cloud.ensure(from_ref(&parts.nic)).await?;
        let vm = &parts.vm;
        let created = async {
            let operation = if cloud.arm.is_sound(&vm.id).await? {
                None
            } else {
                Some(cloud.arm.begin(Method::PUT, &vm.id, &vm.body).await?)
            };
            cx.progress
                .send_modify(|progress| progress.control_plane_started = true);
            match operation {
                Some(operation) => cloud.arm.finish(operation).await,
                None => Ok(()),
            }
        };
        created
            .await
            .with_context(|| arm::failure("create or update", &vm.id))?;
        for extension in &parts.extensions {
            cloud
                .ensure(from_ref(extension))
                .await
                .context("extension state failed; the boot diagnostics may say why")?;
        }
        Ok(())
    }

    async fn remove(&self, parts: &VirtualMachine, member: &Member) -> anyhow::Result<()> {
        let Site {
            cx, cloud, nodes, ..
        } = self.site;
        cloud.arm.delete(&parts.vm.id).await?;
        nodes.retire(cx, member).await?;
        for disk in &parts.disks {
            cloud.arm.delete(disk).await?;
        }
        for resource in [&parts.nic].into_iter().chain(&parts.access) {
            cloud.arm.delete(&resource.id).await?;
        }
        for kind in [kinds::SECRET, kinds::AZURE_MACHINE, kinds::MACHINE] {
            cx.api(kind).delete(&self.name).await?;
        }
        Ok(())
    }
}
