//! Says what each entry of a log means.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;
use std::sync::LazyLock;

use kubetrial_model::text::InputError;
use regex::Regex;

use super::{Entry, entries, line};
use crate::Signatures;
use crate::azure_error::pattern;
use crate::signatures::Match;

/// Controllers repeat themselves word for word, so this many bytes of entries are remembered.
const MEMORY: usize = 8 << 20;

static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:[sS]ervice[ (=/]"?|object"?[=:]"?|(?:LoadBalancer|Pool|PoolDeleted|ensure)\()([a-z0-9-]+)/([a-z0-9-]+)"#,
        r"| [A-Z]\w+/([a-z0-9-]+)/([a-z0-9.-]+) x\d",
        r#"|Namespace:"([a-z0-9-]+)", Name:"([a-z0-9-]+)""#,
        r#"|(?: service/|\bname"?="|"object":\{"name":")([a-z0-9-]+)"#,
    ))
});

/// An entry that reports an error or a success.
pub(crate) struct Observation {
    /// `None` for a success.
    pub error: Option<Match>,
    /// The name of the object that it is about.
    pub subject: Option<String>,
    /// The namespace, if that object is a Service or the like.
    pub namespace: Option<String>,
}

type Remembered = HashMap<Box<[u8]>, Option<Rc<Observation>>>;

pub(crate) struct LogReader<'a> {
    signatures: &'a Signatures,
    /// Entries at klog's info level, and the others.
    remembered: [Remembered; 2],
    remembered_bytes: usize,
}

impl<'a> LogReader<'a> {
    pub fn new(signatures: &'a Signatures) -> Self {
        Self {
            signatures,
            remembered: Default::default(),
            remembered_bytes: 0,
        }
    }

    /// Calls `visit` with each error and each success.
    pub fn read(
        &mut self,
        name: &str,
        log: impl Read,
        mut visit: impl FnMut(Entry, &Observation),
    ) -> Result<(), InputError> {
        let result = entries::scan(log, self.signatures.triggers(), |entry| {
            if let Some(observation) = self.observe(entry.bytes) {
                visit(entry, &observation);
            }
        });
        result.map_err(|error| InputError::new(name, None, format!("cannot read it: {error}")))
    }

    pub fn observe(&mut self, entry: &[u8]) -> Option<Rc<Observation>> {
        let (level, body) = line::body(entry);
        if !self.signatures.may_match(body) {
            return None;
        }
        let info = level == Some(b'I');
        if let Some(known) = self.remembered[usize::from(info)].get(body) {
            return known.clone();
        }
        let observation = self.interpret(&line::flatten(body), info).map(Rc::new);
        self.remembered_bytes += body.len() + 256;
        if self.remembered_bytes > MEMORY {
            self.remembered.iter_mut().for_each(HashMap::clear);
            self.remembered_bytes = 0;
        }
        self.remembered[usize::from(info)].insert(body.into(), observation.clone());
        observation
    }

    fn interpret(&self, text: &str, info: bool) -> Option<Observation> {
        let json_info = || {
            text.starts_with('{')
                && [r#""v":"#, r#""level":"info""#, r#""level":"debug""#]
                    .iter()
                    .any(|mark| text.contains(mark))
        };
        // Warning events are logged at the info level.
        let quiet = (info || json_info()) && !text.contains("Warning");
        let error = self.signatures.find(text, quiet);
        match &error {
            Some(error) if self.signatures.get(error.index).ignore => return None,
            None if !self.signatures.is_success(text) => return None,
            _ => {}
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
            subject: next(),
            namespace: next(),
        })
    }
}
