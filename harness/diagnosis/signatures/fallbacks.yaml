# What is left when no signature knows the error itself.
version: 1
signatures:
  - id: invalid-request
    codes: [InvalidParameter, "InvalidResourceName*", InvalidResourceGroupLocation, InvalidResourceLocation, LinkedInvalidPropertyId, NoRegisteredProviderFound]
    unless: [load balancer, azure_vmss, azure_loadbalancer]
    blame: config
    summary: Azure refuses a value in the request
    next_step: Correct the value that the error names, in the template or its variables.
  - id: azure-error
    codes: ["*"]
    until_success: true
    blame: unknown
    summary: Azure answered with an error that no signature knows
    next_step: Look the code up in Azure's documentation, and add a signature for it.
  - id: no-token
    text: [Failed to refresh the Token, Credential authentication failed, "Credential: authentication failed", failed to acquire a token]
    errors_only: true
    until_success: true
    blame: config
    summary: A controller cannot get a token for Azure
    next_step: Sign in as the same identity with az login, and check the credentials in azure.json or the AzureClusterIdentity.
  - id: terminal-reconcile-error
    text: [that cannot be recovered]
    blame: config
    summary: CAPZ gave up on a resource for good
    next_step: Correct what the error names in the template, and create the resource again.
  - id: image-pull-failed
    text: [Failed to pull image, Back-off pulling image]
    errors_only: true
    confidence: guess
    blame: config
    summary: A node cannot pull an image
    next_step: Check the image's name and tag, and that the nodes can reach its registry.
  - id: no-nodes-for-load-balancer
    text: [no available nodes for LoadBalancer]
    errors_only: true
    until_success: true
    confidence: guess
    blame: config
    summary: No Node qualifies for the load balancer's pool
    next_step: Check that a Ready Node lacks the label node.kubernetes.io/exclude-from-external-load-balancers.
  - id: route-not-created
    text: [Could not create route]
    until_success: true
    cured_by: [Created route for node]
    confidence: guess
    blame: cloud-provider
    summary: The provider cannot create the route to a Node's pods
    next_step: Check that the Node has a VM in the provider's resource group, and routeTableName in azure.json.
  - id: service-sync-failed
    text: [failed to ensure load balancer, failed to delete load balancer, failed to check if load balancer exists, Error syncing load balancer, Error updating load balancer, Error creating load balancer]
    unless: [being terminated]
    until_success: true
    confidence: guess
    blame: cloud-provider
    summary: The provider cannot reconcile a Service, for a reason that no signature knows
    next_step: Read the provider's log before this line, where the first error often says more.
  - id: reconcile-failed
    text: [failed to reconcile Azure, failed to reconcile cluster services, error deleting Azure]
    errors_only: true
    until_success: true
    confidence: guess
    blame: capz
    summary: CAPZ cannot reconcile a resource, for a reason that no signature knows
    next_step: Run clusterctl describe cluster --show-conditions all, and read CAPZ's log before this line.
