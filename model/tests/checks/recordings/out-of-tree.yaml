# The Services of out-of-tree.jsonl. README.md says how to record them.
version: 1
name: record::out_of_tree
steps:
  - create-resource:
      id: Microsoft.Network/publicIPPrefixes/prefix
      body: {sku: {name: Standard}, properties: {prefixLength: 28, publicIPAddressVersion: IPv4}}
  - create-service: {name: both, families: [ipv4, ipv6]}
  - create-service:
      name: tuned
      ports: [80, 443, 8080, 8081]
      annotations:
        azure-load-balancer-health-probe-interval: "7"
        azure-load-balancer-health-probe-num-of-probe: "3"
        port_443_no_lb_rule: "true"
        port_8080_no_probe_rule: "true"
        port_8081_health-probe_port: "80"
        port_8081_health-probe_protocol: Http
        port_8081_health-probe_interval: "9"
  - create-service: {name: direct, annotations: {azure-disable-load-balancer-floating-ip: "true"}}
  - create-service: {name: tagged, annotations: {azure-allowed-service-tags: AzureCloud}}
  - create-service:
      name: guarded
      internal: true
      source-ranges: [203.0.113.248/29]
      annotations: {azure-deny-all-except-load-balancer-source-ranges: "true"}
  - create-service: {name: linked, internal: true, annotations: {azure-pls-create: "true", azure-pls-name: link}}
  - expect-unreachable: {name: both, throughout: 1s}
