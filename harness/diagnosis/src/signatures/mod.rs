//! The known errors, and what each means.

mod matcher;
mod schema;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use kubetrial_model::text::{self, InputError};

pub(crate) use matcher::Match;
use matcher::Matcher;
use schema::{Signature, SignatureFile};

/// The first signature that matches wins and ranks first, so causes come before their symptoms.
const BUILT_IN: &[&str] = &[
    include_str!("../../signatures/access.yaml"),
    include_str!("../../signatures/capacity.yaml"),
    include_str!("../../signatures/load-balancers.yaml"),
    include_str!("../../signatures/machines.yaml"),
    include_str!("../../signatures/joining.yaml"),
    include_str!("../../signatures/pod-network.yaml"),
    include_str!("../../signatures/controllers.yaml"),
    include_str!("../../signatures/retries.yaml"),
    include_str!("../../signatures/fallbacks.yaml"),
    include_str!("../../signatures/routine.yaml"),
    include_str!("../../signatures/checks.yaml"),
];

/// The signatures that a diagnosis matches errors against. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Signatures(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    signatures: Vec<Signature>,
    successes: Vec<String>,
    user_phrases: Vec<String>,
    matcher: Matcher,
}

impl Signatures {
    /// The signatures that come with kubetrial.
    pub fn built_in() -> Self {
        static COMPILED: LazyLock<Signatures> = LazyLock::new(|| {
            let (mut signatures, mut successes) = (Vec::new(), Vec::new());
            for text in BUILT_IN {
                let file =
                    SignatureFile::parse("built-in signatures", text).expect("they are valid");
                signatures.extend(file.signatures);
                successes.extend(file.successes);
            }
            Signatures::compile(signatures, successes, Vec::new()).expect("they are few")
        });
        COMPILED.clone()
    }

    /// Adds a file's signatures ahead of the present ones, and in place of those with the same id.
    pub fn extend_from(&mut self, path: impl AsRef<Path>) -> Result<(), InputError> {
        let name = path.as_ref().display().to_string();
        let SignatureFile {
            mut signatures,
            successes,
            ..
        } = SignatureFile::parse(&name, &text::read(path)?)?;
        let phrases = signatures
            .iter()
            .flat_map(|signature| signature.text.iter().chain(&signature.cured_by))
            .chain(&successes);
        let user_phrases: Vec<String> = phrases.chain(&self.0.user_phrases).cloned().collect();
        let kept = self
            .0
            .signatures
            .iter()
            .filter(|old| signatures.iter().all(|new| new.id != old.id));
        signatures.extend(kept.cloned().collect::<Vec<_>>());
        *self = Self::compile(
            signatures,
            [successes, self.0.successes.clone()].concat(),
            user_phrases,
        )
        .map_err(|error| InputError::new(&name, None, format!("too many phrases: {error}")))?;
        Ok(())
    }

    fn compile(
        signatures: Vec<Signature>,
        successes: Vec<String>,
        user_phrases: Vec<String>,
    ) -> Result<Self, aho_corasick::BuildError> {
        let matcher = Matcher::new(&signatures, &successes, &user_phrases)?;
        Ok(Self(Arc::new(Compiled {
            signatures,
            successes,
            user_phrases,
            matcher,
        })))
    }

    pub(crate) fn triggers(&self) -> &AhoCorasick {
        &self.0.matcher.triggers
    }

    pub(crate) fn may_match(&self, entry: &[u8]) -> bool {
        self.0.matcher.gate.is_match(entry)
    }

    pub(crate) fn is_success(&self, text: &str) -> bool {
        self.0.matcher.successes.is_match(text)
    }

    /// The signatures whose errors `text` shows to be over.
    pub(crate) fn cured_by(&self, text: &str) -> Vec<usize> {
        self.0.matcher.cured_by(text)
    }

    pub(crate) fn find(&self, text: &str, quiet: bool) -> Option<Match> {
        self.0.matcher.find(&self.0.signatures, text, quiet)
    }

    pub(crate) fn for_check(&self, check: &str, message: &str) -> Option<&Signature> {
        self.0
            .matcher
            .find_check(&self.0.signatures, check, message)
            .map(|index| self.get(index))
    }

    /// `index` comes from a [`Match`].
    pub(crate) fn get(&self, index: usize) -> &Signature {
        &self.0.signatures[index]
    }
}
