//! Sends real requests to a Service, from a Job inside the cluster and from the runner.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use futures::future::try_join_all;
use ipnet::IpNet;
use kubetrial_model::Os;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::{has_condition, ingress_of};
use kubetrial_model::path::{Packet, Protocol, Source};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::wiring::{is_internal, ports_of};
use super::{Service, Trial, backend};
use crate::cluster::workload::{is_control_plane, os_of};
use crate::error::with_causes;
use crate::kubernetes::Kind;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

const REQUEST_SECONDS: u64 = 10;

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Job,
    Runner,
}

/// One request to make.
pub(super) struct Request {
    pub sender: Sender,
    pub packet: Packet,
    backend: String,
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sender = if self.sender == Sender::Job {
            "a Job"
        } else {
            "the runner"
        };
        write!(
            f,
            "{} {} from {sender}",
            self.packet.protocol, self.packet.destination
        )
    }
}

impl Trial {
    /// Expects the Service's own backend to answer on every address and port: to a Job inside the
    /// cluster and, where it is public and the runner can reach it, to the runner too.
    pub async fn expect_reachable(&self, service: &Service) -> Result {
        self.step(format!("reach Service {}", service.name));
        let requests = self.requests_to(service).await?;
        if let Some(request) = requests.first() {
            self.await_backend(&request.backend).await?;
        }
        let reaching = requests.iter().map(|request| {
            let answered = move || async move {
                self.send(request)
                    .await?
                    .map_err(|problem| Error::unreachable(&request.packet, problem))
            };
            self.waiting(Wait::Reachable, format!("an answer on {request}"))
                .about(self.services_since(Instant::now()))
                .until(answered)
        });
        try_join_all(reaching).await.map(drop)
    }

    /// Expects requests to the Service to fail: the runner's where it can send them, else a Job's.
    pub async fn expect_unreachable(&self, service: &Service) -> Result {
        self.step(format!("fail to reach Service {}", service.name));
        let mut requests = self.requests_to(service).await?;
        // kube-proxy answers a pod without troubling the load balancer, so a Job proves less.
        if requests
            .iter()
            .any(|request| request.sender == Sender::Runner)
        {
            requests.retain(|request| request.sender == Sender::Runner);
        }
        let failing = requests.iter().map(|request| {
            let refused = move || async move {
                self.send(request)
                    .await?
                    .map_or(Ok(()), |()| Err(Error::new("the backend answered")))
            };
            self.waiting(Wait::Reachable, format!("no answer on {request}"))
                .until(refused)
        });
        try_join_all(failing).await.map(drop)
    }

    /// Sends each request once, with no second chance. The senders are those of the two methods above.
    pub(crate) async fn reach_once(&self, service: &Service, reachable: bool) -> Result {
        let mut requests = self.requests_to(service).await?;
        let is_runners = |request: &Request| request.sender == Sender::Runner;
        if !reachable && requests.iter().any(is_runners) {
            requests.retain(is_runners);
        }
        let sending = requests.iter().map(|request| async move {
            match self.send(request).await? {
                Err(problem) if reachable => Err(Error::unreachable(
                    &request.packet,
                    format!("{request}: {problem}"),
                )),
                Ok(()) if !reachable => Err(Error::new(format!("{request}: the backend answered"))),
                _ => Ok(()),
            }
        });
        try_join_all(sending).await.map(drop)
    }

