//! Says what each entry of a log means.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;
use std::sync::LazyLock;

use kubetrial_model::text::InputError;
use memchr::memmem::Finder;
use regex::Regex;

use super::entries::Shape;
use super::extent::Extent;
use super::guesses::{Lead, Weight};
use super::recency::EXCERPT;
use super::{Entry, Form, entries, line};
use crate::Signatures;
use crate::azure_error::pattern;
use crate::condition::Condition;
use crate::signatures::Match;

/// Controllers repeat themselves word for word, so this many bytes of entries are remembered.
const MEMORY: usize = 8 << 20;
/// What is kept of an entry to quote it.
const MAX_QUOTE: usize = 4 << 10;

static WARNING: LazyLock<Finder> = LazyLock::new(|| Finder::new("Warning"));
static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:[sS]ervice[ (=/]"?|object"?[=:]"?|(?:LoadBalancer|Pool|PoolDeleted|ensure)\()([a-z0-9-]+)/([a-z0-9-]+)"#,
        r"| [A-Z]\w+/([a-z0-9-]+)/([a-z0-9.-]+) x\d",
        r#"|Namespace:"([a-z0-9-]+)", Name:"([a-z0-9-]+)""#,
        r#"|(?: service/|\bname"?="|"object":\{"name":")([a-z0-9-]+)"#,
    ))
});

/// An entry that reports trouble or its end.
pub(crate) struct Observation {
    /// The signature that knows its error.
    pub error: Option<Match>,
    pub lead: Option<Rc<Lead>>,
    pub success: bool,
    /// The signatures whose errors it shows to be over.
    pub cures: Vec<usize>,
    /// The name of the object that it is about.
    pub subject: Option<String>,
    /// The namespace, if that object is a Service or the like.
    pub namespace: Option<String>,
}

type Remembered = HashMap<Box<[u8]>, Option<Rc<Observation>>>;

pub(crate) struct LogReader<'a> {
    signatures: &'a Signatures,
    /// Whether it also looks for trouble that no signature knows.
    guesses: bool,
    /// By klog's level.
    remembered: HashMap<Option<u8>, Remembered>,
    remembered_bytes: usize,
}

impl<'a> LogReader<'a> {
    /// Reads what the signatures know.
    pub fn new(signatures: &'a Signatures) -> Self {
        Self {
            signatures,
            guesses: false,
            remembered: HashMap::new(),
            remembered_bytes: 0,
        }
    }

    /// Reads all trouble.
    pub fn guessing(signatures: &'a Signatures) -> Self {
        Self {
            guesses: true,
            ..Self::new(signatures)
        }
    }

    /// Calls `visit` with each error and each success.
    pub fn read(
        &mut self,
        name: &str,
        log: impl Read,
        mut visit: impl FnMut(Entry, &Observation),
    ) -> Result<Extent, InputError> {
        let result = entries::scan(log, self.signatures.triggers(), self.guesses, |entry| {
            let observation = match entry.shape {
                Shape::Logged => self.observe_logged(entry),
                Shape::Condition => self
                    .observe_condition(&Condition::from_lines(entry.bytes))
                    .map(Rc::new),
                Shape::FailedTest => self
                    .observe(&line::flatten(entry.bytes), Form::FailedTest)
                    .map(Rc::new),
            };
            if let Some(observation) = observation {
                visit(entry, &observation);
            }
        });
        result.map_err(|error| InputError::new(name, None, format!("cannot read it: {error}")))
    }

    /// What a `message` means that comes from no log, and is known to have `form`.
    pub fn observe(&self, message: &str, form: Form) -> Option<Observation> {
        self.interpret(&line::flatten(message.as_bytes()), false, Some(form))
    }

    pub fn observe_condition(&self, condition: &Condition) -> Option<Observation> {
        self.observe(&condition.to_string(), condition.form()?)
    }

    fn observe_logged(&mut self, entry: Entry) -> Option<Rc<Observation>> {
        let (level, body) = line::body(entry.bytes);
        let may_have_form = || {
            !matches!(level, Some(b'I' | b'W'))
                || entry.line <= EXCERPT
                || WARNING.find(body).is_some()
        };
        if !(self.guesses && may_have_form() || self.signatures.may_match(body)) {
            return None;
        }
        if let Some(known) = self
            .remembered
            .get(&level)
            .and_then(|known| known.get(body))
        {
            return known.clone();
        }
        let text = line::flatten(body);
        let json_info = || {
            text.starts_with('{')
                && [r#""v":"#, r#""level":"info""#, r#""level":"debug""#]
                    .iter()
                    .any(|mark| text.contains(mark))
        };
        let info = level == Some(b'I') || json_info();
        // Warning events are logged at the info level.
        let quiet = info && !text.contains("Warning");
        let observation = self
            .interpret(&text, quiet, Form::of(level, info, &text))
            .map(Rc::new);
        self.remembered_bytes += body.len() + body.len().min(MAX_QUOTE) + 256;
        if self.remembered_bytes > MEMORY {
            self.remembered.clear();
            self.remembered_bytes = 0;
        }
        self.remembered
            .entry(level)
            .or_default()
            .insert(body.into(), observation.clone());
        observation
    }

    /// How much an entry of `form` that matched `error` means. `None` if nothing.
    fn weight(&self, form: Form, error: Option<&Match>) -> Option<Weight> {
        let Some(signature) = error.map(|error| self.signatures.get(error.index)) else {
            return Some(Weight::Real);
        };
        // Whether a connection that failed is a failure depends on what comes after.
        let routine = signature.routine || signature.id == "network-error";
        match () {
            () if signature.ignore && !signature.transient && !routine && !form.stands() => None,
            () if form.stands() || form == Form::Crash && !signature.routine => Some(Weight::Real),
            () if routine || signature.repeats > 1 && !signature.transient => Some(Weight::Routine),
            () if signature.transient => Some(Weight::Retried),
            () => Some(Weight::Real),
        }
    }

    fn interpret(&self, text: &str, quiet: bool, form: Option<Form>) -> Option<Observation> {
        let error = self.signatures.find(text, quiet);
        let plain = error.is_none() && form.is_none_or(|form| form >= Form::Mention);
        let success = plain && self.signatures.is_success(text);
        let cures = if plain {
            self.signatures.cured_by(text)
        } else {
            Vec::new()
        };
        let lead = form.filter(|_| !success).and_then(|form| {
            let weight = self.weight(form, error.as_ref())?;
            let quote = line::clip(text, MAX_QUOTE);
            Some(Rc::new(Lead::new(form, weight, error.as_ref(), quote)))
        });
        let error = error.filter(|error| !self.signatures.get(error.index).ignore);
        if error.is_none() && lead.is_none() && !success && cures.is_empty() {
            return None;
        }
        let captures = SUBJECT.captures(text);
        let mut names: Vec<&str> = captures
            .iter()
            .flat_map(|captures| captures.iter().skip(1).flatten())
            .map(|name| name.as_str())
            .collect();
        let mut next = || names.pop().map(|name| line::clip(name, 253).to_owned());
        Some(Observation {
            error,
            lead,
            success,
            cures,
            subject: next(),
            namespace: next(),
        })
    }
}
