//! The HTTP proxy that stands for the Internet. It dials nothing but the lab's API servers.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::Request;
use axum::handler::HandlerWithoutStateExt;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use http::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::network::{Failure, Network, Sender};

/// The emulator takes public addresses from these.
const PUBLIC_RANGES: [&str; 4] = [
    "192.0.2.0/24",
    "198.18.0.0/15",
    "203.0.113.0/24",
    "2001:db8::/32",
];

/// Where each API server's `host:port` leads.
#[derive(Clone, Default)]
pub struct Tunnels(Arc<Mutex<HashMap<String, SocketAddr>>>);

impl Tunnels {
    pub fn open(&self, endpoint: &str, server: SocketAddr) {
        self.0.lock().insert(endpoint.to_lowercase(), server);
    }

    /// Leaves the tunnel alone if a newer server has taken over the endpoint.
    pub fn close(&self, server: SocketAddr) {
        self.0.lock().retain(|_, address| *address != server);
    }
}

pub async fn serve(
    listener: TcpListener,
    tunnels: Tunnels,
    network: Arc<Network>,
) -> anyhow::Result<()> {
    let answer = move |request: Request| async move {
        let answer = match *request.method() {
            Method::CONNECT => connect(request, &tunnels).await,
            _ => forward(request.uri(), &network).await,
        };
        answer.unwrap_or_else(|error| {
            (StatusCode::BAD_GATEWAY, format!("{error:#}\n")).into_response()
        })
    };
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, answer.into_make_service()).await?)
}

async fn connect(request: Request, tunnels: &Tunnels) -> anyhow::Result<Response> {
    let endpoint = request.uri().to_string().to_lowercase();
    let Some(address) = tunnels.0.lock().get(&endpoint).copied() else {
        anyhow::bail!("no API server of the lab is at {endpoint}");
    };
    let mut server = TcpStream::connect(address).await?;
    server.set_nodelay(true)?;
    tokio::spawn(async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
    });
    Ok(StatusCode::OK.into_response())
}

async fn forward(uri: &http::Uri, network: &Network) -> anyhow::Result<Response> {
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http"));
    let address = host.and_then(|host| network.resolve(host).first().copied());
    let Some(address) = address.filter(is_public) else {
        anyhow::bail!("the lab's proxy reaches only the lab's public addresses");
    };
    let destination = SocketAddr::new(address, uri.port_u16().unwrap_or(80));
    let target = uri.path_and_query().map_or("/", |target| target.as_str());
    // Like a real network, this does not say where the packet was lost.
    let (status, body) = match network.get(Sender::Runner, destination, target).await? {
        Ok(answer) => (StatusCode::from_u16(answer.status)?, answer.body),
        Err(Failure::TimedOut) => (StatusCode::GATEWAY_TIMEOUT, "connection timed out\n".into()),
        Err(Failure::Refused) => (StatusCode::BAD_GATEWAY, "connection refused\n".into()),
    };
    Ok((status, body).into_response())
}

fn is_public(address: &IpAddr) -> bool {
    let mut ranges = PUBLIC_RANGES.iter().filter_map(|range| range.parse().ok());
    ranges.any(|range: IpNet| range.contains(address))
}
