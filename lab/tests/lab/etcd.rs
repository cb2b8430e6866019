//! A plain client of the calls that KubeadmControlPlane makes to etcd.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

#[derive(Message)]
struct Status {
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Message)]
struct Members {
    #[prost(message, repeated, tag = "2")]
    members: Vec<Member>,
}

#[derive(Message)]
pub struct Member {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
}

/// Connects to a server on loopback whose certificate comes from `ca`.
pub async fn handshake(address: SocketAddr, ca: &[u8]) -> Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca)?)?;
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = config.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let stream = TcpStream::connect(address).await?;
    let connector = TlsConnector::from(Arc::new(config));
    Ok(connector.connect(address.ip().into(), stream).await?)
}

pub struct Etcd {
    pub address: SocketAddr,
    pub ca: Vec<u8>,
}

impl Etcd {
    pub async fn leader(&self) -> Result<u64> {
        Ok(Status::decode(&*self.call("Maintenance/Status", 0).await?)?.leader)
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(Members::decode(&*self.call("Cluster/MemberList", 0).await?)?.members)
    }

    /// Makes a call, on a connection of its own, about the member `id` or about none.
    pub async fn call(&self, method: &str, id: u64) -> Result<Vec<u8>> {
        let stream = handshake(self.address, &self.ca).await?;
        ensure!(stream.get_ref().1.alpn_protocol() == Some(&b"h2"[..]));
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
                .await?;
        tokio::spawn(connection);
        let message = id.encode_to_vec();
        let request = http::Request::post(format!("https://etcd/etcdserverpb.{method}"))
            .header("content-type", "application/grpc")
            .body(Body::from(
                [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat(),
            ))?;
        let answer = sender.send_request(request).await?.collect().await?;
        let trailers = answer.trailers().context("no trailers")?;
        ensure!(trailers["grpc-status"] == "0", "{trailers:?}");
        Ok(answer.to_bytes()[5..].to_vec())
    }
}
