//! What comes of running a command in a simulated container.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kubetrial_model::path::Protocol;

use super::command::{Command, Curl, Netcat};
use super::{Host, Kubelet};
use crate::network::{Failure, Network, Origin, Sender, Site};

/// A pod with this annotation reaches a Service's load-balancer address through the load balancer,
/// as a machine without kube-proxy would. The harness's requests have it.
const BYPASS_KUBE_PROXY: &str = "kubetrial.io/bypass-kube-proxy";
/// Stands for the site on the Internet that tells a client its public address.
const ADDRESS_ECHO: &str = "ifconfig.me";

/// What a command printed, and its exit code.
#[derive(Default)]
pub struct Outcome {
    pub stdout: String,
    pub stderr: String,
    pub code: i32,
}

impl Outcome {
    fn success(stdout: String) -> Self {
        Self {
            stdout,
            ..Self::default()
        }
    }

    fn complaint(code: i32, stderr: String) -> Self {
        Self {
            stderr,
            code,
            ..Self::default()
        }
    }

    /// As a log or a terminal shows it.
    pub fn both(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}

/// A pod's surroundings.
pub struct Sandbox<'a> {
    network: &'a Network,
    site: &'a Site,
    pub host: &'a Host,
    addresses: &'a [IpAddr],
    uses_kube_proxy: bool,
}

/// Why a client sent nothing.
enum Unsent {
    UnknownHost,
    NoRoute(IpAddr),
}

impl<'a> Sandbox<'a> {
    pub fn of(kubelet: &'a Kubelet, pod: &Pod, host: &'a Host, addresses: &'a [IpAddr]) -> Self {
        Self {
            network: &kubelet.network,
            site: &kubelet.site,
            host,
            addresses,
            uses_kube_proxy: !pod.annotations().contains_key(BYPASS_KUBE_PROXY),
        }
    }

    /// Runs a command that ends by itself.
    pub async fn execute(&self, words: &[&str]) -> anyhow::Result<Outcome> {
        Ok(match Command::parse(words) {
            Some(Command::Curl(curl)) => self.curl(&curl).await?,
            Some(Command::Netcat(netcat)) => self.netcat(&netcat).await?,
            Some(Command::Journal(unit)) => Outcome::success(self.host.journal(&unit)),
            Some(Command::ReadFile(file)) => match self.host.file(&file) {
                Some(content) => Outcome::success(content),
                None => Outcome::complaint(1, format!("{file}: No such file or directory\n")),
            },
            Some(Command::Forever) | None => Outcome::complaint(
                127,
                format!(
                    "The lab runs no image, and cannot simulate the command `{}`. It knows plain \
                     HTTP requests with curl, `nc -z HOST PORT` and `echo TEXT | nc -u HOST PORT`.\n",
                    shell_words::join(words)
                ),
            ),
        })
    }

    /// The pod as a sender in one IP family, if both it and its node have that family.
    fn origin(&self, ipv4: bool) -> Option<Origin<'_>> {
        let pick = |own: &[IpAddr]| own.iter().copied().find(|own| own.is_ipv4() == ipv4);
        Some(Origin {
            site: self.site,
            pod: pick(self.addresses)?,
            node: pick(&self.host.addresses)?,
            uses_kube_proxy: self.uses_kube_proxy,
        })
    }

    /// The first address of `host` that the pod can send to.
    fn connect(&self, host: &str, port: u16) -> Result<(Sender<'_>, SocketAddr), Unsent> {
        let addresses = self.host.dns.resolve(host, || self.network.resolve(host));
        let first = *addresses.first().ok_or(Unsent::UnknownHost)?;
        let usable = addresses.into_iter().find_map(|address| {
            let origin = self.origin(address.is_ipv4())?;
            Some((Sender::Pod(origin), SocketAddr::new(address, port)))
        });
        usable.ok_or(Unsent::NoRoute(first))
    }

    async fn curl(&self, curl: &Curl) -> anyhow::Result<Outcome> {
        let write_out =
            |status: u16| (curl.write_out).replace("%{http_code}", &format!("{status:03}"));
        let failure = |code, status, message: String| {
            Ok(Outcome {
                stdout: write_out(status),
                ..Outcome::complaint(code, format!("curl: ({code}) {message}\n"))
            })
        };
        let host = curl.url.host_str().unwrap_or_default();
        let port = curl.url.port().unwrap_or(80);
        if host == ADDRESS_ECHO
            && let Some(origin) = self.origin(true).or(self.origin(false))
        {
            let address = self.network.outbound_address(&origin);
            return Ok(Outcome::success(format!("{address}{}", write_out(200))));
        }
        let unconnected =
            |address: IpAddr, why| format!("Failed to connect to {address} port {port}: {why}");
        let (sender, destination) = match self.connect(host, port) {
            Ok(connected) => connected,
            Err(Unsent::UnknownHost) => {
                return failure(6, 0, format!("Could not resolve host: {host}"));
            }
            Err(Unsent::NoRoute(address)) => {
                return failure(7, 0, unconnected(address, "Network unreachable"));
            }
        };
        let target = &curl.url[url::Position::BeforePath..url::Position::AfterQuery];
        match self.network.get(sender, destination, target).await? {
            Err(Failure::TimedOut) => {
                let waited = curl.max_seconds * 1000.0;
                let message = format!("Connection timed out after {waited:.0} milliseconds");
                failure(28, 0, message)
            }
            Err(Failure::Refused) => {
                failure(7, 0, unconnected(destination.ip(), "Connection refused"))
            }
            Ok(answer) if curl.fail && answer.status >= 400 => {
                let message = format!("The requested URL returned error: {}", answer.status);
                failure(22, answer.status, message)
            }
            Ok(answer) => Ok(Outcome::success(answer.body + &write_out(answer.status))),
        }
    }

    async fn netcat(&self, netcat: &Netcat) -> anyhow::Result<Outcome> {
        let Netcat {
            host,
            port,
            protocol,
            ..
        } = netcat;
        let (sender, destination) = match self.connect(host, *port) {
            Ok(connected) => connected,
            Err(Unsent::UnknownHost) => {
                return Ok(Outcome::complaint(1, format!("nc: bad address '{host}'\n")));
            }
            Err(Unsent::NoRoute(_)) => {
                return Ok(Outcome::complaint(1, "nc: Network unreachable\n".into()));
            }
        };
        let receiver = self.network.deliver(sender, destination, *protocol).await?;
        if let Some(message) = &netcat.message {
            // nc cannot tell a lost datagram from a silent server, and succeeds either way.
            let answer = (receiver.ok()).and_then(|(server, port)| server.udp(port, message));
            return Ok(Outcome::success(answer.unwrap_or_default()));
        }
        let open = receiver.and_then(|(server, port)| {
            let listens = server.listens(*protocol, port);
            listens.then_some(()).ok_or(Failure::Refused)
        });
        let name = protocol.as_str().to_lowercase();
        let failed = |how| format!("nc: connect to {host} port {port} ({name}) {how}\n");
        let (code, words) = match (open, protocol) {
            (Err(Failure::Refused), _) => (1, failed("failed: Connection refused")),
            (Err(Failure::TimedOut), Protocol::Tcp) => (1, failed("timed out")),
            // Only a refusal tells nc that a UDP port is closed.
            _ => (
                0,
                format!("Connection to {host} {port} port [{name}/*] succeeded!\n"),
            ),
        };
        let shown = netcat.verbose.then_some(words);
        Ok(Outcome::complaint(code, shown.unwrap_or_default()))
    }
}
