//! Proxies on loopback that spoil one call in five.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper_util::rt::TokioIo;
use kubetrial::{Value, json};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::support::{Call, Lab, kube_client};

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Forward =
    Arc<dyn Fn(Request<Bytes>) -> BoxFuture<'static, io::Result<Response<Body>>> + Send + Sync>;

/// Only a watch can meet the last.
const MISHAPS: [&str; 6] = [
    "429",
    "500",
    "reset before",
    "reset after",
    "expired token",
    "expired watch",
];

struct Dice {
    random: StdRng,
    thrown: HashSet<&'static str>,
}

pub struct FlakyProxies {
    runtime: Runtime,
    dice: Arc<Mutex<Dice>>,
    arm: String,
    real_arm: String,
    roots: String,
}

impl FlakyProxies {
    pub fn new(lab: &Lab) -> Self {
        let real_arm = lab.exports["AZURE_RESOURCE_MANAGER_ENDPOINT"]
            .trim_end_matches('/')
            .to_owned();
        let lab_ca = std::fs::read_to_string(&lab.exports["KUBETRIAL_CA_FILE"]).unwrap();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key =
            rustls::pki_types::PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let tls = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
        let dice = Arc::new(Mutex::new(Dice {
            random: StdRng::seed_from_u64(5),
            thrown: HashSet::new(),
        }));
        let mut proxies = Self {
            runtime: Runtime::new().unwrap(),
            dice,
            arm: String::new(),
            real_arm,
            roots: format!("{lab_ca}\n{}", identity.cert.pem()),
        };

        let listener = proxies.listen();
        proxies.arm = format!("https://{}", listener.local_addr().unwrap());
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(lab_ca.as_bytes()).unwrap())
            .build()
            .unwrap();
        let (real, own) = (proxies.real_arm.clone(), proxies.arm.clone());
        let forward = move |request: Request<Bytes>| {
            forward_to_arm(client.clone(), request, real.clone(), own.clone())
                .map(|outcome| outcome.map_err(io::Error::other))
                .boxed()
        };
        proxies.serve(listener, Some(Arc::new(tls).into()), Arc::new(forward));
        proxies
    }

    pub fn in_front_of_arm(&self, call: Call) -> Call {
        let call = call
            .file("roots.pem", &self.roots)
            .env("KUBETRIAL_CA_FILE", "roots.pem");
        call.env("AZURE_RESOURCE_MANAGER_ENDPOINT", &self.arm)
            .env("AZURE_RESOURCE_MANAGER_AUDIENCE", &self.real_arm)
    }

    /// Returns a kubeconfig that leads through the proxy.
    pub fn in_front_of_kubernetes(&self, kubeconfig: &str) -> String {
        let (listener, client) = (
            self.listen(),
            self.runtime.block_on(kube_client(kubeconfig)),
        );
        let server = format!("http://{}", listener.local_addr().unwrap());
        let forward = move |request: Request<Bytes>| {
            let client = client.clone();
            async move {
                let response = client
                    .send(request.map(|body| body.to_vec().into()))
                    .await
                    .map_err(io::Error::other)?;
                // No watch and no log stream lasts.
                let cut_off = |body| {
                    TryStreamExt::map_err(BodyStream::new(body), io::Error::other)
                        .take_until(tokio::time::sleep(Duration::from_secs(3)))
                };
                Ok(response.map(|body| StreamBody::new(cut_off(body)).boxed_unsync()))
            }
            .boxed()
        };
        self.serve(listener, None, Arc::new(forward));
        let context = json!({"name": "flaky", "context": {"cluster": "flaky"}});
        json!({"current-context": "flaky", "contexts": [context], "clusters": [{"name": "flaky", "cluster": {"server": server}}]}).to_string()
    }

    pub fn mishaps_that_never_happened(&self) -> Vec<&'static str> {
        MISHAPS
            .into_iter()
            .filter(|mishap| !self.dice.lock().unwrap().thrown.contains(mishap))
            .collect()
    }

    fn listen(&self) -> TcpListener {
        self.runtime
            .block_on(TcpListener::bind("127.0.0.1:0"))
            .unwrap()
    }

    fn serve(
        &self,
        listener: TcpListener,
        tls: Option<tokio_rustls::TlsAcceptor>,
        forward: Forward,
    ) {
        let dice = self.dice.clone();
        let service = hyper::service::service_fn(move |request| {
            answer(request, dice.clone(), forward.clone())
        });
        self.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (service, tls, http) = (
                    service.clone(),
                    tls.clone(),
                    hyper::server::conn::http1::Builder::new(),
                );
                tokio::spawn(async move {
                    stream.set_nodelay(true).ok()?;
                    match tls {
                        Some(tls) => http
                            .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                            .await
                            .ok(),
                        None => http
                            .serve_connection(TokioIo::new(stream), service)
                            .await
                            .ok(),
                    }
                });
            }
        });
    }
}

/// An error closes the connection without an answer.
async fn answer(
    request: Request<hyper::body::Incoming>,
    dice: Arc<Mutex<Dice>>,
    forward: Forward,
) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    let is_watch = head
        .uri
        .query()
        .is_some_and(|query| query.contains("watch=true"));
    let request = Request::from_parts(
        head,
        body.collect().await.map_err(io::Error::other)?.to_bytes(),
    );
    let mishap = {
        let dice = &mut *dice.lock().unwrap();
        let mishap = dice.random.random_ratio(1, 5).then(|| {
            MISHAPS[if is_watch && dice.random.random() {
                5
            } else {
                dice.random.random_range(0..5)
            }]
        });
        dice.thrown.extend(mishap);
        mishap
    };
    let status = |code: u16, reason: &str| json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason, "error": {"code": reason}});
    let reply = |code: u16, body: Value| {
        Ok(Response::builder()
            .status(code)
            .header("retry-after", u16::from(code == 429))
            .body(whole(format!("{body}\n")))
            .unwrap())
    };
    match mishap {
        None => forward(request).await,
        Some("429") => reply(429, status(429, "TooManyRequests")),
        Some("500") => reply(500, status(500, "InternalError")),
        Some("expired token") => reply(401, status(401, "ExpiredAuthenticationToken")),
        Some("expired watch") => reply(
            200,
            json!({"type": "ERROR", "object": status(410, "Expired")}),
        ),
        Some("reset after") => forward(request)
            .await
            .and(Err(io::ErrorKind::ConnectionReset.into())),
        Some(_) => Err(io::ErrorKind::ConnectionReset.into()),
    }
}

/// Links to next pages and to operations must lead back through the proxy.
async fn forward_to_arm(
    client: reqwest::Client,
    request: Request<Bytes>,
    real: String,
    own: String,
) -> reqwest::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let answer = client
        .request(head.method, format!("{real}{}", head.uri))
        .headers(head.headers)
        .body(body)
        .send()
        .await?;
    let mut response = Response::builder().status(answer.status());
    for (name, value) in answer
        .headers()
        .iter()
        .filter(|(name, _)| *name != "content-length")
    {
        response = response.header(name, value.to_str().unwrap().replace(&real, &own));
    }
    Ok(response
        .body(whole(answer.text().await?.replace(&real, &own)))
        .unwrap())
}

fn whole(text: String) -> Body {
    Full::new(Bytes::from(text))
        .map_err(io::Error::other)
        .boxed_unsync()
}
