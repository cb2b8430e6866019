//! A Service's public IP and private link service, and the tags on what the provider makes.

use super::{Gaps, Miswired, Result, Unchecked, Wiring};
use crate::arm::{Listener, PublicIp, Resource};
use crate::provider_config::pairs;
use crate::{ArmId, Family};

impl Wiring<'_> {
    pub(super) fn check_public_ip(&self, ip: &Resource<PublicIp>, family: Family) -> Result {
        self.honours("azure-load-balancer-resource-group", Some(ip.id.group()))?;
        let is_second = family == Family::V6 && self.service.spec.ip_families.len() > 1;
        let suffix = if is_second { "-ipv6" } else { "" };
        self.honours(&format!("azure-pip-name{suffix}"), Some(ip.id.name()))?;
        if !is_second {
            // An empty label asks for none.
            self.honours("azure-dns-label-name", ip.dns_label().or(Some("")))?;
        }
        // The rest is for an address that the provider made for this Service.
        if (self.is_foreign)(&ip.id) || self.service.chosen_address(family).is_some() {
            return Ok(());
        }
        let prefix = ip.prefix.as_ref().map(|link| link.id.as_str());
        self.honours(&format!("azure-pip-prefix-id{suffix}"), prefix)?;
        let ip_tags = self.service.annotation("azure-pip-ip-tags");
        for (kind, tag) in pairs(ip_tags.unwrap_or_default()) {
            if !ip.ip_tags.iter().any(|it| it.is(kind, tag)) {
                return Err(Miswired::TagMissing {
                    resource: ip.id.clone(),
                    tag: format!("the IP tag {kind}={tag}"),
                });
            }
        }
        let own = self.service.annotation("azure-pip-tags");
        self.check_tags(&ip.id, &Vec::from_iter(pairs(own.unwrap_or_default())))
    }

    /// The tags of the provider's settings, under the resource's `own`.
    pub(super) fn check_tags(&self, id: &ArmId, own: &[(&str, &str)]) -> Result {
        let is_replaced = |name: &str| own.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        let configured = (self.config.tags.iter())
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .filter(|(name, _)| !is_replaced(name));
        for (name, value) in configured.chain(own.iter().copied()) {
            let found = self.arm.all.get(id).and_then(|resource| resource.tag(name));
            if found.map(str::trim) != Some(value.trim()) {
                return Err(Miswired::TagMissing {
                    resource: id.clone(),
                    tag: format!("the tag {name}={value}"),
                });
            }
        }
        Ok(())
    }

    pub(super) fn check_private_link(&self, listener: &Listener, gaps: &mut Gaps) -> Result {
        let is_v4 = listener.address().is_some_and(|address| address.is_ipv4());
        if !self.service.asks("azure-pls-create") || !is_v4 {
            return Ok(());
        }
        let Some(link) = self.arm.links_of(listener).next() else {
            let group = self.service.annotation("azure-pls-resource-group");
            let is_read = |group: &str| self.arm.groups.contains(&group.to_lowercase());
            return match group.filter(|group| !is_read(group)) {
                Some(group) => {
                    gaps.insert(Unchecked::LinkElsewhere(group.to_owned()));
                    Ok(())
                }
                None => Err(Miswired::NoPrivateLink(listener.frontend.id.clone())),
            };
        };
        // Of the Services that share it, only the one that made it sets it up.
        let summary = self.arm.all.get(&link.id);
        if !summary.is_some_and(|it| it.tag_lists("k8s-azure-owner-service", &self.service.key())) {
            return Ok(());
        }
        self.honours("azure-pls-name", Some(link.id.name()))?;
        self.honours("azure-pls-resource-group", Some(link.id.group()))?;
        self.honours("azure-pls-proxy-protocol", Some(link.has_proxy_protocol))?;
        let count = link.ip_configurations.len();
        self.honours("azure-pls-ip-configuration-ip-address-count", Some(count))?;
        for entry in &link.ip_configurations {
            let subnet = entry.subnet.as_ref().map(|link| link.id.name());
            self.honours("azure-pls-ip-configuration-subnet", subnet)?;
        }
        let addresses = link
            .ip_configurations
            .iter()
            .filter_map(|it| it.private_address);
        let addresses = Vec::from_iter(addresses.map(|address| address.to_string()));
        self.lists("azure-pls-ip-configuration-ip-address", &addresses, false)?;
        self.lists("azure-pls-fqdns", &link.fqdns, true)?;
        self.lists("azure-pls-visibility", &link.visibility.subscriptions, true)?;
        self.lists(
            "azure-pls-auto-approval",
            &link.auto_approval.subscriptions,
            true,
        )
    }

    /// If the Service has `annotation`, ARM must have each of its words, and perhaps `only` those.
    fn lists(&self, annotation: &str, found: &[String], only: bool) -> Result {
        let Some(asked) = self.service.annotation(annotation) else {
            return Ok(());
        };
        let is_found = |word: &str| found.iter().any(|it| it.eq_ignore_ascii_case(word));
        let is_asked = |it: &String| {
            asked
                .split_whitespace()
                .any(|word| it.eq_ignore_ascii_case(word))
        };
        if asked.split_whitespace().all(is_found) && (!only || found.iter().all(is_asked)) {
            return Ok(());
        }
        self.honours(annotation, Some(found.join(" ")))
    }
}
