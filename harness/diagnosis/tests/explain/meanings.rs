use kubetrial_diagnosis::Blame::{Azure, CloudProvider, Config, Quota};
use kubetrial_diagnosis::{Confidence, Finding};

use crate::{PROVIDERS, autorest, azcore, diagnose, ensured, ids, sync_failed};

#[test]
fn known_errors_get_their_own_finding() {
    let gone = format!("Resource {PROVIDERS}/Microsoft.Network/loadBalancers/wren not found.");
    for (error, id, blame) in [
        (r#"adal: Refresh request failed. Response body: {"error":"invalid_client","error_description":"AADSTS7000222: The keys are expired."}"#.into(), "expired-client-secret", Config),
        ("WorkloadIdentityCredential: AADSTS700213: No matching record.".into(), "federated-credential-mismatch", Config),
        ("AADSTS53003: Blocked.".into(), "sign-in-refused", Config),
        (azcore(403, "LinkedAuthorizationFailed", "No."), "missing-permission", Config),
        (autorest(400, "PublicIPCountLimitReached", "No more."), "public-ip-quota", Quota),
        (azcore(400, "GadgetCountLimitReached", "No more."), "limit-reached", Quota),
        (azcore(409, "OperationNotAllowed", "It results in exceeding approved DSv3 Cores quota."), "core-quota", Quota),
        (azcore(200, "ZonalAllocationFailed", "No room."), "allocation-failed", Azure),
        ("SkuNotAvailable: not in westus".into(), "size-not-offered", Config),
        (autorest(400, "ProbeRequestPathIsNotNull", "No path."), "tcp-probe-with-path", CloudProvider),
        ("ensure(a/web): lb(wren-internal) - internal load balancers does not support IPv6".into(), "internal-ipv6-unsupported", CloudProvider),
        ("failed to ensure host in pool: \"instance not found\"".into(), "instance-not-found", CloudProvider),
        (format!("failed to update VMSS: Code=\"NotFound\" Message=\"{gone}\""), "stale-load-balancer-reference", Azure),
        (autorest(429, "RetryableErrorDueToAnotherOperation", "Busy."), "concurrent-operation", Azure),
        (autorest(503, "Whatever", "Down."), "azure-internal-error", Azure),
        ("failed to parse kubelet flag: unknown flag: --gone".into(), "unknown-kubelet-flag", Config),
        ("failed to get instance ID from cloud provider: dial tcp 169.254.169.254:80: connectex: No route".into(), "node-manager-lacks-metadata", Config),
        ("azure cloud provider rate limited(read) for operation \"LBGet\"".into(), "client-rate-limit", Config),
    ] {
        let findings = diagnose(sync_failed("a/web", &error));
        assert_eq!(ids(&findings), [id], "{error}");
        assert_eq!(findings[0].blame, blame, "{error}");
    }
}

#[test]
fn a_healthy_log_has_no_finding() {
    let log = [
        &sync_failed("a/web", &autorest(412, "PreconditionFailed", "Etag differs.")),
        &sync_failed("a/web", &autorest(429, "TooManyRequests", "Slow down.")),
        &ensured("a/web"),
        r#"I0601 10:00:01.1 1 client.go:9] Received error in loadbalancer.get.request: HTTPStatusCode: 404, RawError: {"error":{"code":"ResourceNotFound"}}
E0601 10:00:01.1 1 c.go:9] "Reconciler error" err="failed to reconcile AzureCluster: the object has been modified" name="wren"
E0601 10:00:01.1 1 c.go:9] failed to reconcile AzureMachinePool: operation type PATCH on Azure resource wren/mp is not done
E0601 10:00:02.1 1 c.go:9] failed to reconcile AzureMachine: operation type PUT on Azure resource wren/vm is not done
E0601 10:00:03.1 1 c.go:9] failed to reconcile AzureMachine: operation type PUT on Azure resource wren/vm is not done
I0601 10:00:03.1 1 c.go:9] transient failure: operation type PATCH on Azure resource wren/mp is not done
I0601 10:00:04.1 1 c.go:9] transient failure: operation type PATCH on Azure resource wren/mp is not done
E0601 10:00:04.1 1 remote.go:9] rpc error: code = Unavailable desc = dial tcp 127.0.0.1:2379: connection refused
E0601 10:00:04.1 1 memcache.go:9] error: {"reason":"ServiceUnavailable","code":503}
I0601 10:00:04.1 1 vm.go:9] statuses: [{"code":"ProvisioningState/succeeded"},{"code":"PowerState/running"}]
I0601 10:00:04.1 1 request.go:9] Waited for 1s due to client-side throttling, not priority and fairness
3s  Warning  FailedScheduling  pod/web  0/1 nodes are available: 1 node(s) had untolerated taint
2s  Normal   Scheduled         pod/web  Successfully assigned a/web to n0
"#,
    ]
    .concat();
    assert_eq!(diagnose(log), []);
}

#[test]
fn only_the_same_services_success_forgives_an_error() {
    let conflict = sync_failed(
        "a/web",
        &autorest(412, "PreconditionFailed", "Etag differs."),
    );
    assert_eq!(
        ids(&diagnose(conflict.clone() + &ensured("a/other"))),
        ["etag-conflict"]
    );
    assert_eq!(
        ids(&diagnose(ensured("a/web") + &conflict)),
        ["etag-conflict"]
    );
}

#[test]
fn repeats_are_counted_and_the_cause_outranks_the_noise() {
    let throttled = sync_failed("a/web", &autorest(429, "TooManyRequests", "Slow down."));
    let full = sync_failed("a/web", &autorest(400, "SubnetIsFull", "Full."));
    let findings =
        diagnose(throttled.repeat(9) + &sync_failed("a/web", "gave up") + &full.repeat(5));
    assert_eq!(ids(&findings), ["subnet-full", "throttled"]);
    assert_eq!(
        (
            findings[0].count,
            findings[0].evidence.len(),
            findings[1].count
        ),
        (5, 3, 9)
    );
}

#[test]
fn without_state_the_candidates_stay_unconfirmed() {
    let finding = &diagnose(sync_failed("a/web", "not a vmss instance"))[0];
    assert_eq!(
        (finding.confidence, finding.candidates.len()),
        (Confidence::Likely, 2)
    );
    let shown = finding.to_string();
    assert!(
        shown.contains("unconfirmed") && shown.contains("$ kubectl get nodes"),
        "{shown}"
    );
    assert_eq!(
        &serde_json::from_value::<Finding>(serde_json::to_value(finding).unwrap()).unwrap(),
        finding
    );
}
