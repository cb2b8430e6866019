# A Flexible scale set on IPv4, whose machines are ordinary VMs with ordinary NICs. In all else it is
# the flavor vmss. Only the out-of-tree cloud provider knows such VMs, from its release 1.26 on.
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: ${CLUSTER_NAME}
  labels:
    kubetrial.io/cluster: ${CLUSTER_NAME}
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [192.168.0.0/16]
    services:
      cidrBlocks: [10.96.0.0/12]
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureCluster
    name: ${CLUSTER_NAME}
  controlPlaneRef:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    name: ${CLUSTER_NAME}-control-plane
---
# The machines have no managed identity, so CAPZ hands this principal to the cloud provider too.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterIdentity
metadata:
  name: ${CLUSTER_IDENTITY_NAME:=cluster-identity}
spec:
  type: ${CLUSTER_IDENTITY_TYPE:=ServicePrincipal}
  tenantID: ${AZURE_TENANT_ID}
  clientID: ${AZURE_CLIENT_ID}
  clientSecret:
    name: ${AZURE_CLUSTER_IDENTITY_SECRET_NAME:=cluster-identity-secret}
    namespace: ${AZURE_CLUSTER_IDENTITY_SECRET_NAMESPACE:=${NAMESPACE:=default}}
  allowedNamespaces: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: ${CLUSTER_NAME}
spec:
  subscriptionID: ${AZURE_SUBSCRIPTION_ID}
  azureEnvironment: ${AZURE_ENVIRONMENT:=AzurePublicCloud}
  location: ${AZURE_LOCATION}
  resourceGroup: ${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    name: ${CLUSTER_IDENTITY_NAME:=cluster-identity}
  networkSpec:
    vnet:
      name: ${AZURE_VNET_NAME:=${CLUSTER_NAME}-vnet}
      cidrBlocks: [10.0.0.0/8]
    subnets:
      - name: control-plane-subnet
        role: control-plane
        cidrBlocks: [10.0.0.0/16]
      - name: node-subnet
        role: node
        cidrBlocks: [10.1.0.0/16]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      vmSize: ${AZURE_CONTROL_PLANE_MACHINE_TYPE:=Standard_D2s_v3}
      sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64}
      osDisk:
        osType: Linux
        diskSizeGB: 128
        managedDisk:
          storageAccountType: Premium_LRS
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  version: ${KUBERNETES_VERSION}
  replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
  machineTemplate:
    nodeDrainTimeout: 5m
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: AzureMachineTemplate
      name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer:
        timeoutForControlPlane: 20m
      controllerManager:
        extraArgs:
          cloud-provider: external
          cluster-name: ${CLUSTER_NAME}
          allocate-node-cidrs: "false"
    initConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data["local_hostname"] }}'
        kubeletExtraArgs:
          cloud-provider: external
    joinConfiguration:
      nodeRegistration:
        name: '{{ ds.meta_data["local_hostname"] }}'
        kubeletExtraArgs:
          cloud-provider: external
    files:
      - path: /etc/kubernetes/azure.json
        owner: root:root
        permissions: "0644"
        contentFrom:
          secret:
            name: ${CLUSTER_NAME}-control-plane-azure-json
            key: control-plane-azure.json
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  location: ${AZURE_LOCATION}
  orchestrationMode: Flexible
  template:
    vmSize: ${AZURE_NODE_MACHINE_TYPE:=Standard_B2s}
    sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64}
    osDisk:
      osType: Linux
      diskSizeGB: 30
      managedDisk:
        storageAccountType: Premium_LRS
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfig
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  joinConfiguration:
    nodeRegistration:
      name: '{{ ds.meta_data["local_hostname"] }}'
      kubeletExtraArgs:
        cloud-provider: external
  files:
    - path: /etc/kubernetes/azure.json
      owner: root:root
      permissions: "0644"
      contentFrom:
        secret:
          name: ${CLUSTER_NAME}-mp-0-azure-json
          key: worker-node-azure.json
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata:
  name: ${CLUSTER_NAME}-mp-0
spec:
  clusterName: ${CLUSTER_NAME}
  replicas: ${WORKER_MACHINE_COUNT:=2}
  template:
    spec:
      clusterName: ${CLUSTER_NAME}
      version: ${KUBERNETES_VERSION}
      nodeDrainTimeout: 5m
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: AzureMachinePool
        name: ${CLUSTER_NAME}-mp-0
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfig
          name: ${CLUSTER_NAME}-mp-0
