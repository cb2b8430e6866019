# The Services of several.jsonl. README.md says how to record them.
version: 1
name: record::several
steps:
  - create-service: {name: web, annotations: {azure-load-balancer-configurations: demo}}
  - create-service: {name: local, local: true, annotations: {azure-load-balancer-configurations: lb-2}}
  - create-service: {name: inner, internal: true, annotations: {azure-load-balancer-configurations: demo}}
  - expect-unreachable: {name: web, throughout: 1s}
