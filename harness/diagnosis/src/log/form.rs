//! Tells trouble by the form of an entry, whatever it is about.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use crate::azure_error::shorten;
use crate::condition::Condition;
use crate::{Confidence, Finding};

/// How an entry shows that something is wrong, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Form {
    /// A test's failure, with its message.
    FailedTest,
    /// A test's failure, by name alone.
    FailedTestName,
    Crash,
    Condition,
    WarningEvent,
    Error,
    /// An exit status, with no word of why.
    Exit,
    /// A pod's or a Node's state in a listing.
    BadState,
    /// A condition that tells only of waiting.
    Waiting,
    /// The wording of an error, in a line that has no level.
    Mention,
    /// An error that was logged at a low level.
    Aside,
}

/// The first that matches decides.
const PATTERNS: &[(Form, &str)] = &[
    (Form::Error, r"^\[FAILED\] Failed to (?:start|mount) "),
    (
        Form::FailedTest,
        r"<failure\b|\w \[(?:FAILED|PANICKED|TIMEDOUT)\] \w",
    ),
    (
        Form::FailedTestName,
        r"^(?:\[(?:FAIL|Fail)\] |--- FAIL: |FAIL! -- |\S* ?Failure \[\d|\S* ?\[(?:FAILED|PANICKED|TIMEDOUT)\])",
    ),
    (
        Form::Crash,
        r#"(?:^|\s)panic: |^fatal error: |"command failed"|problem running manager|(?:^| )level=fatal|"level":"fatal"|^FATAL\b|Kernel panic"#,
    ),
    (Form::Condition, r#"^"?[fF]ailure ?Message"?: +\S"#),
    (
        Form::WarningEvent,
        r#"^(?:\S+ ){0,6}Warning +[A-Z][a-z]\w+ |(?:type|msg)"?[=:] ?["']Warning["']"#,
    ),
    (
        Form::Error,
        r#"^(?i:error|fatal)\b[: ]|\bERROR\b|(?:^| )level=error|"level":"error"|^\{.*"err(?:or)?":"|^The \w+ "\S+" is invalid|^Unable to connect to the server|^The connection to the server|command not found|^Traceback \(|^\w+(?:Error|Exception): "#,
    ),
    (
        Form::Exit,
        r"(?i:exit(?:ed)?(?: with)? (?:status|code)):? +[1-9]|code=(?:exited|killed|dumped), status=[1-9]|^make(?:\[\d+\])?: \*\*\*",
    ),
    (
        Form::BadState,
        r"\b(?:CrashLoopBackOff|OOMKilled|ImagePullBackOff|ErrImagePull|CreateContainer\w*Error)\b|^\S+ NotReady\b|^(?:[a-z0-9.-]+ ){0,2}[a-z0-9.]+-[a-z0-9.-]+ [Ff]alse [A-Z]|^Taints:.*uninitialized|^(?:\S+ ){1,7}(?:Error|Failed)(?: \d\S*)*$",
    ),
    (Form::Waiting, r"^[^\w*]*\* [A-Z]\w+: "),
    (
        Form::Mention,
        r#"(?i)(?:^|[ "'(`])(?:failed|unable to|cannot|can't|could not|couldn't|error|invalid|timed out|denied|forbidden|refused|unauthorized|not found|no such|does not exist|not supported|is not ready|i/o timeout|deadline exceeded|exiting)(?:[ :,.]|$)|\b(?:err|failures)=""#,
    ),
];

static FORMS: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = PATTERNS
        .iter()
        .map(|(_, pattern)| format!("(?-u){pattern}"));
    RegexSet::new(patterns).expect("the patterns are constants")
});
/// The value that holds the error in a structured entry.
static ERROR_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\b(?:err|error|message|failures)"?[=:]["<] ?(.+?)(?: ?[">] "?[\w.-]+"?=|","|"\}| ?[">]?$)"#;
    Regex::new(pattern).expect("the pattern is a constant")
});

