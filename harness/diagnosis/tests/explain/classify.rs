use kubetrial_diagnosis::{Verdict, classify};

use crate::{autorest, azcore, sync_failed};

#[test]
fn what_passes_by_itself_is_transient() {
    for error in [
        autorest(429, "OperationNotAllowed", "Later."),
        azcore(412, "PreconditionFailed", "Etag differs."),
        azcore(200, "InternalExecutionError", "Oops."),
        azcore(503, "AllocationFailed", "Later."),
        azcore(409, "AnotherOperationInProgress", "Busy."),
        r#"Code="Canceled" Details=[{"code":"CanceledAndSupersededDueToAnotherOperation"}]"#.into(),
        "azure cloud provider throttled for operation LBGet with reason \"client throttled\""
            .into(),
        "operation type PATCH on Azure resource wren/mp is not done".into(),
        "operation type PUT on Azure resource wren/vm is not done".into(),
        "Failed to refresh the Token: dial tcp: i/o timeout".into(),
    ] {
        assert_eq!(classify(&error), Verdict::Transient, "{error}");
        assert_eq!(
            classify(&sync_failed("a/web", &error)),
            Verdict::Transient,
            "{error}"
        );
    }
}

#[test]
fn repeats_share_a_key_and_different_errors_do_not() {
    let mut keys = Vec::new();
    for error in [
        "not a vmss instance",
        "AADSTS7000222: expired. Trace ID: ID",
        "Code=\"SubnetIsFull\" Message=\"request ID\"",
        "Code=\"WidgetIsJammed\" Message=\"request ID\"",
        "Code=\"NotFound\" Message=\"Resource x/loadBalancers/wren not found.\"",
        "VMExtensionProvisioningError: kubeadm join: connection refused",
        "something odd in request ID",
        "something else in request ID",
    ] {
        let repeat = |id| {
            classify(&format!(
                "failed to delete load balancer: {}",
                error.replace("ID", id)
            ))
        };
        let verdict = repeat("0a1b2c3d-face-4a6b-8c7d-9e0f1a2b3c4d at 2025-06-01T10:00:05Z");
        assert_eq!(
            verdict,
            repeat("77aa88bb-1234-4cde-9f00-aabbccddeeff at 2025-06-01T10:01:15Z")
        );
        assert!(
            verdict != Verdict::Transient && !keys.contains(&verdict),
            "{error}"
        );
        keys.push(verdict);
    }
}
