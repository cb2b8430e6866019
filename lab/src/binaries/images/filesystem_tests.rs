use std::fs;
use std::io::{Cursor, Write};

use serde_json::{Value, json};

use super::super::Contents;
use super::*;

/// A layer of entries written `path=text`, `path/`, `path->symlink` or `path=>hard link`.
/// The names go in unchecked, as a hostile builder would write them.
fn layer(entries: &[&str]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for entry in entries {
        let kinds = [
            ("->", EntryType::Symlink),
            ("=>", EntryType::Link),
            ("=", EntryType::Regular),
        ];
        let (kind, (path, rest)) = (kinds.iter())
            .find_map(|(sign, kind)| Some((*kind, entry.split_once(sign)?)))
            .unwrap_or((EntryType::Directory, (entry, "")));
        let (text, target) = if kind.is_file() {
            (rest, "")
        } else {
            ("", rest)
        };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(text.len() as u64);
        header.set_cksum();
        tar.append(&header, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn stacked(blobs: impl IntoIterator<Item = Vec<u8>>) -> anyhow::Result<Filesystem> {
    let mut image = Filesystem::new(tempfile::tempfile().unwrap());
    (blobs.into_iter()).try_for_each(|blob| image.add_layer(Cursor::new(blob)))?;
    Ok(image)
}

fn image(layers: &[&[&str]]) -> Filesystem {
    stacked(layers.iter().map(|entries| layer(entries))).unwrap()
}

fn read(image: &Filesystem, path: impl AsRef<Path>) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy");
    image
        .copy(image.file(path.as_ref())?, &copy, 0o644)
        .unwrap();
    Some(fs::read_to_string(copy).unwrap())
}

/// The text of each of `paths`, or `-`.
fn texts(image: &Filesystem, paths: &str) -> String {
    let texts = paths
        .split(' ')
        .map(|path| read(image, path).unwrap_or("-".into()));
    texts.collect::<Vec<_>>().join(" ")
}

#[test]
fn layers_are_read_however_they_are_compressed() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&layer(&["./a=gzip"])).unwrap();
    let zstd = zstd::encode_all(&layer(&["/b=zstd"])[..], 1).unwrap();
    let blobs = [
        gzip.finish().unwrap(),
        zstd,
        Vec::new(),
        layer(&["c=plain"]),
    ];
    assert_eq!(
        texts(&stacked(blobs).unwrap(), "/a /b /c"),
        "gzip zstd plain"
    );
}

#[test]
fn a_later_layer_replaces_and_hides() {
    let image = image(&[
        &[
            "new=1",
            "gone=1",
            "gone-not=1",
            "dir/a=1",
            "opaque/a=1",
            "was-dir/a=1",
            "kept/a=1",
        ],
        &["new=2", ".wh.gone=", ".wh.dir=", "was-dir=2", "kept/"],
        &["opaque/b=3", "opaque/.wh..wh..opq=", "own=3", ".wh.own="],
    ]);
    assert_eq!(texts(&image, "new gone gone-not dir/a"), "2 - 1 -");
    assert_eq!(texts(&image, "was-dir was-dir/a kept/a"), "2 - 1");
    assert_eq!(texts(&image, "opaque/a opaque/b own"), "- 3 3");
}

#[test]
fn links_are_followed_within_the_image() {
    let image = image(&[
        &[
            "usr/bin/a=1",
            "bin->usr/bin",
            "hard=>usr/bin/a",
            "loop->loop",
        ],
        &[
            "usr/bin/a=2",
            "bin/b=3",
            "opt/c->../bin/b",
            "opt/d->/bin/../bin/a",
        ],
    ]);
    assert_eq!(
        texts(&image, "bin/a hard usr/bin/b opt/c opt/d loop"),
        "2 1 3 3 2 -"
    );
}

#[test]
fn a_hostile_layer_neither_writes_nor_reads_outside() {
    let outside = tempfile::tempdir_in("/tmp").unwrap();
    fs::write(outside.path().join("secret"), "secret").unwrap();
    let folder = outside.path().display();
    let entries = [
        format!("{folder}/absolute=1"),
        format!("door->{folder}"),
        format!("stairs->../../../../../..{folder}"),
        "door/through=2".into(),
        "stairs/up=3".into(),
        "door/.wh.secret=".into(),
        format!("soft->{folder}/secret"),
        format!("hard=>{folder}/secret"),
    ];
    let image = image(&[&entries.each_ref().map(String::as_str)]);
    assert_eq!(
        texts(&image, "door/absolute stairs/through door/up"),
        "1 2 3"
    );
    assert_eq!(
        texts(&image, "soft hard door/secret stairs/secret"),
        "- - - -"
    );
    let left = fs::read_dir(&outside)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["secret"]);

    for entry in ["../up=1", "a/../../up=1", "hard=>../up"] {
        let refusal = stacked([layer(&[entry])]).err().unwrap().to_string();
        assert!(refusal.contains("leads out of the image"), "{refusal}");
    }
}

#[test]
fn a_layer_that_is_cut_short_is_refused() {
    let mut cut = layer(&["program=0123456789"]);
    cut.truncate(512 + 5);
    assert!(stacked([cut]).is_err());
}

#[test]
fn the_program_is_found_as_a_container_runtime_would() {
    let image = image(&[&[
        "go-runner=runner",
        "usr/local/bin/tool=tool",
        "app/tool=app",
    ]]);
    let extracted = |contents: Contents, config: Value| {
        let folder = tempfile::tempdir().unwrap();
        match contents.extract(&image, &json!({"config": config}), folder.path()) {
            Ok(()) => fs::read_to_string(folder.path().join("out")).unwrap(),
            Err(error) => error.to_string(),
        }
    };
    let container = |command| Contents::of_container("out", command);
    let runner = || json!({"Entrypoint": ["/go-runner"], "Cmd": ["tool"]});
    for (contents, config, expected) in [
        (container(Some("tool")), runner(), "tool"),
        (
            container(Some("tool")),
            json!({"Env": ["PATH=/bin:/app"]}),
            "app",
        ),
        (
            container(Some("./tool")),
            json!({"WorkingDir": "/app"}),
            "app",
        ),
        (
            container(Some("other")),
            runner(),
            "the image has no program `other`",
        ),
        (container(None), runner(), "runner"),
        (
            container(None),
            json!({"Entrypoint": null, "Cmd": ["tool"]}),
            "tool",
        ),
        (container(None), json!(null), "the image has no entrypoint"),
        (Contents::likely("out", "tool"), runner(), "tool"),
        (Contents::likely("out", "other"), runner(), "runner"),
    ] {
        assert_eq!(extracted(contents, config), expected);
    }
}
