//! A controller that dies while a test runs fails that test.

use futures::future::OptionFuture;

use super::Trial;
use crate::Error;
use crate::cluster::Crashes;

/// A point in the deaths of the cluster's controllers, and in those of its management cluster.
#[derive(Clone, Copy)]
pub(crate) struct CrashMark(usize, usize);

impl Trial {
    pub(crate) fn crash_mark(&self) -> CrashMark {
        let management = self.management_crashes().map_or(0, Crashes::mark);
        CrashMark(self.0.cluster.crashes.mark(), management)
    }

    /// Resolves as soon as a controller has died after `mark`.
    pub(crate) async fn crash_since(&self, mark: CrashMark) -> Error {
        let next = async |crashes: &Crashes, position| {
            let crash = crashes.at(position).await;
            crashes.note_as_reported(&crash);
            crash.error()
        };
        let management = self
            .management_crashes()
            .map(|crashes| next(crashes, mark.1));
        tokio::select! {
            error = next(&self.0.cluster.crashes, mark.0) => error,
            Some(error) = OptionFuture::from(management) => error,
        }
    }

    fn management_crashes(&self) -> Option<&Crashes> {
        Some(&self.0.cluster.management.as_ref()?.crashes)
    }
}
