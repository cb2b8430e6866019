//! What comes of running a command in a simulated container.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::Container;
use kubetrial_model::Family;
use kubetrial_model::path::Protocol;

use super::Host;
use super::command::{Command, Curl};
use crate::network::{self, Network, Sender, Site};

/// What a container printed, and its exit code unless it keeps running.
pub struct Outcome {
    pub output: String,
    pub code: Option<i32>,
}

fn exit(code: i32, output: String) -> Outcome {
    let code = Some(code);
    Outcome { output, code }
}

/// A pod's surroundings.
pub struct Sandbox<'a> {
    pub network: &'a Network,
    pub site: &'a Site,
    pub host: &'a Host,
    pub addresses: &'a [IpAddr],
}

impl Sandbox<'_> {
    /// A container that is not meant to finish just runs, whatever its command.
    pub async fn run(&self, container: &Container, finishes: bool) -> anyhow::Result<Outcome> {
        let words = container.command.iter().chain(&container.args).flatten();
        let words: Vec<&str> = words.map(String::as_str).collect();
        let image = container.image.as_deref().unwrap_or_default();
        let command = if finishes {
            Command::parse(&words)
        } else {
            Some(Command::Forever)
        };
        Ok(match command {
            Some(Command::Curl(curl)) => self.curl(&curl).await?,
            Some(Command::Datagram {
                message,
                host,
                port,
            }) => self.datagram(&message, &host, port).await?,
            Some(Command::Journal(unit)) => exit(0, self.host.journal(&unit)),
            Some(Command::ReadFile(file)) => match self.host.file(&file) {
                Some(content) => exit(0, content),
                None => exit(1, format!("{file}: No such file or directory\n")),
            },
            Some(Command::Forever) => Outcome {
                output: format!("This container is simulated: the lab does not run {image}.\n"),
                code: None,
            },
            None => exit(
                127,
                format!(
                    "The lab does not run {image}, and cannot simulate the command `{}`. \
                     It knows plain HTTP requests with curl, and `echo TEXT | nc -u -w N HOST PORT`.\n",
                    shell_words::join(words)
                ),
            ),
        })
    }

    /// The pod as a sender to `address`, if both it and its node have that IP family.
    fn sender(&self, address: IpAddr) -> Option<Sender<'_>> {
        let same_family = |own: &&IpAddr| Family::of(**own) == Family::of(address);
        self.addresses.iter().find(same_family)?;
        let node = *self.host.addresses.iter().find(same_family)?;
        Some(Sender::Pod(self.site, node))
    }

    async fn curl(&self, curl: &Curl) -> anyhow::Result<Outcome> {
        let write_out =
            |status: u16| (curl.write_out).replace("%{http_code}", &format!("{status:03}"));
        let failure = |code, status, message: String| {
            let output = format!("curl: ({code}) {message}\n{}", write_out(status));
            Ok(exit(code, output))
        };
        let host = curl.url.host_str().unwrap_or_default();
        let port = curl.url.port().unwrap_or(80);
        let Some(address) = self.network.resolve(host) else {
            return failure(6, 0, format!("Could not resolve host: {host}"));
        };
        let unconnected = |why| format!("Failed to connect to {address} port {port}: {why}");
        let Some(sender) = self.sender(address) else {
            return failure(7, 0, unconnected("Network unreachable"));
        };
        let destination = SocketAddr::new(address, port);
        let target = &curl.url[url::Position::BeforePath..url::Position::AfterQuery];
        match self.network.get(sender, destination, target).await? {
            Err(network::Failure::TimedOut) => {
                let waited = curl.max_seconds * 1000.0;
                let message = format!("Connection timed out after {waited:.0} milliseconds");
                failure(28, 0, message)
            }
            Err(network::Failure::Refused) => failure(7, 0, unconnected("Connection refused")),
            Ok(answer) if curl.fail && answer.status >= 400 => {
                let message = format!("The requested URL returned error: {}", answer.status);
                failure(22, answer.status, message)
            }
            Ok(answer) => Ok(exit(0, answer.body + &write_out(answer.status))),
        }
    }

    async fn datagram(&self, message: &str, host: &str, port: u16) -> anyhow::Result<Outcome> {
        let Some(address) = self.network.resolve(host) else {
            return Ok(exit(1, format!("nc: bad address '{host}'\n")));
        };
        let Some(sender) = self.sender(address) else {
            return Ok(exit(1, "nc: Network unreachable\n".into()));
        };
        let destination = SocketAddr::new(address, port);
        let receiver = self.network.deliver(sender, destination, Protocol::Udp);
        let answer = (receiver.await?).and_then(|(server, port)| server.udp(port, message));
        // nc cannot tell a lost datagram from a silent server, and succeeds either way.
        Ok(exit(0, answer.unwrap_or_default()))
    }
}
