//! HTTPS in front of the state machine.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::BoxBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use uuid::Uuid;

use crate::{
    controls::{Effect, Injection},
    emulator::Shared,
    error::ArmError,
    key,
    message::{Body, Reply, Request},
};

/// ARM's own limit.
const LARGEST_BODY: usize = 4 << 20;

/// Serves until dropped, which closes every connection.
pub async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.spawn(connection(stream, tls.clone(), shared.clone()));
            }
            Err(error) => {
                // Most likely out of file descriptors, which closing connections give back.
                tracing::warn!(%error, "the ARM emulator could not accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn connection(stream: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) {
    let served = async {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(tls.accept(stream).await?);
        let service = service_fn(|request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(answer(&shared, request).await) }
        });
        let builder = auto::Builder::new(TokioExecutor::new());
        builder.serve_connection(stream, service).await
    };
    if let Err(error) = served.await {
        tracing::debug!(%error, "a connection to the ARM emulator ended");
    }
}

async fn answer(
    shared: &Shared,
    incoming: http::Request<Incoming>,
) -> http::Response<BoxBody<Bytes, Infallible>> {
    let (head, body) = incoming.into_parts();
    let host = head.headers.get("host").and_then(|host| host.to_str().ok());
    let host = host.or(head.uri.authority().map(|authority| authority.as_str()));
    let origin = format!("https://{}", host.unwrap_or(shared.endpoint.authority()));
    let target = head
        .uri
        .path_and_query()
        .map_or("/", |target| target.as_str());
    let mut request = Request::new(head.method, origin, target);
    request.headers = head.headers;
    request.body = match Limited::new(body, LARGEST_BODY).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) => {
            let message = format!("The request content could not be read: {error}.");
            let refusal = ArmError::new(413, "RequestEntityTooLarge", message);
            return encode(refusal.into()).map(BodyExt::boxed);
        }
    };
    if request.is_poll() {
        let name = key::name(&request.path);
        let hold = shared.with(|cloud| cloud.operations.hold_until(name, cloud.now));
        if let Some(until) = hold {
            tokio::time::sleep_until(until.into()).await;
        }
    }
    let fault = shared.with(|cloud| cloud.meet_fault(&mut request));
    request.fault.clone_from(&fault);
    if let Some(Injection {
        effect: Effect::Hold { milliseconds },
        lifted,
        ..
    }) = &fault
    {
        let mut unanswered = Unanswered(shared, Some(&request));
        let limit = milliseconds.map_or(Duration::MAX, Duration::from_millis);
        tokio::time::timeout(limit, lifted.cancelled()).await.ok();
        unanswered.1 = None;
    }
    let route = request.route();
    let reply = shared.with(|cloud| cloud.handle(request));
    tracing::debug!(status = reply.status, "{route}");
    let stalling = fault.filter(|fault| matches!(fault.effect, Effect::HoldAnswer));
    let Some(Injection { lifted, .. }) = stalling else {
        return encode(reply).map(BodyExt::boxed);
    };
    encode(reply).map(|body| {
        let late = futures::stream::once(async move {
            lifted.cancelled().await;
            let bytes = body.into_inner().unwrap_or_default();
            Ok(Frame::data(bytes))
        });
        BodyExt::boxed(StreamBody::new(late))
    })
}

/// Records a held call whose caller hangs up.
struct Unanswered<'a>(&'a Shared, Option<&'a Request>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.1 {
            self.0
                .with(|cloud| cloud.record_call(request, 0, None, None));
        }
    }
}

fn encode(reply: Reply) -> http::Response<Full<Bytes>> {
    let (content_type, body) = match reply.body {
        Body::Empty => (None, Vec::new()),
        Body::Text(text) => (Some("text/plain"), text.into_bytes()),
        Body::Json(json) => {
            // Errors are indented as Azure's are: the provider parses them line by line.
            let text = if reply.status >= 400 {
                format!("{json:#}")
            } else {
                json.to_string()
            };
            (Some("application/json; charset=utf-8"), text.into_bytes())
        }
    };
    let mut response = http::Response::new(Full::from(body));
    *response.status_mut() =
        StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = reply
        .headers
        .into_iter()
        .chain(content_type.map(|value| ("content-type", value.to_owned())))
        .chain([("x-ms-request-id", Uuid::new_v4().to_string())]);
    for (name, value) in headers {
        if let Ok(value) = HeaderValue::try_from(value) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}
