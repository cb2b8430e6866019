//! Undoes a log's compression and encoding.

use std::io::{self, Cursor, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use kubetrial_model::text;
use memchr::{memchr, memmem};

const GZIP: &[u8] = b"\x1f\x8b";
/// A browser that saves a compressed log from Prow may compress it once more.
const MAX_GZIP_LAYERS: usize = 2;
const UNSUPPORTED: &[(&[u8], &str)] = &[
    (GZIP, "gzip"),
    (b"PK\x03\x04", "zip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh9", "bzip2"),
];

/// The bytes of a log, as UTF-8 that may hold invalid sequences.
pub(super) struct Source<'a> {
    reader: Box<dyn Read + 'a>,
    /// Whether a gzip stream ended before its end.
    pub is_cut: bool,
}

pub(super) fn open<'a>(reader: impl Read + 'a) -> io::Result<Source<'a>> {
    let mut source = Source {
        reader: Box::new(reader),
        is_cut: false,
    };
    let mut layers = 0;
    loop {
        let mut head = vec![0; 512];
        let length = source.fill(&mut head)?;
        head.truncate(length);
        if head.starts_with(GZIP) && layers < MAX_GZIP_LAYERS {
            source.reader = Box::new(MultiGzDecoder::new(Cursor::new(head).chain(source.reader)));
            layers += 1;
            continue;
        }
        if let Some((_, format)) = UNSUPPORTED
            .iter()
            .find(|(magic, _)| head.starts_with(magic))
        {
            return Err(io::Error::other(format!(
                "this is a {format} archive; unpack it first"
            )));
        }
        if head.is_empty() && layers > 0 {
            return Err(io::Error::other("the gzip stream is empty or cut short"));
        }
        let (encoding, mark) = text::encoding_of(&head);
        let rest = Cursor::new(head.split_off(mark)).chain(source.reader);
        source.reader = if encoding == encoding_rs::UTF_8 {
            Box::new(rest)
        } else {
            Box::new(
                DecodeReaderBytesBuilder::new()
                    .encoding(Some(encoding))
                    .build(rest),
            )
        };
        return Ok(source);
    }
}

impl Source<'_> {
    /// Reads until `buffer` is full or the log ends. A gzip stream that was cut short just ends.
    pub fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        while length < buffer.len() {
            match self.reader.read(&mut buffer[length..]) {
                Ok(0) => break,
                Ok(read) => length += read,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.is_cut = true;
                    break;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(length)
    }
}

/// Undoes what pasting does to a log: no-break spaces, and `\r` for a line's end. Returns the new length.
pub(super) fn tidy(text: &mut [u8]) -> usize {
    const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
    // Beside `\n`, a `\r` is a progress bar's, and editors count no line for it.
    if let (None, [body @ .., _]) = (memchr(b'\n', text), &mut *text) {
        body.iter_mut()
            .filter(|byte| **byte == b'\r')
            .for_each(|byte| *byte = b'\n');
    }
    let spaces: Vec<usize> = memmem::find_iter(text, NO_BREAK_SPACE).collect();
    for (dropped, &at) in spaces.iter().enumerate() {
        let next = spaces.get(dropped + 1).map_or(text.len(), |next| *next);
        text[at - dropped] = b' ';
        text.copy_within(at + NO_BREAK_SPACE.len()..next, at - dropped + 1);
    }
    text.len() - spaces.len()
}
