//! Kubernetes objects, one file each, as the CAPZ suite lays them out. Secrets are never among them.

use futures::future::try_join_all;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::namespace_of;
use serde_json::Value;

use crate::Result;
use crate::artifacts::Folder;
use crate::cluster::Objects;
use crate::cluster::workload::Workload;

/// Saves what was applied for a cluster, less the values of its Secrets.
pub(crate) fn template(bootstrap: &Folder, cluster: &str, documents: &[Value]) {
    bootstrap.write_yaml_documents(&format!("{cluster}-cluster-template.yaml"), documents);
}

/// Every object of Cluster API and of Azure Service Operator in the cluster's namespace.
pub(super) async fn of_management(objects: &Objects) -> Result {
    let kinds = try_join_all(
        objects
            .api_versions
            .iter()
            .map(|version| objects.kube.kinds(version)),
    )
    .await?;
    let mut kinds = kinds.concat();
    for kind in objects.troubles.kinds() {
        if kinds.iter().all(|known| known.name != kind.name) {
            kinds.push(kind.clone());
        }
    }
    let saving = kinds
        .iter()
        .filter(|kind| kind.namespaced)
        .map(|kind| async move {
            for object in objects.kube.list(kind, &objects.namespace).await? {
                save(&objects.folder, &object);
            }
            Result::<()>::Ok(())
        });
    try_join_all(saving).await.map(drop)
}

pub(super) async fn of_workload(workload: &Workload, folder: &Folder) -> Result {
    let resources = folder.join("resources");
    for node in workload.nodes.all() {
        folder
            .join("nodes")
            .join(node.name())
            .write_yaml("node.yaml", &node);
    }
    for object in workload
        .services
        .all()
        .into_iter()
        .chain(workload.pods.all())
    {
        save(&resources.join(namespace_of(&object)), &object);
    }
    for kind in ["Deployment", "DaemonSet"] {
        for object in workload
            .kube
            .list(&workload.kube.kind("apps/v1", kind).await?, "")
            .await?
        {
            save(&resources.join(namespace_of(&object)), &object);
        }
    }
    Ok(())
}

fn save(folder: &Folder, object: &Value) {
    folder
        .join(object.text("/kind").unwrap_or_default())
        .write_yaml(&format!("{}.yaml", object.name()), object);
}
