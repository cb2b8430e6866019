//! Health probes and the traffic policy.

use kubetrial_harness::Exposure::Public;
use kubetrial_harness::{Family, Feature, Need, Result, Service, Spec, Trial, json};

const PROTOCOL: &str = "azure-load-balancer-health-probe-protocol";
const PATH: &str = "azure-load-balancer-health-probe-request-path";

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("lb::local_traffic", |t| local_traffic(t, None)),
        Spec::new("lb::local_traffic_ipv6", |t| {
            local_traffic(t, Some(Family::V6))
        })
        .needs([Need::DualStack]),
        Spec::new("lb::local_tcp_probe", local_tcp_probe),
        Spec::new("lb::http_probe", |t| http_probe(t, &["/healthz"])),
        Spec::new("lb::changed_probe", |t| {
            http_probe(t, &["/healthz", "/hostname"])
        }),
        Spec::new("lb::probe_interval", probe_interval)
            .needs([Need::Feature(Feature::ProbeTuning)]),
    ]
}

async fn local_traffic(t: Trial, family: Option<Family>) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .families([family.unwrap_or(t.family())])
        .local();
    t.serve(&service).await?;
    let service = service.spec(&json!({"externalTrafficPolicy": "Cluster"}));
    t.serve(&service).await?;
    t.delete_service(&service).await
}

/// The policy asks for an HTTP probe and the annotation for TCP; ARM refuses a mix of the two.
async fn local_tcp_probe(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .local()
        .annotation(PROTOCOL, "tcp");
    t.serve(&service).await?;
    t.delete_service(&service).await
}

/// The probe asks each of `paths` in turn.
async fn http_probe(t: Trial, paths: &[&str]) -> Result {
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).annotation(PROTOCOL, "Http");
    for path in paths {
        t.serve(&service.clone().annotation(PATH, path)).await?;
    }
    t.delete_service(&service).await
}

async fn probe_interval(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-load-balancer-health-probe-interval", 7)
        .annotation("azure-load-balancer-health-probe-num-of-probe", 3);
    t.serve(&service).await?;
    t.delete_service(&service).await
}
