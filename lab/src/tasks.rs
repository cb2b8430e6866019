//! The lab's background tasks: they end together, and one that fails is a crash of the lab.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A scope of tasks. Clones share it.
#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    pub stop: CancellationToken,
    first_crash: watch::Sender<Option<String>>,
}

impl Tasks {
    /// A scope that can be stopped on its own, and stops with this one.
    pub fn child(&self) -> Self {
        Self {
            stop: self.stop.child_token(),
            ..self.clone()
        }
    }

    /// Runs `work` until the scope stops. An error or a panic is reported as a crash of `part`.
    pub fn spawn(
        &self,
        part: impl Into<String>,
        work: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let (part, scope) = (part.into(), self.clone());
        self.tracker.spawn(async move {
            let work = AssertUnwindSafe(work).catch_unwind();
            let cause = match scope.stop.run_until_cancelled(work).await {
                None | Some(Ok(Ok(()))) => return,
                Some(Ok(Err(error))) => format!("{error:#}"),
                Some(Err(panic)) => {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
                    format!("panicked: {}", text.unwrap_or_default())
                }
            };
            // While a scope stops, its tasks fail because the others are gone. That is no crash.
            if !scope.stop.is_cancelled() {
                scope.first_crash.send_modify(|first| {
                    first.get_or_insert(format!("{part}: {cause}"));
                });
            }
        });
    }

    /// The first crash in any scope.
    pub async fn crashed(&self) -> String {
        let mut crashes = self.first_crash.subscribe();
        let crash = crashes.wait_for(Option::is_some).await;
        crash.ok().and_then(|text| text.clone()).unwrap_or_default()
    }

    /// Stops every task, and waits until they and their processes are gone.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_child_scope_is_a_crash() {
        let tasks = Tasks::default();
        tasks.spawn("healthy", async { Ok(()) });
        tasks.child().spawn("the part", async { panic!("oh no") });
        assert_eq!(tasks.crashed().await, "the part: panicked: oh no");
    }
}
