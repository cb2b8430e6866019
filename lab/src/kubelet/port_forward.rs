//! `kubectl port-forward`, to the few pods behind which something listens.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::logs::PodName;
use super::spdy::{self, Client, Incoming, Outgoing, StreamId};

const BUFFER: usize = 32 << 10;

/// Serves one connection.
pub type Serve = dyn Fn(DuplexStream) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync;

/// What listens in a pod.
#[derive(Clone)]
pub struct Listener {
    pub port: u16,
    pub serve: Arc<Serve>,
    /// Cancelled when the pod's machine is gone.
    pub off: CancellationToken,
}

/// The listeners of one cluster.
#[derive(Clone, Default)]
pub struct Ports(Arc<Mutex<HashMap<PodName, Listener>>>);

impl Ports {
    pub fn open(&self, pod: PodName, listener: Listener) {
        let mut listeners = self.0.lock();
        listeners.retain(|_, listener| !listener.off.is_cancelled());
        listeners.insert(pod, listener);
    }
}

pub async fn upgrade(
    State(ports): State<Ports>,
    Path(pod): Path<PodName>,
    request: Request,
) -> Response {
    let Some(listener) = ports.0.lock().get(&pod).cloned() else {
        let why = format!(
            "pod {}/{} is simulated, so nothing listens in it; the lab forwards ports only to \
             etcd and kube-apiserver in kube-system",
            pod.0, pod.1
        );
        return (StatusCode::NOT_IMPLEMENTED, why).into_response();
    };
    if listener.off.is_cancelled() {
        let why = format!("the machine of pod {}/{} is gone", pod.0, pod.1);
        return (StatusCode::BAD_GATEWAY, why).into_response();
    }
    let off = listener.off.clone();
    spdy::upgrade(request, "portforward.k8s.io", off, |client| {
        forward(client, listener)
    })
}

/// For each connection, a client opens a stream for errors and then one for data.
async fn forward(mut client: Client, listener: Listener) -> anyhow::Result<()> {
    let mut error_streams = HashMap::<Option<String>, StreamId>::new();
    let mut to_pod = HashMap::<StreamId, WriteHalf<DuplexStream>>::new();
    let mut connections = JoinSet::new();
    loop {
        match client.next().await? {
            Incoming::Open(stream, mut headers) => {
                let request = headers.remove("requestid");
                if headers.remove("streamtype").as_deref() == Some("error") {
                    error_streams.insert(request, stream);
                    continue;
                }
                let (near, far) = tokio::io::duplex(BUFFER);
                let (from_pod, writer) = tokio::io::split(near);
                to_pod.insert(stream, writer);
                let connection = Connection {
                    data: stream,
                    errors: error_streams.remove(&request),
                    outbox: client.outbox.clone(),
                };
                let serving = connect(&listener, headers.remove("port").unwrap_or_default(), far);
                while connections.try_join_next().is_some() {}
                connections.spawn(connection.run(serving, from_pod));
            }
            Incoming::Data {
                stream,
                bytes,
                last,
            } => {
                // A pod that has hung up takes no more, which its own connection reports.
                if let Some(pod) = to_pod.get_mut(&stream) {
                    pod.write_all(&bytes).await.ok();
                }
                if last {
                    hang_up(to_pod.remove(&stream)).await;
                }
            }
            Incoming::Reset(stream) => hang_up(to_pod.remove(&stream)).await,
            Incoming::Ping(_) | Incoming::Other => {}
        }
    }
}

fn connect(
    listener: &Listener,
    port: String,
    stream: DuplexStream,
) -> BoxFuture<'static, anyhow::Result<()>> {
    let open = listener.port;
    if port.parse() == Ok(open) {
        return (listener.serve)(stream);
    }
    Box::pin(async move {
        anyhow::bail!("connection refused: in the lab this pod listens on port {open}, not {port}")
    })
}

async fn hang_up(pod: Option<WriteHalf<DuplexStream>>) {
    if let Some(mut pod) = pod {
        pod.shutdown().await.ok();
    }
}

struct Connection {
    data: StreamId,
    errors: Option<StreamId>,
    outbox: mpsc::Sender<Outgoing>,
}

impl Connection {
    async fn run(
        self,
        serving: BoxFuture<'static, anyhow::Result<()>>,
        mut from_pod: ReadHalf<DuplexStream>,
    ) -> anyhow::Result<()> {
        let relay = async {
            loop {
                let mut bytes = Vec::with_capacity(BUFFER);
                if from_pod.read_buf(&mut bytes).await? == 0 {
                    return anyhow::Ok(self.outbox.send(Outgoing::Finish(self.data)).await?);
                }
                self.outbox.send(Outgoing::Data(self.data, bytes)).await?;
            }
        };
        let (served, relayed) = tokio::join!(serving, relay);
        if let Some(errors) = self.errors {
            if let Err(error) = served {
                let words = format!("{error:#}").into_bytes();
                self.outbox.send(Outgoing::Data(errors, words)).await?;
            }
            self.outbox.send(Outgoing::Finish(errors)).await?;
        }
        relayed
    }
}
