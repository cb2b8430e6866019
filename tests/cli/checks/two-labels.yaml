# In-tree 1.29.4 leaves a tag on each address, which only the checks after the spec can see.
version: 1
name: field::two_labels
steps:
  - create-resource:
      name: one
      id: Microsoft.Network/publicIPAddresses/one
      body: &address {sku: {name: Standard}, properties: {publicIPAllocationMethod: Static}}
  - create-resource:
      name: two
      id: Microsoft.Network/publicIPAddresses/two
      body: *address
  - create-service:
      name: one
      address: ${resource.one.address}
      annotations: {azure-dns-label-name: "${namespace}-one"}
  - create-service:
      name: two
      address: ${resource.two.address}
      annotations: {azure-dns-label-name: "${namespace}-two"}
