# A snapshot lists the first kind and not the second. Neither may count as deleted.
version: 1
name: feat::other_kinds
steps:
  - create-resource:
      id: Microsoft.Network/applicationSecurityGroups/${namespace}
      body: {}
  - create-resource:
      id: Microsoft.ManagedIdentity/userAssignedIdentities/${namespace}
      body: {}
