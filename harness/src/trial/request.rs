//! Sends one request to a Service, from a Job inside the cluster or from the runner.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kubetrial_model::Os;
use kubetrial_model::json::JsonExt;
use kubetrial_model::kube_state::has_condition;
use kubetrial_model::path::{Packet, Protocol};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Trial, backend};
use crate::cluster::workload::{is_control_plane, os_of};
use crate::error::with_causes;
use crate::kubernetes::Kind;
use crate::settings::Wait;
use crate::{Error, Result, ensure};

/// In the lab, this annotation sends a pod's request through the load balancer. Azure ignores it.
const BYPASS_KUBE_PROXY: &str = "kubetrial.io/bypass-kube-proxy";

const REQUEST_SECONDS: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Job,
    Runner,
}

/// One request to make.
pub(super) struct Request {
    pub sender: Sender,
    pub packet: Packet,
    /// The backend that should answer it.
    pub backend: String,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sender = match self.sender {
            Sender::Job => "a Job",
            Sender::Runner => "the runner",
        };
        let packet = &self.packet;
        write!(
            f,
            "{} {} from {sender}",
            packet.protocol, packet.destination
        )
    }
}

/// What came of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Reply {
    /// Something answered: with success and this body, or else as the error says.
    Answered(Result<String, String>),
    Refused,
    TimedOut,
    /// It failed on our side, which says nothing of the Service.
    CouldNotSend(String),
}

impl Trial {
    pub(super) async fn send(&self, request: &Request) -> Result<Reply> {
        match request.sender {
            Sender::Job => {
                (self.send_from_job(&request.packet).await).map_err(Error::final_verdict)
            }
            Sender::Runner => {
                let proxy = self.0.context.settings.options.http_proxy.clone();
                let patience = Duration::from_secs(REQUEST_SECONDS);
                send_from_runner(request.packet.destination, proxy, patience).await
            }
        }
    }

    async fn send_from_job(&self, packet: &Packet) -> Result<Reply> {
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
        let Some(exit) = exit.filter(|code| *code < 126) else {
            let status = &pod["status"];
            return Err(Error::new(format!("Job {name} failed for good: {status}")));
        };
        let path = Kind::core("Pod").path(self.namespace(), pod.name());
        let log = workload.kube.text(&format!("{path}/log")).await?;
        Ok(reply_in_log(packet.protocol, exit, log.trim()))
    }
}

async fn send_from_runner(
    destination: SocketAddr,
    proxy: Option<reqwest::Proxy>,
    patience: Duration,
) -> Result<Reply> {
    // Plain HTTP needs no roots, and loading them is slow. The failure of a proxy from the
    // environment would look like the Service's.
    let client = reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(patience / 2)
        .timeout(patience);
    let has_proxy = proxy.is_some();
    let client = proxy
        .into_iter()
        .fold(client, reqwest::ClientBuilder::proxy);
    let request = client
        .build()?
        .get(format!("http://{destination}/hostname"));
    let response = match request.send().await {
        Ok(response) => response,
        Err(cause) if has_proxy && cause.is_connect() => {
            let cause = with_causes(&cause);
            let problem = format!("the proxy in KUBETRIAL_HTTP_PROXY takes no connection: {cause}");
            return Ok(Reply::CouldNotSend(problem));
        }
        Err(cause) if cause.is_timeout() => return Ok(Reply::TimedOut),
        Err(cause) if !has_proxy && is_refusal(&cause) => return Ok(Reply::Refused),
        Err(cause) => return Ok(Reply::CouldNotSend(with_causes(&cause))),
    };
    let status = response.status().as_u16();
    let body = match response.text().await {
        Ok(body) => body,
        Err(cause) => return Ok(Reply::Answered(Err(with_causes(&cause)))),
    };
    // A proxy reports what it met as a status of its own.
    Ok(match (has_proxy, status) {
        (true, 504) => Reply::TimedOut,
        (true, 502 | 503) if body.to_lowercase().contains("connection refused") => Reply::Refused,
        (true, 403 | 407 | 502 | 503) => Reply::CouldNotSend(format!(
            "the proxy answered HTTP {status}: {}",
            start_of(&body)
        )),
        _ => answer(&status.to_string(), &body),
    })
}

