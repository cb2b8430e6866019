# Signing in, permissions and the provider's own settings. These break everything else, so they rank first.
version: 1
signatures:
  # The lab words each error so that a spec has asked for. It comes first, since it may bear any code.
  - id: injected
    text: [A spec made this call fail]
    ignore: true
  - id: expired-client-secret
    codes: [AADSTS7000222]
    blame: config
    summary: The service principal's client secret has expired
    next_step: Make a new one (az ad sp credential reset), and update AZURE_CLIENT_SECRET, the cluster identity's Secret and azure.json.
  - id: wrong-client-secret
    codes: [AADSTS7000215, AADSTS7000216, AADSTS7000218, AADSTS50012, AADSTS70002, AADSTS700027]
    blame: config
    summary: Microsoft Entra ID rejects the service principal's credential
    next_step: Use the secret's value, not its id, and look for a stray newline in the cluster identity's Secret and azure.json.
  - id: aso-lacks-federated-credential
    codes: [AADSTS70021, AADSTS700211, AADSTS700212, AADSTS700213, AADSTS70025]
    with: [azureserviceoperator-default]
    blame: config
    summary: No federated credential accepts the token of Azure Service Operator, which signs in apart from CAPZ
    next_step: Beside the one for capz-manager, add a federated credential for the subject system:serviceaccount:capz-system:azureserviceoperator-default (az identity federated-credential create).
  - id: federated-credential-mismatch
    codes: [AADSTS70021, AADSTS700211, AADSTS700212, AADSTS700213, AADSTS70025, AADSTS700024, AADSTS50166, AADSTS501661, AADSTS90061]
    blame: config
    summary: No federated credential accepts the workload's service-account token
    next_step: Compare az identity federated-credential list with the cluster's issuer URL and system:serviceaccount:NAMESPACE:NAME, and check that the issuer is public.
  - id: unknown-client-or-tenant
    codes: [AADSTS700016, AADSTS70001, AADSTS7000229, AADSTS90002, AADSTS900021, AADSTS900023, InvalidAuthenticationTokenTenant]
    blame: config
    summary: The client id and the tenant do not exist, or do not belong together
    next_step: Compare AZURE_CLIENT_ID and AZURE_TENANT_ID with az ad sp show and az account show.
  - id: sign-in-outage
    codes: [AADSTS90033, AADSTS50196, AADSTS90055]
    transient: true
    until_success: true
    blame: azure
    summary: Microsoft Entra ID is unavailable or throttles sign-ins
    next_step: Run again, and check Azure's status page if it persists.
  - id: sign-in-refused
    codes: ["AADSTS*"]
    text: [invalid_client, unauthorized_client]
    blame: config
    summary: Microsoft Entra ID refuses to issue a token
    next_step: Sign in as the same identity with az login to see the whole error, and look up its AADSTS code.
  - id: managed-identity-missing
    codes: [FailedIdentityOperation, MissingIdentityIds]
    text: [Identity not found, "identity isn't assigned to this resource", Multiple user assigned identities exist, no azure identity found for request, getting assigned identities for pod]
    blame: config
    summary: The managed identity does not exist or is not assigned to the machine
    next_step: Compare userAssignedIdentityID in azure.json, or the AzureClusterIdentity, with az vm identity show or az vmss identity show.
  - id: workload-identity-token-missing
    text: [no token file specified, azure-identity-token, failed to read token file]
    with: [no token file specified|no such file]
    blame: config
    summary: The pod has no service-account token to sign in with
    next_step: Project the token into the pod, at the path in aadFederatedTokenFile or AZURE_FEDERATED_TOKEN_FILE. The workload identity webhook does so for pods with the label azure.workload.identity/use=true.
  - id: missing-permission
    codes: [AuthorizationFailed, LinkedAuthorizationFailed, Authorization_RequestDenied, DenyAssignmentAuthorizationFailed]
    text: [does not have authorization to perform action, does not have permission to perform action]
    blame: config
    summary: The identity lacks a role for this action
    next_step: Grant a role with that action on the scope that the error names, or on the linked scope if it names one, such as a subnet or a public IP prefix (az role assignment create). A new assignment takes minutes to apply.
  - id: invalid-token
    codes: [InvalidAuthenticationToken, InvalidAuthenticationTokenAudience, AuthenticationFailed, ExpiredAuthenticationToken]
    until_success: true
    blame: config
    summary: ARM rejects the access token
    next_step: Check the cloud's name, the tenant and the machine's clock.
  - id: public-ip-denied-by-policy
    codes: [RequestDisallowedByPolicy]
    with: [publicIPAddresses|public IP, load balancer]
    unless: ["tags[", "tags."]
    blame: config
    summary: An Azure Policy assignment forbids the Service's public IP
    next_step: 'Make the Service internal (service.beta.kubernetes.io/azure-load-balancer-internal: "true"), or get the resource group exempted from the policy that the error names.'
  - id: denied-by-policy
    codes: [RequestDisallowedByPolicy, RequestDisallowedByAzure, AmbiguousPolicyEvaluationPaths]
    blame: config
    summary: An Azure Policy assignment forbids the resource
    next_step: Meet the policy that the error names (tags, regions, sizes), or exempt the resource group.
  - id: resource-locked
    codes: [ScopeLocked]
    blame: config
    summary: A management lock forbids the change
    next_step: Find it with az lock list, and remove it.
  - id: subscription-unusable
    codes: [SubscriptionNotFound, InvalidSubscriptionId, ReadOnlyDisabledSubscription, DisabledSubscription, MissingSubscription]
    blame: config
    summary: The subscription is unknown or disabled
    next_step: Compare AZURE_SUBSCRIPTION_ID with az account list.
  - id: not-registered
    codes: [MissingSubscriptionRegistration, "SubscriptionNotRegistered*", MissingRegistrationForLocation]
    text: [feature is not enabled for this subscription]
    blame: config
    summary: The subscription is not registered for a resource provider or feature
    next_step: Register it with az provider register or az feature register.
  - id: cluster-identity-unusable
    text: [failed to retrieve AzureClusterIdentity, AzureClusterIdentity list of allowed namespaces, Unable to fetch ClientSecret, failed to generate new AzureClusterCredentialsProvider]
    until_success: true
    blame: config
    summary: CAPZ cannot use the cluster's AzureClusterIdentity
    next_step: Check the AzureCluster's identityRef, and the identity's allowedNamespaces and Secret.
  - id: bad-cloud-config
    text:
      - could not init cloud provider
      - Cloud provider could not be initialized
      - Cloud provider azure could not be initialized
      - Failed to initialize Azure cloud provider
      - Failed to parse Azure cloud provider config
      - Couldn't open cloud provider configuration
      - cloud provider is nil
      - --cloud-config cannot be empty
      - useInstanceMetadata must be enabled
      - no credentials provided for Azure cloud provider
    blame: config
    summary: The provider cannot start with its configuration
    next_step: Check that azure.json is mounted where --cloud-config points, is valid JSON, and holds credentials. Correct any setting that the error names.
  - id: cloud-config-lacks-setting
    text: [securityGroupName is not configured, ComputeClientFactory is nil, does not support Basic Load Balancer, route table name is not configured]
    errors_only: true
    blame: config
    summary: The provider's azure.json lacks a setting that this work needs
    next_step: Give it credentials, securityGroupName, routeTableName and loadBalancerSku standard, and restart the provider.
