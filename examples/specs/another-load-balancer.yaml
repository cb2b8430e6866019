# yaml-language-server: $schema=../../schema/spec-v1.json
# Fails, and no log has an error: the nodes already sit behind another public load balancer, so the
# provider leaves them out of its own. The finding names the pool.
# Run it with --flavor vmss, whose nodes begin behind none.
version: 1
name: silent::another_load_balancer
needs: [ipv4]
steps:
  - create-resource:
      name: address
      id: Microsoft.Network/publicIPAddresses/${namespace}
      body:
        sku: {name: Standard}
        properties: {publicIPAllocationMethod: Static}
  - create-resource:
      name: other
      id: Microsoft.Network/loadBalancers/${namespace}
      body:
        sku: {name: Standard}
        properties:
          frontendIPConfigurations:
            - name: outbound
              properties:
                publicIPAddress:
                  id: ${resource.address.id}
          backendAddressPools:
            - name: nodes

  # Only new instances get a scale set's changed model.
  - scale: {to: 0}
  - change-resource:
      id: ${cluster.scale-set}
      children:
        - in: virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties/ipConfigurations/0/properties/loadBalancerBackendAddressPools
          add:
            id: ${resource.other.id}/backendAddressPools/nodes
  - scale: {to: 1}

  - create-service: {name: web}
  - expect-reachable: web