impl Form {
    /// `level` is klog's, and `text` is flattened. `quiet` says that it was logged as information.
    pub fn of(level: Option<u8>, quiet: bool, text: &str) -> Option<Self> {
        let forms = FORMS.matches(text.as_bytes());
        let mut forms = forms.iter().map(|index| PATTERNS[index].0);
        match level {
            Some(b'F') => Some(Self::Crash),
            Some(b'E') => forms
                .find(|form| *form == Self::Crash)
                .or(Some(Self::Error)),
            None if !quiet => match Condition::from_row(text) {
                Some(condition) => condition.form(),
                None => forms.next(),
            },
            _ if forms.any(|form| form == Self::WarningEvent) => Some(Self::WarningEvent),
            _ => ["rror ", "rror:", "ailed ", "ailed:", "failures=", " err="]
                .iter()
                .any(|word| text.contains(word))
                .then_some(Self::Aside),
        }
    }

    /// Whether it shows how things stand or ended, so that later lines do not outdate it.
    pub fn stands(self) -> bool {
        matches!(
            self,
            Self::FailedTest
                | Self::FailedTestName
                | Self::Condition
                | Self::BadState
                | Self::Waiting
        )
    }

    pub fn is_test(self) -> bool {
        matches!(self, Self::FailedTest | Self::FailedTestName)
    }

    /// The guess that quotes the entry `text`, with no evidence yet.
    pub fn guess(self, text: &str) -> Finding {
        let (id, summary, next_step) = match self {
            Self::FailedTest | Self::FailedTestName => (
                "failed-test",
                "A test failed",
                "Give explain the job's whole artifacts folder, and read the controllers' logs for the time of this step.",
            ),
            Self::Crash | Self::Exit => (
                "process-exited",
                "A process gave up",
                "Correct what it names, or read the lines before this one. kubectl logs --previous shows them for a container.",
            ),
            Self::Condition => (
                "unmet-condition",
                "An object reports a failure",
                "Read the object's events, and its controller's log from the time at which the condition changed.",
            ),
            Self::Waiting => (
                "unmet-condition",
                "An object is not ready",
                "Follow what it waits for with clusterctl describe cluster --show-conditions all or kubectl describe, and read that object's controller's log.",
            ),
            Self::WarningEvent => (
                "warning-event",
                "Kubernetes warns",
                "Read the log of the component that sent the event.",
            ),
            Self::BadState => (
                "bad-state",
                "An object is in a bad state",
                "Run kubectl describe on it, and for a pod kubectl logs --previous.",
            ),
            Self::Error | Self::Mention | Self::Aside => (
                "first-error",
                "No signature knows this error",
                "Read the lines before it, and look for its words in the source of the program that logged it.",
            ),
        };
        Finding {
            id: id.to_owned(),
            summary: format!("{summary} ({})", shorten(&self.gist(text))),
            next_step: next_step.to_owned(),
            confidence: Confidence::Guess,
            ..Finding::default()
        }
    }

    /// The entry without what surrounds its error.
    fn gist(self, text: &str) -> String {
        let value = ERROR_VALUE
            .captures(text.as_bytes())
            .and_then(|found| found.get(1));
        let message = text
            .split_once(r#""msg":""#)
            .and_then(|(_, rest)| rest.split(r#"",""#).next());
        let row = Condition::from_row(text).filter(|_| self.stands());
        let text = text.split(" goroutine ").next().unwrap_or(text);
        match (value, row) {
            (Some(value), _) if !self.stands() || text.contains("<failure") => {
                String::from_utf8_lossy(value.as_bytes()).into_owned()
            }
            (_, Some(row)) => row.to_string(),
            _ => match text.split_once("] ") {
                Some((source, message)) if source.contains(".go:") && !source.contains(' ') => {
                    message.to_owned()
                }
                _ => message.unwrap_or(text).trim_start_matches('{').to_owned(),
            },
        }
    }
}
