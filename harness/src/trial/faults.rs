//! Makes chosen calls of the provider's to ARM go wrong, and shows a spec the calls.

use std::time::Duration;

use kubetrial_model::call::{ArmCall, PROVIDER};
use serde_json::{Value, json};

use super::Trial;
use super::provider::ensure_offered;
use crate::azure::{Controls, Reads};
use crate::settings::Wait;
use crate::{Error, Result};

/// What shall happen to which of the provider's calls. By default the first that matches hangs.
#[derive(Clone, Debug)]
pub struct ArmFault {
    method: String,
    resource: String,
    skip: u32,
    times: Option<u32>,
    effect: Value,
}

/// A fault that is set, until it is lifted or the spec ends.
#[derive(Clone, Debug)]
pub struct InjectedFault(String);

impl ArmFault {
    /// `method` is an HTTP method, or `WRITE` for any but a read. `resource` is the path from the
    /// resource's type on, in which `*` is any text: `loadBalancers/*`.
    pub fn on(method: &str, resource: &str) -> Self {
        Self {
            method: method.to_owned(),
            resource: resource.to_owned(),
            skip: 0,
            times: Some(1),
            effect: json!({"hold": {}}),
        }
    }

    /// Lets so many matching calls through first.
    #[must_use]
    pub fn after(self, calls: u32) -> Self {
        Self {
            skip: calls,
            ..self
        }
    }

    /// Acts on every matching call, not only on one.
    #[must_use]
    pub fn every_time(self) -> Self {
        Self {
            times: None,
            ..self
        }
    }

    /// The call changes nothing, and gets this status and error code.
    #[must_use]
    pub fn refuse(self, status: u16, code: &str) -> Self {
        self.with(json!({"refuse": {"status": status, "code": code}}))
    }

    /// The write is accepted, its operation fails with `code`, and the resource is left Failed.
    #[must_use]
    pub fn leave_failed(self, code: &str) -> Self {
        self.with(json!({"fail-operation": {"code": code}}))
    }

    /// The call reaches ARM so much later.
    #[must_use]
    pub fn delay(self, delay: Duration) -> Self {
        self.with(json!({"hold": {"milliseconds": delay.as_millis()}}))
    }

    /// The call takes effect, and its answer stops after the headers until the fault is lifted.
    #[must_use]
    pub fn stall_answer(self) -> Self {
        self.with(json!("hold-answer"))
    }

    /// The read shows ARM as it was when the fault was set.
    #[must_use]
    pub fn lag(self) -> Self {
        self.with(json!("lag"))
    }

    fn with(self, effect: Value) -> Self {
        Self { effect, ..self }
    }
}

impl Trial {
    /// Sets a fault. A call that hangs goes on when the fault is lifted.
    pub async fn inject(&self, fault: &ArmFault) -> Result<InjectedFault> {
        self.need_control("make the provider's calls go wrong")?;
        let ArmFault {
            method,
            resource,
            skip,
            times,
            effect,
        } = fault;
        self.step(format!("set a fault for {method} {resource}: {effect}"));
        let name = crate::random_suffix();
        self.0.ledger.lock().faults.push(name.clone());
        let body = json!({"method": method, "resource": resource, "skip": skip, "times": times, "effect": effect});
        self.controls()?.set_fault(&name, &body).await?;
        Ok(InjectedFault(name))
    }

    /// Waits until a call has met the fault, and returns that call's method and target.
    pub async fn await_hit(&self, fault: &InjectedFault) -> Result<String> {
        let (what, controls) = (
            "a call of the provider's to meet the fault",
            self.controls()?,
        );
        self.step(format!("wait for {what}"));
        let hit = || async {
            let first = controls.hit_by(&fault.0).await?.into_iter().next();
            first.ok_or_else(|| Error::new("none has"))
        };
        self.waiting(Wait::Service, what).until(hit).await
    }

    /// Ends a fault.
    pub async fn lift(&self, fault: &InjectedFault) -> Result {
        self.step("lift the fault");
        self.controls()?.lift_fault(&fault.0).await?;
        self.0.ledger.lock().faults.retain(|name| *name != fault.0);
        Ok(())
    }

    /// The provider's calls to ARM since the spec began, oldest first. Only a lab has them, so
    /// elsewhere the spec is skipped. Unless the spec runs alone, other tests' are among them.
    pub async fn provider_calls(&self) -> Result<Vec<ArmCall>> {
        let mut calls = self.calls_since(self.first_call()).await?;
        calls.retain(|call| call.caller == PROVIDER);
        Ok(calls)
    }

    /// The provider's calls, and everyone's writes.
    pub(super) async fn calls_since(&self, position: i64) -> Result<Vec<ArmCall>> {
        self.controls()?.calls(position, Reads::Provider).await
    }

    pub(super) fn first_call(&self) -> i64 {
        self.0.ledger.lock().first_call
    }

    pub(super) async fn was_hit(&self, fault: &InjectedFault) -> Result<bool> {
        Ok(!self.controls()?.hit_by(&fault.0).await?.is_empty())
    }

    /// Ends whatever would keep the provider from cleaning up.
    pub(super) async fn end_faults(&self) -> Result {
        let faults = std::mem::take(&mut self.0.ledger.lock().faults);
        for name in faults {
            self.controls()?.lift_fault(&name).await?;
        }
        match self.is_cut_off() {
            true => self.reconnect_provider().await,
            false => Ok(()),
        }
    }

    pub(super) fn controls(&self) -> Result<Controls<'_>> {
        ensure_offered(self.0.cluster.has_arm_controls)?;
        let (arm, group) = self.azure()?;
        Ok(Controls {
            arm,
            group: &group.id,
        })
    }
}
