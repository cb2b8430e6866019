# The controllers themselves, and what they need of Kubernetes.
version: 1
signatures:
  - id: provider-panic
    text: ["panic: ", Observed a panic]
    with: [cloud-provider-azure|legacy-cloud-providers|cloudprovider/providers/azure]
    blame: cloud-provider
    summary: The provider panicked
    next_step: Report the stack trace with the provider's release.
  - id: capz-panic
    text: ["panic: ", Observed a panic]
    with: [cluster-api-provider-azure|infrastructure.cluster.x-k8s.io]
    blame: capz
    summary: CAPZ panicked
    next_step: Report the stack trace with CAPZ's release.
  - id: panic
    text: ["panic: runtime error", Observed a panic, "fatal error: concurrent map"]
    blame: unknown
    summary: A program panicked
    next_step: The stack trace after this line names the component. Report it there.
  - id: crd-missing
    text: ["if kind is a CRD, it should be installed", failed to get informer from cache]
    with: [no matches for kind|could not find the requested resource]
    blame: config
    summary: A controller watches a kind that the management cluster does not serve
    next_step: Install the provider whose API group the error names, in a release that serves that version. CAPZ needs the kubeadm bootstrap provider's kinds and its own, even those that go unused.
  - id: webhook-unreachable
    text: [failed calling webhook]
    routine: true
    transient: true
    blame: config
    summary: The API server gets no answer from an admission webhook
    next_step: Check that the pod behind the webhook's Service is Ready, and that cert-manager runs. An experimental kind also needs its feature gate, such as EXP_MACHINE_POOL=true, at clusterctl init.
  - id: rbac-forbids
    text: ["is forbidden: User"]
    with: ["system:serviceaccount:"]
    routine: true
    blame: config
    summary: Kubernetes' RBAC denies a controller something that it needs
    next_step: Apply the roles that come with this release of it, or add the verb and the resource that the error names to its role.
  - id: leadership-lost
    text: [leaderelection lost, leader election lost]
    routine: true
    transient: true
    blame: unknown
    summary: A controller quit, because it could not renew its lease
    next_step: The API server was slow or out of reach. Read its log and etcd's for that time.
  - id: api-server-unreachable
    text: [error creating client and cache for remote cluster, error creating remote cluster client, failed to create remote cluster client, error creating dynamic rest mapper for remote cluster, connection to the workload cluster is down, cluster is not reachable]
    errors_only: true
    routine: true
    transient: true
    confidence: guess
    blame: unknown
    summary: The management cluster gets no answer from the workload cluster's API server
    next_step: Read the first control-plane machine's boot log. If kubeadm init succeeded, check the way to port 6443. A private cluster needs peering and its DNS zone linked to the management cluster's network.
  # Watches break when a cluster is deleted, and come back by themselves otherwise.
  - id: watch-interrupted
    text: [Failed to watch, "failed to list *"]
    unless: [could not find the requested resource]
    transient: true
    ignore: true
  - id: object-gone-meanwhile
    text: ['" not found']
    with: [UnhandledError|route_controller.go|failed to patch|Failed to commit object]
    unless: [load balancer]
    transient: true
    ignore: true
  # The API server logs this for as long as it runs.
  - id: etcd-client-noise
    text: ["127.0.0.1:2379"]
    unless: [error execution phase, command failed]
    transient: true
    ignore: true
  # A suite gathers evidence after its verdict, from machines that may be half gone.
  - id: log-collection
    text: [Failed to get logs for Machine, failed to get boot diagnostics, Error starting logs stream, Got error while streaming logs, Got error while iterating over activity logs, Error fetching activity logs]
    ignore: true
