//! What public registries do and `docker-registry` does not: tokens, redirects, pages and hiccups.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const CONFIG: &[u8] = br#"{"config": {"Entrypoint": ["/tool"]}}"#;

fn layer() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(7);
    tar.append_data(&mut header, "tool", &b"program"[..])
        .unwrap();
    tar.into_inner().unwrap()
}

/// Serves on loopback, and gives its address.
async fn serve(answer: impl Fn(Request) -> Response + Clone + Send + Sync + 'static) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let router = axum::Router::new().fallback(move |request| std::future::ready(answer(request)));
    tokio::spawn(async move { axum::serve(listener, router).await });
    address
}

/// Holds the blobs on another host. It breaks its first two answers, and refuses any credentials.
async fn storage() -> String {
    let calls = Arc::new(AtomicUsize::new(0));
    serve(move |request| {
        let is_config = request.uri().path().ends_with(Digest::of(CONFIG).hex());
        match calls.fetch_add(1, Ordering::Relaxed) {
            _ if request.headers().contains_key(AUTHORIZATION) => {
                StatusCode::BAD_REQUEST.into_response()
            }
            0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            1 => "cut".into_response(),
            _ if is_config => CONFIG.into_response(),
            _ => layer().into_response(),
        }
    })
    .await
}

/// A registry that gives `token` for `me:hunter2`, and images that ask it through a mirror setting.
async fn registry(token: &'static str) -> (Images, TempDir) {
    let storage = storage().await;
    let host = serve(move |request| {
        let header = |name| request.headers().get(name).and_then(|it| it.to_str().ok());
        let blob = |bytes: &[u8]| {
            json!({"mediaType": "any", "digest": Digest::of(bytes).as_str(), "size": bytes.len()})
        };
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        let answer = match (path, header(AUTHORIZATION)) {
            ("/token", Some("Basic bWU6aHVudGVyMg==")) => json!({"access_token": token}),
            (_, given) if given != Some("Bearer granted") => {
                let challenge = format!("Bearer realm=\"http://{}/token\"", header(HOST).unwrap());
                return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, challenge)]).into_response();
            }
            ("/v2/tool/manifests/dev", _) => {
                json!({"schemaVersion": 2, "config": blob(CONFIG), "layers": [blob(&layer())]})
            }
            ("/v2/tool/tags/list", _) => {
                let last = query.split_once("last=").map_or("", |(_, last)| last);
                let page = ["a", "b", "c"].into_iter().filter(|tag| *tag > last).take(2);
                json!({"name": "tool", "tags": page.collect::<Vec<_>>()})
            }
            _ => return Redirect::temporary(&format!("http://{storage}{path}")).into_response(),
        };
        axum::Json(answer).into_response()
    })
    .await;
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"auths": {&host: {"username": "me", "password": "hunter2"}}});
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let images = Images {
        store: Store::new(folder.path().join("cache")),
        mirrors: Mirrors::parse(&host).unwrap(),
        docker_config: Some(folder.path().join("config.json")),
    };
    (images, folder)
}

fn tool() -> Reference {
    "example.invalid/tool:dev".parse().unwrap()
}

async fn pull(images: &Images) -> anyhow::Result<String> {
    let contents = Contents::of_container("tool", None);
    let pulled = images.pull(&tool(), Tag::Moving, &contents).await?;
    Ok(fs::read_to_string(pulled.program)?)
}

#[tokio::test]
async fn signs_in_for_a_token_that_the_blobs_host_never_sees() {
    let (mut images, _folder) = registry("granted").await;
    assert_eq!(pull(&images).await.unwrap(), "program");

    // A refusal is an answer, so the cached copy does not stand in.
    images.docker_config = None;
    let refusal = format!("{:#}", pull(&images).await.unwrap_err());
    assert!(refusal.contains("none are stored"), "{refusal}");
}

#[tokio::test]
async fn reads_every_page_of_tags() {
    let (images, _folder) = registry("granted").await;
    assert_eq!(images.tags(&tool()).await.unwrap(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_malformed_token_is_an_error() {
    let (images, _folder) = registry("two\nlines").await;
    let refusal = format!("{:#}", pull(&images).await.unwrap_err());
    assert!(refusal.contains("malformed token"), "{refusal}");
}

#[tokio::test]
async fn a_registry_on_loopback_that_wants_https_gets_a_hint() {
    let (mut images, _folder) = registry("granted").await;
    let host = serve(|_| StatusCode::BAD_REQUEST.into_response()).await;
    images.mirrors = Mirrors::parse(&host).unwrap();
    let refusal = format!("{:#}", pull(&images).await.unwrap_err());
    assert!(refusal.contains(&format!("=https://{host}")), "{refusal}");
}
