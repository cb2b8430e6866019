//! The faults that a lab can be started with.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Something that goes wrong in the field, for the lab to imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// An extra Ready Node has no VM.
    NodeWithoutVm,
    /// Scale sets get no IPv6 ipConfiguration.
    VmssNoIpv6,
    /// Windows scale sets are patched forever.
    VmssPatchLoop,
    /// Spare instances of a Windows scale set join, then vanish.
    VmssOverprovision,
    /// A scale set keeps a reference to a deleted load balancer.
    StaleLbReference,
    /// ARM answers some calls with 429.
    Throttling,
    /// ARM's operations take a second.
    SlowOperations,
    /// No public IP address is left for a Service.
    QuotaExhausted,
    /// The cloud provider's client secret has expired.
    ExpiredSecret,
    /// Workers fail their bootstrap and never join.
    BootstrapFailure,
}

impl Fault {
    /// Every fault.
    pub const ALL: &[Self] = &[
        Self::NodeWithoutVm,
        Self::VmssNoIpv6,
        Self::VmssPatchLoop,
        Self::VmssOverprovision,
        Self::StaleLbReference,
        Self::Throttling,
        Self::SlowOperations,
        Self::QuotaExhausted,
        Self::ExpiredSecret,
        Self::BootstrapFailure,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::NodeWithoutVm => "node-without-vm",
            Self::VmssNoIpv6 => "vmss-no-ipv6",
            Self::VmssPatchLoop => "vmss-patch-loop",
            Self::VmssOverprovision => "vmss-overprovision",
            Self::StaleLbReference => "stale-lb-reference",
            Self::Throttling => "throttling",
            Self::SlowOperations => "slow-operations",
            Self::QuotaExhausted => "quota-exhausted",
            Self::ExpiredSecret => "expired-secret",
            Self::BootstrapFailure => "bootstrap-failure",
        }
    }

    /// What it does, in a few words.
    pub fn summary(self) -> &'static str {
        match self {
            Self::NodeWithoutVm => "an extra Ready Node has no VM",
            Self::VmssNoIpv6 => "scale sets get no IPv6 ipConfiguration",
            Self::VmssPatchLoop => "Windows scale sets are patched forever",
            Self::VmssOverprovision => "spare Windows instances join, then vanish",
            Self::StaleLbReference => "a scale set keeps a reference to a deleted load balancer",
            Self::Throttling => "ARM answers some calls with 429",
            Self::SlowOperations => "ARM's operations take a second",
            Self::QuotaExhausted => "no public IP address is left for a Service",
            Self::ExpiredSecret => "the cloud provider's client secret has expired",
            Self::BootstrapFailure => "workers fail their bootstrap and never join",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().find(|fault| fault.name() == name);
        known.copied().ok_or_else(|| {
            let list: String = Self::ALL
                .iter()
                .map(|fault| format!("\n  {fault:<20}{}", fault.summary()))
                .collect();
            Error::Usage(format!("there is no fault `{name}`; the faults are:{list}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip_and_a_wrong_one_lists_them_all() {
        let message = "throtling".parse::<Fault>().unwrap_err().to_string();
        for fault in Fault::ALL {
            assert_eq!(fault.to_string().parse::<Fault>().unwrap(), *fault);
            assert!(message.contains(fault.name()) && message.contains(fault.summary()));
        }
    }
}
