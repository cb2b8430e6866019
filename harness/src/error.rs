//! Why a spec did not pass.

use std::fmt;

use kubetrial_model::path::Packet;

/// The result of a step of a spec.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a spec did not pass: a failure, or a reason to skip it. Any standard error converts to it.
#[derive(Clone)]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone, Default)]
pub(crate) struct Details {
    pub kind: Kind,
    pub message: String,
    pub check: Option<String>,
    pub packet: Option<Packet>,
    pub expected: Option<String>,
    pub last_seen: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Inside a wait, this means "not yet".
    #[default]
    Failed,
    /// It ends a wait at once.
    FailedForGood,
    Skipped,
    Interrupted,
}

impl Error {
    /// A failure.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(Kind::Failed, message)
    }

    /// Ends the spec as skipped, for `reason`.
    pub fn skip(reason: impl fmt::Display) -> Self {
        Self::of(Kind::Skipped, reason)
    }

    /// Names the check that failed, so that a signature can explain the failure.
    #[must_use]
    pub fn check(mut self, name: &str) -> Self {
        self.0.check = Some(name.to_owned());
        self
    }

    pub(crate) fn of(kind: Kind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            ..Details::default()
        }))
    }

    pub(crate) fn for_good(message: impl fmt::Display) -> Self {
        Self::of(Kind::FailedForGood, message)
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
        if self.0.kind == Kind::Failed {
            self.0.kind = Kind::FailedForGood;
        }
        self
    }

    pub(crate) fn kind(&self) -> Kind {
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
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error with those of its causes that it does not already quote.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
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
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl From<kubetrial_model::text::InputError> for UsageError {
    fn from(error: kubetrial_model::text::InputError) -> Self {
        Self::new(error)
    }
}
