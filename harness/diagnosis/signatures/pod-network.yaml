# How a Node's pods get no network.
version: 1
signatures:
  - id: bad-pod-range
    text: [there are no remaining CIDRs left, CIDRNotAvailable, is out the range of cluster cidr, Invalid --cluster-cidr, Must specify --cluster-cidr, that does not exist in cluster cidrs configuration]
    blame: config
    summary: A Node gets no range for its pods out of the cluster's
    next_step: Give --cluster-cidr (clusterCIDR in the provider's Helm chart) the Cluster's pod ranges, one for each IP family, with room for a range for each Node.
  - id: pod-addresses-exhausted
    text: [no IP addresses available in range set, No available addresses, no IPs available]
    with: [sandbox|network]
    blame: config
    summary: The network plugin has no address left for a pod
    next_step: Give each Node more addresses (privateIPConfigs with Azure CNI, else a larger pod range), or lower the kubelet's max-pods.
  - id: calico-needs-vxlan
    text: [BGP not established]
    routine: true
    blame: config
    summary: Calico's Nodes do not reach each other over BGP
    next_step: Azure drops IP-in-IP, so run Calico with VXLAN and without BGP, as CAPZ's values for its Helm chart do.
  - id: windows-network-failed
    text: [hcnCreateEndpoint failed, hcnCreateNetwork failed, hcnOpenNetwork failed, HNS failed with error, hnsCall failed]
    routine: true
    blame: config
    summary: Windows' host network service refuses a pod's network
    next_step: Read the logs of the Windows network plugin and of kube-proxy on that Node, and compare Get-HnsNetwork with the plugin's config. Restarting the machine clears a stale network.
  - id: cni-failed
    text: [failed to setup network for sandbox, NetworkPlugin cni failed to set up pod]
    routine: true
    cured_by: [Started container]
    blame: config
    summary: The network plugin fails to connect a pod
    next_step: Read the log of the plugin's own pod on that Node, such as calico-node, and check /etc/cni/net.d and /opt/cni/bin there.
  - id: cni-missing
    text: [NetworkPluginNotReady, cni plugin not initialized, cni config uninitialized, no network config found in]
    routine: true
    cured_by: [just became ready, "status is now: NodeReady"]
    blame: config
    summary: The Node has no network plugin (CNI), so it stays NotReady
    next_step: Install one, such as Calico, or see why its pod does not run on that Node. Windows Nodes need its Windows DaemonSet and kube-proxy as well.
  - id: route-missing
    text: [RouteController failed to create a route, Node created without a route]
    routine: true
    cured_by: [Created route for node]
    blame: config
    summary: Azure has no route to the Node's pods
    next_step: Look for "Could not create route" in the provider's log. With a network plugin that needs no routes, set --configure-cloud-routes=false.
  - id: registry-refuses-node
    text: [Failed to pull image]
    with: [azurecr., 401 Unauthorized|403 Forbidden|authentication required]
    blame: config
    summary: Azure Container Registry refuses the Node
    next_step: Give the machines' identity the role AcrPull on the registry. From Kubernetes 1.30 the kubelet also needs acr-credential-provider.
