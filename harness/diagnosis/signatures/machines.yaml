# Templates, and the machines that are made from them.
version: 1
signatures:
  - id: image-unavailable
    codes: ["*ImageNotFound", ImageVersionDeprecated, GalleryImageVersionNotFound]
    text: [no VM image found for, no VM images found for, failed to get VM image, failed to get default image, failed to get default OS image]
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
    text: [is not supported for VM type, does not support ephemeral os, does not support ultra disks, does not support confidential computing, cannot boot Hypervisor Generation, vm size should be bigger, vm memory should be bigger]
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
    unless: [if kind is a CRD, crd.projectcalico.org]
    errors_only: true
    blame: config
    summary: The management cluster refuses an object of the template
    next_step: Correct the field that the error names, and check that the installed providers serve this API version with its feature gates on.
  - id: template-variable-missing
    text: ["value for variables ["]
    blame: config
    summary: clusterctl lacks a variable that the template needs
    next_step: Set it in the environment. clusterctl generate yaml --from FILE --list-variables lists them all.
