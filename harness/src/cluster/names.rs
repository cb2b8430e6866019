//! The names of clusters, which become DNS labels in Azure.

use kubetrial_model::json::JsonExt;

use super::flavor::{Blueprint, Flavor, Source};
use crate::error::UsageError;
use crate::settings::Variables;

/// Load balancers, scale sets and DNS labels add to a cluster's name, and have limits of their own.
const LONGEST_GENERATED: usize = 36;
/// CAPZ's limit.
const LONGEST_CLUSTER: usize = 44;
const LONGEST_NAMESPACE: usize = 63;

/// Azure refuses a DNS label that holds one of these. With each is what a generated name has in its place.
const RESERVED_WORDS: [(&str, &str); 2] = [("windows", "win"), ("microsoft", "ms")];
/// Azure also refuses one that starts with this.
const RESERVED_START: &str = "login";

/// A cluster's name, and its namespace in the management cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub cluster: String,
    pub namespace: String,
}

impl Names {
    /// New ones for a cluster of `flavor`.
    pub fn generate(flavor: &str) -> Self {
        let mut name = format!("kt-{}-{flavor}", crate::random_suffix())
            .to_ascii_lowercase()
            .replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        while let Some((word, short)) = reserved_word_in(&name) {
            name = name.replace(word, short);
        }
        name.truncate(LONGEST_GENERATED);
        let cluster = name.trim_end_matches('-').to_owned();
        Self {
            namespace: cluster.clone(),
            cluster,
        }
    }

    /// Those that the user chose. They count only where one flavor is provisioned.
    pub fn given(variables: &Variables, flavors: &[&Flavor]) -> Result<Option<Self>, UsageError> {
        if !matches!(flavors, [only] if matches!(only.source, Source::Template(_))) {
            return Ok(None);
        }
        let cluster = |name: &str| check_cluster(name).map(|()| name.to_owned());
        let Some(cluster) = variables.parsed("CLUSTER_NAME", cluster)? else {
            return Ok(None);
        };
        let namespace = |name: &str| check_label(name, LONGEST_NAMESPACE).map(|()| name.to_owned());
        let namespace = variables.parsed("CLUSTER_NAMESPACE", namespace)?;
        Ok(Some(Self {
            namespace: namespace.unwrap_or_else(|| cluster.clone()),
            cluster,
        }))
    }
}

/// Checks the DNS labels of a public API server, which a template may choose for itself.
pub fn check_api_server(blueprint: &Blueprint) -> Result<(), String> {
    let mut documents = blueprint.documents.iter();
    let Some(azure) = documents.find(|document| document.is("/kind", "AzureCluster")) else {
        return Ok(());
    };
    let balancer = &azure["spec"]["networkSpec"]["apiServerLB"];
    if balancer.is("/type", "Internal") {
        return Ok(());
    }
    let host = balancer.text("/frontendIPs/0/publicIP/dnsName");
    let label = host.and_then(|host| host.split('.').next());
    check_dns_label(label.unwrap_or(&blueprint.topology.name))
        .map_err(|cause| format!("the API server's address: {cause}"))
}

fn reserved_word_in(name: &str) -> Option<(&'static str, &'static str)> {
    let mut words = RESERVED_WORDS.into_iter();
    words.find(|(word, _)| name.contains(word))
}

fn check_cluster(name: &str) -> Result<(), String> {
    check_label(name, LONGEST_CLUSTER)?;
    check_dns_label(name)
        .map_err(|cause| format!("{cause}, and the API server's label is made of this name"))
}

/// What Kubernetes asks of a name.
fn check_label(name: &str, longest: usize) -> Result<(), String> {
    let allowed = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
    if !name.chars().all(allowed) || name.is_empty() || name.trim_matches('-') != name {
        return Err(format!(
            "`{name}` must be small letters and digits, with hyphens only between them"
        ));
    }
    if name.len() > longest {
        return Err(format!("`{name}` is longer than {longest} characters"));
    }
    Ok(())
}

/// What Azure asks beyond that of a public address's label.
fn check_dns_label(label: &str) -> Result<(), String> {
    let fault = match reserved_word_in(label) {
        Some((word, _)) => format!("holds `{word}`"),
        None if label.starts_with(RESERVED_START) => format!("starts with `{RESERVED_START}`"),
        None if label.starts_with(|letter: char| letter.is_ascii_digit()) => {
            "starts with a digit".to_owned()
        }
        None => return Ok(()),
    };
    Err(format!(
        "`{label}` {fault}, which Azure refuses in a DNS label"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn azure_takes_every_generated_name() {
        for (flavor, ending) in [
            ("vmss", "-vmss"),
            ("windows-pool", "-win-pool"),
            ("machine-pool-Windows", "-machine-pool-win"),
            ("Microsoft_é.windowsdows", "-ms---win"),
            ("a-name-that-is-cut-at-the-hyphen", "-cut-at-the"),
        ] {
            let name = Names::generate(flavor).cluster;
            assert!(name.ends_with(ending), "{name}");
            assert_eq!(check_cluster(&name), Ok(()));
        }
    }
}
