//! Does with the real `helm` what Cluster API's add-on provider does with a HelmChartProxy.

use std::fs;
use std::path::PathBuf;

use kubetrial::{JsonExt, Value, json};

use super::documents;
use crate::support::Call;

/// Holds the charts as `helm pull` saves them.
const CHARTS: &str = "KUBETRIAL_TEST_CHARTS";

/// The provider evaluates `valuesTemplate` with Sprig's functions, and so does Helm's `tpl`.
const EVALUATOR: &str = r#"text: {{ tpl .Values.text (dict "Cluster" .Values.cluster "Template" .Template) | toJson }}"#;

pub fn is_ready() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::var_os(CHARTS).is_some()
        && std::env::split_paths(&path).any(|folder| folder.join("helm").is_file())
}

/// `helm template` reaches no cluster and no repository.
fn template(arguments: &str) -> Call {
    let call = Call::of(
        "helm",
        &format!("template --values values.yaml {arguments}"),
    );
    let home = call.dir.path().to_owned();
    call.env("HOME", home)
}

fn values(chart: &Value, cluster: &Value) -> String {
    let input = json!({"text": chart["valuesTemplate"], "cluster": cluster});
    let call = template("values .")
        .file(
            "Chart.yaml",
            "{apiVersion: v2, name: values, version: 1.0.0}",
        )
        .file("values.yaml", input.to_string());
    fs::create_dir(call.dir.path().join("templates")).unwrap();
    let ran = call.file("templates/text.yaml", EVALUATOR).run().exits(0);
    documents(&ran.stdout)[0].text("/text").unwrap().to_owned()
}

/// Renders the spec of a HelmChartProxy for `cluster`, which runs Kubernetes 1.`minor`.
pub fn render(chart: &Value, cluster: &Value, minor: u64) -> Vec<Value> {
    let field = |pointer| chart.text(pointer).unwrap();
    let archive = format!("{}-{}.tgz", field("/chartName"), field("/version"));
    let archive = PathBuf::from(std::env::var_os(CHARTS).unwrap()).join(archive);
    let namespace = chart.text("/namespace").unwrap_or("default");
    let arguments = format!(
        "--include-crds --no-hooks --kube-version 1.{minor}.0 --namespace {namespace} {}",
        field("/releaseName")
    );
    let ran = template(&arguments)
        .arg(std::path::absolute(archive).unwrap())
        .file("values.yaml", values(chart, cluster))
        .run();
    documents(&ran.exits(0).stdout)
}
