use std::process::ExitCode;

use kubetrial::{Exposure, Need, Os, Port, Result, Service, Spec, Trial, ensure};

/// A Service that moves to another port keeps its address.
async fn moved_port(t: Trial) -> Result {
    let backend = t.backend("web", Os::Linux).await?;
    let service = Service::new("web", &backend, Exposure::Public);
    let before = t.apply_service(&service).await?;
    t.expect_reachable(&service).await?;

    let service = service.ports([Port::Tcp(8443)]);
    let after = t.apply_service(&service).await?;
    ensure!(after == before, "it moved from {before:?} to {after:?}");
    t.expect_reachable(&service).await?;
    t.delete_service(&service).await
}

fn main() -> ExitCode {
    let spec = Spec::new("mine::moved_port", moved_port).needs([Need::Os(Os::Linux)]);
    kubetrial::main(
        kubetrial::built_in()
            .specs([spec])
            .flavor("three-workers", include_str!("../cluster-template.yaml")),
    )
}
