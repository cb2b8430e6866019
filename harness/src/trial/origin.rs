//! Requests from one chosen sender.

use std::fmt;
use std::net::IpAddr;

use kubetrial_model::check::wiring::Wiring;
use serde::{Deserialize, Serialize};

use super::request::Sender;
use super::verdicts::error_of;
use super::{Service, Trial};
use crate::{Error, Result};

/// Who sends.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Origin {
    Pod,
    Runner,
    /// Nobody can send from there, so the packet is followed through ARM's state.
    Address(IpAddr),
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "pod" => Ok(Self::Pod),
            "runner" => Ok(Self::Runner),
            other => (other.parse().map(Self::Address))
                .map_err(|_| format!("`{text}` is no sender; write pod, runner or an IP address")),
        }
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("pod"),
            Self::Runner => f.write_str("runner"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl Trial {
    /// Tries each address and port once.
    pub(crate) async fn reach_from(
        &self,
        service: &Service,
        origin: Origin,
        reachable: bool,
    ) -> Result {
        let sender = match origin {
            Origin::Pod => Sender::Pod,
            Origin::Runner => Sender::Runner,
            Origin::Address(address) => {
                let check =
                    |wiring: &Wiring| wiring.check_sender(address, reachable).map_err(error_of);
                return self.judge(&service.name, check).await.map(drop);
            }
        };
        let mut requests = self.requests_to(service).await?;
        requests.retain(|request| request.sender == sender);
        if requests.is_empty() {
            let name = &service.name;
            return Err(Error::blocked(format!(
                "the runner cannot send to Service {name}"
            )));
        }
        for request in &requests {
            match reachable {
                true => self.is_answered(request).await?,
                false => self.is_stopped(request).await?,
            }
        }
        Ok(())
    }
}
