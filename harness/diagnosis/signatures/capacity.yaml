# Quotas, limits, and what a region has room for.
version: 1
signatures:
  - id: core-quota
    text: [exceeding quota limits, exceeding approved, Cores quota, vcpu quota]
    blame: quota
    summary: The machines would exceed the subscription's vCPU quota
    next_step: See az vm list-usage for the region. Run kubetrial sweep to delete what dead runs left, use fewer or smaller machines, or ask for more quota.
  - id: public-ip-quota
    codes: ["*PublicIPCountLimitReached", "*PublicIpCountLimitReached"]
    text: [public IP addresses for this subscription in this region]
    blame: quota
    summary: The subscription has no public IP addresses left in this region
    next_step: Look for unattached ones with az network public-ip list, run kubetrial sweep, or ask for more quota.
  - id: too-many-scale-set-models
    codes: [VMScaleSetActiveModelsCountLimitReached]
    text: [reached its limit of 10 models]
    blame: capz
    summary: The scale set's model changed so often that its instances run ten different ones
    next_step: Bring the instances to the latest model (az vmss update-instances), and find in the activity log what keeps changing it.
  - id: allocation-failed
    codes: ["*AllocationFailed", "Overconstrained*"]
    text: [do not have sufficient capacity, Capacity Restrictions]
    blame: azure
    summary: Azure has no capacity for this VM size in the region or zone
    next_step: Run again later, or choose another size, zone or region.
  - id: zone-lacks-size
    text: [is not available for VM type]
    with: [availability zone]
    blame: config
    summary: A zone that the machines are to run in does not offer their VM size
    next_step: Take that zone out of the pool's failureDomains, or choose another size. az vm list-skus --location REGION --size SIZE lists a size's zones.
  - id: size-not-offered
    codes: [SkuNotAvailable, VMSizeNotSupported, AvailabilityZoneNotSupported, InvalidAvailabilityZone, "LocationNotAvailableFor*", LocationNotSupportAvailabilityZones]
    text: [failed to get SKU, resource sku with name, is not available in the current region]
    blame: config
    summary: The size, zone or resource type is not offered to this subscription in this region
    next_step: Choose one that az vm list-skus --location REGION lists without restrictions.
  - id: subnet-full
    codes: [SubnetIsFull, InsufficientSubnetSize]
    text: [does not have enough capacity for]
    blame: config
    summary: The subnet has too few free addresses
    next_step: Give the subnet a larger prefix, or use fewer nodes or fewer addresses per node.
  - id: load-balancer-full
    text: [exceeded maximum rule limit, securityGroup priorities are exhausted, security rule priority exhausted, exceeds the maximum number of rules, exceeds the maximum number of source IP, exceeds the maximum number of destination IP]
    blame: quota
    summary: The load balancer or the security group has no room for another rule
    next_step: Delete unused Services, raise maximumLoadBalancerRuleCount, or spread Services over several load balancers.
  - id: limit-reached
    codes: ["*Quota*", "*LimitReached", "*CountLimit*", "*LimitExceeded"]
    unless: [TooManyRequests, RateLimitExceeded, RequestLimitExceeded, RequestsLimitExceeded]
    blame: quota
    summary: A quota or limit of Azure is used up
    next_step: Delete what is unused (kubetrial sweep), or ask Azure to raise the limit that the error names.
  - id: client-rate-limit-reached
    text: [rate limit reached]
    errors_only: true
    transient: true
    until_success: true
    blame: config
    summary: The provider's own rate limiter holds its requests back
    next_step: Raise cloudProviderRateLimitQPS and cloudProviderRateLimitBucket in azure.json.
