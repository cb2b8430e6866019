# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree v1.34.3; seen in the lab, unconfirmed on Azure. Once the floating IP is off,
# the provider cleans only the rules for the nodes' addresses. The rule that it made for the
# frontend's address stays, and keeps port 80 open after the Service has left that port.
version: 1
name: findings::rule_outlives_floating_ip
check-each-step: true
steps:
  - create-service:
      name: svc1
  - change-service:
      name: svc1
      annotations:
        azure-disable-load-balancer-floating-ip: "true"
  - change-service:
      name: svc1
      ports: [443]
