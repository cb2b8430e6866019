//! One Cluster, from its first sight to its deletion.

use std::collections::HashSet;
use std::future::pending;
use std::sync::{Arc, OnceLock};

use anyhow::Context as _;
use futures::future::{join, join3};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::arm::Arm;
use crate::bootstrap::{Bootstrap, Step};
use crate::compute::Blueprint;
use crate::context::{CLUSTER_LABEL, Context};
use crate::group::{Group, Recipe, find};
use crate::identity::credentials;
use crate::json::Json;
use crate::network::Cloud;
use crate::network::layout::Layout;
use crate::network::spec::{ClusterSpec, Role};
use crate::nodes::Nodes;
use crate::pki::Authority;
use crate::progress::Key;
use crate::{kinds, limits, machines, pools, status, teardown, warnings};

/// A cluster whose network exists: all that its machines need.
pub struct Site<'a> {
    pub cx: &'a Context,
    pub cloud: &'a Cloud,
    bootstrap: Bootstrap,
    pub nodes: Nodes,
}

impl Site<'_> {
    /// Waits until a machine of `group` can take `step`.
    pub async fn prepare(&self, group: &Group, step: Step) -> Prepared {
        let cx = self.cx;
        let recipe = group.recipe(cx).await;
        let given = [
            "/networkInterfaces/0/acceleratedNetworking",
            "/acceleratedNetworking",
        ];
        let given = given
            .iter()
            .find_map(|pointer| recipe.machine.at(pointer).as_bool());
        let size = recipe.machine.text_or_empty("/vmSize");
        let of_size = || cx.shared.sizes.is_accelerated(self.cloud, size);
        let accelerated = match given {
            Some(given) => given,
            None => cx.persist(&group.infrastructure(), of_size).await,
        };
        if step != Step::Init {
            cx.until(|| cx.progress.borrow().control_plane_initialized.then_some(()))
                .await;
        }
        let render = || async { self.custom_data(group, step, &recipe) };
        Prepared {
            custom_data: cx.persist(&group.key, render).await,
            recipe,
            accelerated,
        }
    }

    /// Each call gives a machine that joins another token.
    pub fn custom_data(
        &self,
        group: &Group,
        step: Step,
        recipe: &Recipe,
    ) -> anyhow::Result<String> {
        self.bootstrap
            .custom_data(step, &recipe.config, group.version(), recipe.files.clone())
    }
}

/// All that is known of a machine before it has a name.
pub struct Prepared {
    pub recipe: Recipe,
    pub custom_data: String,
    accelerated: bool,
}

impl Prepared {
    pub fn blueprint<'a>(
        &'a self,
        layout: &'a Layout,
        role: Role,
        zones: Vec<String>,
    ) -> Blueprint<'a> {
        Blueprint {
            layout,
            machine: &self.recipe.machine,
            image: &self.recipe.image,
            custom_data: &self.custom_data,
            accelerated: self.accelerated,
            role,
            zones,
        }
    }
}

pub async fn manage(cx: Context) {
    let Some(cluster) = cx.cluster() else { return };
    let (key, api) = (cx.key(), cx.api(kinds::CLUSTER));
    cx.persist(&key, || api.hold(&cx.name, true)).await;
    // Outlives the work below: deletion must not depend on objects that may be deleted first.
    let cloud = OnceLock::new();
    let work = async {
        let refused = cx.until(|| {
            let cluster = cx.cluster()?;
            limits::refusal(&cx.objects.borrow(), &cluster)
        });
        let provisioning = provision(&cx, &cluster, &cloud);
        tokio::select! {
            biased;
            message = refused => {
                cx.warn(&key, &message).await;
                status::publish_refusal(&cx, &message).await;
            }
            _ = join3(provisioning, status::publish(&cx), limits::give_notices(&cx)) => {}
        }
        pending::<()>().await;
    };
    let deleted = || {
        cx.cluster()
            .is_none_or(|cluster| cluster.is_deleting())
            .then_some(())
    };
    tokio::select! {
        biased;
        () = cx.until(deleted) => {}
        () = work => {}
    }
    // Even a cluster that never started may own a group that was made for it beforehand.
    let cloud = cloud
        .into_inner()
        .or_else(|| locate(&cx, &cluster).now_or_never());
    teardown::delete(&cx, &cluster, cloud.as_ref()).await;
}

pub fn infrastructure(cluster: &Value) -> Key {
    Key::new(
        kinds::AZURE_CLUSTER,
        cluster.text_or_empty("/spec/infrastructureRef/name"),
    )
}

