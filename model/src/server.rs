//! What a backend pod answers, judged from its manifest.

use serde_json::Value;

use crate::json::JsonExt;
use crate::path::Protocol;

/// The server in a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    /// `agnhost netexec`.
    Netexec {
        /// The pod's name, which it reports as its host name.
        hostname: String,
        /// Where it serves HTTP.
        http_port: u16,
        /// Where it serves UDP.
        udp_port: u16,
        /// The path and query that it serves whatever is asked, from `--http-override`.
        only: Option<String>,
    },
    /// Anything else is taken for a web server that has one page, on any port.
    Web,
}

/// An HTTP answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The status code.
    pub status: u16,
    /// The body.
    pub body: String,
}

impl Server {
    /// The server that `pod` runs.
    pub fn of(pod: &Value) -> Self {
        let containers = pod.items("/spec/containers").iter();
        let mut commands = containers
            .map(|container| [container.texts("/command"), container.texts("/args")].concat());
        let Some(words) = commands.find(|words| words.contains(&"netexec")) else {
            return Self::Web;
        };
        let value = |flag: &str| words.iter().find_map(|word| word.strip_prefix(flag));
        let port = |flag: &str| value(flag)?.parse().ok();
        Self::Netexec {
            hostname: pod.name().to_owned(),
            http_port: port("--http-port=").unwrap_or(8080),
            udp_port: port("--udp-port=").unwrap_or(8081),
            only: value("--http-override=")
                .filter(|target| !target.is_empty())
                .map(str::to_owned),
        }
    }

    /// Its answer to a GET of `target` (a path and query), or `None` if nothing listens on `port`.
    pub fn http(&self, port: u16, target: &str) -> Option<Answer> {
        let target = match self {
            Self::Netexec {
                only: Some(only), ..
            } => only,
            _ => target,
        };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let parameter = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key));
        let (status, body) = match (self, path) {
            (Self::Netexec { http_port, .. }, _) if *http_port != port => return None,
            (Self::Netexec { hostname, .. }, "/hostname" | "/hostName") => (200, hostname.as_str()),
            (Self::Netexec { .. }, "/echo") => (
                parameter("code=")
                    .and_then(|code| code.parse().ok())
                    .unwrap_or(200),
                parameter("msg=").unwrap_or_default(),
            ),
            (Self::Netexec { .. }, _) | (Self::Web, "" | "/" | "/index.html") => (200, "OK"),
            (Self::Web, _) => (404, "Not Found"),
        };
        Some(Answer {
            status,
            body: body.to_owned(),
        })
    }

    /// Whether it has `port` open.
    pub fn listens(&self, protocol: Protocol, port: u16) -> bool {
        match protocol {
            Protocol::Tcp => self.http(port, "/").is_some(),
            Protocol::Udp => self.udp(port, "hostname").is_some(),
        }
    }

    /// Its answer to a datagram, if any.
    pub fn udp(&self, port: u16, message: &str) -> Option<String> {
        match self {
            Self::Netexec {
                hostname, udp_port, ..
            } if *udp_port == port => match message.trim() {
                "hostname" => Some(hostname.clone()),
                other => other.strip_prefix("echo ").map(str::to_owned),
            },
            _ => None,
        }
    }
}
