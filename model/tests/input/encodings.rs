use kubetrial_model::text;

#[test]
fn every_encoding_gives_the_same_text() {
    let plain = "name: Größe 🦀\nkind: Cluster\n";
    for ending in ["\n", "\r\n", "\r"] {
        for mark in ["", "\u{feff}"] {
            let saved = format!("{mark}{}", plain.replace('\n', ending));
            let little = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [saved.into_bytes(), little, big] {
                assert_eq!(text::decode("f", &bytes).unwrap(), plain);
            }
        }
    }
}

#[test]
fn what_is_not_text_is_refused_at_its_line() {
    let latin1 = text::decode("f", b"a: 1\r\nb: Gr\xf6\xdfe\r\n").unwrap_err();
    assert_eq!(
        latin1.to_string(),
        "f:2: not valid UTF-8; save the file as UTF-8"
    );
    assert_eq!(text::decode("f", b"a: 1\n\nb\0").unwrap_err().line, Some(3));
}

#[test]
fn files_are_read_up_to_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my template.yaml");
    assert!(
        text::read(&path)
            .unwrap_err()
            .to_string()
            .contains("my template.yaml: cannot read")
    );
    std::fs::write(&path, "a: 1\r\n").unwrap();
    assert_eq!(text::read(&path).unwrap(), "a: 1\n");
    std::fs::File::create(&path)
        .unwrap()
        .set_len(text::MAX_FILE_BYTES as u64 + 1)
        .unwrap();
    assert_eq!(
        text::read(&path).unwrap_err().message,
        "larger than the limit of 16 MiB"
    );
}
