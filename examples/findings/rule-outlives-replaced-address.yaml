# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree v1.34.3; seen in the lab, unconfirmed on Azure. The cause is that of
# rule-outlives-public-address.yaml: the rule lists the old address beside the new one.
version: 1
name: findings::rule_outlives_replaced_address
needs: [ipv4]
check-each-step: true
steps:
  - create-service:
      name: svc1
  - create-resource:
      name: ip1
      id: Microsoft.Network/publicIPAddresses/${namespace}-ip1
      body:
        sku: {name: Standard}
        properties: {publicIPAllocationMethod: Static}
  - change-service:
      name: svc1
      address: ${resource.ip1.address}
