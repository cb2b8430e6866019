use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::secrets::Secrets;

/// An API server on loopback whose one container has restarted.
async fn restarted_already() -> Kube {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = [0; 4096];
            let length = stream.read(&mut request).await.unwrap();
            let log = match String::from_utf8_lossy(&request[..length]).contains("previous=true") {
                true => "2026-01-02T03:04:05Z panic\n",
                false => "2026-01-02T03:04:06Z second life\n",
            };
            let answer = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{log}");
            stream.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let (patience, secrets) = (Duration::from_secs(60), Secrets::default());
    let connecting = Kube::from_text(&kubeconfig.to_string(), patience, &secrets).await;
    connecting.unwrap()
}

#[tokio::test]
async fn a_stream_that_met_the_next_life_does_not_cost_the_first_its_log() {
    let root = tempfile::tempdir().unwrap();
    let folder = Folder::open(Some(root.path()), "run", Secrets::default()).unwrap();
    let end = End::default();
    let told = end.clone();
    let log = Log {
        kube: restarted_already().await,
        reads: Arc::new(Semaphore::new(1)),
        path: "/log?timestamps=true".into(),
        file: folder.create("first.log"),
        cursor: Cursor::default(),
        // The pod's status tells of the restart only after the stream has begun.
        listener: Some(Arc::new(move |_, _| {
            told.over.cancel();
            told.restarted.cancel();
        })),
        line: Vec::new(),
    };
    log.follow(false, None, end, CancellationToken::new()).await;
    let written = std::fs::read_to_string(root.path().join("first.log"));
    assert_eq!(written.unwrap(), "panic\n");
}
