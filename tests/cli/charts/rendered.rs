//! Both charts, as Helm renders them with our values.

use kubetrial::{JsonExt, Value, json};
use kubetrial_model::providers::{KUBERNETES_MINOR, PROVIDER_CHART_MINORS};
use libtest_mimic::Trial;

use super::{
    CALICO, FLAVORS, PROVIDER, WITH_WINDOWS, assert_starts_first_and_leaves_when_drained, chart,
    find, helm, objects_of, schema, tolerates, windows_objects,
};
use crate::support::only_if;

pub fn tests() -> Vec<Trial> {
    let tests = tests![
        the_provider_fits_each_flavor,
        the_provider_has_the_images_that_were_asked_for,
        the_provider_supports_the_releases_that_doctor_allows,
        calico_fits_each_flavor,
    ];
    only_if(helm::is_ready(), tests)
}

fn pod<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    &find(objects, kind, name)["spec"]["template"]["spec"]
}

/// The controller manager's pod, and the node manager's on Linux and on Windows.
fn provider_pods(flavor: &str, minor: u64, variables: &[(&str, &str)]) -> [Value; 3] {
    let objects = objects_of(flavor, variables);
    let cluster = find(&objects, "Cluster", "demo");
    let rendered = helm::render(chart(&objects, PROVIDER), cluster, minor);
    [
        ("Deployment", "cloud-controller-manager"),
        ("DaemonSet", "cloud-node-manager"),
        ("DaemonSet", "cloud-node-manager-windows"),
    ]
    .map(|(kind, name)| pod(&rendered, kind, name).clone())
}

fn image(pod: &Value) -> &str {
    pod.text("/containers/0/image").unwrap()
}

/// A flavor's pod ranges, and whether Azure's routes carry them.
fn network_of(flavor: &str) -> (&'static [&'static str], bool) {
    match flavor {
        "vmss-dual-stack" => (&["192.168.0.0/16", "fd4b:7472:0:140::/58"], true),
        "vmss-ipv6" => (&["fd4b:7472:0:140::/58"], true),
        _ => (&["192.168.0.0/16"], false),
    }
}

fn the_provider_fits_each_flavor() {
    for flavor in FLAVORS {
        let (ranges, routed) = network_of(flavor);
        let [manager, linux, windows] = provider_pods(flavor, KUBERNETES_MINOR, &[]);
        let flags = manager.texts("/containers/0/args");
        for flag in [
            "--cluster-name=demo",
            "--cloud-config=/etc/kubernetes/azure.json",
            "--v=4",
            &format!("--cluster-cidr={}", ranges.join(",")),
            &format!("--allocate-node-cidrs={routed}"),
            &format!("--configure-cloud-routes={routed}"),
        ] {
            assert!(flags.contains(&flag), "{flavor}: no {flag} in {flags:?}");
        }
        assert!(tolerates(&manager, "node-role.kubernetes.io/control-plane"));
        let released = |name| format!("mcr.microsoft.com/oss/v2/kubernetes/{name}:v1.35.4");
        assert_eq!(image(&manager), released("azure-cloud-controller-manager"));
        for (pod, os) in [(linux, "linux"), (windows, "windows")] {
            assert_eq!(image(&pod), released("azure-cloud-node-manager"));
            assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": os}));
            assert!(tolerates(
                &pod,
                "node.cloudprovider.kubernetes.io/uninitialized"
            ));
        }
    }
}

fn the_provider_has_the_images_that_were_asked_for() {
    // A commit's hash may look like a number.
    let pods = provider_pods(
        "windows-pool",
        KUBERNETES_MINOR,
        &[
            ("IMAGE_REGISTRY", "ci.example.com:5000/pr"),
            ("CCM_IMAGE_NAME", "ccm"),
            ("IMAGE_TAG_CCM", "1234567"),
            ("IMAGE_TAG_CNM", "012e345"),
        ],
    );
    let node = "ci.example.com:5000/pr/azure-cloud-node-manager:012e345";
    let manager = "ci.example.com:5000/pr/ccm:1234567";
    assert_eq!(pods.each_ref().map(image), [manager, node, node]);

    let [manager, node, _] =
        provider_pods("vmss", KUBERNETES_MINOR, &[("IMAGE_TAG_CCM", "v1.35.0")]);
    assert!(image(&manager).ends_with("/azure-cloud-controller-manager:v1.35.0"));
    assert!(image(&node).ends_with("/azure-cloud-node-manager:v1.35.4"));
}

