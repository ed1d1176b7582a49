# An example that turns everything on:
#   helm install syncline deploy/helm/syncline --namespace syncline --values deploy/helm/production.yaml
image:
  repository: registry.example/syncline

kafka:
  brokers: [kafka-0.kafka.example:9093, kafka-1.kafka.example:9093, kafka-2.kafka.example:9093]
  replication: 3
  sasl: SCRAM-SHA-512
  tls: {enabled: true, caSecret: kafka-ca, clientSecret: kafka-client}

sso:
  issuer: https://login.shop.example/realms/staff
  clientId: syncline
  roles:
    platform: {default: admin}
    "cn=support,ou=groups": {default: viewer}
  caSecret: login-ca

limits:
  each: {running_runs: 30}
  workspaces: {trial: {running_runs: 1, tasks: 20}}

outbound:
  deny: [10.0.0.0/8]
  allow: ["10.1.2.3:5432"]

files: {existingClaim: syncline-files}
workspaceSecrets: {default: syncline-channel-secrets}
webhookSecrets: {default: syncline-webhook-secrets}
mail: {from: syncline@shop.example}
settings: {SYNCLINE_KEEP_RUNS_FOR: 30d}
otlpEndpoint: http://collector.monitoring:4318

executor:
  pools:
    - {size: 0, slots: 4, replicas: 2, maxReplicas: 10}
    - {size: 4, slots: 1, replicas: 0, maxReplicas: 3, nodeSelector: {pool: large}}

keda: {enabled: true, prometheusUrl: "http://prometheus-operated.monitoring:9090"}
ingress: {enabled: true, className: traefik, host: syncline.shop.example, tlsSecret: syncline-tls}

networkPolicy:
  callers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: traefik}}
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

monitoring: {podMonitor: true, alerts: true, dashboard: true}
backup: {enabled: true, existingClaim: syncline-backups}
