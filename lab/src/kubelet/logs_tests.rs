use futures::{StreamExt, TryStreamExt};

use super::*;

const LOG: &str =
    "I0102 03:04:05.000001 one\nE0102 03:04:06.000002 two\n\tmore\nI0102 03:04:07.000003 three";

fn open(output: Output, ended: CancellationToken, query: &str) -> Reader {
    let mut run = Run::new(output, ended);
    run.started = "2029-12-31T23:59:59Z".parse().unwrap();
    let uri = format!("/?{query}").parse().unwrap();
    Reader::open(run, &axum::extract::Query::try_from_uri(&uri).unwrap()).unwrap()
}

async fn read(text: &str, query: &str) -> String {
    let output = Output::Text(text.as_bytes().into());
    let chunks = open(output, CancellationToken::new(), query).into_stream();
    String::from_utf8(chunks.try_concat().await.unwrap()).unwrap()
}

#[tokio::test]
async fn obeys_each_option() {
    assert_eq!(read(LOG, "").await, LOG);
    assert_eq!(read(LOG, "tailLines=9").await, LOG);
    assert_eq!(read(LOG, "tailLines=0").await, "");
    assert_eq!(read("a\nb\nc\n", "tailLines=2").await, "b\nc\n");
    assert_eq!(read(LOG, "tailLines=2&limitBytes=7").await, "\tmore\nI");
    assert_eq!(
        read(LOG, "sinceTime=2030-01-02T03:04:06Z&timestamps=true").await,
        "2030-01-02T03:04:06.000002000Z E0102 03:04:06.000002 two\n\
         2030-01-02T03:04:06.000002000Z \tmore\n\
         2030-01-02T03:04:07.000003000Z I0102 03:04:07.000003 three"
    );
}

#[tokio::test]
async fn a_long_line_comes_in_pieces_with_one_timestamp() {
    let text = format!("first\n{}\nlast\n", "x".repeat(10 * CHUNK));
    let output = Output::Text(text.as_bytes().into());
    let reader = open(
        output,
        CancellationToken::new(),
        "timestamps=true&tailLines=2",
    );
    let chunks: Vec<_> = reader.into_stream().try_collect().await.unwrap();
    assert!(chunks.iter().all(|chunk| chunk.len() < 3 * CHUNK));
    let stamps = chunks.concat().into_iter().filter(|byte| *byte == b'Z');
    assert_eq!(stamps.count(), 2);
}

#[tokio::test]
async fn following_waits_for_whole_lines_and_ends_with_the_container() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "one\ntw").unwrap();
    let ended = CancellationToken::new();
    let reader = open(
        Output::File(file.path().into()),
        ended.clone(),
        "follow=true",
    );
    let mut chunks = reader.into_stream().map(Result::unwrap).boxed();
    assert_eq!(chunks.next().await.unwrap(), b"one\n");
    write!(file, "o\nlast words").unwrap();
    ended.cancel();
    assert_eq!(chunks.concat().await, b"two\nlast words");
}