---
# Calico. IPv4 pods ride a VXLAN overlay, which Windows nodes can join. Once IPv6 is involved,
# pods take addresses from their node's range and the cloud provider's routes carry the traffic.
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HelmChartProxy
metadata:
  name: ${CLUSTER_NAME}-calico
spec:
  clusterSelector:
    matchLabels:
      kubetrial.io/cluster: ${CLUSTER_NAME}
  repoURL: https://docs.tigera.io/calico/charts
  chartName: tigera-operator
  version: ${CALICO_VERSION:=v3.29.4}
  releaseName: calico
  namespace: tigera-operator
  valuesTemplate: |
    {{- $network := .Cluster.spec.clusterNetwork }}
    {{- $routed := contains ":" (join "," $network.pods.cidrBlocks) }}
    # The operator and Typha run on a Node that is still starting. By default they tolerate every
    # taint, and so return to a Node that is being drained.
    tolerations: &starting
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists}
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
    tigeraOperator:
      registry: ${CALICO_REGISTRY:=quay.io}
    installation:
      # Calico's default is Docker Hub, which limits anonymous pulls.
      registry: ${CALICO_REGISTRY:=quay.io}
      typhaDeployment:
        spec: {template: {spec: {tolerations: *starting}}}
      cni:
        type: Calico
        ipam:
          type: {{ ternary "HostLocal" "Calico" $routed }}
      calicoNetwork:
        bgp: Disabled
        mtu: 1350
        windowsDataplane: {{ ternary "Disabled" "HNS" $routed }}
        ipPools:
        {{- range $network.pods.cidrBlocks }}
        - cidr: {{ quote . }}
          encapsulation: {{ ternary "None" "VXLAN" $routed }}
          natOutgoing: Enabled
        {{- end }}
    {{- if not $routed }}
      serviceCIDRs: {{ dig "services" "cidrBlocks" (list "10.96.0.0/12") $network | toJson }}
    {{- with .Cluster.spec.controlPlaneEndpoint }}
    {{- if and .host .port }}
    # Calico on Windows starts before Services work, so it dials the API server by name,
    # and the operator must resolve that name before the cluster's DNS runs.
    kubernetesServiceEndpoint:
      host: {{ quote .host }}
      port: {{ quote .port }}
    dnsConfig:
      nameservers: [127.0.0.53]
    {{- end }}
    {{- end }}
    {{- end }}
---
# The Azure cloud provider. Each image setting left unset is the chart's choice for the
# cluster's Kubernetes version.
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HelmChartProxy
metadata:
  name: ${CLUSTER_NAME}-cloud-provider
spec:
  clusterSelector:
    matchLabels:
      kubetrial.io/cluster: ${CLUSTER_NAME}
  repoURL: https://raw.githubusercontent.com/kubernetes-sigs/cloud-provider-azure/master/helm/repo
  chartName: cloud-provider-azure
  version: ${CLOUD_PROVIDER_CHART_VERSION:=1.36.0}
  releaseName: cloud-provider-azure
  valuesTemplate: |
    {{- $pods := join "," .Cluster.spec.clusterNetwork.pods.cidrBlocks }}
    {{- $routed := contains ":" $pods }}
    {{- $registry := "${IMAGE_REGISTRY:=unset}" }}
    {{- $manager := dict "imageRepository" $registry "imageName" "${CCM_IMAGE_NAME:=unset}" "imageTag" "${IMAGE_TAG_CCM:=unset}" }}
    {{- $node := dict "imageRepository" $registry "imageName" "${CNM_IMAGE_NAME:=unset}" "imageTag" "${IMAGE_TAG_CNM:=unset}" }}
    infra:
      clusterName: {{ .Cluster.metadata.name }}
    cloudControllerManager:
      clusterCIDR: {{ quote $pods }}
      allocateNodeCidrs: {{ quote $routed }}
      configureCloudRoutes: {{ quote $routed }}
      logVerbosity: "${CCM_LOG_VERBOSITY:=4}"
      {{- range $key, $value := $manager }}{{ if ne $value "unset" }}
      {{ $key }}: {{ quote $value }}
      {{- end }}{{ end }}
    cloudNodeManager:
      enabled: true
      {{- range $key, $value := $node }}{{ if ne $value "unset" }}
      {{ $key }}: {{ quote $value }}
      {{- end }}{{ end }}
