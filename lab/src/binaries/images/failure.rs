//! The failures that callers tell apart.

use std::fmt::Display;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0} does not have it; check the name and the tag")]
    Missing(String),
    /// Later it may work.
    #[error(
        "{0} does not serve it now (KUBETRIAL_IMAGE_MIRROR names another registry, HTTPS_PROXY a \
         proxy, SSL_CERT_FILE a certificate authority)"
    )]
    Unreachable(String),
}

/// The user must ask for something else.
pub fn unsuitable(why: impl Display) -> anyhow::Error {
    Error::Usage(format!("{why:#}")).into()
}

pub fn is_missing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Missing(_)))
}

pub fn is_unreachable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Failure::Unreachable(_)))
}

/// Tells a mistake of the user's from a failure, whatever context was added to it.
pub fn classify(error: anyhow::Error) -> Error {
    if is_missing(&error) || matches!(error.downcast_ref(), Some(Error::Usage(_))) {
        Error::Usage(format!("{error:#}"))
    } else {
        Error::Failed(error)
    }
}
