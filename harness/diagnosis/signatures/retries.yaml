# Errors that controllers retry as a matter of course. Most count only if no success follows.
version: 1
successes:
  - Ensured load balancer
  - EnsuredLoadBalancer
  - Deleted load balancer
  - DeletedLoadBalancer
  - Updated load balancer with new hosts
  - successfully reconciled
  - successfully created
  - successfully updated
  - successfully deleted
  - operation has completed
  - '"status":{"value":"Succeeded"'
signatures:
  # A busy network resource answers 429 too, so this comes before throttling.
  - id: concurrent-operation
    codes: ["*AnotherOperation*", ConflictingConcurrentWriteNotAllowed, OperationPreempted, Canceled, ReferencedResourceNotProvisioned, ConcurrentRequestConflict]
    text: [canceled and superseded, another operation is in progress, "Another operation on this or dependent resource"]
    unless: [Canceled desc]
    transient: true
    until_success: true
    blame: azure
    summary: Azure turned a write away because another operation on the resource was running
    next_step: This passes by itself. If it lasts, the activity log shows who else writes the resource.
  - id: throttled
    codes: ["*TooManyRequests*", "*Throttled", "*Throttling*", "*RateLimitExceeded", "*RequestLimitExceeded", "*RequestsLimitExceeded"]
    text: [too many requests have been received, azure cloud provider throttled, "HTTPStatusCode: 429", "request: StatusCode=429", "RESPONSE 429:"]
    unless: [RetryableError]
    transient: true
    until_success: true
    blame: quota
    summary: Azure throttles the subscription's requests
    next_step: Find who spends the budget that the error names. Turn on cloudProviderBackoff and cloudProviderRateLimit, run fewer clusters in the subscription, or upgrade a provider that reads instances one by one.
  - id: client-rate-limit
    text: [azure cloud provider rate limited, azure - cloud provider rate limited]
    transient: true
    until_success: true
    blame: config
    summary: The provider's own rate limiter holds its requests back
    next_step: Raise cloudProviderRateLimitQPS and cloudProviderRateLimitBucket in azure.json.
  # Reported even when the retry works: the provider's own instance updates made its cache stale.
  - id: stale-scale-set-etag
    codes: ["PreconditionFailed*"]
    with: [CreateOrUpdateVMSS|virtualMachineScaleSets/]
    unless: [PreconditionFailedEtagMismatch]
    errors_only: true
    transient: true
    blame: cloud-provider
    summary: The provider wrote a scale set with a stale etag. Updating instances changes the scale set's etag too
    next_step: A retry gets through, at the cost of a delay. If it never does, restart or upgrade the provider.
  - id: etag-conflict
    codes: ["PreconditionFailed*"]
    text: ["HTTPStatusCode: 412", "request: StatusCode=412", "RESPONSE 412:"]
    transient: true
    until_success: true
    blame: cloud-provider
    summary: A write was based on an outdated copy of the resource
    next_step: A retry normally gets through. If none does, restart the provider to drop its cache, and look for another writer in the activity log.
  - id: azure-internal-error
    codes: [InternalServerError, InternalError, "InternalExecutionError", InternalOperationError, NetworkingInternalOperationError, InternalDiskManagementError, ServiceUnavailable, ServerTimeout, GatewayTimeout, GatewayError, BadGateway, RetryableError]
    text: ["HTTPStatusCode: 50", "request: StatusCode=50", "RESPONSE 500:", "RESPONSE 502:", "RESPONSE 503:", "RESPONSE 504:"]
    transient: true
    until_success: true
    blame: azure
    summary: Azure failed with an error of its own
    next_step: Run again. If it lasts, check Azure's status page and open a support case with the request's id.
  - id: azure-unreachable
    text: &network [dial tcp, i/o timeout, connection refused, connection reset, TLS handshake timeout, context deadline exceeded, context canceled, no such host, unexpected EOF, ": EOF", broken pipe, client connection lost, Client.Timeout]
    with: [management.azure.com|login.microsoftonline|169.254.169.254|/subscriptions/|ensure load balancer|delete load balancer]
    unless: [is not done, context canceled]
    errors_only: true
    transient: true
    until_success: true
    blame: unknown
    summary: A request to Azure got no answer
    next_step: Check DNS, the proxy and outbound rules from the controller's pod.
  - id: operation-in-progress
    text: [is not done, operation is still ongoing, operation is in progress, still in provisioning state, error occurred that can be recovered]
    unless: [ERROR CODE, Code=]
    transient: true
    ignore: true
  - id: network-error
    text: *network
    unless: [during watch stream, loopyWriter.run returning]
    transient: true
    ignore: true
  - id: kubernetes-retry
    text: [the object has been modified, "etcdserver: ", the server is currently unable to handle, the server has received too many requests, failed calling webhook]
    transient: true
    ignore: true
  - id: resource-missing
    codes: &absent [NotFound, ResourceNotFound, ResourceGroupNotFound, ParentResourceNotFound, ResourceGroupBeingDeleted]
    with: [load balancer|cannot be recovered|failed to create|Warning]
    errors_only: true
    until_success: true
    blame: config
    summary: An Azure resource that is needed does not exist
    next_step: Compare its name and resource group with azure.json and the template, and look in the activity log for who deleted it.
  # Controllers ask for a resource before they create it, and after they delete it.
  - id: resource-stays-missing
    codes: *absent
    errors_only: true
    repeats: 5
    until_success: true
    confidence: guess
    blame: config
    summary: A controller keeps asking for an Azure resource that does not exist
    next_step: Compare its name and resource group with azure.json and the template.
  - id: first-read
    codes: *absent
    ignore: true
  - id: role-already-assigned
    codes: [RoleAssignmentExists]
    ignore: true
