//! The health probe of a TCP rule.

use super::{Gaps, Miswired, Result, Route, Unchecked, Wiring, node_port};
use crate::arm::{Probe, ProbeProtocol};
use crate::kube::ServicePort;
use crate::path::{PROXY_HEALTH_PORTS, Protocol};
use crate::provider_config::SharedProbe;

impl Wiring<'_> {
    pub(super) fn check_probe(&self, route: &Route, gaps: &mut Gaps) -> Result {
        let (service, rule) = (self.service, &route.rule.id);
        let takes_all = route.rule.takes_all_ports();
        // An HA-ports rule has the probe of the first TCP port.
        let mut ports = service.spec.ports.iter();
        let first = ports.find(|port| port.protocol() == Some(Protocol::Tcp));
        let port = first.filter(|_| takes_all).unwrap_or(route.port);
        let is_wanted = takes_all || !service.asks(&format!("port_{}_no_probe_rule", port.port));
        let probe = match (route.listener.probe_of(route.rule), is_wanted) {
            (Some(probe), true) => probe,
            (None, false) => return Ok(()),
            (None, true) => return Err(Miswired::NoProbe(rule.clone())),
            (Some(_), false) => return Err(Miswired::UnwantedProbe(rule.clone())),
        };
        let annotations = service.probe_annotations().map(str::to_owned);
        if !service.is_local() && self.is_shared(probe) {
            gaps.extend(annotations.map(Unchecked::UnderSharedProbe));
            let shared = self.config.shared_probe.as_ref();
            return shared.map_or(Ok(()), |shared| check_shared(route, probe, shared));
        }
        let asks_port = |role, wanted: Option<u16>| match wanted {
            Some(wanted) if wanted != probe.port => Err(Miswired::WrongProbePort {
                rule: rule.clone(),
                found: probe.port,
                role,
                wanted,
            }),
            _ => Ok(()),
        };
        // kube-proxy cannot answer a probe that arrives with the PROXY protocol's header.
        let is_proxied =
            service.asks("azure-pls-create") && service.asks("azure-pls-proxy-protocol");
        match service.annotation(&own_annotation(port, "port")) {
            Some(asked) => asks_port("the annotated port", self.port_meant_by(asked))?,
            None if service.is_local() && !is_proxied => {
                gaps.extend(annotations.map(Unchecked::UnderLocalPolicy));
                let wanted = service.spec.health_check_node_port;
                return asks_port("the Service's healthCheckNodePort", wanted);
            }
            None => asks_port("the Service's nodePort", node_port(port, gaps))?,
        }
        self.check_tuning(port, probe, gaps)
    }

    /// Where the settings are unknown, only the probe itself can tell.
    fn is_shared(&self, probe: &Probe) -> bool {
        self.config.shared_probe.is_some()
            || (!self.config.is_known && PROXY_HEALTH_PORTS.contains(&probe.port))
    }

    /// A port of the Service, by name or number, stands for its node port. Another number stands for itself.
    fn port_meant_by(&self, asked: &str) -> Option<u16> {
        let number = asked.parse().ok();
        let mut ports = self.service.spec.ports.iter();
        let own = ports.find(|port| port.name == asked || Some(port.port) == number);
        own.map_or(number, |port| port.node_port)
    }

    fn check_tuning(&self, port: &ServicePort, probe: &Probe, gaps: &mut Gaps) -> Result {
        // The annotation for one port outranks that for all.
        let annotation = |setting: &str| {
            let own = own_annotation(port, setting);
            match self.service.annotation(&own) {
                Some(_) => own,
                None => format!("azure-load-balancer-health-probe-{setting}"),
            }
        };
        let protocol = annotation("protocol");
        if port.app_protocol.is_none() || protocol.starts_with("port_") {
            self.honours(&protocol, Some(probe.protocol))?;
        } else if self.service.annotation(&protocol).is_some() {
            gaps.insert(Unchecked::BesideAppProtocol(protocol));
        }
        if probe.protocol != ProbeProtocol::Tcp {
            self.honours(&annotation("request-path"), probe.request_path.as_ref())?;
        }
        self.honours(&annotation("interval"), probe.interval_in_seconds)?;
        // Earlier releases write numberOfProbes, and later ones probeThreshold, which replaced it.
        let count = annotation("num-of-probe");
        (self.honours(&count, probe.number_of_probes))
            .or_else(|_| self.honours(&count, probe.probe_threshold))
    }
}

fn own_annotation(port: &ServicePort, setting: &str) -> String {
    format!("port_{}_health-probe_{setting}", port.port)
}

fn check_shared(route: &Route, probe: &Probe, shared: &SharedProbe) -> Result {
    let path = probe.request_path.as_deref().unwrap_or_default();
    let found = format!("{} :{}{path}", probe.protocol, probe.port);
    let wanted = format!("{} :{}{}", ProbeProtocol::Http, shared.port, shared.path);
    if found == wanted {
        return Ok(());
    }
    Err(Miswired::NotTheSharedProbe {
        rule: route.rule.id.clone(),
        found,
        wanted,
    })
}
