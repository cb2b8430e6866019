//! Why a spec did not pass.

use std::fmt;

use kubetrial_model::cause::Cause;
use kubetrial_model::path::Packet;

/// The result of a step of a spec.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a spec did not pass: a failure, or a reason to skip it. Any standard error converts to it.
#[derive(Clone)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone, Default)]
pub(crate) struct Details {
    pub kind: ErrorKind,
    pub message: String,
    /// Where in a spec's file it failed. It is shown, and is no part of the cause.
    pub place: Option<String>,
    pub check: Option<String>,
    pub packet: Option<Packet>,
    pub expected: Option<String>,
    pub last_seen: Option<String>,
    /// The error code with which Azure refused a call of ours.
    pub azure_code: Option<String>,
    /// Further causes, which have none of their own.
    pub others: Vec<Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// Inside a wait, this means "not yet".
    #[default]
    Failed,
    /// It ends a wait at once.
    FailedForGood,
    Skipped,
    /// The checks cannot judge the spec.
    Blocked,
    Interrupted,
}

impl ErrorKind {
    fn gravity(self) -> u8 {
        match self {
            Self::Skipped => 0,
            Self::Blocked => 1,
            Self::Interrupted => 2,
            Self::Failed => 3,
            Self::FailedForGood => 4,
        }
    }
}

impl Error {
    /// A failure.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Failed, message)
    }

    /// Ends the spec as skipped, for `reason`.
    pub fn skip(reason: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Skipped, reason)
    }

    /// Ends the spec as blocked, which is red: it applies to the cluster, but cannot be judged.
    pub fn blocked(reason: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Blocked, reason)
    }

    /// A failure that no waiting will mend. It ends [`Trial::eventually`](crate::Trial::eventually) at once.
    pub fn for_good(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::FailedForGood, message)
    }

    /// Names the check that failed, so that a signature can explain the failure.
    #[must_use]
    pub fn check(mut self, name: &str) -> Self {
        self.0.check = Some(name.to_owned());
        self
    }

    pub(crate) fn of(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            ..Details::default()
        }))
    }

    /// One error with each of `errors` as a cause, or `Ok` if there are none. The gravest leads.
    pub(crate) fn all(errors: impl IntoIterator<Item = Self>) -> Result {
        let mut causes: Vec<Self> = errors.into_iter().flat_map(Self::into_causes).collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.kind().gravity()));
        let mut causes = causes.into_iter();
        let Some(mut first) = causes.next() else {
            return Ok(());
        };
        first.0.others = causes
            .filter(|cause| cause.kind() != ErrorKind::Skipped)
            .collect();
        Err(first)
    }

    pub(crate) fn into_causes(mut self) -> Vec<Self> {
        let others = std::mem::take(&mut self.0.others);
        std::iter::once(self).chain(others).collect()
    }

    /// This error and the further ones, as the reports and the known failures see them.
    pub(crate) fn causes(&self) -> Vec<Cause> {
        let cause = |Self(details): &Self| {
            let mut codes = Vec::from_iter(details.azure_code.clone());
            for code in kubetrial_diagnosis::azure_codes(&details.message) {
                if !codes.contains(&code) {
                    codes.push(code);
                }
            }
            Cause {
                check: details.check.clone(),
                message: details.message.clone(),
                last_seen: details.last_seen.clone(),
                codes,
            }
        };
        std::iter::once(self)
            .chain(&self.0.others)
            .map(cause)
            .collect()
    }

    #[must_use]
    pub(crate) fn azure_code(mut self, code: impl Into<String>) -> Self {
        self.0.azure_code = Some(code.into());
        self
    }

    /// A failure to deliver `packet`, whose path a diagnosis will trace.
    pub(crate) fn unreachable(packet: &Packet, message: impl fmt::Display) -> Self {
        let mut error = Self::new(message).check("unreachable");
        error.0.packet = Some(packet.clone());
        error
    }

    /// The same failure, but one that no waiting will mend.
    #[must_use]
    pub(crate) fn final_verdict(mut self) -> Self {
        if self.0.kind == ErrorKind::Failed {
            self.0.kind = ErrorKind::FailedForGood;
        }
        self
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[must_use]
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(with_causes(&error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.0.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.0.message)?;
        let mut others = self.0.others.iter();
        others.try_for_each(|other| write!(f, "\n\nAlso: {other}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// [`Error::context`] for kubetrial's other crates. It is no part of the public API.
pub trait ErrorContext {
    #[must_use]
    fn context(self, context: impl fmt::Display) -> Self;

    /// Says where in a spec's file a failure came. A reason to skip or stop stays as it is.
    #[must_use]
    fn at(self, place: &str) -> Self;
}

impl ErrorContext for Error {
    fn context(self, context: impl fmt::Display) -> Self {
        Self::context(self, context)
    }

    fn at(mut self, place: &str) -> Self {
        if matches!(self.kind(), ErrorKind::Failed | ErrorKind::FailedForGood) {
            self.0.place = Some(place.to_owned());
        }
        self
    }
}

/// An error with those of its causes that it does not already quote.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Returns an [`Error`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return ::std::result::Result::Err($crate::Error::new(::std::format!($($message)+)));
        }
    };
}

/// Bad usage or bad input, found before anything was provisioned. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl UsageError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl From<kubetrial_model::text::InputError> for UsageError {
    fn from(error: kubetrial_model::text::InputError) -> Self {
        Self::new(error)
    }
}
