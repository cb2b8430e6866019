# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails, and no log has an error: the health probe asks a path that does not answer 200.
# The finding names the probe.
version: 1
name: silent::failing_probe
needs: [ipv4]
steps:
  - create-service:
      name: web
      annotations:
        azure-load-balancer-health-probe-protocol: Http
        azure-load-balancer-health-probe-request-path: /echo?code=503&msg=x
  - expect-reachable: web
