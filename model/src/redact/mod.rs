//! Keeps secrets out of everything that is written or printed.
//!
//! A value is masked before it is serialised, since a serialiser may fold or escape a secret
//! beyond recognition. Masking text is for what arrives as text, such as logs.

mod learn;
mod shapes;
mod spellings;
mod stream;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aho_corasick::AhoCorasick;
use parking_lot::RwLock;

pub use shapes::is_secret_variable;
pub use stream::Redacting;

const MASK: &str = "===REDACTED===";

/// Shorter values would mask ordinary words.
const SHORTEST: usize = 6;

/// The secrets of one run. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    spellings: BTreeSet<String>,
    /// Built on first use, since secrets arrive in bursts.
    matcher: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    /// `text` with its secrets masked.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        mask(text, &self.find(text))
    }

    /// `text` with its secrets masked.
    pub fn redact_str(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact(text.as_bytes())).into_owned()
    }

    fn insert(&self, spellings: impl IntoIterator<Item = String>) {
        let mut known = self.0.write();
        for spelling in spellings {
            if spelling.len() >= SHORTEST && known.spellings.insert(spelling) {
                known.matcher.take();
            }
        }
    }

    /// Where the secrets are, in order, with overlapping ones merged.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let known = self.0.read();
        let mut found = shapes::find(text);
        let build = || AhoCorasick::new(&known.spellings).ok();
        match known.matcher.get_or_init(build) {
            Some(matcher) => {
                found.extend(matcher.find_overlapping_iter(text).map(|hit| hit.range()))
            }
            // There are too many secrets to search for, so all of the text is masked.
            None => found.push(0..text.len()),
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        found
    }
}

fn mask<'a>(text: &'a [u8], ranges: &[Range<usize>]) -> Cow<'a, [u8]> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
    for range in ranges {
        masked.extend_from_slice(&text[done..range.start]);
        masked.extend_from_slice(MASK.as_bytes());
        done = range.end;
    }
    masked.extend_from_slice(&text[done..]);
    Cow::Owned(masked)
}
