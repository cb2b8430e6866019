# Failures that a provider release is known to have. KUBETRIAL_KNOWN_FAILURES names a file of your own.
#
#   in-tree, out-of-tree   the affected releases, as a Cargo version range; absent means none.
#                          A build without a release number counts as the newest, and is allowed to pass.
#   with, without          what the cluster has or lacks, named as a YAML spec's needs: ipv4, scale-set and so on
#   specs                  the specs that fail; * matches any text. A pattern that names no spec is refused.
#   check, code, error     how they fail: the check's name, Azure's error code, text that the message holds.
#                          Give at least one. Another failure, or a pass, fails the test.
#                          The first entry that names a spec must happen. Each further cause of the failure, such
#                          as a leak in its cleanup, needs an entry too. No entry accounts for a crash.
#   spoiled-by             the specs that leave the cluster unfit for others. Each runs alone and last.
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
  # during that sync. Seen on v1.34.3 and v1.36.5.
  - id: security-rule-outlives-old-address
    summary: when a Service gives up a public address, that stays in the security group until the next sync
    out-of-tree: ">=1.34"
    specs: ["lb::to_public_and_back", "lb::changed_address"]
    error: "earlier shape of the Service: networkSecurityGroups/"

  # docs/provider-suite.md has the evidence. Seen on v1.34.3.
  - id: ipv6-ha-ports-reach-nothing
    summary: an internal IPv6 HA-ports rule has no floating IP, so its packets arrive at a port of the node where nothing listens
    out-of-tree: ">=1.28"
    specs: ["lb::dual_stack_ha_ports"]
    error: has no floating IP

  # getVMManagementTypeByProviderID returns an error, not "no such instance", for a VM that it has not listed.
  # Seen on v1.34.3, and reported from Azure in cloud-provider-azure#3921. v1.26.0 and v1.36.5 have that code too.
  - id: node-outlives-vm
    summary: the provider never deletes the Node of a VM that is gone, unless that was an instance of a Uniform scale set
    out-of-tree: ">=1.26"
    without: [scale-set]
    specs: ["nodes::without_machine"]
    check: node-deletion
