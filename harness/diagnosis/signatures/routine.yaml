# What healthy clusters log too, so that it is not taken for the first real error.
version: 1
signatures:
  - id: advice
    text:
      - VMIdentityNone
      - You are using Service Principal authentication
      - InvalidDiskCapacity
      - CgroupV1
      - Found stale data, removed previous endpoints
      - Unable to determine if ClusterScope VNET is managed
      - Error proxying data from
      - "http: TLS handshake error"
      - loopyWriter.run returning
      - broadcaster already stopped
      - unable to set configz
      - Unexpected EOF during watch stream
      - memcache.go
      - extension-apiserver-authentication
      - getNodeIdentityByNodeName(
      - 'User "system:kube-scheduler" cannot'
    ignore: true
  # A ClusterResourceSet is applied again and again until Calico's chart has brought these kinds.
  - id: kinds-of-an-add-on
    text: [no matches for kind]
    with: [crd.projectcalico.org]
    ignore: true
  - id: pod-starting
    text: [FailedScheduling, FailedMount, probe failed, FailedToUpdateEndpoint]
    routine: true
    cured_by: [Successfully assigned, Started container]
    ignore: true
  - id: coming-and-going
    text:
      - '" not found'
      - because it is being terminated
      - error retrieving resource lock
      - "failed to patch status conditions: timed out"
      - error checking if node
      - Failed to check VM management type
      - Unable to find node by providerID
      - ControlPlaneUnhealthy
      - failed to load kubelet config file
      - "kubelet.service: "
    routine: true
    ignore: true
