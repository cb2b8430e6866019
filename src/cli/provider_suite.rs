//! The environment of cloud-provider-azure's own e2e suite, for `lab up`.

use kubetrial_harness::driver::Variables;
use kubetrial_model::json::JsonExt;
use serde_json::Value;

/// With any of these set, the suite would sign in another way, take the lab for AKS, scale a pool
/// of the cluster in `~/.kube/config`, or go around the lab's proxy.
const UNSET: [&str; 8] = [
    "AZURE_FEDERATED_TOKEN_FILE",
    "CLUSTER_PROVISIONING_TOOL",
    "E2E_MANAGED_IDENTITY_TYPE",
    "E2E_ON_AKS_CLUSTER",
    "INGEST_TEST_RESULT",
    "NO_PROXY",
    "TEST_CCM",
    "no_proxy",
];

/// The suite's variables, from the lab's `exports`. An empty value means unset.
pub(super) fn environment(exports: &Variables, cluster: Option<&str>) -> Variables {
    let export = |name| exports.get(name).unwrap_or_default();
    let mut suite: Variables = UNSET.into_iter().map(|name| (name, "")).collect();
    for (name, source) in [
        ("AZURE_CLIENT_ID", "AZURE_CLIENT_ID"),
        ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_SECRET"),
        ("AZURE_CONFIG_DIR", "AZURE_CONFIG_DIR"),
        ("AZURE_ENVIRONMENT_FILEPATH", "AZURE_ENVIRONMENT_FILEPATH"),
        ("AZURE_LOCATION", "AZURE_LOCATION"),
        ("AZURE_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID"),
        ("KUBECONFIG", "KUBECONFIG"),
        ("SSL_CERT_FILE", "KUBETRIAL_CA_FILE"),
        // The lab's proxy refuses whatever is not the lab's.
        ("HTTPS_PROXY", "KUBETRIAL_HTTP_PROXY"),
        ("HTTP_PROXY", "KUBETRIAL_HTTP_PROXY"),
    ] {
        suite.set(name, export(source));
    }
    // The provider's SDK reads its endpoints from a file only under this name.
    suite.set("AZURE_ENVIRONMENT", "AzureStackCloud");
    // It would look any other tenant up at Microsoft's login host.
    suite.set("AZURE_TENANT_ID", "adfs");
    suite.set("CLUSTER_NAME", cluster.unwrap_or_default());

    // The suite chooses its specs by these three, so they follow --cloud-config.
    let settings = export("KUBETRIAL_PROVIDER_SETTINGS").to_lowercase();
    let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
    let sku = settings.text("/loadbalancersku").unwrap_or("standard");
    let probe = settings.text("/clusterserviceloadbalancerhealthprobemode");
    let balancers = settings.items("/multiplestandardloadbalancerconfigurations");
    suite.set("AZURE_LOADBALANCER_SKU", sku);
    suite.set("HEALTH_PROBE_MODE", probe.unwrap_or_default());
    suite.set("TEST_MULTI_SLB", !balancers.is_empty());
    suite
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_of_specs_follows_the_providers_settings() {
        let choice = |settings: &str| {
            let exports = [("KUBETRIAL_PROVIDER_SETTINGS", settings)];
            let suite = environment(&exports.into_iter().collect(), None);
            [
                "AZURE_LOADBALANCER_SKU",
                "HEALTH_PROBE_MODE",
                "TEST_MULTI_SLB",
            ]
            .map(|name| suite.all()[name].clone())
        };
        assert_eq!(choice(""), ["standard", "", "false"]);
        let settings = r#"{
            "loadBalancerSku": "Basic",
            "clusterServiceLoadBalancerHealthProbeMode": "shared",
            "multipleStandardLoadBalancerConfigurations": [{"name": "demo"}]
        }"#;
        assert_eq!(choice(settings), ["basic", "shared", "true"]);
    }
}
