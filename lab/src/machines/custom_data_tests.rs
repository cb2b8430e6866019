use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;

/// Laid out as the kubeadm bootstrap provider does it.
fn cloud_config(files: &[(&str, &str, &str)]) -> String {
    let mut text = "## template: jinja\n#cloud-config\n\nwrite_files:\n".to_owned();
    for (path, encoding, content) in files {
        text += &format!("-   path: {path}\n    owner: root:root\n    permissions: '0640'\n");
        if !encoding.is_empty() {
            text += &format!("    encoding: \"{encoding}\"\n");
        }
        text += &format!(
            "    content: |\n      {}\n      \n",
            content.replace('\n', "\n      ")
        );
    }
    text + "runcmd:\n  - \"powershell C:/a.ps1 \\\"{{ ds.meta_data.hostname }}\\\"\"\n  \
            - kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml  && echo success > /run/done\n\
            users:\n  - name: capi\n    ssh_authorized_keys:\n      - \n"
}

const JOIN: &str = r#"---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: Sample-1a2b.westus2.cloudapp.azure.com:6443
nodeRegistration:
  name: '{{ ds.meta_data["local_hostname"] }}'
  kubeletExtraArgs:
  - {name: node-labels, value: a=1}
  - {name: v, value: "2"}
  - {name: node-labels, value: b=2}
  - {name: v, value: "4"}
  taints: null
"#;

fn join(extra: &str) -> Bootstrap {
    let path = "/run/kubeadm/kubeadm-join-config.yaml";
    let files = [
        ("C:/a.ps1", "", "$a = '{{ b }}'"),
        (path, "", &format!("{JOIN}{extra}")),
    ];
    Bootstrap::parse(&cloud_config(&files)).unwrap()
}

#[test]
fn a_repeated_flag_adds_to_a_list_and_replaces_anything_else() {
    let Registration {
        kubelet,
        control_plane,
        taints,
        ..
    } = join("").registration;
    assert_eq!((&*kubelet["node-labels"], &*kubelet["v"]), ("a=1,b=2", "4"));
    assert_eq!((control_plane, taints), (false, None));
}

#[test]
fn a_joining_control_plane_machine_has_its_own_port() {
    for (endpoint, port) in [("{}", 6443), ("{bindPort: 443}", 443)] {
        let joined = join(&format!("controlPlane:\n  localAPIEndpoint: {endpoint}\n")).registration;
        assert_eq!((joined.control_plane, joined.api_port), (true, port));
    }
}

#[test]
fn the_first_machine_names_the_endpoint_as_those_that_join_do() {
    let key = crate::pki::new_key().unwrap();
    let certificate = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap();
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(br#"{"location": "westus2"}"#).unwrap();
    let packed = BASE64_STANDARD.encode(packed.finish().unwrap());
    let kubeadm = "---\nkind: ClusterConfiguration\nclusterName: sample\nkubernetesVersion: v1.34.3\n\
                   controlPlaneEndpoint: sample-1a2b.westus2.cloudapp.azure.com\n\n---\nkind: InitConfiguration";
    let first = Bootstrap::parse(&cloud_config(&[
        ("/etc/kubernetes/pki/ca.crt", "", &certificate.pem()),
        ("/etc/kubernetes/pki/ca.key", "", &key.serialize_pem()),
        ("/etc/kubernetes/azure.json", "gzip+base64", &packed),
        ("/run/kubeadm/kubeadm.yaml", "", kubeadm),
    ]));
    let first = first.unwrap();
    assert_eq!(
        first.endpoint,
        "sample-1a2b.westus2.cloudapp.azure.com:6443"
    );
    assert_eq!(first.endpoint, join("").endpoint);
    assert_eq!(first.cluster.unwrap().azure_json["location"], "westus2");
}

#[test]
fn ignition_is_named_as_the_labs_limit() {
    let error = Bootstrap::parse(r#"{"ignition": {"version": "2.3.0"}}"#)
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "the lab boots only from cloud-config, and this is Ignition"
    );
}
