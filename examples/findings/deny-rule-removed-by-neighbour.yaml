# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree 7b31c76ce; seen in the lab, unconfirmed on Azure. Without a floating IP, the rules
# of both Services name the nodes. CleanSecurityGroup takes those out of the first one's deny rule.
version: 1
name: findings::deny_rule_removed_by_neighbour
check-each-step: true
steps:
  - create-service:
      name: svc1
      internal: true
      source-ranges: [192.0.2.0/28, 10.0.0.0/8]
      annotations:
        azure-deny-all-except-load-balancer-source-ranges: "true"
        azure-disable-load-balancer-floating-ip: "true"
  - create-service:
      name: svc2
      annotations:
        azure-disable-load-balancer-floating-ip: "true"
