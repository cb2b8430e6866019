# The harness's own checks. A failure names one, and its message holds the particulars.
version: 1
signatures:
  - id: node-address-family
    check: node-address-family
    blame: capz
    summary: Nodes lack an address of one of the cluster's IP families, because their NICs have no ipConfiguration for it
    next_step: CAPZ 1.7 gives scale sets only IPv4, and 1.9 does not have that bug. Upgrade, and check that the nodes' subnet has an IPv6 range.
  - id: scale-set-patch-loop
    check: scale-set-settles
    blame: capz
    summary: CAPZ keeps writing a scale set that nobody changed, so it never settles
    next_step: Compare two of its writes. A model that differs on every pass, as when a new Windows password is made each time, needs a CAPZ upgrade.
  - id: nodes-without-instances
    check: nodes-match-instances
    blame: capz
    summary: The Nodes do not match the scale set's instances. An overprovisioned scale set starts spares, which join before Azure deletes them
    next_step: Check az vmss show --query overprovision. CAPZ must create scale sets with it off. Delete the leftover Nodes.
  - id: wrong-provider-id
    check: provider-id
    blame: cloud-provider
    summary: A Node's providerID does not name its machine
    next_step: Read the log of cloud-node-manager on that Node, and compare the id with the pool's providerIDList.
  - id: leaked-by-cluster
    check: leak
    with: [resource group]
    unless: [Service]
    symptom: true
    blame: capz
    summary: Azure still holds resources of the deleted cluster
    next_step: Look for a failed delete in CAPZ's log, and run kubetrial sweep.
  - id: dns-tag-outlives-service
    check: leak
    with: [dns-label-service]
    blame: cloud-provider
    summary: A public IP still reserves its DNS label for a deleted Service, so no other Service can set one there
    next_step: Remove that tag from the public IP, or move to a provider release that does (out-of-tree v1.34.3 does).
  - id: leak
    check: leak
    symptom: true
    blame: cloud-provider
    summary: Azure still holds resources of a deleted Service
    next_step: Look for the Service's name in the provider's log to see where its cleanup stopped.
  - id: user-ip-deleted
    check: foreign-change
    with: [public IP|publicIPAddresses, delete|gone|no longer]
    blame: cloud-provider
    summary: The provider deleted the user's own public IP along with the Service
    next_step: Releases up to 1.21.0 take an untagged IP for their own. Upgrade; 1.21.2 does not.
  - id: capacity-overwritten
    check: foreign-change
    with: [capacity]
    blame: cloud-provider
    summary: The provider wrote a cached sku.capacity back to the scale set, which deleted its new instances
    next_step: Releases up to 1.21.0 send the whole cached model when they add a pool. Upgrade; 1.21.2 does not.
  - id: foreign-change
    check: foreign-change
    blame: cloud-provider
    summary: The provider changed or deleted something that the Service does not own
    next_step: Confirm the caller in the activity log, and try a later provider release.
  - id: failed-state
    check: failed-state
    symptom: true
    blame: azure
    summary: An Azure resource is in a Failed state
    next_step: Find its failed operation in the activity log. Writing it again unchanged (az resource update --ids ID) often repairs it.
  - id: capz-crash
    check: controller-crash
    with: [capz-controller-manager|capz-system]
    blame: capz
    summary: CAPZ's controller crashed
    next_step: Read the end of its previous log, under clusters/bootstrap/logs.
  - id: controller-crash
    check: controller-crash
    with: [cloud-controller-manager|kube-controller-manager|cloud-node-manager]
    symptom: true
    blame: cloud-provider
    summary: The provider's controller crashed
    next_step: Read the end of the container's previous log, beside its current one.
  - id: api-server-silent
    check: api-server-silent
    blame: unknown
    summary: A cluster's API server stopped answering
    next_step: Look at the control plane's machines, in their instance views and boot logs, and at the network between this machine and them.
  - id: other-crash
    check: controller-crash
    blame: unknown
    summary: A controller crashed
    next_step: Read the end of the container's previous log, beside its current one.
  - id: wiring
    check: wiring
    symptom: true
    blame: cloud-provider
    summary: The load balancer in Azure does not match the Service
    next_step: Compare the Service in kubernetes.json with the load balancer in arm.json.
  - id: pool-membership
    check: pool-membership
    symptom: true
    blame: cloud-provider
    summary: The backend pool does not hold exactly the Nodes that it should
    next_step: Compare the pool in arm.json with the Nodes and their labels in kubernetes.json, and try a later provider release.
  - id: resync
    check: resync
    symptom: true
    blame: cloud-provider
    summary: The provider did not leave Azure alone when it reconciled an unchanged Service
    next_step: Find the write in the activity log, and in the provider's log what it took to be different.
  - id: surplus
    check: surplus
    blame: cloud-provider
    summary: Azure holds a security rule or a probe that no Service asks for
    next_step: Find the write that added it, or should have removed it, among the report's ARM calls.
  - id: own-failure
    check: own-failure
    blame: cloud-provider
    summary: A call of the provider's failed with nobody else at fault, which delays the sync even if a retry succeeds
    next_step: Open that call in the report. For a stale etag, find the provider's earlier write that its cache missed.
  - id: reads
    check: reads
    blame: cloud-provider
    summary: One sync reads the same thing from Azure again and again, which leads to throttling in a large cluster
    next_step: Show the reads among the report's ARM calls, and look for a cache that is refreshed inside a loop.
  - id: rest
    check: rest
    blame: cloud-provider
    summary: The provider changed Azure on a resync or a restart, though nothing had changed in Kubernetes
    next_step: Open the last writes among the report's ARM calls. Their diffs show what the first sync left undone, or what the second undid.
  - id: history
    check: history
    blame: cloud-provider
    summary: What Azure holds for a Service depends on what happened to it earlier
    next_step: Open the writes after the Service's last change, or after the fault, and look for the field that the provider did not put right.
  - id: refusal
    check: refusal
    blame: cloud-provider
    summary: The provider accepted a Service that it should refuse
    next_step: Look in arm.json for what it made of the bad value.
  - id: placement
    check: placement
    blame: cloud-provider
    summary: The provider chose another load balancer or subscription than its settings call for
    next_step: Compare the settings in the test's first step with the ARM calls that follow it.
  - id: node-deletion
    check: node-deletion
    symptom: true
    blame: cloud-provider
    summary: The provider deleted a Node that should stay, or kept one whose machine is gone
    next_step: Search the provider's log for the Node's name, to see what its lifecycle controller made of the machine.
  - id: node-routes
    check: node-routes
    symptom: true
    blame: cloud-provider
    summary: The route table does not match the Nodes' pod ranges
    next_step: Search the provider's log for route_controller, and check routeTableName in its azure.json.
  - id: unreachable
    check: unreachable
    confidence: guess
    symptom: true
    blame: unknown
    summary: The Service does not answer, and the collected state shows no broken hop
    next_step: Look at what the state does not show, that is kube-proxy, the CNI, network policies and the client's own route.
  - id: exposed
    check: exposed
    confidence: guess
    blame: unknown
    summary: A request gets through that should not
    next_step: Compare the Service's source ranges in kubernetes.json with the security groups in arm.json. On Azure, kube-proxy answers a pod without asking them.
  - id: request-not-sent
    check: request-not-sent
    blame: config
    summary: The request could not be sent, so it says nothing of the Service
    next_step: Check that KUBETRIAL_HTTP_PROXY names a proxy that runs, and that the sender has a route to the address.
  - id: unreadable
    check: unreadable
    blame: unknown
    summary: An object lacks a field that the checks rest on, so they gave no verdict
    next_step: Look the object up in arm.json or kubernetes.json. If Azure or Kubernetes really answers so, report it as a bug of kubetrial.
  - id: image-mismatch
    check: image-mismatch
    blame: config
    summary: The cluster does not run the image that was asked for
    next_step: Check that the template passes the image's variables on to the add-on, and that the nodes can pull it.
  - id: unsupported
    check: unsupported
    blame: config
    summary: The cluster needs something that this target cannot provide
    next_step: Change the template or the flags, or run it on another target.
