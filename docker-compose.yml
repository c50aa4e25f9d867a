# The whole service on one machine: docker compose up --build. See docs/deployment.md.
# Kafka, Redis and the monitoring tools have no passwords, so keep every port on 127.0.0.1.
name: ctronline

x-settings: &settings
  CTRONLINE_KAFKA: kafka:19092
  CTRONLINE_REDIS: redis://redis:6379
  CTRONLINE_PREFIX: ctr # This and the interval are also labels in deploy/prometheus/prometheus.yml.
  CTRONLINE_INTERVAL: day

x-ctronline: &ctronline
  build: { context: ., dockerfile: deploy/Dockerfile }
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *ctronline
  command: [worker]
  environment:
    <<: *settings
    CTRONLINE_METRICS_HOST: 0.0.0.0
    CTRONLINE_ALERTMANAGER: http://alertmanager:9093
    CTRONLINE_WATCH_ADS: ${CTRONLINE_WATCH_ADS-ad-001,ad-002,ad-003}
  volumes: ["kernels:/var/cache/ctronline"]
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 3m
  stop_grace_period: 90s
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      CLUSTER_ID: Y3Ryb25saW5lLWxvY2FsMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client is sent on to the address that its listener advertises, so the host needs a listener of its own.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:29093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 2m
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    image: redis:8.2
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG] # It answers LOADING until its data is back.
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  # Two services and not two replicas, so that Prometheus still knows of one that has stopped.
  worker-1: *worker
  worker-2: *worker

  feed:
    <<: *ctronline
    # The same first day gives the same events, so a feed that was interrupted counts nothing twice.
    entrypoint:
      - sh
      - -ec
      - |
        if [ -e finished ]; then exit; fi
        [ -s first-day ] || python -c 'import datetime as d; print(d.date.today() - d.timedelta(120))' > first-day
        ctronline "$$@" --days 120 --start "$$(cat first-day)"
        touch finished
      - feed
    command: [simulate, --publish, --ads, "300", --drops, "0.3", --pace, "5"]
    environment: *settings
    volumes: ["feed:/var/lib/ctronline"]
    depends_on:
      worker-1: { condition: service_healthy }

  web:
    <<: *ctronline
    # Unless you set CTRONLINE_TOKEN, a random one is made once: docker compose exec web cat token
    entrypoint:
      - sh
      - -ec
      - |
        if [ -z "$$CTRONLINE_TOKEN" ]; then
          [ -s token ] || (umask 077; python -c 'import secrets; print(secrets.token_hex(24))' > token)
          export CTRONLINE_TOKEN="$$(cat token)"
        fi
        exec ctronline "$$@"
      - web
    command: [serve]
    environment:
      <<: *settings
      CTRONLINE_HOST: 0.0.0.0
      CTRONLINE_TOKEN: ${CTRONLINE_TOKEN:-}
    ports: ["127.0.0.1:${WEB_PORT:-8050}:8050"]
    volumes: ["kernels:/var/cache/ctronline", "web:/var/lib/ctronline"]
    depends_on:
      redis: { condition: service_healthy }
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.13.1
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.34.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:${ALERTMANAGER_PORT:-9093}
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      # Anyone may look, and there is no account, so there is no default password either.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ctronline.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  kafka:
  redis:
  kernels:
  feed:
  web:
  prometheus:
  alertmanager:
  grafana:
