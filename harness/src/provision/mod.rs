//! The life of a cluster in a run: created or borrowed, looked over, collected, deleted.

mod crashes;
mod create;
mod inspect;
mod tagging;
mod teardown;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

pub use create::HeldCluster;
pub use tagging::check_group_is_free;

use crate::cluster::Management;
use crate::cluster::flavor::{Flavor, Source};
use crate::cluster::names::Names;
use crate::context::RunContext;
use crate::error::ErrorKind;
use crate::{Error, Result, collect};

/// Where the clusters of a run come from.
pub struct Provisioner {
    pub context: Arc<RunContext>,
    /// Absent if the run only borrows a cluster.
    management: Option<Arc<Management>>,
    /// `CLUSTER_NAME`, until it is used. It can name one cluster only.
    given_names: Mutex<Option<Names>>,
    /// An error here says why no cluster can be had.
    readiness: Result,
}

impl Provisioner {
    pub fn new(
        context: Arc<RunContext>,
        management: Option<Management>,
        given_names: Option<Names>,
        readiness: Result,
    ) -> Arc<Self> {
        if let Some(management) = &management {
            management.crashes.forget_earlier();
        }
        Arc::new(Self {
            context,
            management: management.map(Arc::new),
            given_names: Mutex::new(given_names),
            readiness,
        })
    }

    pub fn readiness(&self) -> Result {
        self.readiness.clone()
    }

    /// Like [`Self::readiness`], and reports an error as the run's failure.
    pub fn report_readiness(&self) -> Result {
        self.readiness().inspect_err(|error| {
            if error.kind() != ErrorKind::Interrupted {
                self.context.fail(error);
            }
        })
    }

    pub fn management(&self) -> Result<&Arc<Management>> {
        let management = self.management.as_ref();
        management.ok_or_else(|| Error::new("there is no management cluster"))
    }

    /// Reports the crashes in the management cluster that no test has, and completes its logs.
    pub async fn finish(&self) {
        let (context, Some(management)) = (&self.context, &self.management) else {
            return;
        };
        let crashed = collect::attempt(context, &management.folder, "crashes", async {
            Ok(self.unreported_crashes(management).await)
        });
        if let Some(Err(error)) = crashed.await {
            context.fail(error);
        }
        collect::attempt(context, &management.folder, "logs", async {
            management.logs.finish().await;
            Ok(())
        })
        .await;
    }

    fn management_controllers(&self) -> Vec<Arc<Value>> {
        let management = self.management.as_deref();
        management.map(Management::controllers).unwrap_or_default()
    }

    /// The name of a new cluster, and its namespace in the management cluster.
    fn name_cluster(&self, flavor: &Flavor) -> (String, String) {
        if matches!(flavor.source, Source::Existing(_)) {
            return (flavor.name.clone(), String::new());
        }
        let given = self.given_names.lock().take();
        let names = given.unwrap_or_else(|| Names::generate(&flavor.name));
        (names.cluster, names.namespace)
    }
}
