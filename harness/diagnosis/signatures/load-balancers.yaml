# Load balancers and the networks around them.
version: 1
signatures:
  - id: node-machine-not-found
    text: [not a vmss instance, instance not found]
    with: [error checking if node|InstanceExists|Unable to construct v1.Node|failed to initialize node|failed to get instance metadata for node|NodeAddresses]
    errors_only: true
    routine: true
    blame: cloud-provider
    summary: The provider cannot find a Node's machine, so it can neither set the Node up nor remove it
    next_step: If the machine is gone, delete the Node and upgrade the provider. If it runs, check that the Node has its computer name, and vmType and resourceGroup in azure.json.
  - id: not-a-vmss-instance
    text: [not a vmss instance]
    # The provider logs this of any standalone VM that it looks up, and carries on.
    unless: [getNodeIdentityByNodeName(]
    errors_only: true
    blame: cloud-provider
    summary: The provider takes something for a scale-set instance that is none, and gives up on the Service
    next_step: Run the commands to tell the two known causes apart. Out-of-tree v1.34.3 has neither bug.
    candidates:
      - summary: A Node has no VM. If so, a Node's providerID is missing from Azure's lists. An error that mentions getAgentPoolScaleSets points here.
        command: kubectl get nodes -o custom-columns=NAME:.metadata.name,VM:.spec.providerID; az vm list -g GROUP --query '[].id'; az vmss list-instances -g GROUP -n SCALE_SET --query '[].id'
      - summary: The pool already holds standalone VMs' NICs, so only the first Service on a load balancer works. If so, this lists members outside any scale set, and every Node has a VM.
        command: az network lb address-pool list -g GROUP --lb-name LB --query '[].backendIPConfigurations[].id'
  - id: no-load-balancer-for-cluster
    text: [multiple standard load balancers are enabled but no configuration named]
    blame: config
    summary: None of the provider's multipleStandardLoadBalancerConfigurations has the cluster's name
    next_step: Give one of them that name, and fix it with CLUSTER_NAME. A cluster that replaces the first gets another name.
  - id: instance-not-found
    text: [instance not found]
    with: [failed to ensure load balancer|failed to delete load balancer|updating load balancer|update load balancer]
    until_success: true
    blame: cloud-provider
    summary: The provider cannot find one Node's machine, and gives up on the whole Service
    next_step: Delete the Node if its machine is gone, or move to a provider release that skips it (1.22.4 does).
    candidates:
      - summary: A Node has no VM. If so, its providerID is missing from Azure's lists.
        command: kubectl get nodes -o custom-columns=NAME:.metadata.name,VM:.spec.providerID; az vm list -g GROUP --query '[].id'; az vmss list-instances -g GROUP -n SCALE_SET --query '[].id'
      - summary: vmType is not vmss, or resourceGroup is wrong, so the provider looks in the wrong place. If so, a control-plane node shows it.
        command: grep -E 'vmType|"resourceGroup"' /etc/kubernetes/azure.json
  # The failed update leaves the pool attached, so the next two errors may follow this one.
  - id: stale-load-balancer-reference
    codes: [NotFound]
    with: [/loadBalancers/, failed to delete load balancer|VMSS|ScaleSet|scale set|EnsureBackendPoolDeleted|EnsureHostsInPool]
    unless: [InvalidResourceReference, "RESPONSE 404"]
    errors_only: true
    blame: azure
    summary: Azure fails a scale-set update over a load balancer that was deleted earlier
    next_step: If az vmss show no longer mentions that load balancer, open an Azure support case with the operation's id. To go on, replace the scale set.
  - id: ipv6-pool-not-detached
    codes: [LoadBalancerInUseByVirtualMachineScaleSet]
    with: ["-IPv6 are in use|-IPv6,"]
    blame: cloud-provider
    summary: The load balancer cannot be deleted, because the provider left its IPv6 pool attached to a scale set
    next_step: Move to a provider release that detaches IPv6 pools (out-of-tree v1.34.3 does), or remove the pool from the scale set with az vmss update.
    candidates: &holders
      - summary: The provider detaches pools only from the primary ipConfiguration. If so, an IPv6 ipConfiguration still lists the pool.
        command: az vmss show -g GROUP -n SCALE_SET --query 'virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].ipConfigurations[].[name,privateIPAddressVersion,loadBalancerBackendAddressPools]'
      - summary: The provider finds scale sets only through a pool's members, and overlooks an empty one. If so, this prints 0.
        command: az vmss show -g GROUP -n SCALE_SET --query sku.capacity
  - id: pool-held-by-scale-set
    codes: [LoadBalancerInUseByVirtualMachineScaleSet, "LoadBalancerBackendAddressPoolInUse*", "*BackendAddressPoolInUseByVirtualMachineScaleSet", CannotRemoveBackendAddressPoolUsedByVMSS]
    blame: cloud-provider
    summary: The load balancer or its pool cannot be deleted, because the provider left the pool attached to a scale set
    next_step: Remove the pool from the scale set with az vmss update, and update its instances.
    candidates: *holders
  - id: duplicate-load-balancing-rule
    codes: ["RulesUseSame*", "RulesOfSameLoadBalancerTypeUseSame*"]
    blame: cloud-provider
    summary: The provider wrote two load-balancing rules that Azure cannot tell apart
    next_step: With HA ports, old releases write one all-ports rule per Service port. Upgrade (1.21.0 does not), or give the Service a single port.
  - id: duplicate-child-resource
    codes: [DuplicateResourceName]
    unless: [failed to reconcile Azure]
    blame: cloud-provider
    summary: The provider wrote two pool members or rules of one name
    next_step: Look for a port or a Node that the Service has twice, as when several of its pods share a Node, and report it with the provider's release.
  - id: tcp-probe-with-path
    codes: ["*RequestPathMustBeNull*", "*ProbeRequestPath*"]
    text: [RequestPath must be null, RequestPath property must be, request path must be null, must not have a request path]
    blame: cloud-provider
    summary: The provider wrote a health probe whose request path does not suit its protocol
    next_step: Old releases keep /healthz on a TCP probe when externalTrafficPolicy is Local. Upgrade (1.23.6 does not), or drop the probe-protocol annotation.
  - id: internal-ipv6-unsupported
    text: [internal load balancers does not support IPv6, internal load balancers do not support IPv6]
    blame: cloud-provider
    summary: This provider release refuses internal IPv6 Services
    next_step: Upgrade the provider (1.22.4 accepts them), or make the Service public or IPv4.
  - id: ipv6-frontend-alone
    codes: [AtleastOneIpV4RequiredForIpV6LbFrontendIpConfiguration]
    blame: azure
    summary: Azure demands an IPv4 frontend on a load balancer that has an IPv6 one
    next_step: Create an IPv4 Service on the same load balancer first.
  - id: pool-mixes-families
    codes: ["*MustHaveSamePrivateIpAddressVersion", "*DifferentIpVersions*", "*IPVersionMismatch*"]
    blame: cloud-provider
    summary: The provider put IPv4 and IPv6 ipConfigurations in one backend pool
    next_step: Upgrade the provider, and check that each NIC has an ipConfiguration of the Service's family.
  - id: nodes-behind-another-load-balancer
    codes: ["*MultipleLoadBalancersOfSameType*"]
    blame: config
    summary: The nodes already sit behind another load balancer of the same kind, and Azure allows only one
    next_step: Make the provider use that one, through --cluster-name or loadBalancerName in azure.json, or take the nodes out of it.
  - id: sku-mismatch
    codes: [PublicIPAndLBSkuDoNotMatch, "DifferentSkuLoadBalancers*", "*SkuCannotBeChanged*", "*BasicSku*"]
    blame: config
    summary: Basic and Standard load balancers or public IPs are mixed
    next_step: Give loadBalancerSku in azure.json and every public IP the same SKU, Standard.
  - id: public-ip-still-attached
    codes: [PublicIPAddressCannotBeDeleted, PublicIPAddressInUse, PublicIPAddressInUseCannotUpdate]
    until_success: true
    blame: cloud-provider
    summary: A public IP cannot be deleted or changed, because a frontend still uses it
    next_step: Remove the leftover frontend and its rules (az network lb frontend-ip delete), and look for an earlier failure to update the load balancer.
  - id: public-ip-used-twice
    codes: ["PublicIPReferencedByMultipleIPConfigs"]
    blame: cloud-provider
    summary: The provider gave one public IP to two frontends
    next_step: Check which Services name this IP, remove the leftover frontend, and upgrade the provider.
  - id: public-ip-missing
    text: [user supplied IP Address, cannot find public IP with IP address, failed to find PIP, PublicIP from annotation]
    errors_only: true
    until_success: true
    blame: config
    summary: The public IP that the Service asks for does not exist in that resource group
    next_step: Check the address and the azure-load-balancer-resource-group annotation. If the IP existed before, see who deleted it.
    candidates:
      - summary: The provider deleted the IP with an earlier Service, as 1.21.0 and before do with an untagged one. If so, the cluster's identity is the caller.
        command: az monitor activity-log list -g GROUP --offset 7d --query "[?operationName.value=='Microsoft.Network/publicIPAddresses/delete'].[eventTimestamp,caller,resourceId]"
      - summary: The IP is in another resource group. If so, this lists it.
        command: az network public-ip list --query '[].[ipAddress,resourceGroup]' -o tsv
  - id: cleanup-needs-address
    text: [Expected to find an IP address for service]
    blame: cloud-provider
    summary: The provider gives up cleaning after a Service that never got an address, so its public IP leaks
    next_step: Delete the unattached IP, and look for the earlier error that kept the Service pending, such as the load balancer's frontend limit.
  - id: security-rule-conflict
    codes: [SecurityRuleConflict]
    blame: config
    summary: Two security rules have the same priority and direction
    next_step: Move the rule that the cluster did not write, often a policy's, to a priority that is free. The provider counts up from 500.
  - id: invalid-security-rule
    codes: ["SecurityRuleInvalid*", OverlappingSubnetsNotPermittedInSecurityRule]
    blame: config
    summary: Azure refuses a security rule's addresses, ports or priority
    next_step: Check the Service's loadBalancerSourceRanges and allowed service tags, or the template's securityRules.
  - id: mixed-families-in-security-rule
    codes: [ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies]
    blame: cloud-provider
    summary: The provider put IPv4 and IPv6 addresses in one security rule
    next_step: Keep the Service's source ranges to its own IP family, or upgrade the provider.
  - id: private-ip-unusable
    codes: [PrivateIPAddressIsAllocated, PrivateIPAddressInUse, PrivateIPAddressNotInSubnet, PrivateIPAddressInReservedRange]
    blame: config
    summary: The private address that was asked for is taken, reserved or outside the subnet
    next_step: Choose a free one (az network vnet check-ip-address), or ask for none.
  - id: dns-label-unusable
    codes: [DnsRecordInUse, DnsRecordIsReserved, InvalidDomainNameLabel]
    text: [consuming the DNS label]
    blame: config
    summary: The DNS label is taken in this region, or is not valid
    next_step: Choose another label.
  - id: subnet-missing
    text: [failed to get subnet]
    with: ["ensure("]
    unless: [RawError, Original Error, "RESPONSE 4", "RESPONSE 5"]
    blame: config
    summary: The provider cannot find the subnet for an internal frontend
    next_step: Check subnetName, vnetName and vnetResourceGroup in azure.json, and the Service's internal-subnet annotation.
  - id: both-source-ranges
    text: [cannot set both spec.LoadBalancerSourceRanges]
    blame: config
    summary: The Service limits its sources in two ways at once, so the provider neither updates nor deletes its load balancer
    next_step: Remove either spec.loadBalancerSourceRanges or the annotation service.beta.kubernetes.io/azure-allowed-ip-ranges. That also frees a Service that is stuck in deletion.
  - id: invalid-source-range
    text: [ignoring and adding a default DenyAll rule]
    blame: config
    summary: One of the Service's source ranges is not valid, so the provider shuts out all that the others do not allow
    next_step: Write each range as a network's address and length, such as 10.1.0.0/16 and not 10.1.0.4/16.
  - id: invalid-private-link-service
    text: [service requiring private link service must be internal, IPv6 is not supported for private link service, failed to get private link service subnet, number of private link service ipConfig, private link service ip config only supports]
    errors_only: true
    blame: config
    summary: The provider refuses the Service's private link service
    next_step: Correct the Service's azure-pls-* annotations. It must be IPv4, and internal or without floating IP.
  - id: invalid-service
    text:
      - is trying to consume the port
      - failed to parse annotation
      - idle timeout value must be
      - total probe should be less than
      - SCTP is only supported
      - supported for Azure LoadBalancers
      - none of them is defined in cloud provider configuration
      - service.Spec.LoadBalancerSourceRanges
    errors_only: true
    blame: config
    summary: The provider refuses the Service's ports or annotations
    next_step: Correct what the error names in the Service.
  - id: no-ip-configuration-of-family
    text: [failed to find a primary IP configuration, failed to find a IPconfiguration, failed to determine the ipconfig]
    errors_only: true
    until_success: true
    blame: config
    summary: A node's NIC has no ipConfiguration of the Service's IP family
    next_step: Give the machines an IPv6 ipConfiguration (CAPZ does so for scale sets from 1.9), or make the Service IPv4.
  - id: referenced-resource-failed
    codes: [ReferencedResourceNotProvisioned]
    unless: [in Updating state]
    until_success: true
    blame: azure
    summary: A resource that this one refers to is in a Failed state
    next_step: Repair it by writing it again unchanged (az resource update --ids ID).
  - id: provider-refers-to-missing-resource
    codes: [InvalidResourceReference]
    with: [load balancer|LoadBalancerClient|azure_vmss|azure_loadbalancer]
    unless: [failed to reconcile Azure]
    until_success: true
    blame: cloud-provider
    summary: The provider wrote a reference to something that does not exist
    next_step: Restart the provider to drop its caches. If the error stays, look for the leftover rule or pool reference that it names.
  - id: missing-reference
    codes: [InvalidResourceReference]
    until_success: true
    blame: config
    summary: A resource refers to one that does not exist, or is in another region
    next_step: Check the name, resource group and region of the resource that the error names.
  - id: bad-address-range
    codes: [NetcfgInvalidSubnet, "NetcfgSubnetRange*", "VnetAddressSpace*", "InvalidCIDRNotation", "InvalidAddressPrefix*", RouteConflict]
    blame: config
    summary: An address range is invalid, overlaps another or lies outside the virtual network
    next_step: Check the cidrBlocks of the virtual network, its subnets and the pods.
  - id: still-in-use
    codes: ["InUse*", NicInUse, NicReservedForAnotherVm, "*CannotBeDeleted", CannotDeleteResource, "CannotDelete*"]
    until_success: true
    blame: unknown
    summary: A resource cannot be deleted or changed while another uses it
    next_step: Delete the user that the error names first. A load balancer that outlived its Service is a common one.
  - id: route-lacks-network
    codes: [NotFound, ResourceNotFound, ResourceGroupNotFound]
    with: [Could not create route]
    until_success: true
    blame: config
    summary: The provider cannot route to a Node's pods, because it looks for the network in the wrong place
    next_step: Check routeTableName, routeTableResourceGroup, vnetName and vnetResourceGroup in azure.json.
