//! Why a lab did not start.

/// Why a lab did not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are wrong, or the lab cannot run on this platform.
    #[error("{0}")]
    Usage(String),
    /// Anything else.
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}
