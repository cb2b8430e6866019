//! Unreliable calls fail no test, and secrets reach no artifact.

mod flaky_proxy;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaky_proxy::FlakyProxies;
use kubetrial::{JsonExt, Value};

use crate::support::{Lab, checkout, files_in, kube_get, kubetrial};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![one_call_in_five_may_fail, planted_secrets_appear_nowhere]
}

fn one_call_in_five_may_fail() {
    const NO_EXEC: &str = "an exec in a client pod failed";
    let lab = Lab::up("--flavor vmss");
    let proxies = FlakyProxies::new(&lab);
    let run = |flags: &str, focus: &str| {
        let call = kubetrial(&format!("run --target azure {flags}"))
            .against(&lab)
            .env("GINKGO_FOCUS", focus);
        proxies.in_front_of_arm(call)
    };
    // A run reads its workload kubeconfig from the cluster, so each API gets a run of its own.
    let management =
        proxies.in_front_of_kubernetes(&lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"]);
    let provisioning = run(
        "--flavor vmss --management-kubeconfig flaky",
        "lb::external|scale_out_and_in",
    )
    .file("flaky", management);
    let ran = provisioning.run().exits(0).says("2 passed");
    assert!(!ran.output().contains(NO_EXEC));
    ran.says("deleted, and ARM confirms it");
    let workload = proxies.in_front_of_kubernetes(&lab.exports["KUBECONFIG"]);
    run(
        "--kubeconfig flaky",
        "lb::(external|internal|second_service|static_address|udp)$|nodes::",
    )
    .file("flaky", workload)
    .run()
    .exits(0)
    .says("9 passed")
    // This proxy passes on no WebSocket.
    .says(NO_EXEC);
    assert_eq!(proxies.mishaps_that_never_happened(), [""; 0]);
}

fn planted_secrets_appear_nowhere() {
    const PLANTED: &str = r#"pl4nted"pass\word&<1>"#;
    let lab = Lab::up("--fault quota-exhausted");
    let escaped = Value::from(PLANTED).to_string();
    let spellings = [
        PLANTED.to_owned(),
        STANDARD.encode(PLANTED),
        escaped[1..escaped.len() - 1].to_owned(),
    ];
    let template =
        std::fs::read_to_string(checkout().join("templates/cluster-template-windows-pool.yaml"))
            .unwrap();
    let notes = format!(
        "{{marker: in-plain-sight, plain: '${{MY_PASSWORD}}', encoded: '{}', escaped: '{}', client: '${{AZURE_CLIENT_SECRET}}'}}",
        spellings[1], spellings[2]
    );
    let template = template.replacen(
        "\nkind: AzureCluster\nmetadata:\n",
        &format!("\nkind: AzureCluster\nmetadata:\n  annotations: {notes}\n"),
        1,
    );
    let call =
        kubetrial("run --target azure --template t.yaml --keep --exact t::lb::external_windows")
            .against(&lab)
            .file("t.yaml", template);
    let ran = call
        .env("MY_PASSWORD", PLANTED)
        .env("RUST_LOG", "trace")
        .run()
        .exits(101)
        .says("PublicIPCountLimitReached")
        .says("TRACE");

    let mut secrets = spellings.to_vec();
    secrets.extend(["pl4nted", "PRIVATE KEY", "eyJ0eXAi", "eyJhbGci"].map(String::from));
    secrets.extend([
        lab.exports["AZURE_CLIENT_SECRET"].clone(),
        STANDARD.encode(&lab.exports["AZURE_CLIENT_SECRET"]),
    ]);
    let stored = kube_get(
        &lab.exports["KUBETRIAL_MANAGEMENT_KUBECONFIG"],
        "/api/v1/secrets",
    );
    let values = stored
        .items("/items")
        .iter()
        .flat_map(|secret| secret["data"].as_object().unwrap())
        .filter(|(key, _)| ["value", "tls.key", "azure.json"].contains(&key.as_str()));
    for (_, encoded) in values {
        let text = String::from_utf8(STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap();
        secrets.extend(
            text.lines()
                .filter_map(|line| Some(line.split_once("client-key-data:")?.1.trim().to_owned()))
                .filter(|key| key.len() > 20),
        );
        secrets.push(encoded.as_str().unwrap().to_owned());
    }
    assert!(
        secrets.len() > 13,
        "the kubeconfig, the CA's key and azure.json should be among them"
    );

    let mut texts: Vec<(String, String)> = files_in(&ran.artifacts())
        .iter()
        .map(|file| {
            (
                file.display().to_string(),
                std::fs::read_to_string(file).unwrap(),
            )
        })
        .collect();
    assert!(
        texts
            .iter()
            .any(|(_, text)| text.contains("in-plain-sight")),
        "the annotations should be in the artifacts"
    );
    texts.push(("the output".into(), ran.output()));
    for (place, text) in &texts {
        assert_eq!(
            secrets.iter().find(|secret| text.contains(*secret)),
            None,
            "in {place}"
        );
    }
}
