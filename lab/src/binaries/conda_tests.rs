use std::fs;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

const PROGRAMS: &[&str] = &["tool"];

fn tar() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for path in ["bin/other", "bin/tool"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(path.len() as u64);
        header.set_mode(0o755);
        tar.append_data(&mut header, path, path.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn pinned(file: &str, bytes: Vec<u8>) -> (Package, Vec<u8>) {
    let package = Package {
        version: "1.0.0".parse().unwrap(),
        file: file.into(),
        size: bytes.len() as u64,
        sha256: hex(&Sha256::digest(&bytes)),
    };
    (package, bytes)
}

fn old_format() -> (Package, Vec<u8>) {
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    bzip2.write_all(&tar()).unwrap();
    pinned("tool-1.0-0.tar.bz2", bzip2.finish().unwrap())
}

fn new_format() -> (Package, Vec<u8>) {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    zip.start_file("pkg-tool-1.0-0.tar.zst", options).unwrap();
    zstd::stream::copy_encode(&tar()[..], &mut zip, 1).unwrap();
    pinned("tool-1.0-0.conda", zip.finish().unwrap().into_inner())
}

/// A channel that gives each of `answers` once, in order, and then 404.
async fn mirror(package: &Package, answers: Vec<Vec<u8>>) -> Url {
    let answers = Arc::new(Mutex::new(answers.into_iter()));
    let answer =
        move || std::future::ready(answers.lock().next().ok_or(http::StatusCode::NOT_FOUND));
    let path = format!("/channel/linux-64/{}", package.file);
    let router = axum::Router::new().route(&path, axum::routing::get(answer));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://me:hunter2@{}/channel",
        listener.local_addr().unwrap()
    );
    tokio::spawn(async move { axum::serve(listener, router).await });
    url.parse().unwrap()
}

async fn fetch(root: &Path, channel: &Url, package: &Package) -> anyhow::Result<String> {
    let conda = Conda::new(Store::new(root.to_owned()), channel.clone());
    let folder = conda.fetch(package, PROGRAMS).await?;
    Ok(fs::read_to_string(folder.join("tool"))?)
}

#[tokio::test]
async fn concurrent_runs_download_once_and_later_ones_not_at_all() {
    for (package, bytes) in [old_format(), new_format()] {
        let root = tempfile::tempdir().unwrap();
        let channel = mirror(&package, vec![bytes]).await;
        let runs = (0..4).map(|_| fetch(root.path(), &channel, &package));
        let programs = futures::future::try_join_all(runs).await.unwrap();
        assert_eq!(programs, ["bin/tool"; 4]);
        assert_eq!(
            fetch(root.path(), &channel, &package).await.unwrap(),
            "bin/tool"
        );
    }
}

#[tokio::test]
async fn a_broken_download_is_refused_and_leaves_nothing() {
    let (package, bytes) = new_format();
    let truncated = bytes[..bytes.len() / 2].to_vec();
    let corrupt = bytes.iter().rev().copied().collect();
    let padded = bytes.repeat(2);
    let cases = [
        (truncated, "ended after"),
        (corrupt, "SHA-256"),
        (padded, "exceeds"),
    ];
    let refusals = cases.map(async |(broken, cause)| {
        let root = tempfile::tempdir().unwrap();
        let channel = mirror(&package, vec![broken; 3]).await;
        let error = fetch(root.path(), &channel, &package).await.unwrap_err();
        let message = format!("{error:#}");
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
        let left = fs::read_dir(&root)
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["tool-1.0-0.lock"]);
    });
    futures::future::join_all(refusals).await;
}

#[tokio::test]
async fn recovers_from_a_dropped_download_and_a_killed_run() {
    let (package, bytes) = old_format();
    let root = tempfile::tempdir().unwrap();
    for leftover in ["tool-1.0-0.partial", "tool-1.0-0"] {
        fs::create_dir_all(root.path().join(leftover).join("junk")).unwrap();
    }
    let channel = mirror(&package, vec![bytes[..9].to_vec(), bytes]).await;
    assert_eq!(
        fetch(root.path(), &channel, &package).await.unwrap(),
        "bin/tool"
    );
}
