//! `kubectl exec`, for the commands that a simulated container understands.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Context as _;
use axum::extract::{Path, Query, Request, State};
use axum::response::Response;
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::json;

use super::container::{Outcome, Sandbox};
use super::spdy::{self, Client, Incoming, Outgoing};
use super::{Host, Kubelet, node_of, websocket};

const PROTOCOL: &str = "v4.channel.k8s.io";

/// The query parameter that asks for each stream, and that stream's type.
const STREAMS: [(&str, &str); 4] = [
    ("input", "stdin"),
    ("output", "stdout"),
    ("error", "stderr"),
    ("tty", "resize"),
];

/// Leads an API server's `exec` requests to its cluster's kubelet, which starts later.
#[derive(Clone, Default)]
pub struct Exec(Arc<OnceLock<Weak<Kubelet>>>);

impl Exec {
    pub fn lead_to(&self, kubelet: &Arc<Kubelet>) {
        self.0.get_or_init(|| Arc::downgrade(kubelet));
    }
}

pub async fn upgrade(
    State(exec): State<Exec>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
) -> Result<Response, (StatusCode, String)> {
    let Some(kubelet) = exec.0.get().and_then(Weak::upgrade) else {
        let why = "the lab runs commands only in the pods of a workload cluster";
        return Err((StatusCode::NOT_IMPLEMENTED, why.into()));
    };
    let found = running(&kubelet, &namespace, &pod, &container).await;
    let (pod, host) = found.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error:#}")))?;
    let off = host.off.clone();
    let values = |wanted| (query.iter()).filter(move |(name, _)| name == wanted);
    let words = Vec::from_iter(values("command").map(|(_, word)| word.clone()));
    let is_asked = |parameter| values(parameter).any(|(_, value)| value == "1");
    let mut streams = vec!["error"];
    for (parameter, stream) in STREAMS {
        streams.extend(is_asked(parameter).then_some(stream));
    }
    // A terminal has one stream for both outputs.
    let is_terminal = is_asked("tty");
    streams.retain(|stream| *stream != "stderr" || !is_terminal);
    let texts = async move {
        let listed = (pod.status.iter()).flat_map(|status| status.pod_ips.iter().flatten());
        let addresses = Vec::from_iter(listed.filter_map(|entry| entry.ip.parse().ok()));
        let sandbox = Sandbox::of(&kubelet, &pod, &host, &addresses);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        anyhow::Ok(texts_of(sandbox.execute(&words).await?, is_terminal))
    };
    if websocket::offers(&request, PROTOCOL) {
        return Ok(websocket::upgrade(request, PROTOCOL, off, texts));
    }
    let serve = async move |client| answer(client, &streams, texts.await?).await;
    Ok(spdy::upgrade(request, PROTOCOL, off, serve))
}

async fn running(
    kubelet: &Kubelet,
    namespace: &str,
    name: &str,
    container: &str,
) -> anyhow::Result<(Pod, Arc<Host>)> {
    let pods = Api::<Pod>::namespaced(kubelet.site.client.clone(), namespace);
    let pod = pods.get(name).await?;
    let statuses = pod.status.iter().flat_map(|status| {
        let all = [&status.container_statuses, &status.init_container_statuses];
        all.into_iter().flatten().flatten()
    });
    let runs = statuses
        .filter(|status| status.name == container)
        .filter_map(|status| status.state.as_ref())
        .any(|state| state.running.is_some());
    anyhow::ensure!(runs, "container {container} of pod {name} is not running");
    let host = node_of(&pod).and_then(|node| kubelet.hosts.lock().get(node).cloned());
    let host = host.with_context(|| format!("the machine of pod {name} is not running"))?;
    Ok((pod, host))
}

/// What goes to stdout, to stderr and to the stream of the status.
fn texts_of(outcome: Outcome, is_terminal: bool) -> [String; 3] {
    let status = match outcome.code {
        0 => json!({"status": "Success"}),
        code => json!({
            "status": "Failure",
            "reason": "NonZeroExitCode",
            "message": format!("command terminated with exit code {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
    };
    match is_terminal {
        true => [outcome.both(), String::new(), status.to_string()],
        false => [outcome.stdout, outcome.stderr, status.to_string()],
    }
}

/// Waits until the client has opened the `expected` streams, and then sends it the `texts`.
async fn answer(mut client: Client, expected: &[&str], texts: [String; 3]) -> anyhow::Result<()> {
    let mut streams = HashMap::new();
    while !expected.iter().all(|kind| streams.contains_key(*kind)) {
        if let Incoming::Open(stream, mut headers) = client.next().await? {
            streams.insert(headers.remove("streamtype").unwrap_or_default(), stream);
        }
    }
    for (kind, text) in ["stdout", "stderr", "error"].into_iter().zip(texts) {
        let Some(&stream) = streams.get(kind) else {
            continue;
        };
        if !text.is_empty() {
            let data = Outgoing::Data(stream, text.into_bytes());
            client.outbox.send(data).await?;
        }
        client.outbox.send(Outgoing::Finish(stream)).await?;
    }
    // Closing first could lose what the client has not read yet.
    while client.next().await.is_ok() {}
    Ok(())
}
