//! What a lab's ARM offers and Azure does not: the record of every call, and faults on demand.

use http::Method;
use kubetrial_model::ArmId;
use kubetrial_model::call::ArmCall;
use kubetrial_model::json::JsonExt;
use serde_json::Value;
use url::Url;

use super::Arm;
use crate::{Error, Result};

/// Whose reads are wanted among the calls.
#[derive(Clone, Copy)]
pub enum Reads {
    All,
    Provider,
}

/// The controls for the cluster in one resource group.
pub struct Controls<'a> {
    pub arm: &'a Arm,
    pub group: &'a ArmId,
}

impl Controls<'_> {
    /// Azure answers that it knows no such namespace.
    pub async fn are_offered(&self) -> bool {
        self.position().await.is_ok()
    }

    /// Where the next call will stand in the record.
    pub async fn position(&self) -> Result<i64> {
        let latest = self.arm.get(self.url("calls/latest")).await?;
        let position = latest.and_then(|latest| latest.number("/position"));
        position.ok_or_else(|| Error::new("ARM keeps no record of calls"))
    }

    /// Oldest first.
    pub async fn calls(&self, from: i64, reads: Reads) -> Result<Vec<ArmCall>> {
        let mut url = self.url("calls");
        let reads = match reads {
            Reads::All => "all",
            Reads::Provider => "provider",
        };
        url.query_pairs_mut()
            .append_pair("from", &from.to_string())
            .append_pair("reads", reads);
        let calls = self.arm.list(url).await?.into_iter();
        calls
            .map(|call| Ok(serde_json::from_value(call)?))
            .collect()
    }

    pub async fn set_fault(&self, name: &str, fault: &Value) -> Result {
        let url = self.url(&format!("faults/{name}"));
        self.arm
            .write(Method::PUT, url, Some(fault))
            .await
            .map(drop)
    }

    /// The calls that the fault has acted on, each as its method and target.
    pub async fn hit_by(&self, name: &str) -> Result<Vec<String>> {
        let fault = self.arm.get(self.url(&format!("faults/{name}"))).await?;
        let fault = fault.ok_or_else(|| Error::for_good("the fault has been lifted"))?;
        Ok(fault.texts("/hit").into_iter().map(str::to_owned).collect())
    }

    pub async fn lift_fault(&self, name: &str) -> Result {
        let url = self.url(&format!("faults/{name}"));
        self.arm.write(Method::DELETE, url, None).await.map(drop)
    }

    fn url(&self, path: &str) -> Url {
        let path = format!("{}/providers/Kubetrial.Lab/{path}", self.group);
        self.arm.url(&path, "2026-01-01")
    }
}
