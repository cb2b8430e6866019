# The Services of in-tree.jsonl. README.md says how to record them.
version: 1
name: record::in_tree
steps:
  - create-resource:
      name: mine
      id: Microsoft.Network/publicIPAddresses/mine
      body: {sku: {name: Standard}, tags: {team: blue}, properties: {publicIPAllocationMethod: Static}}
  - create-service:
      name: web
      address: ${resource.mine.address}
      annotations:
        azure-dns-label-name: label
        azure-load-balancer-tcp-idle-timeout: "5"
        azure-load-balancer-health-probe-protocol: Http
        azure-load-balancer-health-probe-request-path: /healthz
  - create-service: {name: local, local: true, ports: [81]}
  - create-service: {name: udp, ports: [53/udp]}
  - create-service:
      name: all-ports
      internal: true
      ports: [80, 443]
      annotations: {azure-load-balancer-enable-high-availability-ports: "true"}
  - create-service: {name: ranged, source-ranges: [203.0.113.248/29, 192.0.2.128/25]}
  - create-service: {name: first, annotations: {azure-shared-securityrule: "true"}}
  - create-service: {name: second, annotations: {azure-shared-securityrule: "true"}}
  - expect-unreachable: {name: web, throughout: 1s}
