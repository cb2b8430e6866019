//! The kubelets' HTTPS API, behind the socket through which an API server makes every connection.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::handler::HandlerWithoutStateExt;
use axum::routing::{any, get};
use http::{Method, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::UnixListener;
use tokio_rustls::TlsAcceptor;

use super::PORT;
use super::exec::{self, Exec};
use super::logs::{LogOptions, Logs, Reader};
use super::port_forward::{self, Ports};

/// Answers a CONNECT to any node's kubelet port itself, and refuses every other.
pub async fn serve(
    socket: UnixListener,
    tls: Arc<rustls::ServerConfig>,
    logs: Logs,
    ports: Ports,
    exec: Exec,
) -> anyhow::Result<()> {
    let kubelet = Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(read))
        .route(
            "/portForward/{namespace}/{pod}",
            any(port_forward::upgrade).with_state(ports),
        )
        .route(
            "/exec/{namespace}/{pod}/{container}",
            any(exec::upgrade).with_state(exec),
        )
        .fallback((
            StatusCode::NOT_IMPLEMENTED,
            "the lab's simulated kubelet serves only container logs, exec and port-forward",
        ))
        .with_state(logs);
    let connect = move |request: Request| async move {
        if request.method() != Method::CONNECT || request.uri().port_u16() != Some(PORT) {
            return StatusCode::BAD_GATEWAY;
        }
        tokio::spawn(tunnel(request, tls.into(), kubelet));
        StatusCode::OK
    };
    Ok(axum::serve(socket, connect.into_make_service()).await?)
}

async fn tunnel(request: Request, tls: TlsAcceptor, kubelet: Router) -> anyhow::Result<()> {
    let stream = TokioIo::new(hyper::upgrade::on(request).await?);
    let stream = TokioIo::new(tls.accept(stream).await?);
    let service = TowerToHyperService::new(kubelet);
    Ok(http1::Builder::new()
        .serve_connection(stream, service)
        .with_upgrades()
        .await?)
}

async fn read(
    State(logs): State<Logs>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(options): Query<LogOptions>,
) -> Result<Body, (StatusCode, String)> {
    let run = logs.find(&(namespace, pod), &container, options.previous);
    let run = run.map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    let reader = Reader::open(run, &options)
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(Body::from_stream(reader.into_stream()))
}
