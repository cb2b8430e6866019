//! A LoadBalancer Service as a spec wants it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kubetrial_model::Family;
use kubetrial_model::kube::ANNOTATION_PREFIX;
use kubetrial_model::path::Protocol;
use serde_json::{Value, json};

use super::Backend;
use super::backend::{HTTP_PORT, UDP_PORT};
use json_patch::merge;

/// Who can reach a Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// The Internet, through a public IP.
    Public,
    /// The virtual network, through an internal load balancer.
    Internal,
}

/// A port of a Service. Each leads to the backend's port for that protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Port {
    /// HTTP on this TCP port.
    Tcp(u16),
    /// This UDP port.
    Udp(u16),
}

/// The description of a LoadBalancer Service. To change a Service, apply a changed description.
#[derive(Clone, Debug)]
pub struct Service {
    pub(super) name: String,
    backend: String,
    families: Vec<Family>,
    ports: Vec<Port>,
    annotations: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    spec: Value,
}

impl Service {
    /// A Service with TCP port 80 in front of `backend`, in the [plain family](super::Trial::family).
    pub fn new(name: &str, backend: &Backend, exposure: Exposure) -> Self {
        let Backend {
            name: backend,
            family,
        } = backend.clone();
        let service = Self {
            name: name.to_owned(),
            backend,
            families: vec![family],
            ports: vec![Port::Tcp(80)],
            annotations: BTreeMap::new(),
            labels: BTreeMap::new(),
            spec: json!({}),
        };
        service.exposure(exposure)
    }

    /// Sets who can reach it.
    #[must_use]
    pub fn exposure(self, exposure: Exposure) -> Self {
        match exposure {
            Exposure::Public => self.without_annotation("azure-load-balancer-internal"),
            Exposure::Internal => self.annotation("azure-load-balancer-internal", "true"),
        }
    }

    /// Sets its IP families, the primary one first.
    #[must_use]
    pub fn families(mut self, families: impl IntoIterator<Item = Family>) -> Self {
        self.families = families.into_iter().collect();
        self
    }

    /// Sets its ports.
    #[must_use]
    pub fn ports(mut self, ports: impl IntoIterator<Item = Port>) -> Self {
        self.ports = ports.into_iter().collect();
        self
    }

    /// Sets an annotation. A name without a `/` gets `service.beta.kubernetes.io/` in front.
    #[must_use]
    pub fn annotation(mut self, name: &str, value: impl ToString) -> Self {
        self.annotations.insert(qualified(name), value.to_string());
        self
    }

    /// Removes an annotation.
    #[must_use]
    pub fn without_annotation(mut self, name: &str) -> Self {
        self.annotations.remove(&qualified(name));
        self
    }

    /// Sets a label.
    #[must_use]
    pub fn label(mut self, name: &str, value: impl ToString) -> Self {
        self.labels.insert(name.to_owned(), value.to_string());
        self
    }

    /// Sets `externalTrafficPolicy: Local`.
    #[must_use]
    pub fn local(self) -> Self {
        self.spec(&json!({"externalTrafficPolicy": "Local"}))
    }

    /// Sets `loadBalancerIP`.
    #[must_use]
    pub fn address(self, address: IpAddr) -> Self {
        self.spec(&json!({"loadBalancerIP": address}))
    }

    /// Sets any other fields of its `spec`, by a JSON merge patch.
    #[must_use]
    pub fn spec(mut self, patch: &Value) -> Self {
        merge(&mut self.spec, patch);
        self
    }

    /// A cluster with one family may predate the fields that choose one.
    pub(super) fn manifest(&self, cluster_families: &[Family]) -> Value {
        let port = |port: &Port| {
            let (protocol, number, target) = match *port {
                Port::Tcp(number) => (Protocol::Tcp, number, HTTP_PORT),
                Port::Udp(number) => (Protocol::Udp, number, UDP_PORT),
            };
            json!({"name": format!("{protocol}-{number}").to_lowercase(), "protocol": protocol, "port": number, "targetPort": target})
        };
        let mut spec = json!({"type": "LoadBalancer", "selector": {"app": self.backend}, "ports": self.ports.iter().map(port).collect::<Value>()});
        if cluster_families.len() > 1 || self.families != cluster_families {
            let policy = if self.families.len() > 1 {
                "RequireDualStack"
            } else {
                "SingleStack"
            };
            merge(
                &mut spec,
                &json!({"ipFamilies": self.families, "ipFamilyPolicy": policy}),
            );
        }
        merge(&mut spec, &self.spec);
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.name, "annotations": self.annotations, "labels": self.labels}, "spec": spec})
    }
}

fn qualified(annotation: &str) -> String {
    if annotation.contains('/') {
        annotation.to_owned()
    } else {
        format!("{ANNOTATION_PREFIX}{annotation}")
    }
}
