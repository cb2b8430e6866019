//! Strips the kubelet's timestamps, and by them drops what a resumed stream sends again.

use jiff::Timestamp;

#[derive(Default)]
pub struct Cursor {
    /// The time of the last line written, and how many bytes of lines had that time.
    pub written: Option<(Timestamp, usize)>,
    /// How many of those bytes this stream has still to repeat.
    repeats: usize,
    /// Whether this stream has passed what was written.
    caught_up: bool,
    stamp: Vec<u8>,
    /// The time of the line that is being read, once its stamp is complete.
    line: Option<Timestamp>,
}

impl Cursor {
    /// RFC 3339 with nanoseconds and an offset, and a space.
    const LONGEST_STAMP: usize = 36;

    pub fn resume(&mut self) -> Option<Timestamp> {
        *self = Self {
            written: self.written,
            repeats: self.written.map_or(0, |(_, bytes)| bytes),
            ..Self::default()
        };
        self.written.map(|(time, _)| time)
    }

    pub fn take(&mut self, mut piece: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(piece.len());
        while !piece.is_empty() {
            let end = if self.line.is_some() {
                memchr::memchr(b'\n', piece)
            } else {
                memchr::memchr2(b' ', b'\n', piece)
            };
            let (part, rest) = piece.split_at(end.map_or(piece.len(), |end| end + 1));
            piece = rest;
            if self.line.is_some() {
                self.keep(part, &mut text);
                continue;
            }
            self.stamp.extend_from_slice(part);
            if end.is_some() || self.stamp.len() > Self::LONGEST_STAMP {
                let time = str::from_utf8(&self.stamp)
                    .ok()
                    .and_then(|stamp| stamp.trim_end().parse().ok());
                self.line = time.or(Some(self.written.unwrap_or_default().0));
                if time.is_none() {
                    let unstamped = std::mem::take(&mut self.stamp);
                    self.keep(&unstamped, &mut text);
                }
                self.stamp.clear();
            }
        }
        text
    }

    fn keep(&mut self, part: &[u8], text: &mut Vec<u8>) {
        let time = self.line.unwrap_or_default();
        if part.ends_with(b"\n") {
            self.line = None;
        }
        let (last, bytes) = self.written.unwrap_or((time, 0));
        let repeated = match time.cmp(&last) {
            std::cmp::Ordering::Less if !self.caught_up => part.len(),
            std::cmp::Ordering::Equal if !self.caught_up => part.len().min(self.repeats),
            _ => 0,
        };
        if time == last {
            self.repeats = self.repeats.saturating_sub(repeated);
        }
        if let Some(new) = part.get(repeated..).filter(|new| !new.is_empty()) {
            self.caught_up = true;
            self.written = Some((time, if time == last { bytes } else { 0 } + new.len()));
            text.extend_from_slice(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_breaks_anywhere_resumes_without_gap_or_repeat() {
        let stamped = b"2026-01-02T03:04:05.1Z one\n2026-01-02T03:04:05.2Z same time\n2026-01-02T03:04:05.2Z same time\n2026-01-02T03:04:06Z \nno stamp\n";
        for cut in 0..stamped.len() {
            let mut cursor = Cursor::default();
            let mut text = cursor.take(&stamped[..cut]);
            cursor.resume();
            text.extend(stamped.chunks(7).flat_map(|piece| cursor.take(piece)));
            assert_eq!(
                String::from_utf8(text).unwrap(),
                "one\nsame time\nsame time\n\nno stamp\n",
                "cut at {cut}"
            );
        }
    }
}