/// Waits for the objects that say where in Azure the cluster goes, and as whom.
async fn locate(cx: &Context, cluster: &Value) -> Cloud {
    let subject = &infrastructure(cluster);
    let azure_cluster = cx.require(subject, |objects| find(objects, subject)).await;
    let credentials = credentials(cx, subject, azure_cluster.at("/spec/identityRef")).await;
    let read_spec = || async {
        let latest = cx
            .get(subject.kind, &subject.name)
            .unwrap_or_else(|| azure_cluster.clone());
        let spec =
            ClusterSpec::defaulted(&subject.name, &latest["spec"]).context("invalid spec")?;
        anyhow::ensure!(
            !spec.subscription.is_empty(),
            "spec.subscriptionID is not set"
        );
        Ok(spec)
    };
    let layout = Layout {
        cluster: cx.name.clone(),
        spec: cx.persist(subject, read_spec).await,
        api_port: cluster
            .at("/spec/clusterNetwork/apiServerPort")
            .as_u64()
            .unwrap_or(6443),
    };
    let arm = Arm::new(cx.shared.clone(), cx.in_flight.clone(), credentials);
    Cloud { arm, layout }
}

async fn provision(cx: &Context, cluster: &Arc<Value>, slot: &OnceLock<Cloud>) {
    let subject = &infrastructure(cluster);
    let cloud = locate(cx, cluster).await;
    let cloud = slot.get_or_init(|| cloud);
    cx.log_info(subject, "Reconciling AzureCluster");

    // A group may read another group's azure.json, so none of these waits for a machine.
    let cloud_configs = each_group(cx, |group| async move {
        group.write_cloud_config(cx, cloud).await
    });
    let machines = async {
        // Evidence of a failed start is found through the defaulted resource group.
        let defaults = json!({"spec": cloud.layout.spec});
        let api = cx.api(subject.kind);
        let written = cx.persist(subject, || api.patch(&subject.name, &defaults));
        join(written, cx.persist(subject, || cloud.provision())).await;
        let site = &cx.persist(subject, || open(cx, cluster, cloud)).await;
        cx.log_info(subject, "Successfully reconciled AzureCluster");
        cx.progress
            .send_modify(|progress| progress.infrastructure_ready = true);
        join(
            site.nodes.follow(cx),
            each_group(cx, |group| keep(site, group)),
        )
        .await;
    };
    let warnings = async {
        if cloud.arm.credentials.is_service_principal {
            warnings::repeat_for_machines_without_identity(cx).await;
        }
    };
    join3(cloud_configs, machines, warnings).await;
}

/// Publishes the endpoint, the certificate authority and the kubeconfig.
async fn open<'a>(
    cx: &'a Context,
    cluster: &Arc<Value>,
    cloud: &'a Cloud,
) -> anyhow::Result<Site<'a>> {
    let (host, port) = (cloud.layout.api_host(), cloud.layout.api_port);
    let endpoint = format!("{host}:{port}");
    let authority = Authority::generate()?;
    let kubeconfig = authority.kubeconfig(&cx.name, &endpoint, &cx.shared.config.proxy)?;
    let patch = json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": port}}});
    let (certificate, key) = (authority.certificate(), authority.key());
    let (ca_name, kubeconfig_name) = (format!("{}-ca", cx.name), format!("{}-kubeconfig", cx.name));
    tokio::try_join!(
        async { cx.api(kinds::CLUSTER).patch(&cx.name, &patch).await },
        async {
            cx.api(kinds::AZURE_CLUSTER)
                .patch(&infrastructure(cluster).name, &patch)
                .await
        },
        async {
            cx.create_secret(&ca_name, &[("tls.crt", &certificate), ("tls.key", &key)])
                .await
        },
        async {
            cx.create_secret(&kubeconfig_name, &[("value", &kubeconfig)])
                .await
        },
    )?;
    let bootstrap = Bootstrap {
        cluster: cluster.clone(),
        endpoint,
        authority,
    };
    Ok(Site {
        cx,
        cloud,
        bootstrap,
        nodes: Nodes::connect(&kubeconfig).await?,
    })
}

/// Runs `work` once for each group that the cluster has or gains, side by side.
async fn each_group<F: Future<Output = ()>>(cx: &Context, work: impl Fn(Group) -> F) {
    let mut seen = HashSet::new();
    let mut running = FuturesUnordered::new();
    loop {
        let unseen = || {
            let cluster = cx.cluster()?;
            let mut groups = Group::all(&cx.objects.borrow(), &cluster).into_iter();
            groups.find(|group| seen.insert(group.object.text_or_empty("/metadata/uid").to_owned()))
        };
        tokio::select! {
            group = cx.until(unseen) => running.push(work(group)),
            Some(()) = running.next() => {}
        }
    }
}

/// Keeps a group at its size until it is deleted, then removes its machines.
async fn keep(site: &Site<'_>, group: Group) {
    let (cx, key) = (site.cx, &group.key);
    let api = cx.api(key.kind);
    let label = json!({"metadata": {"labels": {CLUSTER_LABEL: cx.name}}});
    cx.persist(key, || async {
        api.hold(&key.name, true).await?;
        api.patch(&key.name, &label).await
    })
    .await;
    if key.kind == kinds::POOL {
        pools::keep(site, &group).await;
    } else {
        machines::keep(site, &group).await;
    }
    cx.progress
        .send_modify(|progress| drop(progress.members.remove(key)));
    cx.persist(key, || api.hold(&key.name, false)).await;
}
