//! The faults that a lab can be started with.

use strum::VariantArray;

use crate::Error;

/// Something that goes wrong in the field, for the lab to imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case", parse_err_ty = Error, parse_err_fn = unknown)]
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
    pub const ALL: &[Self] = Self::VARIANTS;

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

fn unknown(name: &str) -> Error {
    let list: String = (Fault::ALL.iter())
        .map(|fault| format!("\n  {fault:<20}{}", fault.summary()))
        .collect();
    Error::Usage(format!("there is no fault `{name}`; the faults are:{list}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_names_parse_and_a_wrong_one_lists_them_all() {
        let message = "throtling".parse::<Fault>().unwrap_err().to_string();
        for name in [
            "node-without-vm",
            "vmss-no-ipv6",
            "vmss-patch-loop",
            "vmss-overprovision",
            "stale-lb-reference",
            "throttling",
            "slow-operations",
            "quota-exhausted",
            "expired-secret",
            "bootstrap-failure",
        ] {
            let fault: Fault = name.parse().unwrap();
            assert_eq!(fault.to_string(), name);
            assert!(message.contains(&format!("{name:<20}{}", fault.summary())));
        }
    }
}
