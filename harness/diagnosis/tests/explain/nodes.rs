//! How machines fail to join, pods get no network, and controllers cannot work.

use crate::{diagnose, idle, ids};

const KUBELET: &str = "Jun 01 10:00:05.000001 wren kubelet[9]: E0601 10:00:05.1 9 kubelet.go:9] ";
const CONSOLE: &str = "[   41.200000] cloud-init[9]: [2025-06-01 10:00:05] ";
const EVENT: &str = "  Warning  Odd  3s (x9 over 8m)  kubelet  ";
const CONTROLLER: &str = "E0601 10:00:05.1 1 c.go:9] ";

#[test]
fn each_way_to_fail_gets_its_own_finding() {
    for (start, error, id) in [
        (
            KUBELET,
            r#""command failed" err="failed to run Kubelet: built-in cloud providers are disabled""#,
            "in-tree-provider-removed",
        ),
        (
            KUBELET,
            r#""Failed to register CRI auth plugins" err="no /bin/acr""#,
            "credential-provider-missing",
        ),
        (
            KUBELET,
            r#""command failed" err="failed to set feature gates: Gone""#,
            "kubelet-refuses-settings",
        ),
        (
            KUBELET,
            r#""Unable to register node with API server" err="dial tcp: i/o timeout""#,
            "node-cannot-register",
        ),
        (
            KUBELET,
            r#""Container runtime network not ready" reason:NetworkPluginNotReady"#,
            "cni-missing",
        ),
        (
            CONSOLE,
            "error execution phase preflight: couldn't validate the identity of the API Server: could not find a JWS signature",
            "join-token-expired",
        ),
        (
            CONSOLE,
            "error execution phase preflight: couldn't validate the identity of the API Server: context deadline exceeded",
            "join-cannot-reach-api-server",
        ),
        (
            CONSOLE,
            "error execution phase check-etcd: etcd cluster is not healthy: context deadline exceeded",
            "etcd-join-failed",
        ),
        (
            CONSOLE,
            "error: this kubeadm only supports deploying clusters with the control plane version >= 9",
            "kubeadm-version-mismatch",
        ),
        (
            CONSOLE,
            "error execution phase wait-control-plane: failed while waiting for the kubelet to start",
            "control-plane-does-not-start",
        ),
        (
            CONSOLE,
            r#"name: Invalid value: "ci_missing_jinja_var/host""#,
            "node-name-not-filled-in",
        ),
        (
            CONSOLE,
            "util.py[WARNING]: Failed during filesystem operation",
            "disk-setup-failed",
        ),
        (
            "2025-06-01 10:00:05.1 9 ",
            "ERROR cloudbaseinit.init [-] plugin 'P' failed with error 'no'",
            "windows-bootstrap-failed",
        ),
        (
            "",
            r"invalid configuration: unable to read certificate-authority C:\hpc\ca.crt",
            "node-manager-lacks-kubeconfig",
        ),
        (
            EVENT,
            "1 node(s) had untolerated taint {node.cloudprovider.kubernetes.io/uninitialized: true}",
            "node-uninitialized",
        ),
        (
            "  └─NodeHealthy  Unknown  Gone  9m  ",
            "Waiting for a Node with spec.providerID azure:///x to exist",
            "machine-without-node",
        ),
        (
            "  Ready  Unknown  Sun, 01 Jun  NodeStatusUnknown  ",
            "Kubelet stopped posting node status.",
            "kubelet-silent",
        ),
        (
            "  NetworkUnavailable  True  Sun, 01 Jun  NoRouteCreated  ",
            "RouteController failed to create a route",
            "route-missing",
        ),
        (
            EVENT,
            "failed to setup network for sandbox \"1\": no IP addresses available in range set",
            "pod-addresses-exhausted",
        ),
        (
            EVENT,
            "failed to setup network for sandbox \"1\": hcnCreateEndpoint failed in Win32",
            "windows-network-failed",
        ),
        (
            EVENT,
            "failed to setup network for sandbox \"1\": connection refused",
            "cni-failed",
        ),
        (
            EVENT,
            "Readiness probe failed: BGP not established with 10.0.0.4",
            "calico-needs-vxlan",
        ),
        (
            EVENT,
            "Failed to pull image \"a.azurecr.io/b\": 401 Unauthorized",
            "registry-refuses-node",
        ),
        (
            CONTROLLER,
            "failed to allocate: there are no remaining CIDRs left",
            "bad-pod-range",
        ),
        (
            CONTROLLER,
            "Could not create route for node n0: Code=\"ResourceNotFound\"",
            "route-lacks-network",
        ),
        (
            CONTROLLER,
            "Could not create route for node n0: no",
            "route-not-created",
        ),
        (
            CONTROLLER,
            "error checking if node n0 exists: not a vmss instance",
            "node-machine-not-found",
        ),
        (
            CONTROLLER,
            "if kind is a CRD, it should be installed: no matches for kind A in cluster.x-k8s.io",
            "crd-missing",
        ),
        (
            CONTROLLER,
            "failed calling webhook \"a\": connection refused",
            "webhook-unreachable",
        ),
        (
            CONTROLLER,
            "Failed to watch: nodes is forbidden: User \"system:serviceaccount:a:b\" cannot list",
            "rbac-forbids",
        ),
        (
            CONTROLLER,
            "problem running manager: leader election lost",
            "leadership-lost",
        ),
        (
            CONTROLLER,
            "failed to create remote cluster client: i/o timeout",
            "api-server-unreachable",
        ),
        (
            CONTROLLER,
            "failed to get default OS image: no",
            "image-unavailable",
        ),
        (
            CONTROLLER,
            "failed to ensure load balancer: security rule priority exhausted",
            "load-balancer-full",
        ),
        (
            CONTROLLER,
            "failed to ensure load balancer: rate limit reached",
            "client-rate-limit-reached",
        ),
        (
            CONTROLLER,
            "Cloud provider azure could not be initialized: no",
            "bad-cloud-config",
        ),
    ] {
        assert_eq!(ids(&diagnose(format!("{start}{error}\n"))), [id], "{error}");
    }
}

#[test]
fn what_every_node_logs_at_first_counts_only_while_it_lasts() {
    let unready =
        format!("{KUBELET}\"Container runtime network not ready\" reason:NetworkPluginNotReady\n")
            .repeat(5);
    let ready =
        "I0601 10:00:09.1 9 kubelet.go:9] \"Fast updating node status as it just became ready\"\n";
    assert_eq!(ids(&diagnose(idle(100) + &unready)), ["cni-missing"]);
    assert_eq!(diagnose(unready.clone() + &idle(100)), []);
    assert_eq!(diagnose(unready + ready), []);
}

#[test]
fn kubeadms_failed_checks_are_quoted_from_a_console() {
    let log = format!(
        "{CONSOLE}error execution phase preflight: Some fatal errors occurred:\n{CONSOLE}\t[ERROR Swap]: it is on\n"
    );
    assert!(
        diagnose(log)[0]
            .summary
            .ends_with("[ERROR Swap]: it is on)")
    );
}
