# Failures that a provider release is known to have. KUBETRIAL_KNOWN_FAILURES names a file of your own.
#
#   in-tree, out-of-tree   the affected releases, as a Cargo version range; absent means none.
#                          A build such as v1.34.3-12-gabcdef0 counts as v1.34.3, and one without a number as the
#                          newest. Both are allowed to pass.
#   fixed-in               releases that have the fix, one for each line, such as [1.34.9, 1.35.4]. Later lines have it too.
#   with, without          what the cluster has or lacks, named as a YAML spec's needs: ipv4, scale-set and so on
#   specs                  the specs that fail; * matches any text. A pattern that names no spec is refused.
#   check, code, error     how they fail: the check's name, Azure's error code, text that the message holds.
#                          Give at least one. Another failure, or a pass, fails the test.
#                          The first entry that names a spec must happen. Each further cause of the failure, such
#                          as a leak in its cleanup, needs an entry too. No entry accounts for a crash.
#   spoiled-by             the specs that leave the cluster unfit for others. Each runs alone and last.
#   may-pass               true if it does not happen every time. Then the entry counts only where it does.
#   anywhere               true if it may also happen in other specs. There it is only noted. This holds for the
#                          checks own-failure, reads, rest and history.
#   only-after             what a sequence of `explore` must hold for a failure to count as this one: an annotation,
#                          a setting, or ipv6, internal, local, address, change-type, restart, fault, scale, zero (a scale to 0), node.
#
# A file of your own may also have `withdrawn`, a list of ids from this file that then do not count.
version: 1
failures:
  - id: standalone-nic-in-pool
    summary: once a backend pool holds standalone NICs, the next sync of any Service on that load balancer fails
    in-tree: "<=1.21.2"
    with: [standalone-vms]
    specs:
      [lb::second_service, lb::many_services, "lb::shared_*", "lb::changed_*", lb::idle_timeout, lb::private_address,
       lb::source_ranges, "lb::local_traffic*", lb::resync, "lb::*_removed_by_hand", pools::scale_out_and_in, pools::excluded_node, pools::deleted_node]
    error: not a vmss instance
    spoiled-by: ["lb::*", "pools::*"]

  - id: internal-ipv6-unsupported
    summary: an internal IPv6 Service is refused
    in-tree: "<=1.21.2"
    with: [ipv4, ipv6]
    specs: ["lb::internal*_ipv6"]
    error: internal load balancers does not support IPv6

  - id: internal-ipv6-unsupported
    summary: an internal IPv6 Service is refused
    in-tree: "<=1.21.2"
    without: [ipv4]
    specs: &internal ["lb::internal", "lb::internal_windows", "lb::delete_*_first"]
    error: internal load balancers does not support IPv6

  - id: ipv6-pool-blocks-delete
    summary: an internal IPv6 Service cannot be deleted, because the provider detaches its pool from the primary (IPv4) ipConfiguration only
    in-tree: ">=1.22.4"
    with: [ipv4, ipv6, scale-set]
    specs: &internal-ipv6 ["lb::internal*_ipv6"]
    error: LoadBalancerInUseByVirtualMachineScaleSet
    spoiled-by: *internal-ipv6

  - id: ipv6-pool-blocks-delete
    summary: an internal IPv6 Service cannot be deleted, because the provider detaches its pool from the primary (IPv4) ipConfiguration only
    in-tree: ">=1.22.4"
    with: [ipv6, scale-set]
    without: [ipv4]
    specs: *internal
    error: LoadBalancerInUseByVirtualMachineScaleSet
    spoiled-by: *internal

  - id: user-ip-deleted
    summary: deleting a Service deletes the user's own public IP
    in-tree: "<=1.21.0"
    specs: &users-address [lb::static_address, lb::named_address, lb::changed_address, lb::dns_label_on_static_address]
    error: was deleted
    spoiled-by: *users-address

  - id: user-ip-deleted
    summary: the next Service finds the user's public IP gone
    in-tree: "<=1.21.0"
    specs: ["lb::dns_label_on_static_address"]
    error: cannot find public IP with IP address

  - id: duplicate-ha-ports-rule
    summary: with HA ports, each port of a Service gets the same all-ports rule
    in-tree: "<=1.20.3"
    specs: ["lb::ha_ports"]
    error: RulesUseSameBackendPortProtocolAndPoolAndFrontendIPWithFloatingIPEnabled

  - id: tcp-probe-with-path
    summary: with the policy Local, a TCP probe gets a path, which ARM refuses
    in-tree: "<=1.22.4"
    specs: ["lb::local_tcp_probe"]
    error: ProbeRequestPathIsNotNull

  - id: capacity-overwritten
    summary: the provider writes a cached capacity back to a scale set
    in-tree: "<=1.21.0"
    specs: &autoscaled ["pools::autoscaled_capacity"]
    error: set it back
    spoiled-by: *autoscaled

  - id: empty-scale-set-holds-pool
    summary: the provider finds scale sets through the members of a pool, so an empty one keeps its load balancer from being deleted
    in-tree: "*"
    specs: &scale-to-zero ["pools::scale_to_zero"]
    error: LoadBalancerInUseByVirtualMachineScaleSet
    spoiled-by: *scale-to-zero

  - id: standalone-node-stays-in-pool
    summary: a standalone VM stays in the backend pool when its Node is excluded or deleted
    in-tree: "*"
    with: [standalone-vms]
    specs: ["pools::excluded_node", "pools::deleted_node"]
    error: whose Node is excluded or deleted

  - id: ipv6-node-stays-in-pool
    summary: an instance stays in the IPv6 backend pool when its Node is excluded or deleted
    in-tree: "*"
    with: [scale-set]
    without: [ipv4]
    specs: ["pools::excluded_node", "pools::deleted_node"]
    error: whose Node is excluded or deleted

  - id: probe-change-ignored
    summary: a changed probe path never reaches the load balancer
    in-tree: "*"
    specs: ["lb::changed_probe"]
    error: health-probe-request-path asks for

  - id: resync-rewrites-public-ip
    summary: every sync writes the Service's public IP again
    in-tree: "*"
    specs: ["lb::resync"]
    error: rewrote publicIPAddresses/

  - id: security-rule-outlives-address
    summary: with its frontend and address gone, a Service counts as having no load balancer, so its security rule is never removed
    in-tree: "*"
    specs: ["lb::address_removed_by_hand"]
    error: "left in ARM: networkSecurityGroups/"

  - id: dns-tag-outlives-service
    summary: the user's public IP keeps the tag that reserves its DNS label for a deleted Service
    in-tree: ">1.21.0"
    specs: ["lb::dns_label_on_static_address"]
    check: leak
    error: "left in ARM: the tag kubernetes-dns-label-service"

  # SetDestinationPrefixes sets the unused list to nil where ARM returns [], so the provider's
  # before-and-after comparison always differs. Seen on v1.34.3 and v1.36.5.
  - id: resync-rewrites-security-group
    summary: every sync of a Service writes the security group again, if its rule has just one address
    out-of-tree: ">=1.34"
    specs: ["lb::resync"]
    error: rewrote networkSecurityGroups/

  # EnsureLoadBalancerDeleted takes the addresses to close from the frontends. Seen on v1.34.3 and v1.36.5.
  - id: security-rule-outlives-frontend
    summary: once its frontend is gone, a deleted Service's address stays in the security group until another Service is synced
    out-of-tree: ">=1.34"
    specs: ["lb::*_removed_by_hand"]
    error: "left in ARM: networkSecurityGroups/"

  # reconcileSecurityGroup retains every address in a Service's status, which is still the old one
  # during that sync. Its own later syncs list its address twice, so RetainDestinationFromRules counts
  # as many to keep as there are. Seen on v1.34.3 and v1.36.5.
  - id: security-rule-outlives-old-address
    summary: when a Service gives up a public address, that stays in the security group until another Service is synced
    out-of-tree: ">=1.34"
    specs: ["lb::to_public_and_back", "lb::changed_address", "ip::renamed", "ip::other_group"]
    error: "earlier shape of the Service: networkSecurityGroups/"

  # docs/provider-suite.md has the evidence. Seen on v1.34.3.
  - id: ipv6-ha-ports-reach-nothing
    summary: an internal IPv6 HA-ports rule has no floating IP, so its packets arrive at a port of the node where nothing listens
    out-of-tree: ">=1.28"
    specs: ["lb::dual_stack_ha_ports"]
    error: has no floating IP

  # The same, as `explore` meets it: a request to an IPv6 address, over TCP or UDP, gets no answer.
  - id: ipv6-ha-ports-reach-nothing
    summary: an internal IPv6 HA-ports rule has no floating IP, so its packets arrive at a port of the node where nothing listens
    out-of-tree: ">=1.28"
    specs: []
    only-after: [azure-load-balancer-enable-high-availability-ports, internal, ipv6]
    check: unreachable
    error: "]:"

  # getVMManagementTypeByProviderID returns an error, not "no such instance", for a VM that it has not listed.
  # Seen on v1.34.3, and reported from Azure in cloud-provider-azure#3921. v1.26.0 and v1.36.5 have that code too.
  - id: node-outlives-vm
    summary: the provider never deletes the Node of a VM that is gone, unless that was an instance of a Uniform scale set
    out-of-tree: ">=1.26"
    without: [scale-set]
    specs: ["nodes::without_machine"]
    check: node-deletion

  # Those up to the next line of dashes are fixed in later releases. The numbers are the provider's pull requests.

  # 9876
  - id: stale-scale-set-etag
    summary: after writing a scale set's instances, the provider writes the scale set with its old etag, and the sync fails once
    out-of-tree: ">=1.34"
    fixed-in: [1.34.4]
    specs: ["pools::both_balancers"]
    anywhere: true
    error: etag stale for PUT virtualMachineScaleSets/

  # 9859
  - id: stale-public-ip-etag
    summary: after a frontend has taken a public IP, the provider writes that with its old etag, and the sync fails once
    out-of-tree: ">=1.34"
    fixed-in: [1.34.4]
    specs: ["ip::labelled_later"]
    anywhere: true
    error: etag stale for PUT publicIPAddresses/

  # 10507
  - id: public-ips-listed-in-vain
    summary: the sync of an internal Service lists all public IPs twice for each public frontend
    out-of-tree: ">=1.34"
    fixed-in: [1.34.11, 1.35.6, 1.36.2]
    specs: ["lb::internal_beside_public"]
    anywhere: true
    check: reads
    error: read publicIPAddresses

  # 10515
  - id: zones-of-wrong-subscription
    summary: with the network in another subscription, zones are still looked up in that of the machines
    out-of-tree: ">=1.34"
    fixed-in: [1.34.11, 1.35.6, 1.36.2]
    specs: ["settings::network_subscription"]
    error: the zones of the machines' subscription

  # 10605
  - id: new-node-deleted
    summary: a Node whose machine ARM does not show yet is deleted, and no setting makes the provider wait
    out-of-tree: ">=1.34"
    fixed-in: [1.34.12, 1.35.7, 1.36.3]
    specs: ["nodes::before_its_machine"]
    check: node-deletion
    error: the provider deleted Node

  # 10194
  - id: vm-taken-for-instance
    summary: with disableAvailabilitySetNodes, a standalone VM is taken for an instance, so its Node is never deleted
    out-of-tree: ">=1.34"
    fixed-in: [1.34.9, 1.35.4, 1.36.0]
    specs: ["nodes::vm_among_scale_sets"]
    check: node-deletion
    error: is still there

  # 10514
  - id: empty-balancer-passed-over
    summary: the provider makes another load balancer though an eligible one exists without rules
    out-of-tree: ">=1.34"
    fixed-in: [1.34.12, 1.35.7, 1.36.3]
    specs: ["several::empty_balancer"]
    error: which exists and has no rule

  # 9937
  - id: shared-address-taken-away
    summary: a second Service on an address goes to another load balancer, and takes the first one's frontend with it
    out-of-tree: ">=1.34"
    fixed-in: [1.34.9, 1.35.4, 1.36.0]
    specs: ["several::shared_address"]
    only-after: [multipleStandardLoadBalancerConfigurations, address]
    error: has no rule for TCP port 80

  # The bug above has taken the first Service's frontend. This follows if the provider deletes the second Service first.
  - id: security-rule-outlives-frontend
    summary: once its frontend is gone, a deleted Service's address stays in the security group until another Service is synced
    out-of-tree: ">=1.34"
    fixed-in: [1.34.9, 1.35.4, 1.36.0]
    specs: ["several::shared_address"]
    may-pass: true
    check: leak
    error: "left in ARM: networkSecurityGroups/"

  # 10211
  - id: rule-stays-on-other-balancer
    summary: a Service that leaves a shared address for another load balancer leaves its rules and probes behind
    out-of-tree: ">=1.34"
    fixed-in: [1.34.9, 1.35.4, 1.36.0]
    specs: ["several::sharer_turns_internal"]
    only-after: [multipleStandardLoadBalancerConfigurations, address, internal]
    check: leak
    error: ": loadBalancers/second/"

  - id: rule-stays-on-other-balancer
    summary: the rule that was left behind keeps the shared public IP from being deleted
    out-of-tree: ">=1.34"
    fixed-in: [1.34.9, 1.35.4, 1.36.0]
    specs: ["several::sharer_turns_internal"]
    only-after: [multipleStandardLoadBalancerConfigurations, address, internal]
    check: leak
    error: "left in ARM: publicIPAddresses/"

  # 10445
  - id: node-listed-twice
    summary: two new endpoints on one Node put it in a Local Service's pool twice, which ARM refuses
    out-of-tree: ">=1.34"
    fixed-in: [1.34.11, 1.35.6, 1.36.2]
    specs: ["several::local_two_pods_on_a_node"]
    only-after: [multipleStandardLoadBalancerConfigurations, local]
    check: pool-membership
    error: lacks the IPv4 address

  # 10328
  - id: pool-update-races-sync
    summary: a Local Service's pool is written during another Service's sync, which then fails once
    out-of-tree: ">=1.34"
    fixed-in: [1.34.10, 1.35.5, 1.36.1]
    specs: ["several::local_update_during_sync"]
    only-after: [multipleStandardLoadBalancerConfigurations, local]
    error: etag stale for PUT loadBalancers/

  # ----- Found by these specs. Each was seen in the lab alone, and is unconfirmed on Azure.

  # As above: the shared address is still in its status during that sync.
  - id: security-rule-outlives-old-address
    summary: when a Service leaves a shared public address, its port there stays in the security group
    out-of-tree: ">=1.34"
    specs: ["several::sharer_turns_internal"]
    error: "earlier shape of the Service: networkSecurityGroups/"

  # EnsureLoadBalancerDeleted cleans up the families in spec.ipFamilies, and falls back to IPv4 where that is empty.
  - id: external-name-leaks-ipv6
    summary: an IPv6 Service that becomes an ExternalName leaves its public IP behind
    out-of-tree: ">=1.34"
    specs: ["type::to_external_name_ipv6"]
    only-after: [change-type]
    check: leak
    error: "left in ARM: publicIPAddresses/"

  # keepSharedProbe takes a probe with more than one rule for one that other Services use.
  - id: shared-probe-outlives-rules
    summary: the shared probe stays when the last Service that uses it, with two ports, becomes Local
    out-of-tree: ">=1.34"
    specs: ["settings::shared_probe_two_ports"]
    only-after: [local]
    error: /probes/cluster-service-shared-health-probe

  # GetLoadBalancer, which precedes each deletion, parses the annotation too.
  - id: bad-annotation-blocks-delete
    summary: a Service whose azure-additional-public-ips is no address cannot be deleted
    out-of-tree: ">=1.34"
    specs: &bad-additional ["input::bad_additional_address"]
    error: "failed to check if load balancer exists before cleanup: invalid service annotation"
    spoiled-by: *bad-additional

  # GetLoadBalancer chooses a load balancer for it too.
  - id: unknown-balancer-blocks-delete
    summary: a Service that names a load balancer which the settings lack cannot be deleted
    out-of-tree: ">=1.34"
    specs: &unknown-balancer ["several::unknown_balancer"]
    error: "failed to check if load balancer exists before cleanup: service"
    spoiled-by: *unknown-balancer

  # reconcilePublicIP compares the name as it is written. ARM and the rest of the provider ignore its case.
  - id: address-name-needs-exact-case
    summary: a Service that names a public IP in another letter case gets a frontend, but never an address
    out-of-tree: ">=1.34"
    specs: ["input::address_in_other_case"]
    error: -NAMED) not found

  # reconcileLoadBalancer calls cleanupLocalServiceBackendPool before it changes the rules.
  - id: local-pool-deleted-under-rule
    summary: when a Local Service becomes Cluster, its pool is deleted while its rule still uses it, which ARM refuses
    out-of-tree: ">=1.34"
    specs: ["several::local_and_back"]
    only-after: [multipleStandardLoadBalancerConfigurations, local]
    code: InvalidResourceReference

  # cleanupLocalServiceBackendPool is called when a Service moves or becomes Cluster, and not when it is deleted.
  - id: local-pool-outlives-service
    summary: a deleted Local Service's pool stays on a load balancer that other Services use
    out-of-tree: ">=1.34"
    specs: ["several::local_similar_names"]
    only-after: [multipleStandardLoadBalancerConfigurations, local]
    check: leak
    error: /backendAddressPools/kubetrial-

  # IsManagedSecurityRule knows only the names that begin with k8s-azure-lb.
  - id: old-security-rule-stays
    summary: the security rule that an older provider wrote for a Service outlives it
    out-of-tree: ">=1.34"
    specs: ["before::old_security_rule"]
    check: leak
    error: -TCP-80-Internet

  # CleanSecurityGroup takes the addresses that it opens out of the deny rule too, whoever put them there. Without a
  # floating IP those are the nodes'. cloud-provider-azure#10862 reports it for Services that share a frontend.
  - id: deny-rule-removed-by-neighbour
    summary: a Service without a floating IP loses its deny rule when another such Service is synced
    out-of-tree: ">=1.34"
    specs: ["lb::deny_all_beside_another"]
    only-after: [azure-deny-all-except-load-balancer-source-ranges, azure-disable-load-balancer-floating-ip]
    check: exposed

  # reconcileLoadBalancer leaves the pools alone when it is given no Node at all. Only `explore` meets this.
  - id: last-address-stays-in-pool
    summary: when the last worker goes, its address stays in a nodeIP pool
    out-of-tree: ">=1.34"
    specs: []
    only-after: [loadBalancerBackendPoolConfigurationType, zero]
    check: pool-membership
    error: whose Node is excluded or deleted

  # equalLoadBalancingRulePropertiesFormat compares the TCP reset only of TCP rules. Only `explore` meets this.
  - id: ha-ports-keep-tcp-reset
    summary: a changed azure-load-balancer-disable-tcp-reset never reaches an HA-ports rule
    out-of-tree: ">=1.34"
    specs: []
    only-after: [azure-load-balancer-enable-high-availability-ports, azure-load-balancer-disable-tcp-reset]
    error: disable-tcp-reset asks for

  # NewAccessControl refuses the two together, and the deletion calls it too. Reported in cloud-provider-azure#6492.
  - id: both-ranges-block-delete
    summary: a Service with both loadBalancerSourceRanges and azure-allowed-ip-ranges cannot be deleted
    out-of-tree: ">=1.34"
    specs: &both-ranges ["input::both_kinds_of_range"]
    error: "failed to delete load balancer: cannot set both"
    spoiled-by: *both-ranges
