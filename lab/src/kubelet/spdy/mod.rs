//! The server's side of a SPDY/3.1 connection, over which `exec` and `port-forward` run.

mod dictionary;
mod frames;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONNECTION, HeaderName, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, ReadHalf};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::frames::{Decoder, Encoder};
pub use self::frames::{Incoming, Outgoing, StreamId};

const SPDY: &str = "SPDY/3.1";

/// An upgraded connection.
pub struct Client {
    from: ReadHalf<TokioIo<Upgraded>>,
    decoder: Decoder,
    pub outbox: mpsc::Sender<Outgoing>,
}

impl Client {
    /// The next frame, after accepting a new stream or answering a ping. Fails once the client hangs up.
    pub async fn next(&mut self) -> anyhow::Result<Incoming> {
        let frame = self.decoder.read(&mut self.from).await?;
        match frame {
            Incoming::Open(stream, _) => self.outbox.send(Outgoing::Accept(stream)).await?,
            Incoming::Ping(id) => self.outbox.send(Outgoing::Pong(id)).await?,
            _ => {}
        }
        Ok(frame)
    }
}

/// Upgrades `request` to `protocol`, and runs `serve` until it ends or the machine is `off`.
pub fn upgrade<F>(
    request: Request,
    protocol: &'static str,
    off: CancellationToken,
    serve: impl FnOnce(Client) -> F + Send + 'static,
) -> Response
where
    F: Future<Output = anyhow::Result<()>> + Send,
{
    // Older API servers pass on kubectl's WebSocket. This answer makes it try SPDY.
    let asked = request.headers().get(UPGRADE);
    if !asked.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(SPDY.as_bytes())) {
        let why = "the lab's simulated kubelet streams this only over SPDY/3.1";
        return (StatusCode::BAD_REQUEST, why).into_response();
    }
    tokio::spawn(off.run_until_cancelled_owned(async move {
        let (from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await?));
        let (outbox, mut queued) = mpsc::channel(16);
        let send = async {
            let mut encoder = Encoder::default();
            while let Some(outgoing) = queued.recv().await {
                to.write_all(&encoder.encode(outgoing)).await?;
                to.flush().await?;
            }
            Ok(())
        };
        let decoder = Decoder::default();
        let client = Client {
            from,
            decoder,
            outbox,
        };
        tokio::try_join!(send, serve(client))
    }));
    let version = HeaderName::from_static("x-stream-protocol-version");
    let headers = [
        (CONNECTION, "Upgrade"),
        (UPGRADE, SPDY),
        (version, protocol),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
