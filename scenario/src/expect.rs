//! The steps that expect something, eventually or throughout a period.

use kubetrial_model::json::JsonExt;
use serde_json::{Map, Value};

use super::format::{ObjectState, ResourceState};
use super::matching::{Case, mismatch};
use super::scalars::{Period, ReachOptions};
use kubetrial_harness::trial::internals::TrialInternals;
use kubetrial_harness::{Error, Result, Service, Trial};

pub(super) async fn reach(
    t: &Trial,
    service: &Service,
    options: &ReachOptions,
    reachable: bool,
) -> Result {
    if let Some(origin) = options.from {
        let not = if reachable { "" } else { "not " };
        let what = format!(
            "Service {} {not}to be reachable from {origin}",
            options.name
        );
        let look = || t.reach_from(service, origin, reachable);
        return match options.throughout {
            Some(period) => t.throughout(&what, Some(period.0), look).await,
            None => t.eventually(&what, look).await,
        };
    }
    match options.throughout {
        None if reachable => t.expect_reachable(service).await,
        None => t.expect_unreachable(service).await,
        Some(period) => {
            let what = format!(
                "Service {} to be {}reachable",
                options.name,
                if reachable { "" } else { "un" }
            );
            t.throughout(&what, Some(period.0), || t.reach_once(service, reachable))
                .await
        }
    }
}

pub(super) async fn object(t: &Trial, state: &ObjectState) -> Result {
    let ObjectState {
        api_version,
        kind,
        name,
        ..
    } = state;
    let subject = name
        .as_ref()
        .map_or_else(|| format!("any {kind}"), |name| format!("{kind} {name}"));
    let wanted = Wanted {
        subject,
        pattern: &state.pattern,
        absent: state.absent,
        throughout: state.throughout,
        case: Case::Exact,
    };
    let found = || async {
        match name {
            Some(name) => t.get(api_version, kind, name).await.map(Vec::from_iter),
            None => t.list(api_version, kind).await,
        }
    };
    wanted.expect(t, found).await
}

pub(super) async fn resource(t: &Trial, state: &ResourceState) -> Result {
    let id = t.resource_id(&state.id)?;
    let wanted = Wanted {
        subject: id.short().to_owned(),
        pattern: &state.pattern,
        absent: state.absent,
        throughout: state.throughout,
        case: Case::Any,
    };
    let found = || async {
        if id.name() == "*" {
            t.resources_like(&id).await
        } else {
            t.resource(&id).await.map(Vec::from_iter)
        }
    };
    wanted.expect(t, found).await
}

struct Wanted<'a> {
    subject: String,
    pattern: &'a Map<String, Value>,
    absent: bool,
    throughout: Option<Period>,
    case: Case,
}

impl Wanted<'_> {
    async fn expect<F: Future<Output = Result<Vec<Value>>>>(
        &self,
        t: &Trial,
        found: impl Fn() -> F,
    ) -> Result {
        let pattern = Value::from(self.pattern.clone());
        let verb = if self.pattern.is_empty() {
            "exist".to_owned()
        } else {
            format!("match {pattern}")
        };
        let what = format!(
            "{} {}to {verb}",
            self.subject,
            if self.absent { "not " } else { "" }
        );
        let look = || async { self.judge(&pattern, &found().await?) };
        match self.throughout {
            Some(period) => t.throughout(&what, Some(period.0), look).await,
            None => t.eventually(&what, look).await,
        }
    }

    fn judge(&self, pattern: &Value, found: &[Value]) -> Result {
        let mut differences = Vec::new();
        for item in found {
            match mismatch("", pattern, item, self.case) {
                None if self.absent => return Err(Error::new(format!("{} is there", item.name()))),
                None => return Ok(()),
                Some(difference) => differences.push(format!("in {}, {difference}", item.name())),
            }
        }
        differences.truncate(5);
        match (self.absent, found) {
            (true, _) => Ok(()),
            (false, []) => Err(Error::new("there is none")),
            (false, _) => Err(Error::new(differences.join("; "))),
        }
    }
}
