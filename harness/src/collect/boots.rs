//! Finds a machine whose bootstrap has failed. Without its extension CAPZ takes such a machine
//! for healthy, so only its serial console tells why no Node comes.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use futures::future::join_all;
use tokio::time::sleep;

use super::MACHINES_AT_ONCE;
use super::azure::{self, Machine};
use crate::cluster::workload::Workload;
use crate::context::RunContext;
use crate::settings::Wait;
use crate::{Error, Result};

/// What kubeadm prints when it gives up. Its reasons follow.
const KUBEADM_FAILED: &str = "error execution phase";

/// What cloud-init and Cloudbase-Init print when a bootstrap script fails. Its output precedes.
const SCRIPT_FAILED: [&str; 4] = [
    "Failed to run module scripts_user",
    "Failed to run module scripts-user",
    "Failed running /var/lib/cloud",
    "User_data script ended with return code: 1",
];

/// What kubeadm prints when it has done its part.
const SUCCESSES: [&str; 2] = [
    "This node has joined the cluster",
    "control-plane has initialized successfully",
];

const QUOTED_LINES: usize = 4;

/// The machines that CAPZ makes for one cluster.
#[derive(Clone, Copy)]
pub(crate) struct Boots<'a> {
    pub context: &'a RunContext,
    pub group: &'a str,
    pub cluster: &'a str,
    /// Absent until the control plane answers.
    pub workload: Option<&'a Workload>,
}

impl Boots<'_> {
    /// The outcome of `waiting`, unless a machine first turns out to have failed its bootstrap.
    pub async fn unless_one_fails<T>(self, waiting: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = waiting => outcome,
            failure = self.failure() => Err(failure),
        }
    }

    /// It takes two looks in a row, since a bootstrap script may run kubeadm again.
    async fn failure(self) -> Error {
        let timeouts = &self.context.settings.timeouts;
        let pause = (timeouts.of(Wait::Grace) / 2).max(timeouts.of(Wait::Poll));
        let (storage, mut suspects) = (OnceLock::new(), BTreeSet::new());
        loop {
            sleep(pause).await;
            let failed = self.failed(&storage).await;
            if let Some((name, words)) = failed.iter().find(|(name, _)| suspects.contains(name)) {
                return Error::for_good(format!(
                    "machine {name} has no Node, and its boot log shows that its bootstrap failed:\n{words}"
                ));
            }
            suspects = failed.into_iter().map(|(name, _)| name).collect();
        }
    }

    /// A log that cannot be read says nothing, and leaves the verdict to the wait.
    async fn failed(&self, storage: &OnceLock<reqwest::Client>) -> Vec<(String, String)> {
        let mut machines = azure::joined(self.workload);
        if let Some(arm) = &self.context.arm {
            azure::add_owned(arm, self.group, self.cluster, &mut machines)
                .await
                .ok();
        }
        machines.retain(|machine| machine.node.is_none());
        let read = async |machine: Machine| {
            let log = azure::boot_log(self.context, machine.id.as_ref()?, storage).await;
            let words = last_words(&String::from_utf8_lossy(&log.ok()?))?;
            Some((machine.hostname, words))
        };
        let waiting = azure::most_telling(machines, MACHINES_AT_ONCE);
        let failed = join_all(waiting.into_iter().map(read)).await;
        failed.into_iter().flatten().collect()
    }
}

/// The lines that tell of a failed bootstrap, if the log has them.
fn last_words(log: &str) -> Option<String> {
    if SUCCESSES.iter().any(|phrase| log.contains(phrase)) {
        return None;
    }
    let lines: Vec<&str> = log.lines().map(str::trim_end).collect();
    let last = |phrase: &str| lines.iter().rposition(|line| line.contains(phrase));
    let at = last(KUBEADM_FAILED).or_else(|| {
        let end = SCRIPT_FAILED.into_iter().find_map(last)?;
        Some((end + 1).saturating_sub(QUOTED_LINES))
    })?;
    let quoted = lines.iter().skip(at).take(QUOTED_LINES);
    Some(Vec::from_iter(quoted.map(|line| format!("  {line}"))).join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bootstrap_that_gave_up_has_last_words() {
        let booting = "[  20.1] cloud-init[1402]: [preflight] Running pre-flight checks\r\n";
        let kubeadm =
            "[  21.0] cloud-init[1402]: error execution phase preflight: fatal errors:\r\n";
        let script = "[  22.0] cloud-init[1402]: cc_scripts_user.py[WARNING]: Failed to run module scripts_user\r\n";
        assert_eq!(last_words(booting), None);
        let words = last_words(&[booting, kubeadm, script].concat()).unwrap();
        assert!(
            words.starts_with("  [  21.0]") && words.ends_with("scripts_user"),
            "{words}"
        );
        assert!(
            last_words(&[booting, script].concat())
                .unwrap()
                .contains("pre-flight")
        );
        let joined = "[  40.0] cloud-init[1402]: This node has joined the cluster:\r\n";
        assert_eq!(last_words(&[kubeadm, joined, script].concat()), None);
    }
}
