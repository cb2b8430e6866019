//! The server's side of `exec` over a WebSocket, which older API servers pass on as it is.

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::{SinkExt, StreamExt};
use http::StatusCode;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

/// Whether `request` asks for a WebSocket that speaks `protocol`.
pub fn offers(request: &Request, protocol: &str) -> bool {
    let lists = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let mut offered = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    offered.any(|name| name.trim() == protocol)
}

/// Upgrades `request`, and sends the texts of stdout, stderr and the status, unless the machine is `off` first.
pub fn upgrade(
    request: Request,
    protocol: &'static str,
    off: CancellationToken,
    texts: impl Future<Output = anyhow::Result<[String; 3]>> + Send + 'static,
) -> Response {
    let Some(key) = request.headers().get(SEC_WEBSOCKET_KEY) else {
        return (StatusCode::BAD_REQUEST, "the WebSocket has no key").into_response();
    };
    let accept = derive_accept_key(key.as_bytes());
    tokio::spawn(off.run_until_cancelled_owned(async move {
        let stream = TokioIo::new(hyper::upgrade::on(request).await?);
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        // Each message starts with its channel's number. Channel 0 is stdin.
        for (channel, text) in (1..).zip(texts.await?) {
            let message = Vec::from_iter([channel].into_iter().chain(text.into_bytes()));
            socket.feed(Message::binary(message)).await?;
        }
        socket.close(None).await?;
        // Hanging up first could lose what the client has not read yet.
        while let Some(Ok(_)) = socket.next().await {}
        anyhow::Ok(())
    }));
    let headers = [
        (CONNECTION, "Upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_ACCEPT, &accept),
        (SEC_WEBSOCKET_PROTOCOL, protocol),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
