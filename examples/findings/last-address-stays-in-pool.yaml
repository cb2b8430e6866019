# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree 7b31c76ce; seen in the lab, unconfirmed on Azure. Given no Node at all,
# reconcileLoadBalancer skips the backend pools, so the last worker's address stays in this one.
version: 1
name: findings::last_address_stays_in_pool
check-each-step: true
steps:
  - configure-provider:
      loadBalancerBackendPoolConfigurationType: nodeIP
      multipleStandardLoadBalancerConfigurations:
        - name: ${cluster.name}
          primaryVMSet: none
  - create-service:
      name: svc1
  - scale:
      to: 0
