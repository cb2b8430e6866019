# Templates, machines, their bootstrap, and the controllers themselves.
version: 1
signatures:
  - id: image-unavailable
    codes: ["*ImageNotFound", ImageVersionDeprecated, GalleryImageVersionNotFound]
    text: [no VM image found, failed to get VM image, failed to get default image, unable to find VM image]
    blame: config
    summary: There is no such VM image in this region
    next_step: Choose a Kubernetes version for which an image is published, or name an image in the template.
  - id: image-terms
    codes: [MarketplacePurchaseEligibilityFailed, ResourcePurchaseValidationFailed, VMMarketplaceInvalidInput]
    blame: config
    summary: The marketplace image needs a plan or accepted terms
    next_step: Run az vm image terms accept, and mark the image as third-party in the template.
  - id: size-lacks-feature
    codes: ["VMSizeIsNotPermitted*", "*NotSupportedForVMSize*"]
    text: [is not supported for VM type, does not support ephemeral os, cannot boot Hypervisor Generation, vm size should be bigger, vm memory should be bigger]
    blame: config
    summary: The VM size does not support what the template asks of it
    next_step: Choose another size, or turn the feature off.
  - id: immutable-property
    codes: [PropertyChangeNotAllowed]
    blame: capz
    summary: The controller tries to change a property that Azure fixes at creation
    next_step: Replace the resource if the template changed. If it did not, report the needless update to CAPZ.
  - id: provisioning-timed-out
    codes: ["OSProvisioning*", VMStartTimedOut, VMAgentStatusCommunicationError]
    blame: unknown
    summary: The machine did not finish starting
    next_step: Read its boot.log. Suspect a custom image that was not generalised, or blocked outbound traffic.
  - id: unknown-kubelet-flag
    text: [failed to parse kubelet flag]
    blame: config
    summary: The kubelet refuses one of its flags, so the machine cannot join
    next_step: Take that flag out of kubeletExtraArgs in the template. A release removes flags that older ones took.
  - id: node-manager-lacks-metadata
    text: [failed to get instance ID from cloud provider]
    with: [169.254.169.254, connectex]
    blame: config
    summary: The Windows node manager cannot reach instance metadata, so its Node is never initialized
    next_step: Run cloud-node-manager-windows as a HostProcess pod, as the provider's current Helm chart does.
  - id: bootstrap-failed
    codes: [VMExtensionProvisioningError, VMExtensionProvisioningTimeout, VMExtensionHandlerNonTransientError, "VMExtensionError*"]
    text: [bootstrapping process failed, extension state failed, BootstrapFailed]
    blame: config
    summary: A machine started, but its bootstrap failed inside the guest
    next_step: Read the machine's boot.log and cloud-init-output.log. Suspect preKubeadmCommands, an image that does not match the Kubernetes version, or no route to the API server.
  - id: bootstrap-command-failed
    text: [error execution phase, Failed to run module scripts-user, Failed to run module scripts_user, Failed running /var/lib/cloud]
    blame: config
    summary: kubeadm or another bootstrap command failed on a machine
    next_step: Read the lines before this one, and check the KubeadmConfig.
  - id: machine-deleted
    text: [VM with provider id]
    with: [has been deleted]
    blame: unknown
    summary: A VM was deleted behind Cluster API's back
    next_step: Find the caller in the activity log (a spot eviction, a janitor), and delete the Machine so that it is replaced.
  - id: scale-set-patch-loop
    text: [operation type PATCH on Azure resource]
    errors_only: true
    repeats: 2
    until_success: true
    transient: true
    blame: capz
    summary: CAPZ keeps PATCHing a scale set and never sees it settle
    next_step: Count the scale set's writes in the activity log. One is a slow operation. Many mean that the model differs on every pass, as when a new Windows password is made each time, so upgrade CAPZ.
  - id: limit-of-the-lab
    codes: [RouteNotEmulated]
    text: [limits.lab.kubetrial.io]
    blame: config
    summary: The template needs something that the lab lacks, though Azure may have it
    next_step: Take that out of the template, or run it with --target azure.
  - id: bootstrap-secret-missing
    text: [DataSecretGenerationFailed]
    with: [secret not found]
    blame: config
    summary: A machine gets no bootstrap data, because the Secret for one of its files does not exist
    next_step: CAPZ writes NAME-azure-json for each machine template or pool NAME. Check that name, and in CAPZ's log that it can read the machines' identity.
  - id: template-refused
    text: [denied the request, no matches for kind, strict decoding error, field not declared in schema, Unsupported value]
    with: [cluster.x-k8s.io]
    errors_only: true
    blame: config
    summary: The management cluster refuses an object of the template
    next_step: Correct the field that the error names, and check that the installed providers serve this API version with its feature gates on.
  - id: provider-panic
    text: ["panic: ", Observed a panic]
    with: [cloud-provider-azure|legacy-cloud-providers|cloudprovider/providers/azure]
    blame: cloud-provider
    summary: The provider panicked
    next_step: Report the stack trace with the provider's release.
  - id: capz-panic
    text: ["panic: ", Observed a panic]
    with: [cluster-api-provider-azure|infrastructure.cluster.x-k8s.io]
    blame: capz
    summary: CAPZ panicked
    next_step: Report the stack trace with CAPZ's release.
  - id: panic
    text: ["panic: runtime error", Observed a panic, "fatal error: concurrent map"]
    blame: unknown
    summary: A program panicked
    next_step: The stack trace after this line names the component. Report it there.
