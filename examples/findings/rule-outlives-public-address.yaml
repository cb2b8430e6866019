# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails on out-of-tree v1.34.3; seen in the lab, unconfirmed on Azure. The provider keeps the rules
# for every address in any Service's status, and this Service's status still has the old one while
# it syncs. So the security group goes on listing a public address that was given back.
version: 1
name: findings::rule_outlives_public_address
check-each-step: true
steps:
  - create-service:
      name: svc1
  - change-service:
      name: svc1
      internal: true
