//! A run with all that must come before its first cluster: doctor's checks, and a management cluster.

use std::sync::Arc;

use kubetrial_harness::azure::Arm;
use kubetrial_harness::cluster::Management;
use kubetrial_harness::context::{RunContext, Stop};
use kubetrial_harness::error::UsageError;
use kubetrial_harness::provision::Provisioner;
use kubetrial_harness::run::Plan;
use kubetrial_harness::secrets::Secrets;
use kubetrial_harness::settings::Wait;
use kubetrial_harness::wait::Waiting;
use kubetrial_harness::{Error, Result};
use kubetrial_report::Results;

use crate::bootstrap::Bootstrap;
use crate::doctor::Demands;

/// It must be [closed](Self::close).
pub struct PreparedRun {
    provisioner: Arc<Provisioner>,
    /// Present if the run makes its own management cluster.
    bootstrap: Option<Bootstrap>,
}

impl PreparedRun {
    /// Starts a run of `plan`, whose console prints its `verdicts` or only progress. An error means
    /// that nothing was created. What goes wrong after that is the provisioner's to report.
    pub async fn open(
        plan: &Plan,
        secrets: Secrets,
        stop: Stop,
        verdicts: bool,
    ) -> Result<Self, UsageError> {
        plan.settings.variables.disclose_to(&secrets);
        let demands = plan.provisions().then(|| Demands::of(plan)).transpose()?;
        let needs_kind = demands.is_some() && plan.settings.options.management_kubeconfig.is_none();
        if needs_kind {
            // Missing credentials are the likelier mistake, so they are named before missing programs.
            Arm::new(&plan.settings.variables, &plan.settings.timeouts, &secrets)?;
        }
        let bootstrap = needs_kind
            .then(|| Bootstrap::new(&plan.settings))
            .transpose()?;
        let mut context = plan.open(secrets, stop.clone(), verdicts)?;
        let mut management = None;
        let readiness = match demands {
            Some(mut demands) => {
                let preparing = async {
                    examine(&mut demands, &mut context).await?;
                    connect(&demands, bootstrap.as_ref(), &context, &mut management).await
                };
                stop.unless_stopped(preparing).await
            }
            None => Ok(()),
        };
        let names = plan.given_names.clone();
        Ok(Self {
            provisioner: Provisioner::new(Arc::new(context), management, names, readiness),
            bootstrap,
        })
    }

    /// Where the run's clusters come from.
    pub fn provisioner(&self) -> &Arc<Provisioner> {
        &self.provisioner
    }

    /// Ends the run and writes its reports.
    pub async fn close(self) -> Results {
        let context = &self.provisioner.context;
        self.provisioner.finish().await;
        context.bus.write_reports().await;
        if let Some(bootstrap) = &self.bootstrap {
            bootstrap.remove(context).await;
        }
        context.close().await
    }
}

/// It resolves the release that the settings ask for.
async fn examine(demands: &mut Demands, context: &mut RunContext) -> Result {
    let Some(arm) = &context.arm else {
        return Ok(());
    };
    let checkup = demands
        .examine(arm, &mut context.settings, &context.secrets)
        .await;
    checkup
        .notices()
        .for_each(|notice| context.bus.notice(notice));
    checkup.verdict()
}

/// `slot` is filled as soon as the cluster answers, so that its logs are kept if a later check fails.
async fn connect(
    demands: &Demands,
    bootstrap: Option<&Bootstrap>,
    context: &RunContext,
    slot: &mut Option<Management>,
) -> Result {
    let settings = &context.settings;
    let kubeconfig = match bootstrap {
        Some(bootstrap) => bootstrap.create(context, demands.blueprints()).await?,
        None => (settings.options.management_kubeconfig.clone())
            .ok_or_else(|| Error::new("there is no management cluster"))?,
    };
    let management = slot.insert(Management::connect(&kubeconfig, context).await?);
    if bootstrap.is_some() {
        Bootstrap::await_controllers(management, settings).await?;
    }
    demands
        .check_management(&management.kube, &kubeconfig, settings)
        .await?;
    // Their first list tells which restarts are older than the run.
    let pods = &management.pods;
    let listed = Waiting::new(
        &settings.timeouts,
        Wait::Api,
        "the management cluster's pods",
    );
    listed
        .watching(pods)
        .until_seen(|| pods.current().map(drop))
        .await
}
