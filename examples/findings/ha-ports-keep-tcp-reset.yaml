# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree 7b31c76ce; seen in the lab, unconfirmed on Azure. An HA-ports rule has the protocol
# All, and equalLoadBalancingRulePropertiesFormat compares the TCP reset only where that is Tcp.
version: 1
name: findings::ha_ports_keep_tcp_reset
check-each-step: true
steps:
  - create-service:
      name: svc1
      internal: true
      annotations:
        azure-load-balancer-enable-high-availability-ports: "true"
  - change-service:
      name: svc1
      annotations:
        azure-load-balancer-disable-tcp-reset: "true"
