# The components file of the controller that impostor.rs plays.
apiVersion: v1
kind: Namespace
metadata: {name: capz-system}
---
apiVersion: v1
kind: Secret
metadata: {name: settings, namespace: capz-system}
stringData:
  setting: ${AZURE_CLIENT_SECRET:=from its Secret}
---
apiVersion: v1
kind: Service
metadata: {name: hooks, namespace: capz-system}
spec:
  selector: {app: impostor}
  ports: [{port: 443, targetPort: hooks}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: capz-controller-manager, namespace: capz-system}
spec:
  selector:
    matchLabels: {app: impostor}
  template:
    metadata:
      labels: {app: impostor}
    spec:
      containers:
        - name: manager
          image: example.com/impostor:v1
          command: [/manager, --leader-elect]
          args:
            - --feature-gates=Topology=${CLUSTER_TOPOLOGY:=false},Other=${EXP_OTHER:=false}
            - --crd-pattern=network.azure.com/NatGateway;containerservice.azure.com/ManagedCluster
          env:
            - name: AS_A_CONTROLLER
              valueFrom:
                secretKeyRef: {name: settings, key: setting}
          ports: [{name: hooks, containerPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: impostor}
webhooks:
  - name: clusters.impostor.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: hooks, namespace: capz-system, path: /validate}
    rules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [CREATE]
        resources: [azureclusters]
