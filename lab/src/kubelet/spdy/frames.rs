//! The frames of SPDY/3.1 that a server needs. Kubernetes' clients use no flow control.

use std::collections::HashMap;

use anyhow::{Context as _, ensure};
use flate2::{Decompress, FlushDecompress};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::dictionary::dictionary;

const CONTROL: u32 = 1 << 31;
const VERSION: u32 = 3 << 16;
const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const HEADERS: u16 = 8;
const FIN: u8 = 1;
const LONGEST_HEADERS: usize = 16 << 10;
/// Opens a zlib stream that has no dictionary.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// The bit of a zlib header that says a dictionary's checksum follows.
const HAS_DICTIONARY: u8 = 0x20;

pub type StreamId = u32;
pub type Headers = HashMap<String, String>;

/// What a client sends.
#[derive(Debug, PartialEq)]
pub enum Incoming {
    Open(StreamId, Headers),
    Data {
        stream: StreamId,
        bytes: Vec<u8>,
        last: bool,
    },
    Reset(StreamId),
    Ping(u32),
    Other,
}

/// What a server sends.
pub enum Outgoing {
    Accept(StreamId),
    Data(StreamId, Vec<u8>),
    Finish(StreamId),
    Pong(u32),
}

/// All header blocks of a connection are one zlib stream.
#[derive(Default)]
pub struct Decoder(Option<Decompress>);

impl Decoder {
    pub async fn read(&mut self, from: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Incoming> {
        let first = from.read_u32().await?;
        let [flags, high, middle, low] = from.read_u32().await?.to_be_bytes();
        let mut bytes = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        from.read_exact(&mut bytes).await?;
        if first & CONTROL == 0 {
            let (stream, last) = (first, flags & FIN != 0);
            return Ok(Incoming::Data {
                stream,
                bytes,
                last,
            });
        }
        let mut rest = bytes.as_slice();
        Ok(match first as u16 {
            SYN_STREAM => {
                let stream = number(&mut rest)?;
                // The associated stream, the priority and the slot.
                take(&mut rest, 6)?;
                Incoming::Open(stream, self.headers(rest)?)
            }
            HEADERS => {
                number(&mut rest)?;
                self.headers(rest)?;
                Incoming::Other
            }
            RST_STREAM => Incoming::Reset(number(&mut rest)?),
            PING => Incoming::Ping(number(&mut rest)?),
            _ => Incoming::Other,
        })
    }

    fn headers(&mut self, mut block: &[u8]) -> anyhow::Result<Headers> {
        let inflater = match &mut self.0 {
            Some(inflater) => inflater,
            fresh => {
                if take(&mut block, 2)?[1] & HAS_DICTIONARY != 0 {
                    number(&mut block)?;
                }
                // This inflater takes no dictionary, but having just put one out is the same.
                let mut inflater = Decompress::new(false);
                inflate(&mut inflater, &stored(&dictionary()))?;
                fresh.insert(inflater)
            }
        };
        let plain = inflate(inflater, block)?;
        let mut rest = plain.as_slice();
        (0..number(&mut rest)?)
            .map(|_| Ok((text(&mut rest)?.to_lowercase(), text(&mut rest)?)))
            .collect()
    }
}

#[derive(Default)]
pub struct Encoder {
    has_sent_headers: bool,
}

impl Encoder {
    pub fn encode(&mut self, outgoing: Outgoing) -> Vec<u8> {
        let control = |kind| CONTROL | VERSION | u32::from(kind);
        match outgoing {
            Outgoing::Accept(stream) => {
                let mut body = stream.to_be_bytes().to_vec();
                if !std::mem::replace(&mut self.has_sent_headers, true) {
                    body.extend(ZLIB_HEADER);
                }
                // A count of no headers, then the empty block that marks a flush.
                body.extend([stored(&0_u32.to_be_bytes()), stored(&[])].concat());
                frame(control(SYN_REPLY), 0, &body)
            }
            Outgoing::Data(stream, bytes) => frame(stream, 0, &bytes),
            Outgoing::Finish(stream) => frame(stream, FIN, &[]),
            Outgoing::Pong(id) => frame(control(PING), 0, &id.to_be_bytes()),
        }
    }
}

fn frame(first: u32, flags: u8, body: &[u8]) -> Vec<u8> {
    let second = u32::from(flags) << 24 | body.len() as u32;
    [&first.to_be_bytes(), &second.to_be_bytes(), body].concat()
}

/// A deflate block that holds `bytes` uncompressed.
fn stored(bytes: &[u8]) -> Vec<u8> {
    let length = bytes.len() as u16;
    [
        &[0][..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        bytes,
    ]
    .concat()
}

fn inflate(inflater: &mut Decompress, block: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(LONGEST_HEADERS);
    inflater.decompress_vec(block, &mut plain, FlushDecompress::Sync)?;
    ensure!(plain.len() < LONGEST_HEADERS, "the headers are too long");
    Ok(plain)
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> anyhow::Result<&'a [u8]> {
    rest.split_off(..length).context("a frame is too short")
}

fn number(rest: &mut &[u8]) -> anyhow::Result<u32> {
    Ok(u32::from_be_bytes(take(rest, 4)?.try_into()?))
}

fn text(rest: &mut &[u8]) -> anyhow::Result<String> {
    let length = number(rest)? as usize;
    Ok(String::from_utf8_lossy(take(rest, length)?).into_owned())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    /// Two SYN_STREAMs from zlib. The first refers to the dictionary, the second to the first.
    const TWO_STREAMS: &str = "gAMAAQAAADcAAAABAAAAAAAAePnjxqfCAiU6cDorKUpNzIUWJaypoICGFMtF4BxgZGxuiZ\
        EvuBBOBQAAAP//gAMAAQAAABkAAAADAAAAAAAAwmoMqERKJMUUAAAAAP//";

    #[tokio::test]
    async fn headers_are_read_across_frames_and_a_cut_frame_is_an_error() {
        let bytes = BASE64_STANDARD.decode(TWO_STREAMS).unwrap();
        let (mut decoder, mut rest) = (Decoder::default(), bytes.as_slice());
        for (stream, kind) in [(1, "error"), (3, "data")] {
            let headers = [
                ("streamtype", kind),
                ("port", "2379"),
                ("user-agent", "text/plain"),
            ];
            let headers = headers.map(|(name, value)| (name.into(), value.into()));
            assert_eq!(
                decoder.read(&mut rest).await.unwrap(),
                Incoming::Open(stream, headers.into())
            );
        }
        for length in 0..20 {
            let cut = frame(CONTROL | VERSION | 1, 0, &bytes[8..8 + length]);
            assert!(Decoder::default().read(&mut cut.as_slice()).await.is_err());
        }
    }
}
