//! Expects a Service to answer real requests, or not to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use futures::future::try_join_all;
use ipnet::IpNet;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube;
use kubetrial_model::path::{Packet, Protocol, Source};
use tokio::time::Instant;

use super::request::{Reply, Request, Sender, start_of};
use super::{Service, Trial};
use crate::settings::Wait;
use crate::{Error, Result, ensure};

/// No packet from the Internet reaches these, so the runner never dials them itself.
const UNROUTABLE: [&str; 13] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "192.0.2.0/24",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "2001:db8::/32",
    "fc00::/7",
    "fe80::/10",
];

impl Trial {
    /// Expects the Service's own backend to answer on every address and port: to a pod inside the
    /// cluster and, where it is public and the runner can reach it, to the runner too.
    pub async fn expect_reachable(&self, service: &Service) -> Result {
        self.step(format!("reach Service {}", service.name));
        let requests = self.requests_to(service).await?;
        if let Some(request) = requests.first() {
            self.await_backend(&request.backend).await?;
        }
        let reaching = requests.iter().map(|request| {
            self.waiting(Wait::Reachable, format!("an answer on {request}"))
                .about(self.services_since(Instant::now()))
                .until(move || self.is_answered(request))
        });
        try_join_all(reaching).await.map(drop)
    }

    /// Expects requests to the Service to be refused or to time out: the runner's where it can
    /// send them, else a pod's. Any answer fails it, and so does a request that cannot be sent.
    pub async fn expect_unreachable(&self, service: &Service) -> Result {
        self.step(format!("fail to reach Service {}", service.name));
        let requests = from_outside_if_possible(self.requests_to(service).await?);
        let failing = requests.iter().map(|request| {
            self.waiting(Wait::Reachable, format!("no answer on {request}"))
                .until(move || self.is_stopped(request))
        });
        try_join_all(failing).await.map(drop)
    }

    /// Sends each request once, with no second chance. The senders are those of the two methods above.
    pub(crate) async fn reach_once(&self, service: &Service, reachable: bool) -> Result {
        let mut requests = self.requests_to(service).await?;
        if !reachable {
            requests = from_outside_if_possible(requests);
        }
        let sending = requests.iter().map(|request| async move {
            let outcome = match reachable {
                true => self.is_answered(request).await,
                false => self.is_stopped(request).await,
            };
            outcome.map_err(|error| error.context(request))
        });
        try_join_all(sending).await.map(drop)
    }

    /// Sends `request`, and expects a pod of its backend to answer with its name.
    pub(super) async fn is_answered(&self, request: &Request) -> Result {
        let problem = match self.send(request).await? {
            Reply::Answered(Ok(name)) if self.is_of_backend(&name, request) => return Ok(()),
            Reply::Answered(Ok(name)) => format!(
                "the answer was {:?}, which is no pod of backend {}",
                start_of(&name),
                request.backend
            ),
            Reply::Answered(Err(problem)) => problem,
            Reply::Refused => "the connection was refused".into(),
            Reply::TimedOut => "the request timed out".into(),
            Reply::CouldNotSend(problem) => return Err(not_sent(&problem)),
        };
        Err(Error::unreachable(&request.packet, problem))
    }

    pub(super) async fn is_stopped(&self, request: &Request) -> Result {
        let problem = match self.send(request).await? {
            Reply::Refused | Reply::TimedOut => return Ok(()),
            Reply::CouldNotSend(problem) => return Err(not_sent(&problem)),
            Reply::Answered(Ok(name)) if self.is_of_backend(&name, request) => {
                "the backend answered".into()
            }
            Reply::Answered(Ok(text) | Err(text)) => {
                format!("something answered: {}", start_of(&text))
            }
        };
        let mut error = Error::new(problem).check("exposed");
        error.0.packet = Some(request.packet.clone());
        Err(error)
    }

    fn is_of_backend(&self, name: &str, request: &Request) -> bool {
        let pod = self.workload().pods.get(self.namespace(), name.trim());
        pod.is_some_and(|pod| pod.text("/metadata/labels/app") == Some(&request.backend))
    }

    pub(super) async fn requests_to(&self, service: &Service) -> Result<Vec<Request>> {
        let (live, name) = (self.live_service(&service.name).await?, &service.name);
        let mut requests = Vec::new();
        for address in live.addresses() {
            let source = match address {
                _ if live.is_internal() => Source::VirtualNetwork(self.node_address_like(address)),
                IpAddr::V4(_) => Source::Internet(Ipv4Addr::new(198, 51, 100, 10).into()),
                IpAddr::V6(_) => Source::Internet([0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x10].into()),
            };
            let from_runner = !live.is_internal() && self.runner_can_reach(address, &live);
            for (protocol, port) in live.balanced_ports() {
                let request = |sender| Request {
                    sender,
                    packet: Packet {
                        source,
                        destination: SocketAddr::new(address, port),
                        protocol,
                    },
                    backend: live.selected("app").unwrap_or_default().to_owned(),
                };
                requests.push(request(Sender::Pod));
                if from_runner && protocol == Protocol::Tcp {
                    requests.push(request(Sender::Runner));
                } else {
                    self.skip_check(format!(
                        "a {protocol} request to Service {name} through the load balancer: only a pod can \
                         send it, and on Azure kube-proxy answers a pod without the load balancer"
                    ));
                }
            }
        }
        ensure!(
            !requests.is_empty(),
            "Service {name} has no address and port to send a request to"
        );
        Ok(requests)
    }

    fn node_address_like(&self, like: IpAddr) -> IpAddr {
        let nodes = self.workload().nodes.all();
        let addresses = nodes
            .iter()
            .flat_map(|node| node.items("/status/addresses"))
            .filter_map(|entry| entry.text("/address")?.parse().ok());
        addresses
            .into_iter()
            .find(|address: &IpAddr| address.is_ipv4() == like.is_ipv4())
            .unwrap_or(like)
    }

    fn runner_can_reach(&self, address: IpAddr, service: &kube::Service) -> bool {
        let obstacle = if address.is_ipv6() && !service.is_local() {
            "IPv6 is tried from outside only where the traffic policy is Local"
        } else if self.0.context.settings.options.http_proxy.is_some() {
            return true;
        } else if UNROUTABLE
            .iter()
            .filter_map(|range| range.parse::<IpNet>().ok())
            .any(|range| range.contains(&address))
        {
            "the address is not routed on the Internet, and KUBETRIAL_HTTP_PROXY is not set"
        } else if address.is_ipv6()
            && UdpSocket::bind("[::]:0")
                .and_then(|socket| socket.connect((address, 80)))
                .is_err()
        {
            "the runner has no IPv6 route"
        } else {
            return true;
        };
        self.skip_check(format!("the runner's request to {address}: {obstacle}"));
        false
    }
}

/// kube-proxy answers a pod without the load balancer, so a pod proves less than the runner.
fn from_outside_if_possible(requests: Vec<Request>) -> Vec<Request> {
    let (mut kept, from_pod): (Vec<_>, Vec<_>) =
        (requests.into_iter()).partition(|request| request.sender == Sender::Runner);
    let is_covered = |inner: &Request| kept.iter().any(|runners| runners.packet == inner.packet);
    let uncovered: Vec<Request> = from_pod
        .into_iter()
        .filter(|inner| !is_covered(inner))
        .collect();
    kept.extend(uncovered);
    kept
}

fn not_sent(problem: &str) -> Error {
    Error::new(format!("the request could not be sent: {problem}")).check("request-not-sent")
}
