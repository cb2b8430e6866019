//! Sends one request to a Service, from a pod inside the cluster or from the runner.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kubetrial_model::path::{Packet, Protocol};

use super::Trial;
use crate::error::with_causes;
use crate::kubernetes::Executed;
use crate::{Error, Result, ensure};

const REQUEST_SECONDS: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sender {
    Pod,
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
            Sender::Pod => "a pod",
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
            Sender::Pod => {
                (self.send_from_pod(&request.packet).await).map_err(Error::final_verdict)
            }
            Sender::Runner => {
                let proxy = self.0.context.settings.options.http_proxy.clone();
                let patience = Duration::from_secs(REQUEST_SECONDS);
                send_from_runner(request.packet.destination, proxy, patience).await
            }
        }
    }

    async fn send_from_pod(&self, packet: &Packet) -> Result<Reply> {
        let Executed { code, output } = self.run_in_cluster(&command(packet)).await?;
        // Above 125 the command never ran, which says nothing about the Service.
        ensure!(
            code < 126,
            "the client pod cannot send a request (exit code {code}): {}",
            start_of(&output)
        );
        Ok(reply_in_output(packet.protocol, code, output.trim()))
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
fn reply_in_output(protocol: Protocol, exit: i64, output: &str) -> Reply {
    let says = |words: &str| output.to_lowercase().contains(words);
    match (protocol, exit) {
        (Protocol::Udp, _) if output.is_empty() => Reply::TimedOut,
        (Protocol::Udp, 0) => Reply::Answered(Ok(output.to_owned())),
        (Protocol::Udp, _) if says("refused") => Reply::Refused,
        (Protocol::Tcp, 0) => {
            let (body, status) = output.rsplit_once('\n').unwrap_or(("", output));
            answer(status, body)
        }
        (Protocol::Tcp, 28) => Reply::TimedOut,
        // It could not connect, or the connection was reset.
        (Protocol::Tcp, 7 | 56) if !says("unreachable") => Reply::Refused,
        // It connected, and got something other than a whole HTTP answer.
        (Protocol::Tcp, 1 | 8 | 18 | 52) => Reply::Answered(Err(start_of(output))),
        _ => Reply::CouldNotSend(format!("exit code {exit}: {}", start_of(output))),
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

fn command(packet: &Packet) -> Vec<String> {
    let destination = packet.destination;
    match packet.protocol {
        Protocol::Tcp => {
            let flags = format!(r"--max-time {REQUEST_SECONDS} --write-out \n%{{http_code}}");
            let line = format!(
                "curl --silent --show-error --globoff {flags} http://{destination}/hostname"
            );
            line.split(' ').map(str::to_owned).collect()
        }
        Protocol::Udp => {
            let (address, port) = (destination.ip(), destination.port());
            let script = format!("echo hostname | nc -u -w 3 {address} {port}");
            vec!["sh".into(), "-c".into(), script]
        }
    }
}

#[cfg(test)]
mod tests {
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
    fn the_exit_code_and_the_output_tell_what_came_of_a_request() {
        use Protocol::{Tcp, Udp};
        let answered = Reply::Answered(Ok("web-1".into()));
        for (protocol, exit, output, reply) in [
            (Tcp, 0, "web-1\n200", answered.clone()),
            (Tcp, 0, "500", Reply::Answered(Err("HTTP 500: ".into()))),
            (Tcp, 52, "Empty", Reply::Answered(Err("Empty".into()))),
            (Tcp, 28, "curl: (28) Connection timed out", Reply::TimedOut),
            (Tcp, 7, "curl: (7) Could not connect", Reply::Refused),
            (Udp, 0, "web-1", answered),
            (Udp, 0, "", Reply::TimedOut),
            (Udp, 1, "nc: Connection refused", Reply::Refused),
        ] {
            assert_eq!(reply_in_output(protocol, exit, output), reply, "{output}");
        }
        for (protocol, exit, output) in [
            (Tcp, 7, "curl: (7) Network unreachable"),
            (Tcp, 2, "curl: option --globoff: is unknown"),
            (Udp, 1, "nc: Network unreachable"),
        ] {
            let reply = reply_in_output(protocol, exit, output);
            assert!(matches!(reply, Reply::CouldNotSend(_)), "{output}");
        }
    }
}
