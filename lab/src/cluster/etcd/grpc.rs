//! Unary gRPC calls over HTTP/2.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

const LONGEST_REQUEST: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    FailedPrecondition = 9,
    Unimplemented = 12,
    Unavailable = 14,
}

pub struct Failure(pub Code, pub &'static str);

const UNREADABLE: Failure = Failure(Code::InvalidArgument, "the request cannot be read");

impl From<prost::DecodeError> for Failure {
    fn from(_: prost::DecodeError) -> Self {
        UNREADABLE
    }
}

/// Gives `answer` each call's path and message, until the client hangs up.
pub async fn serve(
    client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    answer: impl Fn(&str, &[u8]) -> Result<Vec<u8>, Failure> + Clone + Send + 'static,
) -> hyper::Result<()> {
    let service = service_fn(move |request: Request<Incoming>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = Limited::new(body, LONGEST_REQUEST).collect().await;
            let body = body.map(|body| body.to_bytes()).unwrap_or_default();
            // A message follows a flag for compression and its length.
            let outcome = match &body[..] {
                [0, _, _, _, _, message @ ..] => answer(head.uri.path(), message),
                _ => Err(UNREADABLE),
            };
            Ok::<_, Infallible>(response(outcome))
        }
    });
    let builder = http2::Builder::new(TokioExecutor::new());
    builder
        .serve_connection(TokioIo::new(client), service)
        .await
}

fn response(outcome: Result<Vec<u8>, Failure>) -> Response<Body> {
    let (mut frames, mut trailers) = (Vec::new(), HeaderMap::new());
    match outcome {
        Ok(message) => {
            let length = (message.len() as u32).to_be_bytes();
            frames.push(Frame::data(Bytes::from(
                [&[0][..], &length, &message].concat(),
            )));
            trailers.insert("grpc-status", 0.into());
        }
        Err(Failure(code, words)) => {
            trailers.insert("grpc-status", (code as u16).into());
            trailers.insert("grpc-message", HeaderValue::from_static(words));
        }
    }
    frames.push(Frame::trailers(trailers));
    let frames = futures::stream::iter(frames.into_iter().map(Ok::<_, Infallible>));
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    let format = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert("content-type", format);
    response
}