    pub(super) async fn requests_to(&self, service: &Service) -> Result<Vec<Request>> {
        let live = self.live_service(&service.name).await?;
        let addresses = ingress_of(&live);
        ensure!(
            !addresses.is_empty(),
            "Service {} has no address to send a request to",
            service.name
        );
        let mut requests = Vec::new();
        for address in addresses {
            let anyone = if address.is_ipv4() {
                IpAddr::from(Ipv4Addr::new(198, 51, 100, 10))
            } else {
                [0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 0x10].into()
            };
            let source = if is_internal(&live) {
                Source::VirtualNetwork(self.node_address_like(address))
            } else {
                Source::Internet(anyone)
            };
            let from_runner = !is_internal(&live) && self.runner_can_reach(address, &live);
            for (protocol, port) in ports_of(&live) {
                let packet = Packet {
                    source,
                    destination: SocketAddr::new(address, port),
                    protocol,
                };
                let senders = [Sender::Job]
                    .into_iter()
                    .chain((from_runner && protocol == Protocol::Tcp).then_some(Sender::Runner));
                let backend = live.text("/spec/selector/app").unwrap_or_default();
                requests.extend(senders.map(|sender| Request {
                    sender,
                    packet: packet.clone(),
                    backend: backend.to_owned(),
                }));
            }
        }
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

    fn runner_can_reach(&self, address: IpAddr, service: &Value) -> bool {
        let obstacle = if address.is_ipv6() && !service.is("/spec/externalTrafficPolicy", "Local") {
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

    /// The outer error is a failure to make the request at all; the inner one is how it went wrong.
    pub(super) async fn send(&self, request: &Request) -> Result<Result<(), String>> {
        let answer = match request.sender {
            Sender::Job => self
                .send_from_job(&request.packet)
                .await
                .map_err(Error::final_verdict)?,
            Sender::Runner => self.send_from_runner(request.packet.destination).await?,
        };
        Ok(answer.and_then(
            |name| match self.workload().pods.get(self.namespace(), name.trim()) {
                Some(pod) if pod.is("/metadata/labels/app", &request.backend) => Ok(()),
                _ => Err(format!(
                    "the answer was {:?}, which is no pod of backend {}",
                    name.chars().take(200).collect::<String>(),
                    request.backend
                )),
            },
        ))
    }

    async fn send_from_runner(&self, destination: SocketAddr) -> Result<Result<String, String>> {
        // Plain HTTP needs no roots, and loading them is slow.
        let mut client = reqwest::Client::builder()
            .tls_certs_only([])
            .timeout(Duration::from_secs(REQUEST_SECONDS));
        if let Some(proxy) = &self.0.context.settings.options.http_proxy {
            client = client.proxy(proxy.clone());
        }
        let client = client.redirect(reqwest::redirect::Policy::none()).build()?;
        let exchange = async {
            let response = client
                .get(format!("http://{destination}/hostname"))
                .send()
                .await?;
            Ok((
                response.status().as_u16().to_string(),
                response.text().await?,
            ))
        };
        Ok(exchange
            .await
            .map_err(|cause: reqwest::Error| with_causes(&cause))
            .and_then(|(status, body)| body_of_success(&status, &body)))
    }

    async fn send_from_job(&self, packet: &Packet) -> Result<Result<String, String>> {
        let (name, workload) = (
            format!("request-{}", crate::random_suffix()),
            self.workload(),
        );
        let image = &self.0.context.settings.options.images.client;
        let has_worker = workload.nodes.all().iter().any(|node| takes_jobs(node));
        self.create_object(&job(&name, image, packet, has_worker))
            .await?;
        // The pod tells sooner than its Job, whose controller batches its updates.
        let finished = || {
            let pods = workload.pods.current()?.within(self.namespace());
            let pod = pods
                .into_iter()
                .find(|pod| pod.is("/metadata/labels/job-name", &name))
                .ok_or_else(|| Error::new("the Job has no pod"))?;
            ensure!(
                pod.is("/status/phase", "Succeeded") || pod.is("/status/phase", "Failed"),
                "{}",
                backend::describe(&pod)
            );
            Ok(pod)
        };
        let waiting = self
            .waiting(Wait::Job, format!("Job {name} to finish"))
            .watching(&workload.pods);
        let pod = waiting
            .about(self.subject(Instant::now(), |event| event.name.starts_with(&name)))
            .until_seen(finished)
            .await?;
        let exit = pod.number("/status/containerStatuses/0/state/terminated/exitCode");
        // Above 125 the command never ran, which says nothing about the Service.
        ensure!(
            exit.is_some_and(|code| code < 126),
            "Job {name} failed for good: {}",
            pod["status"]
        );
        let log = workload
            .kube
            .text(&format!(
                "{}/log",
                Kind::core("Pod").path(self.namespace(), pod.name())
            ))
            .await?;
        Ok(match (exit, packet.protocol) {
            (Some(0), Protocol::Udp) => Ok(log),
            (Some(0), Protocol::Tcp) => log
                .trim_end()
                .rsplit_once('\n')
                .map_or(Err(log.clone()), |(body, status)| {
                    body_of_success(status, body)
                }),
            _ => Err(format!(
                "the request ended with exit code {}: {}",
                exit.unwrap_or_default(),
                log.trim()
            )),
        })
    }
}

fn body_of_success(status: &str, body: &str) -> Result<String, String> {
    if status == "200" {
        Ok(body.to_owned())
    } else {
        Err(format!(
            "HTTP {status}: {}",
            body.trim().chars().take(200).collect::<String>()
        ))
    }
}

/// Whether `node` is a Linux worker on which a pod without tolerations can run.
fn takes_jobs(node: &Value) -> bool {
    let mut taints = node.items("/spec/taints").iter();
    os_of(node) == Os::Linux
        && !is_control_plane(node)
        && has_condition(node, "Ready")
        && !node.flag("/spec/unschedulable")
        && taints.all(|taint| taint.is("/effect", "PreferNoSchedule"))
}

fn job(name: &str, image: &str, packet: &Packet, has_worker: bool) -> Value {
    let destination = packet.destination;
    let command = match packet.protocol {
        Protocol::Tcp => json!([
            "curl",
            "--silent",
            "--show-error",
            "--globoff",
            "--max-time",
            REQUEST_SECONDS.to_string(),
            "--write-out",
            r"\n%{http_code}",
            format!("http://{destination}/hostname")
        ]),
        Protocol::Udp => json!([
            "sh",
            "-c",
            format!(
                "echo hostname | nc -u -w 3 {} {}",
                destination.ip(),
                destination.port()
            )
        ]),
    };
    // The control plane is the last resort: before CAPZ 1.25 its subnet has no routes to pods.
    let roles: &[&str] = if has_worker {
        &[]
    } else {
        &["control-plane", "master"]
    };
    let tolerate =
        |role| json!({"key": format!("node-role.kubernetes.io/{role}"), "operator": "Exists"});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": {
            "restartPolicy": "Never",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": Vec::from_iter(roles.iter().map(tolerate)),
            "automountServiceAccountToken": false,
            "containers": [{"name": "request", "image": image, "command": command, "securityContext": backend::unprivileged(Os::Linux)}],
        }}},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_may_run_on_the_control_plane_only_where_no_worker_takes_it() {
        let node = |labels: Value, spec: Value| json!({"metadata": {"labels": labels}, "spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let linux = json!({"kubernetes.io/os": "linux"});
        assert!(takes_jobs(&node(linux.clone(), json!({}))));
        for unfit in [
            node(json!({"kubernetes.io/os": "windows"}), json!({})),
            node(
                json!({"node-role.kubernetes.io/control-plane": ""}),
                json!({}),
            ),
            node(linux.clone(), json!({"unschedulable": true})),
            node(
                linux,
                json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
            ),
        ] {
            assert!(!takes_jobs(&unfit), "{unfit}");
        }
        let packet = Packet {
            source: Source::VirtualNetwork([192, 0, 2, 2].into()),
            destination: ([192, 0, 2, 1], 80).into(),
            protocol: Protocol::Tcp,
        };
        let tolerations = |has_worker| {
            job("j", "i", &packet, has_worker)
                .items("/spec/template/spec/tolerations")
                .len()
        };
        assert_eq!([tolerations(true), tolerations(false)], [0, 2]);
    }
}
