//! The parts of the format that concern the provider itself: its settings, its life and its faults.

use kubetrial_harness::{ArmFault, Result, Trial};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scalars::{self, Period};

/// What a spec needs of the provider.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ProviderNeeds {
    /// The oldest out-of-tree release that the spec suits, such as `v1.34`.
    #[schemars(with = "Option<String>")]
    pub since: Option<Minor>,
    /// Settings to lay over its `azure.json` before the first step.
    #[serde(default)]
    pub settings: Map<String, Value>,
}

/// The N of a release 1.N.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Minor(pub u64);

impl TryFrom<String> for Minor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let release = kubetrial_model::version::parse(&text);
        match release.filter(|release| (release.major, release.patch) == (1, 0)) {
            Some(release) => Ok(Self(release.minor)),
            None => Err(format!("`{text}` is not a minor release such as v1.34")),
        }
    }
}

/// Something that befalls the provider.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderAction {
    /// Kill it, start it again, and wait until it has gone over the spec's Services.
    Restart,
    /// Break its watches, and refuse it the API server.
    CutOff,
    /// Let it reach the API server again.
    Reconnect,
    /// Run the build of `--upgrade-from` in its place.
    EarlierBuild,
    /// Run the build under test again.
    Upgrade,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Fault {
    /// What later steps call it.
    pub name: String,
    /// Which calls it is for.
    pub method: Method,
    /// The path from the resource's type on, in which `*` is any text: `loadBalancers/*`.
    pub resource: String,
    /// What happens to the call.
    pub effect: Effect,
    /// How many matching calls are let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u32>,
    /// Act on every matching call, not only on one.
    #[serde(default, deserialize_with = "scalars::switch")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every_time: Option<bool>,
    /// For `refuse`: the HTTP status. By default 409.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// For `refuse` and `leave-failed`: the error's code. By default `InjectedFault`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// For `delay`: how long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "delete")]
    Delete,
    /// Any but a read.
    #[serde(alias = "write")]
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// It changes nothing, and gets an error.
    Refuse,
    /// It is accepted, its operation fails, and the resource is left Failed.
    LeaveFailed,
    /// It waits until the fault is lifted.
    Hang,
    /// It reaches ARM later.
    Delay,
    /// It takes effect, and its answer stops after the headers.
    StallAnswer,
    /// The read shows ARM as it was when the fault was set.
    Lag,
}

impl ProviderAction {
    pub(super) async fn befall(self, t: &Trial) -> Result {
        match self {
            Self::Restart => t.restart_provider().await,
            Self::CutOff => t.cut_off_provider().await,
            Self::Reconnect => t.reconnect_provider().await,
            Self::EarlierBuild => t.start_earlier_provider().await,
            Self::Upgrade => t.upgrade_provider().await,
        }
    }
}

impl Fault {
    /// The key that does not go with the others, and why.
    pub(super) fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let (effect, is_read) = (self.effect, self.method == Method::Get);
        let has_code = matches!(effect, Effect::Refuse | Effect::LeaveFailed);
        let is_no_error = |status| effect != Effect::Refuse || !(400..600).contains(&status);
        let mistakes = [
            (
                self.by.is_some() != (effect == Effect::Delay),
                "by",
                "`delay` takes `by`, and no other effect does",
            ),
            (
                self.status.is_some_and(is_no_error),
                "status",
                "only `refuse` takes a `status`, from 400 to 599",
            ),
            (
                self.code.is_some() && !has_code,
                "code",
                "only `refuse` and `leave-failed` take a `code`",
            ),
            (
                effect == Effect::Lag && !is_read,
                "method",
                "only a GET can lag",
            ),
            (
                effect == Effect::LeaveFailed && is_read,
                "method",
                "only a write can leave a resource Failed",
            ),
            (
                self.resource.starts_with('/') || self.resource.starts_with("Microsoft."),
                "resource",
                "begin with the resource's type, as in loadBalancers/*",
            ),
        ];
        let found = mistakes.into_iter().find(|(is_made, ..)| *is_made);
        found.map(|(_, key, why)| (key, why))
    }

    pub(super) fn to_arm_fault(&self) -> ArmFault {
        let method = format!("{:?}", self.method).to_uppercase();
        let mut fault = ArmFault::on(&method, &self.resource).after(self.after.unwrap_or(0));
        if self.every_time == Some(true) {
            fault = fault.every_time();
        }
        let code = self.code.as_deref().unwrap_or("InjectedFault");
        match self.effect {
            Effect::Refuse => fault.refuse(self.status.unwrap_or(409), code),
            Effect::LeaveFailed => fault.leave_failed(code),
            Effect::Hang => fault,
            Effect::Delay => fault.delay(self.by.map(|by| by.0).unwrap_or_default()),
            Effect::StallAnswer => fault.stall_answer(),
            Effect::Lag => fault.lag(),
        }
    }
}
