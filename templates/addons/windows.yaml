# What Windows nodes need beside Calico: kubeadm deploys kube-proxy for Linux only, and Windows
# cannot route a pod address borrowed from another node's block.
apiVersion: addons.cluster.x-k8s.io/v1beta1
kind: ClusterResourceSet
metadata:
  name: ${CLUSTER_NAME}-windows-networking
spec:
  clusterSelector:
    matchLabels:
      kubetrial.io/cluster: ${CLUSTER_NAME}
  strategy: ApplyOnce
  resources:
    - kind: ConfigMap
      name: ${CLUSTER_NAME}-windows-networking
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${CLUSTER_NAME}-windows-networking
data:
  kube-proxy.yaml: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: kube-proxy-windows
      namespace: kube-system
    spec:
      selector:
        matchLabels: {k8s-app: kube-proxy-windows}
      template:
        metadata:
          labels: {k8s-app: kube-proxy-windows}
        spec:
          nodeSelector: {kubernetes.io/os: windows}
          tolerations: [{operator: Exists}]
          priorityClassName: system-node-critical
          serviceAccountName: kube-proxy
          hostNetwork: true
          securityContext:
            windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\system'}
          volumes:
            - {name: settings, configMap: {name: kube-proxy}}
          containers:
            - name: kube-proxy
              image: ${WINDOWS_KUBE_PROXY_REPOSITORY:=docker.io/sigwindowstools/kube-proxy}:${KUBERNETES_VERSION}-calico-hostprocess
              workingDir: $env:CONTAINER_SANDBOX_MOUNT_POINT/kube-proxy/
              args: ["$env:CONTAINER_SANDBOX_MOUNT_POINT/kube-proxy/start.ps1"]
              volumeMounts:
                - {name: settings, mountPath: /var/lib/kube-proxy}
              env:
                - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  strict-affinity.yaml: |
    apiVersion: crd.projectcalico.org/v1
    kind: IPAMConfig
    metadata:
      name: default
    spec:
      strictAffinity: true
      autoAllocateBlocks: true
  # Keeps pods from Azure's wireserver, which hands out the machine's secrets. In a tier of its own,
  # the rule leaves all other traffic to NetworkPolicies.
  wireserver.yaml: |
    apiVersion: crd.projectcalico.org/v1
    kind: Tier
    metadata:
      name: kubetrial
    spec:
      order: 100
    ---
    apiVersion: crd.projectcalico.org/v1
    kind: GlobalNetworkPolicy
    metadata:
      name: kubetrial.wireserver
    spec:
      tier: kubetrial
      selector: all()
      types: [Egress]
      egress:
        - action: Deny
          protocol: TCP
          destination: {nets: [168.63.129.16/32], ports: [80, 32526]}
        - action: Pass
