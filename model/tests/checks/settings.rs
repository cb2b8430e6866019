use kubetrial_model::provider_config::{ProviderConfig, Written, check_keys, lay_over};
use serde_json::{Value, json};

const BALANCERS: &str = "multipleStandardLoadBalancerConfigurations";
const MODE: &str = "clusterServiceLoadBalancerHealthProbeMode";
const POOLS: &str = "loadBalancerBackendPoolConfigurationType";

fn written(settings: Value) -> Written {
    serde_json::from_value(settings).unwrap()
}

#[test]
fn a_misspelt_key_is_refused_with_the_nearest() {
    let refusal = |settings| check_keys(&written(settings), &[]).unwrap_err().to_string();
    assert!(refusal(json!({"loadBalancerSkuu": ""})).contains("mean `loadBalancerSku`?"));
    assert!(refusal(json!({"vmsCacheTTLInSeconds": 1})).contains("CacheTTLInSeconds`?"));
    assert!(refusal(json!({BALANCERS: [{"primaryVMSets": "a"}]})).contains("mean `primaryVMSet`?"));
    let real = written(json!({"LOADBALANCERSKU": "basic", "systemTags": "a", "mine": 1}));
    assert_eq!(check_keys(&real, &["Mine".into()]), Ok(()));
}

#[test]
fn settings_that_could_mislead_the_checks_are_named() {
    for (settings, words) in [
        (
            json!({"loadBalancerSku": "basic"}),
            "loadBalancerSku: `basic`",
        ),
        (
            json!({"loadBalancerSku": 3}),
            "loadBalancerSku: invalid type",
        ),
        (json!({POOLS: "podIP"}), "`podIP`"),
        (json!({MODE: "both"}), "`both`"),
        (
            json!({MODE: "shared", "clusterServiceSharedLoadBalancerHealthProbePort": 80}),
            "10256",
        ),
        (json!({BALANCERS: [{"name": "a"}]}), "nodeIP"),
        (json!({BALANCERS: [{}], POOLS: "nodeIP"}), "no name"),
        (json!({"networkResourceTenantID": "a"}), "do not model"),
        (json!({"brandNew": true}), "brandNew: they do not know it"),
    ] {
        let error = ProviderConfig::read(&written(settings), &[]).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let harmless = json!({"loadBalancerSku": "Standard", "vmssCacheTTLInSeconds": 5, "unset": false, "brandNew": true});
    let config = ProviderConfig::read(&written(harmless), &["brandNew".into()]).unwrap();
    assert!(config.is_known() && !ProviderConfig::default().is_known());
}

#[test]
fn an_overlay_replaces_a_key_in_any_case() {
    let mut settings = written(json!({"loadBalancerSku": "basic", "vmType": "vmss"}));
    lay_over(
        &mut settings,
        &written(json!({"loadBalancerSKU": "standard"})),
    );
    assert_eq!(
        settings,
        written(json!({"vmType": "vmss", "loadBalancerSKU": "standard"}))
    );
}
