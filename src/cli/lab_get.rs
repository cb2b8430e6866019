//! `kubetrial lab get`.

use kubetrial_harness::azure::{Arm, api_version};
use kubetrial_harness::driver::ClusterArgs;
use kubetrial_model::ArmId;
use kubetrial_model::arm::Kind;
use serde_json::Value;

use super::target::{self, TargetArgs};
use super::{Abort, Context, Verdict, print, variable};

const EXAMPLES: &str = "\
Examples, after `. lab/env`:
  kubetrial lab get loadBalancers                 all of them, in every resource group
  kubetrial lab get /subscriptions/.../NAME       one resource, by its id";

/// Print resources of a running lab's Azure as JSON
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A kind such as loadBalancers or publicIPAddresses, or a resource's id
    what: String,
}

pub(super) async fn command(args: Args, context: &Context) -> Result<Verdict, Abort> {
    if variable("KUBETRIAL_SIMULATED").is_none() {
        let advice =
            "this shell points at no lab; start `kubetrial lab up --dir lab`, then run `. lab/env`";
        return Err(Abort::Usage(advice.into()));
    }
    let target = TargetArgs {
        target: Some(target::Kind::Azure),
        ..TargetArgs::default()
    };
    let settings = target.settings(&ClusterArgs::default(), context)?;
    let arm = Arm::new(&settings.variables, &settings.timeouts, &context.secrets)?;
    let failed = |error: kubetrial_harness::Error| Abort::Failed(error.to_string());
    let found = match args.what.parse::<ArmId>() {
        Ok(id) => (arm.get(arm.url_of(&id)).await.map_err(failed)?)
            .ok_or_else(|| Abort::Failed(format!("the lab has no {id}")))?,
        Err(_) => {
            let kind = Kind::named(&args.what).map_err(|error| Abort::Usage(error.to_string()))?;
            if !kind.is_top_level() {
                return Err(Abort::Usage(format!(
                    "name one of the {} by its id",
                    kind.name
                )));
            }
            all_of(&arm, kind).await.map_err(failed)?
        }
    };
    print(format!("{found:#}\n"))
}

async fn all_of(arm: &Arm, kind: &Kind) -> kubetrial_harness::Result<Value> {
    let mut all = Vec::new();
    for group in arm.groups().await? {
        let group = arm.group_id(&group.name);
        let path = format!("{group}/providers/{}/{}", kind.namespace, kind.name);
        all.extend(arm.list(arm.url(&path, api_version(&path))).await?);
    }
    Ok(all.into())
}
