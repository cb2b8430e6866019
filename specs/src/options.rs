//! Annotations and fields that shape a Service's rules, and changes of its type.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::Port::Tcp;
use kubetrial_harness::{Family, Need, Result, Service, Spec, Trial, Value, json};

use crate::recent::spec;

const DENY_ALL: &str = "azure-deny-all-except-load-balancer-source-ranges";

pub fn specs() -> Vec<Spec> {
    let external_name = || json!({"type": "ExternalName", "externalName": "example.invalid"});
    vec![
        spec("lb::probe_per_port", probe_per_port),
        spec("lb::port_without_rule", port_without_rule),
        spec("lb::tcp_reset", tcp_reset),
        spec("lb::no_node_ports", no_node_ports),
        spec("lb::service_tags", service_tags),
        spec("lb::deny_all", deny_all),
        spec("lb::deny_all_beside_another", deny_all_beside_another).needs([Need::Alone]),
        spec("lb::ranges_without_floating_ip", ranges_without_floating_ip),
        // Alone, so that all its reads can be counted.
        spec("lb::internal_beside_public", internal_beside_public).needs([Need::Alone]),
        spec("type::to_cluster_ip", |t| {
            retyped(t, Family::V4, json!({"type": "ClusterIP"}))
        }),
        spec("type::to_node_port", |t| {
            retyped(t, Family::V4, json!({"type": "NodePort"}))
        }),
        spec("type::to_external_name", move |t| {
            retyped(t, Family::V4, external_name())
        }),
        spec("type::to_external_name_ipv6", move |t| {
            retyped(t, Family::V6, external_name())
        })
        .needs([Need::DualStack]),
    ]
}

async fn probe_per_port(t: Trial) -> Result {
    let plain = Service::new("web", &t.any_backend("web").await?, Public).ports([
        Tcp(80),
        Tcp(443),
        Tcp(8080),
    ]);
    let tuned = (plain.clone())
        .annotation("azure-load-balancer-health-probe-interval", 7)
        .annotation("port_80_health-probe_protocol", "Http")
        .annotation("port_80_health-probe_request-path", "/healthz")
        .annotation("port_80_health-probe_interval", 9)
        .annotation("port_80_health-probe_num-of-probe", 3)
        .annotation("port_443_health-probe_port", "tcp-80")
        .annotation("port_8080_no_probe_rule", true);
    t.serve(&tuned).await?;
    t.serve(&plain).await.map(drop)
}

async fn port_without_rule(t: Trial) -> Result {
    let plain =
        Service::new("web", &t.any_backend("web").await?, Public).ports([Tcp(80), Tcp(8080)]);
    t.serve(&plain).await?;
    t.serve(&plain.annotation("port_8080_no_lb_rule", true))
        .await
        .map(drop)
}

async fn tcp_reset(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public);
    for disabled in [true, false, true] {
        let service =
            (service.clone()).annotation("azure-load-balancer-disable-tcp-reset", disabled);
        t.apply_service(&service).await?;
    }
    Ok(())
}

async fn no_node_ports(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public).local();
    t.serve(&service.spec(&json!({"allocateLoadBalancerNodePorts": false})))
        .await
        .map(drop)
}

async fn service_tags(t: Trial) -> Result {
    let plain = Service::new("web", &t.any_backend("web").await?, Public);
    let tagged = (plain.clone()).annotation(
        "azure-allowed-service-tags",
        "AzureCloud,AzureFrontDoor.Backend",
    );
    t.apply_service(&tagged).await?;
    t.apply_service(&tagged.annotation("azure-allowed-ip-ranges", "203.0.113.248/29"))
        .await?;
    t.serve(&plain).await.map(drop)
}

async fn deny_all(t: Trial) -> Result {
    let plain = Service::new("web", &t.any_backend("web").await?, Internal);
    let limited = (plain.clone()).spec(&json!({"loadBalancerSourceRanges": ["10.255.0.0/24"]}));
    t.apply_service(&limited.clone().annotation(DENY_ALL, true))
        .await?;
    t.apply_service(&limited).await?;
    t.serve(&plain).await.map(drop)
}

/// Without floating IPs, the security rules of both name the nodes' addresses.
async fn deny_all_beside_another(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    let [guarded, other] = ["guarded", "other"].map(|name| {
        Service::new(name, &backend, Internal)
            .annotation("azure-disable-load-balancer-floating-ip", true)
    });
    let guarded = (guarded.annotation(DENY_ALL, true))
        .spec(&json!({"loadBalancerSourceRanges": ["10.255.0.0/24"]}));
    t.apply_service(&guarded).await?;
    t.apply_service(&other).await?;
    t.expect_wired(&guarded).await.map(drop)
}

async fn ranges_without_floating_ip(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-disable-load-balancer-floating-ip", true)
        .annotation("azure-allowed-ip-ranges", "203.0.113.248/29");
    t.apply_service(&service).await?;
    t.expect_unreachable(&service).await
}

/// Its sync must not cost more for each public Service that the cluster has.
async fn internal_beside_public(t: Trial) -> Result {
    let backend = t.any_backend("web").await?;
    for name in ["first", "second", "third", "fourth"] {
        t.apply_service(&Service::new(name, &backend, Public))
            .await?;
    }
    let internal = Service::new("internal", &backend, Internal);
    t.serve(&internal).await?;
    t.delete_service(&internal).await
}

async fn retyped(t: Trial, family: Family, spec: Value) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public).families([family]);
    t.apply_service(&service).await?;
    t.change_type(&service, &spec).await
}