fn is_refusal(error: &(dyn std::error::Error + 'static)) -> bool {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset};
    std::iter::successors(Some(error), |cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| matches!(cause.kind(), ConnectionRefused | ConnectionReset))
}

/// Reads the exit code and the output of `curl` or `nc`.
fn reply_in_log(protocol: Protocol, exit: i64, log: &str) -> Reply {
    let says = |words: &str| log.to_lowercase().contains(words);
    match (protocol, exit) {
        (Protocol::Udp, _) if log.is_empty() => Reply::TimedOut,
        (Protocol::Udp, 0) => Reply::Answered(Ok(log.to_owned())),
        (Protocol::Udp, _) if says("refused") => Reply::Refused,
        (Protocol::Tcp, 0) => {
            let (body, status) = log.rsplit_once('\n').unwrap_or(("", log));
            answer(status, body)
        }
        (Protocol::Tcp, 28) => Reply::TimedOut,
        // It could not connect, or the connection was reset.
        (Protocol::Tcp, 7 | 56) if !says("unreachable") => Reply::Refused,
        // It connected, and got something other than a whole HTTP answer.
        (Protocol::Tcp, 1 | 8 | 18 | 52) => Reply::Answered(Err(start_of(log))),
        _ => Reply::CouldNotSend(format!("exit code {exit}: {}", start_of(log))),
    }
}

fn answer(status: &str, body: &str) -> Reply {
    Reply::Answered(match status {
        "200" => Ok(body.to_owned()),
        _ => Err(format!("HTTP {status}: {}", start_of(body))),
    })
}

pub(super) fn start_of(text: &str) -> String {
    text.trim().chars().take(200).collect()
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
        "spec": {"backoffLimit": 0, "template": {"metadata": {"annotations": {BYPASS_KUBE_PROXY: "true"}}, "spec": {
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
    use kubetrial_model::path::Source;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// A server on loopback that gives `answer` to one request, or stays silent.
    async fn server(answer: Option<(u16, &'static str)>) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
            if let Some((status, body)) = answer {
                let text = format!(
                    "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
                stream.write_all(text.as_bytes()).await.unwrap();
            }
            std::future::pending::<()>().await;
        });
        address
    }

    #[tokio::test]
    async fn the_runner_tells_a_closed_service_from_a_failing_proxy() {
        let closed = SocketAddr::from(([127, 0, 0, 1], 1));
        let patience = Duration::from_secs(60);
        let direct = async |to| send_from_runner(to, None, patience).await.unwrap();
        let through = async |proxy: SocketAddr| {
            let proxy = reqwest::Proxy::all(format!("http://{proxy}")).ok();
            send_from_runner(closed, proxy, patience).await.unwrap()
        };
        assert_eq!(direct(closed).await, Reply::Refused);
        let answered = direct(server(Some((200, "web-1"))).await).await;
        assert_eq!(answered, Reply::Answered(Ok("web-1".into())));
        let failed = direct(server(Some((504, "late"))).await).await;
        assert_eq!(failed, Reply::Answered(Err("HTTP 504: late".into())));
        let silent = send_from_runner(server(None).await, None, Duration::from_millis(50));
        assert_eq!(silent.await.unwrap(), Reply::TimedOut);

        assert!(matches!(through(closed).await, Reply::CouldNotSend(_)));
        let proxied = async |answer| through(server(Some(answer)).await).await;
        assert_eq!(proxied((504, "")).await, Reply::TimedOut);
        assert_eq!(proxied((502, "Connection refused")).await, Reply::Refused);
        assert!(matches!(proxied((500, "")).await, Reply::Answered(Err(_))));
        for own in [(502, "no route"), (407, ""), (403, "")] {
            assert!(matches!(proxied(own).await, Reply::CouldNotSend(_)));
        }
    }

    #[test]
    fn a_job_s_exit_code_and_log_tell_what_came_of_its_request() {
        use Protocol::{Tcp, Udp};
        let answered = Reply::Answered(Ok("web-1".into()));
        for (protocol, exit, log, reply) in [
            (Tcp, 0, "web-1\n200", answered.clone()),
            (Tcp, 0, "500", Reply::Answered(Err("HTTP 500: ".into()))),
            (Tcp, 52, "Empty", Reply::Answered(Err("Empty".into()))),
            (Tcp, 28, "curl: (28) Connection timed out", Reply::TimedOut),
            (Tcp, 7, "curl: (7) Could not connect", Reply::Refused),
            (Udp, 0, "web-1", answered),
            (Udp, 0, "", Reply::TimedOut),
            (Udp, 1, "nc: Connection refused", Reply::Refused),
        ] {
            assert_eq!(reply_in_log(protocol, exit, log), reply, "{log}");
        }
        for (protocol, exit, log) in [
            (Tcp, 7, "curl: (7) Network unreachable"),
            (Tcp, 2, "curl: option --globoff: is unknown"),
            (Udp, 1, "nc: Network unreachable"),
        ] {
            let reply = reply_in_log(protocol, exit, log);
            assert!(matches!(reply, Reply::CouldNotSend(_)), "{log}");
        }
    }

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
