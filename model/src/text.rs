//! Reads the files that people write, however their editor saved them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The largest template, config or spec file that is read: 16 MiB.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// A mistake in something that the user supplied, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    /// The file's name, as the user gave it.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl InputError {
    /// An error in `file`, at `line` if that is known.
    pub fn new(file: impl fmt::Display, line: Option<usize>, message: impl fmt::Display) -> Self {
        Self {
            file: file.to_string(),
            line,
            message: message.to_string(),
        }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for InputError {}

/// Reads a text file of at most [`MAX_FILE_BYTES`], and [`decode`]s it.
pub fn read(path: impl AsRef<Path>) -> Result<String, InputError> {
    let name = path.as_ref().display().to_string();
    let unreadable = |error| InputError::new(&name, None, format!("cannot read it: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES as u64 {
        return Err(too_large(&name));
    }
    // A pipe or a device has no length to check.
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    decode(&name, &bytes)
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark, and ends every line with `\n`.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, InputError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(too_large(name));
    }
    let (encoding, mark) = encoding_of(bytes);
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.ok_or_else(|| too_large(name))?);
    let (result, _) = decoder.decode_to_string_without_replacement(&bytes[mark..], &mut text, true);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (offset, message) = match (text.find('\0'), result) {
        (None, DecoderResult::InputEmpty) => return Ok(text),
        (Some(offset), _) => (offset, "holds a NUL byte, so it is not text".to_owned()),
        _ => (
            text.len(),
            format!("not valid {}; save the file as UTF-8", encoding.name()),
        ),
    };
    Err(InputError::new(name, Some(line_at(&text, offset)), message))
}

/// The encoding of a text that starts with `head`, and the length of its byte-order mark.
pub fn encoding_of(head: &[u8]) -> (&'static Encoding, usize) {
    if let Some(marked) = Encoding::for_bom(head) {
        return marked;
    }
    // Mostly-ASCII text in UTF-16 has a zero in every other byte.
    let units = || head.chunks_exact(2).take(256);
    let mostly_zero = |half: usize| {
        units()
            .filter(|unit| unit[half] == 0 && unit[1 - half] != 0)
            .count()
            * 2
            > units().count()
    };
    match (mostly_zero(0), mostly_zero(1)) {
        (true, _) => (UTF_16BE, 0),
        (_, true) => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    }
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

fn too_large(name: &str) -> InputError {
    InputError::new(
        name,
        None,
        format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20),
    )
}
