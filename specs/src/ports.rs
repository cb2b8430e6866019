//! Ports, protocols and the rules that carry them.

use kubetrial_harness::Exposure::{Internal, Public};
use kubetrial_harness::Port::{self, Tcp, Udp};
use kubetrial_harness::{Family, Feature, JsonExt, Need, Result, Service, Spec, Trial, ensure};

pub fn specs() -> Vec<Spec> {
    vec![
        Spec::new("lb::several_ports", |t| {
            with_ports(t, &[Tcp(80), Tcp(443), Tcp(8080)])
        }),
        Spec::new("lb::udp", |t| with_ports(t, &[Udp(5353)])),
        Spec::new("lb::mixed_protocols", |t| {
            with_ports(t, &[Tcp(5353), Udp(5353)])
        })
        .needs([Need::Feature(Feature::MixedProtocols)]),
        Spec::new("lb::changed_ports", changed_ports),
        Spec::new("lb::ha_ports", ha_ports).needs([Need::Family(Family::V4)]),
        Spec::new("lb::dual_stack_ha_ports", dual_stack_ha_ports)
            .needs([Need::DualStack, Need::Feature(Feature::DualStackServices)]),
        Spec::new("lb::idle_timeout", idle_timeout),
        Spec::new("lb::no_floating_ip", no_floating_ip)
            .needs([Need::Feature(Feature::NoFloatingIp)]),
    ]
}

async fn with_ports(t: Trial, ports: &[Port]) -> Result {
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).ports(ports.iter().copied());
    t.serve(&service).await?;
    t.delete_service(&service).await
}

async fn changed_ports(t: Trial) -> Result {
    let service =
        Service::new("web", &t.any_backend("web").await?, Public).ports([Tcp(80), Tcp(81)]);
    let before = t.serve(&service).await?;
    let service = service.ports([Tcp(81), Tcp(82)]);
    let after = t.serve(&service).await?;
    ensure!(
        before == after,
        "changing its ports moved the Service from {before:?} to {after:?}"
    );
    t.delete_service(&service).await
}

/// Two ports must share one all-ports rule.
async fn ha_ports(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Internal)
        .ports([Tcp(80), Tcp(443)])
        .annotation("azure-load-balancer-enable-high-availability-ports", true);
    t.serve(&service).await?;
    t.delete_service(&service).await
}

/// An HA-ports rule keeps a packet's port. Without floating IP the packet then arrives at that port
/// of the node's own address, where kube-proxy does not listen. The rule is checked as well as a
/// request, since on Azure a pod's request never meets it.
async fn dual_stack_ha_ports(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Internal)
        .families([Family::V4, Family::V6])
        .annotation("azure-load-balancer-enable-high-availability-ports", true);
    let addresses = t.apply_service(&service).await?;
    let arm = t.arm().await?;
    for address in addresses {
        let frontend = arm.frontend_at(address);
        for rule in frontend.iter().flat_map(|frontend| frontend.rules()) {
            ensure!(
                !rule.is("/properties/protocol", "All")
                    || rule.flag("/properties/enableFloatingIP"),
                "the HA-ports rule of {address} has no floating IP, so its packets reach no node port"
            );
        }
    }
    t.expect_reachable(&service).await?;
    t.delete_service(&service).await
}

async fn idle_timeout(t: Trial) -> Result {
    const MINUTES: &str = "azure-load-balancer-tcp-idle-timeout";
    let service = Service::new("web", &t.any_backend("web").await?, Public).annotation(MINUTES, 5);
    t.serve(&service).await?;
    let service = service.annotation(MINUTES, 30);
    t.apply_service(&service).await?;
    t.delete_service(&service).await
}

/// Packets then arrive at the nodes' own addresses and ports, which the security group must open.
async fn no_floating_ip(t: Trial) -> Result {
    let service = Service::new("web", &t.any_backend("web").await?, Public)
        .annotation("azure-disable-load-balancer-floating-ip", true);
    t.serve(&service).await?;
    t.delete_service(&service).await
}
