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
