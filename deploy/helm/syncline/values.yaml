# docs/deployment.md explains the set-up. MongoDB, Redis and Kafka are not part of this chart.

image:
  repository: syncline   # build the Dockerfile, and push it to a registry of yours
  tag: ""                # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []        # names

# A Secret that you make. Each key is a variable's name.
#   required: SYNCLINE_MONGO_URL, SYNCLINE_REDIS_URL, SYNCLINE_SECRET_KEY
#   optional: SYNCLINE_ADMIN_TOKEN, SYNCLINE_OLD_SECRET_KEYS, SYNCLINE_SMTP_URL, SYNCLINE_OIDC_CLIENT_SECRET,
#             SYNCLINE_OPENLINEAGE_API_KEY
#   with kafka.sasl: SYNCLINE_KAFKA_USERNAME, SYNCLINE_KAFKA_PASSWORD
existingSecret: syncline

publicUrl: ""            # the base of webhook URLs. Default: the ingress's host
busPrefix: syncline

kafka:
  brokers: []            # host:port. Empty: the bus is Redis Streams
  partitions: 6
  replication: 0         # 0: three, or all brokers if there are fewer
  sasl: ""               # PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
  tls:
    enabled: false
    caSecret: ""         # a Secret with ca.crt. Empty: the system's authorities
    clientSecret: ""     # a Secret with tls.crt and tls.key

# Single sign-on by OpenID Connect. docs/sso.md says what to register at the provider.
sso:
  issuer: ""             # empty: people sign in with tokens
  clientId: ""           # its secret is SYNCLINE_OIDC_CLIENT_SECRET in the Secret. Only the scheduler gets that
  roles: {}              # such as {platform: {default: admin}, support: {north: viewer}}. Nobody else gets in
  scopes: [openid, email, profile]
  groupsClaim: groups
  nameClaim: email
  sessionFor: 12h
  consoleUrl: ""         # where people reach the console. Default: publicUrl
  caSecret: ""           # a Secret with ca.crt. Empty: the public authorities

# docs/limits.md has the defaults. The keys are calls_per_second, running_runs, queued_runs and tasks.
limits:
  each: {}               # for every workspace, such as {running_runs: 6}
  workspaces: {}         # what differs, such as {trial: {running_runs: 1, tasks: 20}}
  failedSignIns: 600     # a minute, from one address

mongo:
  shard: false           # shard the large collections. SYNCLINE_MONGO_URL must name mongos

# Where channels and notifications may connect to.
outbound:
  deny: []               # such as 10.0.0.0/8
  allow: []              # exceptions, such as 10.1.2.3:5432

files:
  existingClaim: ""      # a ReadWriteMany claim with a folder for each workspace. Empty: no local paths

# What `{secret_file: NAME}` reads in a channel, as workspace: Secret. Only executors mount these.
workspaceSecrets: {}
# The same for webhooks' secrets and notifications' URLs. Only the gateway and the scheduler mount these.
webhookSecrets: {}

# Python functions: see docs/functions.md.
functions:
  configMaps: {}         # workspace: a ConfigMap with its files. Only executors mount these
  packages: {}           # workspace: a list of packages that are installed in the image

mail:
  from: ""               # the sender of notifications. The server is SYNCLINE_SMTP_URL in the Secret

openLineage:
  url: ""                # such as http://marquez:5000. Its key is SYNCLINE_OPENLINEAGE_API_KEY in the Secret
  namespace: ""          # of its jobs. Default: syncline

settings: {}             # any other variable of docs/settings.md, such as SYNCLINE_KEEP_RUNS_FOR: 30d
otlpEndpoint: ""         # such as http://collector:4318

scheduler:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

tracer:
  replicas: 2
  maxReplicas: 6         # with KEDA. More than kafka.partitions gain nothing
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}

gateway:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

console:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

executor:
  stopWithinSeconds: 20  # how long a run has to finish its chunk when its pod is stopped
  scratchSize: 20Gi      # where a pod's runs stage their sources
  # A run goes to the smallest pool that fits its task's resource_size. Size and slots give a pod's resources,
  # unless the pool has `resources`. A pool also takes nodeSelector and tolerations.
  pools:
    - {size: 0, slots: 2, replicas: 2, maxReplicas: 8}

# With KEDA, `replicas` is the least number. A pool's may be 0.
keda:
  enabled: false
  prometheusUrl: ""      # a Prometheus that scrapes these pods, and labels them with `namespace`
  batchesPerTracer: 20   # outcome batches that wait to be folded

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  callers: []            # NetworkPolicy peers that may call the services, such as the ingress controller. Empty: any
  scrapers: []           # those that may read /metrics of executors too. Empty: any pod in the cluster
  egress: []             # NetworkPolicy rules for all but the console. Empty: no limit. DNS is always open

# These need the Prometheus Operator, and Grafana's dashboard sidecar.
monitoring:
  podMonitor: false
  alerts: false
  dashboard: false
  labels: {}             # by which your Prometheus selects them

backup:
  enabled: false
  existingClaim: ""
  schedule: "30 5 * * *"
  timeZone: Etc/UTC
  keep: 7

# Of the set-up and backup jobs.
jobResources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
