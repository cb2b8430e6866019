//! Diagnoses one failure of a run from its evidence folder.

use std::path::Path;

use kubetrial_model::path::Packet;
use serde::{Deserialize, Serialize};

use crate::azure_error::shorten;
use crate::json_file::JsonFile;
use crate::log::line;
use crate::scope::{self, Logged};
use crate::state::State;
use crate::{Finding, Signatures};

/// What the harness knows of a failure: `failure.json` in its evidence folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The format's version: 1.
    pub schema: u32,
    /// What went wrong, or with a `check`, its particulars.
    pub message: String,
    /// The name of the check that failed, which selects a signature.
    pub check: Option<String>,
    /// The cluster, and so its namespace in the management cluster.
    pub cluster: String,
    /// The test's namespace. `None` if the cluster itself failed.
    pub namespace: Option<String>,
    /// When the test or the cluster's step began, in RFC 3339.
    pub started: String,
    /// When it failed, in RFC 3339.
    pub ended: String,
    /// The packet that did not arrive.
    pub packet: Option<Packet>,
}

/// Diagnoses one test's or one cluster's failure, the likeliest cause first.
///
/// `failure` is its evidence folder, `clusters/<cluster>/failures/<name>`, either within `artifacts`
/// or relative to it. Evidence paths are relative to `artifacts`. Missing files are done without.
pub fn explain_failure(artifacts: &Path, failure: &Path, signatures: &Signatures) -> Vec<Finding> {
    let folder = if failure.starts_with(artifacts) {
        failure.to_owned()
    } else {
        artifacts.join(failure)
    };
    let record = JsonFile::read(artifacts, &folder.join("failure.json"));
    let Some(failure) = record.parse::<Failure>() else {
        return Vec::new();
    };
    let state = State::read(artifacts, &folder);
    let Logged { own, shared } =
        scope::read_logs(artifacts, &folder, &failure, &record, signatures);
    let (decisive, doubtful): (Vec<_>, Vec<_>) =
        own.into_iter().partition(|ranked| ranked.decisive);
    let shared = if decisive.is_empty() {
        shared
    } else {
        Vec::new()
    };
    let mut logged: Vec<Finding> = decisive.into_iter().map(|ranked| ranked.finding).collect();

    let message = line::flatten(failure.message.as_bytes());
    let signature = failure
        .check
        .as_deref()
        .and_then(|check| signatures.for_check(check, &message));
    let mut checked = signature
        .filter(|signature| !signature.ignore)
        .map(|signature| Finding {
            count: 1,
            evidence: vec![record.evidence("\"message\"")],
            ..signature.finding(Some(&shorten(&message)))
        });
    if let Some(state) = &state {
        checked = state.trace(&failure, checked);
    }
    // An error of the test's own explains a check that only shows a symptom.
    let place = if signature.is_some_and(|signature| signature.symptom) {
        logged.len()
    } else {
        0
    };
    logged.splice(place..place, checked);
    let mut rest: Vec<_> = doubtful.into_iter().chain(shared).collect();
    rest.sort_by_key(|ranked| !ranked.decisive);
    logged.extend(rest.into_iter().map(|ranked| ranked.finding));

    let mut findings: Vec<Finding> = Vec::new();
    for mut finding in logged {
        if let Some(state) = &state {
            state.refine(&mut finding);
        }
        match findings
            .iter_mut()
            .find(|known| (&known.id, &known.code) == (&finding.id, &finding.code))
        {
            Some(known) => known.absorb(finding),
            None => findings.push(finding),
        }
    }
    findings
}
