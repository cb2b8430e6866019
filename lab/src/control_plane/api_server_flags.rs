//! The flags of an API server that has no more in it than the specs need, and so starts sooner.

use std::net::Ipv4Addr;
use std::path::Path;

use super::flags::Flags;
use super::{ApiServerConfig, Runtime, etcd};

pub fn flags(runtime: &Runtime, config: &ApiServerConfig, folder: &Path, port: u16) -> Flags {
    let release = &runtime.binaries.release;
    let file = |name| folder.join(name).display().to_string();
    let (mut apis, mut idle) = (served_apis(release.minor), idle_plugins(release.minor));
    match config.webhook_socket {
        Some(_) => apis += ",admissionregistration.k8s.io/v1=true",
        None => idle += ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
    }
    let mut flags = Flags::new("kube-apiserver", release);
    flags
        .set("etcd-servers", etcd::url())
        .set("etcd-prefix", format!("/{}", folder.display()))
        .set("bind-address", Ipv4Addr::LOCALHOST)
        .set("advertise-address", Ipv4Addr::LOCALHOST)
        .set("secure-port", port)
        .set("endpoint-reconciler-type", "none")
        .set("egress-selector-config-file", file("egress.json"))
        .set("kubelet-preferred-address-types", "InternalIP")
        .set("tls-cert-file", file("apiserver.crt"))
        .set("tls-private-key-file", file("apiserver.key"))
        .set("client-ca-file", file("ca.crt"))
        .set("anonymous-auth", false)
        .set("authorization-mode", "AlwaysAllow")
        .set("service-account-key-file", file("sa.pub"))
        .set("service-account-signing-key-file", file("sa.key"))
        .set("service-account-issuer", "https://kubernetes.default.svc")
        .set("service-cluster-ip-range", config.service_subnet)
        .set("allow-privileged", true)
        .set("runtime-config", apis)
        .set("disable-admission-plugins", idle)
        .set("enable-priority-and-fairness", false)
        .set("max-requests-inflight", 0)
        .set("max-mutating-requests-inflight", 0)
        .set("watch-cache", false)
        .set("profiling", false);
    if release.minor <= 23 {
        flags.set("insecure-port", 0);
    }
    if release.minor == 22 {
        // Host logs of Windows nodes are read by such pods. Later releases have the gate open.
        flags.add_gates("WindowsHostProcessContainers=true");
    }
    flags
}

fn served_apis(minor: u64) -> String {
    let graduated = if minor >= 21 { "v1" } else { "v1beta1" };
    let stable = [
        "apiextensions.k8s.io",
        "apiregistration.k8s.io",
        "apps",
        "autoscaling",
        "batch",
        "coordination.k8s.io",
        "events.k8s.io",
        "networking.k8s.io",
        "rbac.authorization.k8s.io",
        "storage.k8s.io",
    ];
    let mut versions = stable.map(|group| format!("{group}/v1")).to_vec();
    versions.extend(["discovery.k8s.io", "policy"].map(|group| format!("{group}/{graduated}")));
    // Controllers of these releases still watch the beta versions.
    if minor == 21 {
        versions.extend(["discovery.k8s.io/v1beta1".into(), "policy/v1beta1".into()]);
    }
    if minor <= 23 {
        versions.push("storage.k8s.io/v1beta1".into());
    }
    if minor >= 34 {
        versions.push("resource.k8s.io/v1".into());
    }
    format!("api/all=false,v1=true,{}=true", versions.join("=true,"))
}

/// Admission plugins that need an API that is off, or would make a Node or a pod wait.
fn idle_plugins(minor: u64) -> String {
    let mut plugins = vec![
        "CertificateApproval",
        "CertificateSigning",
        "CertificateSubjectRestriction",
        "LimitRanger",
        "Priority",
        "ResourceQuota",
        "RuntimeClass",
        "ServiceAccount",
        "TaintNodesByCondition",
    ];
    if minor >= 26 {
        plugins.push("ValidatingAdmissionPolicy");
    }
    if minor >= 32 {
        plugins.push("MutatingAdmissionPolicy");
    }
    plugins.join(",")
}
