# Syncline on one machine, with Kafka. docs/deployment.md says how to use it.
# It does not start until .env has a key and an admin token of your own.
name: syncline

x-settings: &settings
  SYNCLINE_MONGO_URL: mongodb://mongo:27017/syncline?replicaSet=syncline
  SYNCLINE_REDIS_URL: redis://redis:6379/0
  SYNCLINE_BUS_URL: kafka://kafka:9092
  SYNCLINE_SECRET_KEY: ${SYNCLINE_SECRET_KEY:?put one into .env, such as what `openssl rand -hex 32` prints}
  SYNCLINE_OLD_SECRET_KEYS: ${SYNCLINE_OLD_SECRET_KEYS:-}
  SYNCLINE_ADMIN_TOKEN: ${SYNCLINE_ADMIN_TOKEN:?put one into .env, such as what `openssl rand -hex 32` prints}
  SYNCLINE_PUBLIC_URL: ${SYNCLINE_PUBLIC_URL:-http://127.0.0.1:8702}
  SYNCLINE_FILES_FOLDER: /files
  SYNCLINE_LIMITS: ${SYNCLINE_LIMITS:-}
  SYNCLINE_WORKSPACE_LIMITS: ${SYNCLINE_WORKSPACE_LIMITS:-}
  SYNCLINE_FAILED_SIGN_INS: ${SYNCLINE_FAILED_SIGN_INS:-}
  SYNCLINE_OIDC_ISSUER: ${SYNCLINE_OIDC_ISSUER:-}
  SYNCLINE_OIDC_CLIENT_ID: ${SYNCLINE_OIDC_CLIENT_ID:-}
  SYNCLINE_OIDC_ROLES: ${SYNCLINE_OIDC_ROLES:-}
  SYNCLINE_OIDC_SCOPES: ${SYNCLINE_OIDC_SCOPES:-}
  SYNCLINE_OIDC_GROUPS_CLAIM: ${SYNCLINE_OIDC_GROUPS_CLAIM:-}
  SYNCLINE_OIDC_NAME_CLAIM: ${SYNCLINE_OIDC_NAME_CLAIM:-}
  SYNCLINE_OIDC_SESSION_FOR: ${SYNCLINE_OIDC_SESSION_FOR:-}
  SYNCLINE_OIDC_CONSOLE_URL: ${SYNCLINE_OIDC_CONSOLE_URL:-http://127.0.0.1:8703}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

x-container: &container
  image: syncline:local
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # On disk, because a run stages its source here.
  volumes: [/tmp]
  environment: *settings

x-service: &service
  <<: *container
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/readyz', timeout=4)"]
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  setup:
    <<: *container
    build: .
    pull_policy: build
    command: [setup]
    depends_on:
      mongo: {condition: service_healthy}
      redis: {condition: service_healthy}
      kafka: {condition: service_healthy}

  scheduler:
    <<: *service
    command: [serve, scheduler, --host, 0.0.0.0]
    environment:
      <<: *settings
      SYNCLINE_OIDC_CLIENT_SECRET: ${SYNCLINE_OIDC_CLIENT_SECRET:-}
    ports: ["127.0.0.1:8700:8700"]

  executor:
    <<: *service
    command: [serve, executor, --host, 0.0.0.0]
    volumes: [/tmp, "files:/files"]
    # Time to finish a chunk and hand the run back.
    stop_grace_period: 45s

  tracer:
    <<: *service
    command: [serve, tracer, --host, 0.0.0.0]
    ports: ["127.0.0.1:8701:8700"]

  webhook-gateway:
    <<: *service
    command: [serve, webhook-gateway, --host, 0.0.0.0]
    ports: ["127.0.0.1:8702:8700"]

  console:
    <<: *service
    command: [serve, console, --host, 0.0.0.0]
    environment:
      SYNCLINE_URL: http://scheduler:8700
      SYNCLINE_TRACES_URL: http://tracer:8700
    ports: ["127.0.0.1:8703:8700"]

  mongo:
    image: mongo:8.0
    restart: unless-stopped
    command: [mongod, --replSet, syncline, --bind_ip_all, --quiet]
    environment:
      # The image sets this to 0, with which MongoDB 8 crashes on recent kernels.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    volumes: ["mongo:/data/db"]
    healthcheck:
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({_id: 'syncline', members: [{_id: 0, host: 'mongo:27017'}]});
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 10s
      timeout: 10s
      start_period: 60s

  redis:
    image: redis:8.8
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  # It needs no volume: what it loses is found again in MongoDB.
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s

volumes:
  mongo:
  files:
