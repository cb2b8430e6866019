//! The annotations that the provider documents, up to v1.36.

/// Without the prefix. Those for one port begin with `port_<number>_` in place of `port_`.
const DOCUMENTED: &str = "
    azure-additional-public-ips azure-allowed-ip-ranges azure-allowed-service-tags
    azure-deny-all-except-load-balancer-source-ranges azure-disable-load-balancer-floating-ip
    azure-disable-load-balancer-nsg-rule azure-dns-label-name azure-shared-securityrule
    azure-load-balancer-configurations azure-load-balancer-disable-tcp-reset
    azure-load-balancer-enable-high-availability-ports azure-load-balancer-internal
    azure-load-balancer-internal-subnet azure-load-balancer-ipv4 azure-load-balancer-ipv6
    azure-load-balancer-mode azure-load-balancer-resource-group azure-load-balancer-tcp-idle-timeout
    azure-load-balancer-health-probe-interval azure-load-balancer-health-probe-num-of-probe
    azure-load-balancer-health-probe-protocol azure-load-balancer-health-probe-request-path
    azure-pip-ip-tags azure-pip-name azure-pip-name-ipv6 azure-pip-prefix-id azure-pip-prefix-id-ipv6
    azure-pip-tags azure-pls-auto-approval azure-pls-create azure-pls-fqdns azure-pls-name
    azure-pls-ip-configuration-ip-address azure-pls-ip-configuration-ip-address-count
    azure-pls-ip-configuration-subnet azure-pls-proxy-protocol azure-pls-resource-group
    azure-pls-visibility load-balancer-source-ranges
    port_no_lb_rule port_no_probe_rule port_health-probe_interval port_health-probe_num-of-probe
    port_health-probe_port port_health-probe_protocol port_health-probe_request-path";

/// Whether `name`, which has no prefix, is meant for this provider and is none of its annotations.
pub(super) fn is_unknown(name: &str) -> bool {
    let of_port = name.strip_prefix("port_").and_then(|it| it.split_once('_'));
    let general = of_port.map_or(name.to_owned(), |(_, rest)| format!("port_{rest}"));
    (name.starts_with("azure-") || of_port.is_some())
        && DOCUMENTED.split_whitespace().all(|known| known != general)
}
