//! Masks text that arrives in pieces.

use super::{Secrets, mask, shapes};

/// At most this much text is held back. Past it, a tail longer than any secret is.
pub(super) const MOST_HELD: usize = 1 << 20;
pub(super) const LONGEST_SECRET: usize = 1 << 17;

/// Redacts text that arrives in pieces, wherever the borders fall.
pub struct Redacting {
    secrets: Secrets,
    held: Vec<u8>,
}

impl Redacting {
    /// Starts a text.
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
        }
    }

    /// Takes in `piece`, and returns what is safe to write by now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let before = self.held.len();
        self.held.extend_from_slice(piece);
        let mut released = Vec::new();
        if let Some(newline) = piece.iter().rposition(|byte| *byte == b'\n') {
            let lines = &self.held[..=before + newline];
            released = self.release(shapes::unfinished(lines).unwrap_or(lines.len()));
        }
        if self.held.len() > MOST_HELD {
            let wanted = self.held.len() - LONGEST_SECRET;
            let mut found = self.secrets.find(&self.held);
            found.retain(|range| range.start < wanted);
            let end = found.last().map_or(wanted, |range| range.end.max(wanted));
            released.extend_from_slice(&mask(&self.held[..end], &found));
            self.held.drain(..end);
        }
        released
    }

    /// Returns the rest.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let released = self.secrets.redact(&self.held[..end]).into_owned();
        self.held.drain(..end);
        released
    }
}
