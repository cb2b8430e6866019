//! Runs a spec with a crash or an error at one of the provider's writes, and expects the same end.

use kubetrial_model::check::footprint::{Footprint, Occasion};

use super::{ArmFault, InjectedFault, Trial};
use crate::settings::{Perturbation, Wait};
use crate::{Error, Result};

/// What a spec came to without any fault.
#[derive(Clone, Debug)]
pub struct Unperturbed {
    /// How many writes the provider made.
    pub writes: u32,
    /// Those of its Services, in the order of their deletion.
    footprints: Vec<Footprint>,
}

impl Trial {
    /// Runs `body` to its end, the deletion of its Services included, and takes note of that end.
    pub(crate) async fn observe(&self, body: impl Future<Output = Result>) -> Result<Unperturbed> {
        self.0.ledger.lock().footprints = Some(Vec::new());
        body.await?;
        for name in self.settled_services() {
            self.delete_by_name(&name).await?;
        }
        let calls = self.provider_calls().await?;
        Ok(Unperturbed {
            writes: calls.iter().filter(|call| !call.is_read()).count() as u32,
            footprints: self.0.ledger.lock().footprints.clone().unwrap_or_default(),
        })
    }

    /// Runs `body` with the provider's write number `write`, counted from 1, going wrong.
    pub(crate) async fn perturb(
        &self,
        body: impl Future<Output = Result>,
        (kind, write): (Perturbation, u32),
        usual: &Unperturbed,
    ) -> Result {
        let fault = ArmFault::on("WRITE", "*").after(write - 1);
        let fault = self
            .inject(&match kind {
                Perturbation::Crash => fault.stall_answer(),
                // No client retries this status by itself, so the sync fails.
                Perturbation::Error => fault.refuse(409, "InjectedFault"),
            })
            .await?;
        let end = tokio::select! {
            end = self.observe(body) => end?,
            Err(error) = self.crash_when_hit(&fault), if kind == Perturbation::Crash => return Err(error),
        };
        if !self.was_hit(&fault).await? {
            let made = end.writes;
            return Err(Error::skip(format!(
                "this time the provider made only {made} writes"
            )));
        }
        let pairs = end.footprints.iter().zip(&usual.footprints);
        self.unless_tolerated(pairs.flat_map(|(now, usual)| now.against(usual, Occasion::Fault)))
    }

    async fn crash_when_hit(&self, fault: &InjectedFault) -> Result {
        while !self.was_hit(fault).await? {
            tokio::time::sleep(self.0.timeouts.of(Wait::Poll) / 4).await;
        }
        let write = self.await_hit(fault).await?;
        self.step(format!("kill the provider just after its {write}"));
        self.replace_provider().await.map(drop)
    }
}
