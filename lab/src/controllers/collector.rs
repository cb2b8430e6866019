//! Kubernetes' garbage collector, to which Cluster API leaves the objects that a deleted one owned.

use super::Site;
use crate::process::Program;

pub async fn start(site: &Site<'_>) -> anyhow::Result<()> {
    const NAME: &str = "kube-controller-manager";
    let (runtime, management) = (site.runtime, site.management);
    let kubeconfig = format!("--kubeconfig={}", management.kubeconfig.display());
    let args = [
        &kubeconfig,
        "--controllers=garbagecollector",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ];
    let args = args.map(str::to_owned).into();
    let program = Program::new(runtime.binaries.kubernetes.join(NAME), args);
    let log = management.folder.join(format!("{NAME}.log"));
    let mut process = runtime.launcher.start(&program, &log).await?;
    let title = format!("{NAME} of the management cluster");
    (site.tasks).spawn(title, async move { process.must_live().await });
    Ok(())
}
