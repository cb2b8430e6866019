//! The keys of `azure.json`, from the provider's documentation and its configuration up to v1.34.

/// They do not change what a Service must look like in ARM.
pub(super) const NEUTRAL: &str = "
    aadClientId aadClientSecret aadClientCertPath aadClientCertPassword aadFederatedTokenFile
    aadMSIDataPlaneIdentityPath auxiliaryTokenProvider identitySystem userAssignedIdentityID
    useManagedIdentityExtension useFederatedWorkloadIdentityExtension
    cloud cloudConfigType disableAzureStackCloud tenantId subscriptionId resourceManagerEndpoint userAgent
    location extendedLocationName extendedLocationType resourceGroup vnetName vnetResourceGroup subnetName
    securityGroupName securityGroupResourceGroup routeTableName routeTableResourceGroup
    routeUpdateIntervalInSeconds routeUpdateWaitingInSeconds
    vmType enableVmssFlexNodes primaryAvailabilitySetName primaryScaleSetName useInstanceMetadata
    putVMSSVMBatchSize listVmssVirtualMachinesWithoutInstanceView nodeInstanceNotFoundGracePeriodInSeconds
    loadBalancerName excludeMasterFromStandardLB disableOutboundSNAT maximumLoadBalancerRuleCount
    loadBalancerBackendPoolUpdateIntervalInSeconds enableMigrateToIPBasedBackendPoolAPI
    cloudProviderBackoff cloudProviderBackoffMode cloudProviderBackoffRetries cloudProviderBackoffDuration
    cloudProviderBackoffExponent cloudProviderBackoffJitter enableMinimumRetryAfter
    cloudProviderRateLimit cloudProviderRateLimitQPS cloudProviderRateLimitBucket
    cloudProviderRateLimitQPSWrite cloudProviderRateLimitBucketWrite
    attachDetachDiskRateLimit availabilitySetRateLimit containerServiceRateLimit deploymentRateLimit
    diskRateLimit interfaceRateLimit ipGroupRateLimit loadBalancerRateLimit natGatewayRateLimit
    privateDNSRateLimit privateDNSZoneGroupRateLimit privateEndpointRateLimit privateLinkServiceRateLimit
    publicIPAddressRateLimit routeRateLimit routeTableRateLimit securityGroupRateLimit snapshotRateLimit
    storageAccountRateLimit subnetsRateLimit virtualMachineRateLimit virtualMachineScaleSetRateLimit
    virtualMachineSizeRateLimit virtualMachineSizesRateLimit virtualNetworkRateLimit
    disableAPICallCache availabilitySetNodesCacheTTLInSeconds availabilitySetsCacheTTLInSeconds
    loadBalancerCacheTTLInSeconds nonVmssUniformNodesCacheTTLInSeconds nsgCacheTTLInSeconds
    plsCacheTTLInSeconds publicIPCacheTTLInSeconds routeTableCacheTTLInSeconds vmCacheTTLInSeconds
    vmssCacheTTLInSeconds vmssFlexCacheTTLInSeconds vmssFlexVMCacheTTLInSeconds
    vmssVirtualMachinesCacheTTLInSeconds";

/// The checks take their values into account.
pub(super) const READ: &str = "
    loadBalancerSku loadBalancerBackendPoolConfigurationType multipleStandardLoadBalancerConfigurations
    clusterServiceLoadBalancerHealthProbeMode clusterServiceSharedLoadBalancerHealthProbePort
    clusterServiceSharedLoadBalancerHealthProbePath tags tagsMap systemTags
    loadBalancerResourceGroup privateLinkServiceResourceGroup";

/// The provider has them, and under them the checks could give a wrong verdict.
pub(super) const BEYOND_THE_CHECKS: &str = "
    networkResourceTenantID networkResourceSubscriptionID preConfiguredBackendPoolLoadBalancerTypes
    disableAvailabilitySetNodes enableMultipleStandardLoadBalancers nodePoolsWithoutDedicatedSLB";

/// The keys of an entry of `multipleStandardLoadBalancerConfigurations`.
pub(super) const OF_A_BALANCER: &str = "
    name primaryVMSet allowServicePlacement serviceLabelSelector serviceNamespaceSelector nodeSelector";

/// Whether one of the lists holds `key`. The provider reads keys in any case.
pub(super) fn is_among(key: &str, lists: &[&'static str]) -> bool {
    all_of(lists).any(|known| known.eq_ignore_ascii_case(key))
}

pub(super) fn all_of(lists: &[&'static str]) -> impl Iterator<Item = &'static str> {
    lists.iter().flat_map(|list| list.split_whitespace())
}
