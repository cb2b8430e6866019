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
