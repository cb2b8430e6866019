# Sample jobs. Replace the repository, the image and the Secret with your own; docs/prow.md explains the rest.
periodics:
  - name: kubetrial-azure
    interval: 24h
    decorate: true
    decoration_config:
      timeout: 4h
      # Deleting a cluster takes minutes. The default of 15s is only enough to begin.
      grace_period: 15m
    extra_refs: &checkout
      - org: example
        repo: kubetrial
        base_ref: main
    spec:
      containers:
        # It needs Rust, kind, clusterctl 1.11 or later, and Docker with its daemon, which the script starts.
        - image: &image registry.example.com/kubetrial-ci:v1
          command: [scripts/ci-e2e.sh]
          # Shorter than the job's timeout, so that the run cleans up unhurried.
          args: [--flavor=vmss, --flavor=windows-pool, --timeout=3h]
          envFrom: &credentials
            # AZURE_SUBSCRIPTION_ID, AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET
            - secretRef:
                name: kubetrial-azure
          env:
            - name: AZURE_LOCATION
              value: eastus
            - name: KUBERNETES_VERSION
              value: stable-1.35
          securityContext:
            privileged: true # for Docker and kind
          volumeMounts:
            # Docker's overlay cannot lie on the container's own overlay.
            - {name: docker, mountPath: /var/lib/docker}
          resources:
            requests:
              cpu: "4"
              memory: 8Gi
      volumes:
        - {name: docker, emptyDir: {}}

  # A killed pod takes its run's record with it. This finds the run's groups by their tags, once they expire.
  - name: kubetrial-sweep
    interval: 3h
    decorate: true
    extra_refs: *checkout
    spec:
      containers:
        - image: *image
          command: [cargo]
          args: [run, --locked, --, sweep, --yes]
          envFrom: *credentials
