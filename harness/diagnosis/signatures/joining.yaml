# How a machine fails to become a Node: the kubelet, kubeadm, cloud-init and the node manager.
version: 1
signatures:
  - id: unknown-kubelet-flag
    text: [failed to parse kubelet flag]
    blame: config
    summary: The kubelet refuses one of its flags, so the machine cannot join
    next_step: Take that flag out of kubeletExtraArgs in the template. A release removes flags that older ones took.
  - id: in-tree-provider-removed
    text: [built-in cloud providers are disabled]
    blame: config
    summary: This Kubernetes release has no Azure provider built in, and a component still asks for it
    next_step: Set cloud-provider to external in the template's kubeletExtraArgs and controllerManager, take it out of apiServer, and install cloud-provider-azure.
  - id: credential-provider-missing
    text: [Failed to register CRI auth plugins, plugin binary executable]
    blame: config
    summary: The kubelet stops, because the image credential provider that it is told of is not on the machine
    next_step: Install acr-credential-provider and its config in preKubeadmCommands, or drop the image-credential-provider flags from kubeletExtraArgs.
  - id: kubelet-refuses-settings
    text: [failed to validate kubelet flags, failed to validate kubelet configuration, failed to set feature gates, running with swap on is not supported]
    blame: config
    summary: The kubelet refuses its settings, so the machine cannot join
    next_step: Correct what the error names in the template's kubeletExtraArgs, or in the image. A release removes feature gates that older ones took.
  - id: node-manager-lacks-metadata
    text: [failed to get instance ID from cloud provider]
    with: [169.254.169.254, connectex]
    blame: config
    summary: The Windows node manager cannot reach instance metadata, so its Node is never initialized
    next_step: Run cloud-node-manager-windows as a HostProcess pod, as the provider's current Helm chart does.
  - id: node-manager-lacks-kubeconfig
    text: [unable to read certificate-authority]
    with: ["\\hpc\\"]
    blame: config
    summary: A Windows HostProcess pod cannot read its service account's files
    next_step: Their path in such a pod changed with containerd 1.7. Use the provider's current Helm chart, and a Windows image of the same age.
  - id: bootstrap-failed
    codes: [VMExtensionProvisioningError, VMExtensionProvisioningTimeout, VMExtensionHandlerNonTransientError, "VMExtensionError*"]
    text: [bootstrapping process failed, extension state failed, BootstrapFailed]
    blame: config
    summary: A machine started, but its bootstrap failed inside the guest
    next_step: Read the machine's boot.log and cloud-init-output.log. Suspect preKubeadmCommands, an image that does not match the Kubernetes version, or no route to the API server.
  - id: join-token-expired
    text: [could not find a JWS signature, is invalid for this cluster or it has expired]
    with: [error execution phase|couldn't validate the identity]
    blame: config
    summary: The machine's bootstrap token had expired when it ran kubeadm join
    next_step: Replace the machine. If machines start slowly, raise --bootstrap-token-ttl on the kubeadm bootstrap controller. For a scale set, check that its model gets each new token.
  - id: join-cannot-reach-api-server
    text: [couldn't validate the identity of the API Server, unable to fetch the kubeadm-config ConfigMap]
    blame: config
    summary: kubeadm join gets no answer from the API server
    next_step: From the machine, run curl -k https://ENDPOINT:6443/healthz. Check its way out (a NAT gateway or an outbound rule), the security groups, and for a private cluster the DNS zone's link.
  - id: etcd-join-failed
    text: [error creating local etcd static pod manifest file, etcd cluster is not healthy, timeout waiting for etcd cluster]
    blame: unknown
    summary: A further control-plane machine cannot join etcd
    next_step: Read the log of etcd on the first machine, and check that ports 2379 and 2380 are open between them and that its disk is fast. Delete the Machine to try again.
  - id: kubeadm-version-mismatch
    text: [only supports deploying clusters with the control plane version, the kubelet version is higher than the control plane version, uses an old API spec]
    blame: config
    summary: The kubeadm or kubelet in the image does not suit the cluster's Kubernetes version
    next_step: Use an image that was built for that version, and a Cluster API release that supports it.
  - id: control-plane-does-not-start
    text: [couldn't initialize a Kubernetes cluster, could not initialize a Kubernetes cluster, failed while waiting for the control plane to start, failed while waiting for the kubelet to start, The kubelet is not healthy after, "Unfortunately, an error has"]
    blame: config
    summary: kubeadm waited in vain for the kubelet or the control plane to start
    next_step: On the machine, run journalctl -u kubelet and crictl ps -a. If all runs, the machine cannot reach its own endpoint. Check the security group for port 6443, and behind an internal load balancer map the endpoint to 127.0.0.1 in /etc/hosts.
  - id: node-name-not-filled-in
    text: [ci_missing_jinja_var]
    blame: config
    summary: The machine's metadata lacks a variable that the template takes its Node's name from
    next_step: Set nodeRegistration.name to '{{ ds.meta_data["local_hostname"] }}', and use an image whose cloud-init or cloudbase-init reads Azure's metadata.
  - id: disk-setup-failed
    text: [Failed during filesystem operation, Failed partitioning operation, Failed during disk check]
    blame: config
    summary: cloud-init cannot prepare one of the machine's disks
    next_step: Check that each device in the KubeadmConfig's diskSetup has a data disk with that LUN in the machine's template.
  - id: bootstrap-command-failed
    text: [error execution phase, Failed to run module scripts-user, Failed to run module scripts_user, Failed running /var/lib/cloud]
    blame: config
    summary: kubeadm or another bootstrap command failed on a machine
    next_step: Read the lines before this one, and check the KubeadmConfig.
  - id: windows-bootstrap-failed
    text: [failed with error, An error occurred during user_data execution]
    with: [cloudbaseinit]
    blame: config
    summary: cloudbase-init failed on a Windows machine
    next_step: Read cloudbase-init.log before this line, and check the KubeadmConfig's files and commands.
  - id: node-cannot-register
    text: [Unable to register node with API server, Failed to request cluster-info, failed to request the cluster-info ConfigMap]
    routine: true
    transient: true
    cured_by: [Successfully registered node, This node has joined the cluster]
    blame: config
    summary: The machine cannot reach the API server, or is turned away by it
    next_step: From the machine, run curl -k https://ENDPOINT:6443/healthz. Check its way out, the security groups and DNS. A control-plane machine cannot reach itself through an internal load balancer, so map the endpoint to 127.0.0.1 in /etc/hosts.
  - id: node-uninitialized
    text: [node.cloudprovider.kubernetes.io/uninitialized]
    with: [untolerated taint|didn't tolerate|uninitialized=true:NoSchedule]
    unless: [Tolerations]
    routine: true
    cured_by: [Successfully assigned, Successfully initialized node]
    blame: config
    summary: No cloud provider has initialized the Node, so it keeps the taint that holds pods off
    next_step: Install cloud-provider-azure. If it is installed, read the log of cloud-node-manager on that Node.
  - id: machine-without-node
    text: [Waiting for a node with matching ProviderID, Waiting for a Node with spec.providerID, does not have a corresponding Node yet, cannot find node with matching ProviderID]
    routine: true
    cured_by: [SuccessfulSetNodeRef, Kubernetes node is now available]
    confidence: guess
    blame: config
    summary: A machine runs, but no Node has its providerID
    next_step: If kubectl get nodes lists it, install cloud-provider-azure, whose node manager sets that id. If not, read the machine's boot log.
  - id: kubelet-silent
    text: [Kubelet stopped posting node status, Kubelet never posted node status]
    routine: true
    blame: unknown
    summary: A Node's kubelet no longer reports to the API server
    next_step: See whether its VM runs (az vm get-instance-view). If so, read journalctl -u kubelet there, and check its way to the API server. If the VM is gone, delete the Node.
