//! Resource ids of Azure Resource Manager.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

/// The id of a resource group, a resource or a child resource. Ids compare without regard to case.
#[derive(Clone, Debug)]
pub struct ArmId {
    text: String,
    folded: String,
}

/// Text that is not an ARM id.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an ARM id, such as /subscriptions/ID/resourceGroups/NAME/providers/...")]
pub struct InvalidArmId(String);

impl ArmId {
    /// The id of a resource group.
    #[doc(hidden)]
    pub fn of_group(subscription: &str, group: &str) -> Self {
        Self::from_text(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}"
        ))
    }

    /// The VM or scale-set instance that a Node's `providerID` names.
    pub fn from_provider_id(provider_id: &str) -> Option<Self> {
        provider_id.strip_prefix("azure://")?.parse().ok()
    }

    fn from_text(text: String) -> Self {
        Self {
            folded: text.to_ascii_lowercase(),
            text,
        }
    }

    fn segment(&self, index: usize) -> &str {
        self.text.split('/').nth(index).unwrap_or_default()
    }

    /// The id as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The subscription.
    pub fn subscription(&self) -> &str {
        self.segment(2)
    }

    /// The resource group's name.
    pub fn group(&self) -> &str {
        self.segment(4)
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The resource's types without their provider, in lower case: `loadbalancers/probes`.
    pub fn kind(&self) -> String {
        self.folded
            .split('/')
            .skip(7)
            .step_by(2)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The id within its group and provider: `loadBalancers/web/probes/http`.
    pub fn short(&self) -> &str {
        self.text
            .splitn(8, '/')
            .nth(7)
            .unwrap_or_else(|| self.name())
    }

    /// The resource that holds this child resource.
    pub fn parent(&self) -> Option<Self> {
        let parent = self.text.rsplitn(3, '/').nth(2)?;
        (parent.split('/').count() >= 9).then(|| Self::from_text(parent.to_owned()))
    }

    /// Whether this id is `ancestor` or lies below it.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        self.folded
            .strip_prefix(&ancestor.folded)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for ArmId {
    type Err = InvalidArmId;

    fn from_str(text: &str) -> Result<Self, InvalidArmId> {
        let id = Self::from_text(text.trim_end_matches('/').to_owned());
        let segments: Vec<&str> = id.folded.split('/').collect();
        let well_formed = match segments[..] {
            ["", "subscriptions", _, "resourcegroups", _] => true,
            [
                "",
                "subscriptions",
                _,
                "resourcegroups",
                _,
                "providers",
                _,
                _,
                _,
                ref children @ ..,
            ] => children.len() % 2 == 0,
            _ => false,
        };
        if well_formed && segments.iter().skip(1).all(|segment| !segment.is_empty()) {
            Ok(id)
        } else {
            Err(InvalidArmId(text.to_owned()))
        }
    }
}

impl fmt::Display for ArmId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for ArmId {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for ArmId {}

impl Hash for ArmId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded.hash(state);
    }
}

impl Ord for ArmId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl PartialOrd for ArmId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BALANCER: &str =
        "/subscriptions/s/resourceGroups/G/providers/Microsoft.Network/loadBalancers/web";

    #[test]
    fn takes_a_child_id_apart() {
        let probe: ArmId = format!("{BALANCER}/probes/Http").parse().unwrap();
        assert_eq!(
            (probe.subscription(), probe.group(), probe.name()),
            ("s", "G", "Http")
        );
        assert_eq!(probe.kind(), "loadbalancers/probes");
        assert_eq!(probe.short(), "loadBalancers/web/probes/Http");
        let balancer = probe.parent().unwrap();
        assert_eq!(balancer, BALANCER.to_uppercase().parse().unwrap());
        assert_eq!(balancer.parent(), None);
        assert!(probe.is_within(&balancer));
        assert!(
            !format!("{BALANCER}2")
                .parse::<ArmId>()
                .unwrap()
                .is_within(&balancer)
        );
    }

    #[test]
    fn refuses_what_is_no_id() {
        for text in [
            "",
            "web",
            "/subscriptions/s",
            "/subscriptions//resourceGroups/g",
            &format!("{BALANCER}/probes"),
        ] {
            assert!(text.parse::<ArmId>().is_err(), "{text}");
        }
    }
}
