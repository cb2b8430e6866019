# yaml-language-server: $schema=../../schema/spec-v1.json
version: 1
name: guide::faults
provider:
  settings: {tags: team=blue}
steps:
  # The provider is killed between the Service's address and its load balancer.
  - inject-fault: {name: hung, method: PUT, resource: loadBalancers/*, effect: hang}
  - create-service: {name: web, source-ranges: [203.0.113.0/24], wait: false}
  - await-fault: hung
  - provider: restart
  - lift-fault: hung
  - expect-wired: web
  - expect-resource:
      id: ${service.web.public-ip}
      match: {tags: {team: blue}}
  - expect-reachable: {name: web, from: 203.0.113.9}
  - expect-unreachable: {name: web, from: 192.0.2.9}

  - create-service:
      name: bad
      annotations: {azure-load-balancer-tcp-idle-timeout: 1}
      refused: true
  - delete-service: bad
  - change-type: {name: web, spec: {type: ClusterIP, loadBalancerSourceRanges: null}}
