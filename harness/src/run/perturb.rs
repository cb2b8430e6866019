//! `--perturb`: each spec runs once as it is, and then once for each write that the provider made in it.

use std::sync::{Arc, OnceLock};

use super::plan::{Batch, Test};
use crate::settings::Perturbation;
use crate::trial::Unperturbed;
use crate::{Need, Spec};

/// A test, and what it came to without a fault once it has passed.
pub(super) struct Original {
    test: Test,
    end: Arc<OnceLock<Unperturbed>>,
}

/// `batch` with specs that take note of their ends.
pub(super) fn observing(batch: &Batch) -> (Batch, Vec<Original>) {
    let (mut observing, mut originals) = (batch.clone(), Vec::new());
    for test in &mut observing.tests {
        let (body, end) = (test.spec.body.clone(), Arc::new(OnceLock::new()));
        originals.push(Original {
            test: test.clone(),
            end: end.clone(),
        });
        test.spec = like(&test.spec, "", move |trial| {
            let (body, end) = (body.clone(), end.clone());
            async move {
                let seen = trial.observe(body(trial.clone())).await?;
                end.get_or_init(|| seen);
                Ok(())
            }
        });
    }
    (observing, originals)
}

impl Original {
    pub fn test(&self) -> &Test {
        &self.test
    }

    /// One test for each write. None unless it has run to its end.
    pub fn perturbed(&self, kind: Perturbation) -> Vec<Test> {
        let Some(usual) = self.end.get() else {
            return Vec::new();
        };
        let test_at = |write| {
            let (body, usual) = (self.test.spec.body.clone(), usual.clone());
            let suffix = format!("::{kind}_at_{write}");
            let spec = like(&self.test.spec, &suffix, move |trial| {
                let (body, usual) = (body.clone(), usual.clone());
                async move {
                    trial
                        .perturb(body(trial.clone()), (kind, write), &usual)
                        .await
                }
            });
            Test::new(format!("{}{suffix}", self.test.name), spec)
        };
        (1..=usual.writes).map(test_at).collect()
    }
}

fn like<F: Future<Output = crate::Result> + Send + 'static>(
    spec: &Spec,
    suffix: &str,
    body: impl Fn(crate::Trial) -> F + Send + Sync + 'static,
) -> Spec {
    Spec::new(format!("{}{suffix}", spec.name), body)
        .needs(spec.needs.clone())
        .needs([Need::ProviderControl])
}
