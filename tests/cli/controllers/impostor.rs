//! A controller that logs what it sees of its world, and whose webhook refuses everything.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kubetrial::{Value, json};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// Set by its components file.
pub const VARIABLE: &str = "AS_A_CONTROLLER";
pub const REFUSAL: &str = "the impostor says no";

#[tokio::main]
pub async fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    if args == ["--help"] {
        return println!("  --leader-elect\n  -webhook-cert-dir string");
    }
    let devices = fs::read_to_string("/proc/net/dev").unwrap();
    let names = devices
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let seen = json!({
        "args": args,
        "setting": env::var(VARIABLE).unwrap(),
        "network": fs::read_link("/proc/self/ns/net").unwrap(),
        "interfaces": names.collect::<Vec<_>>(),
        "azure": status_from_the_proxy().await,
    });
    println!("{seen}");

    let folder = args
        .iter()
        .find_map(|arg| arg.strip_prefix("--webhook-cert-dir="));
    let tls = acceptor(Path::new(folder.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:9443").await.unwrap();
    loop {
        let handshake = tls.accept(listener.accept().await.unwrap().0);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            let serving = http1::Builder::new().serve_connection(stream, service_fn(refuse));
            serving.await.ok()
        });
    }
}

/// Asks the lab's proxy, on loopback, for ARM by its public name.
async fn status_from_the_proxy() -> u16 {
    let proxy = env::var("HTTPS_PROXY").unwrap();
    assert!(proxy.starts_with("http://127.0.0.1:"), "{proxy}");
    let roots = fs::read(env::var("SSL_CERT_FILE").unwrap()).unwrap();
    let client = reqwest::Client::builder()
        .proxy(reqwest::Proxy::all(proxy).unwrap())
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots).unwrap());
    let url = "https://management.azure.com/subscriptions/none?api-version=2022-12-01";
    let answer = client.build().unwrap().get(url).send().await.unwrap();
    answer.status().as_u16()
}

fn acceptor(folder: &Path) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_file(folder.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap();
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(chain, key).unwrap()).into()
}

async fn refuse(
    request: http::Request<Incoming>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    assert_eq!(request.uri().path(), "/validate");
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let mut review: Value = serde_json::from_slice(&body).unwrap();
    let uid = review["request"]["uid"].clone();
    review["response"] = json!({"uid": uid, "allowed": false, "status": {"message": REFUSAL}});
    let answer = http::Response::builder().header("content-type", "application/json");
    Ok(answer.body(review.to_string().into()).unwrap())
}
