# Failures that a provider release is known to have. KUBETRIAL_KNOWN_FAILURES names a file of your own.
#
#   in-tree, out-of-tree   the affected releases, as a Cargo version range; absent means none
#   with, without          what the cluster has or lacks: ipv4, ipv6, windows, scale-set, standalone-vms
#   specs                  the specs that fail; * matches any text. The first entry that names a spec counts.
#   error                  text that the failure's message holds. Another error, or a pass, fails the test.
#   spoiled-by             the specs that leave the cluster unfit for others. Each runs alone and last.
version: 1
failures:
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
    specs: &internal ["lb::internal", "lb::internal_windows", "lb::delete_*_first"]
    error: LoadBalancerInUseByVirtualMachineScaleSet
    spoiled-by: *internal