fn the_provider_supports_the_releases_that_doctor_allows() {
    let has_images = |minor, variables: &[(&str, &str)]| {
        let pods = provider_pods("vmss", minor, variables);
        pods.map(|pod| pod.text("/containers/0/image").is_some())
    };
    for minor in PROVIDER_CHART_MINORS {
        assert_eq!(has_images(minor, &[]), [true; 3], "1.{minor}");
    }
    // Helm does not fail then. It renders containers that an API server refuses.
    let beyond = PROVIDER_CHART_MINORS.end() + 1;
    let tags = [("IMAGE_TAG_CCM", "mine"), ("IMAGE_TAG_CNM", "mine")];
    assert_eq!(has_images(beyond, &[]), [false; 3]);
    assert_eq!(has_images(beyond, &tags[..1]), [true, false, false]);
    assert_eq!(has_images(beyond, &tags), [true; 3]);
}

fn calico_fits_each_flavor() {
    for flavor in FLAVORS {
        let (ranges, routed) = network_of(flavor);
        let objects = objects_of(flavor, &[]);
        let render =
            |cluster: &Value| helm::render(chart(&objects, CALICO), cluster, KUBERNETES_MINOR);
        let mut cluster = find(&objects, "Cluster", "demo").clone();
        let endpoint_of = |rendered: &[Value]| {
            let mut objects = rendered.iter();
            let found = objects.find(|object| object.name() == "kubernetes-services-endpoint");
            found.map(|map| map["data"].clone())
        };
        // The values are also evaluated before the cluster has an endpoint.
        assert_eq!(endpoint_of(&render(&cluster)), None);
        cluster["spec"]["controlPlaneEndpoint"] = json!({"host": "demo.example.com", "port": 6443});
        let rendered = render(&cluster);

        let operator = pod(&rendered, "Deployment", "tigera-operator");
        assert_eq!(image(operator), "quay.io/tigera/operator:v1.36.9");
        assert_starts_first_and_leaves_when_drained(operator);
        let installation = find(&rendered, "Installation", "default");
        assert_eq!(schema::faults(installation, &rendered), [""; 0]);
        let spec = &installation["spec"];
        assert_eq!(spec["registry"], "quay.io");
        let typha = &spec["typhaDeployment"]["spec"]["template"]["spec"];
        assert_starts_first_and_leaves_when_drained(typha);

        let (ipam, encapsulation, windows) = match routed {
            true => ("HostLocal", "None", "Disabled"),
            false => ("Calico", "VXLAN", "HNS"),
        };
        let pool = |range| json!({"cidr": range, "encapsulation": encapsulation, "natOutgoing": "Enabled"});
        let pools = Value::from_iter(ranges.iter().map(pool));
        assert_eq!(spec["cni"]["ipam"]["type"], ipam);
        assert_eq!(
            spec["calicoNetwork"],
            json!({"bgp": "Disabled", "mtu": 1350, "windowsDataplane": windows, "ipPools": pools})
        );
        // The operator refuses HNS without the Services' range and the API server's address.
        if !routed {
            let endpoint = json!({"KUBERNETES_SERVICE_HOST": "demo.example.com", "KUBERNETES_SERVICE_PORT": "6443"});
            assert_eq!(endpoint_of(&rendered), Some(endpoint));
            assert_eq!(spec["serviceCIDRs"], json!(["10.96.0.0/12"]));
            assert_eq!(operator["dnsConfig"]["nameservers"], json!(["127.0.0.53"]));
        }
        if WITH_WINDOWS.contains(&flavor) {
            let mut of_calico = windows_objects(&objects);
            of_calico.retain(|object| object.is("/apiVersion", "crd.projectcalico.org/v1"));
            assert_eq!(of_calico.len(), 3);
            for object in of_calico {
                assert_eq!(schema::faults(&object, &rendered), [""; 0], "{object}");
            }
        }

        let mut wrong = installation.clone();
        wrong["spec"]["calicoNetwork"] = json!({"bgp": "Off", "ipPools": [{"cdir": ""}]});
        assert_eq!(
            schema::faults(&wrong, &rendered),
            ["spec.calicoNetwork.bgp", "spec.calicoNetwork.ipPools.cdir"]
        );
    }
}
