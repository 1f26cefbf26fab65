# See docs/how-to/docker.md. Only the service has a port on the host, and only on loopback.
name: deedlog

x-deedlog: &deedlog
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The same paths in each, since the log names a backup by its path, and an erasure in any of them rewrites it.
  volumes: ["state:/state", "witness:/witness", "backups:/backups"]
  stop_grace_period: 40s  # Well past the time that requests and the relay's last commit are given.

x-store: &store
  DEEDLOG_STORE: postgresql://deedlog@postgres:5432/deedlog
  DEEDLOG_KEY: "${DEEDLOG_KEY:-}"
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env, as docs/how-to/docker.md shows}
  DEEDLOG_WITNESS: /witness/witness.db
  DEEDLOG_NOTIFY: "${DEEDLOG_NOTIFY:-}"  # See docs/how-to/notifications.md.
  DEEDLOG_WEBHOOKS: "${DEEDLOG_WEBHOOKS:-}"
  DEEDLOG_WEBHOOK_SECRET: "${DEEDLOG_WEBHOOK_SECRET:-}"
  DEEDLOG_PUBLIC_URL: "${DEEDLOG_PUBLIC_URL:-http://127.0.0.1:${DEEDLOG_PORT:-8470}}"
  XDG_STATE_HOME: /state
  DEEDLOG_CALLERS: /state/callers  # Not on /tmp: a lock file proves that its caller died only if it is still there.

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      POSTGRES_USER: deedlog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env, as docs/how-to/docker.md shows}
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image keeps closed until it has set the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, deedlog]
      interval: 5s
      retries: 24

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 1m
    networks: [topic]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # Kafka relies on its replicas instead of syncing, and this node has none.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 30s
      timeout: 25s
      start_period: 2m

  service:
    <<: *deedlog
    command: [deedlog, serve, --host, 0.0.0.0, --port, "8470"]
    environment:
      <<: *store
      DEEDLOG_BACKUPS: /backups/store
    ports: ["127.0.0.1:${DEEDLOG_PORT:-8470}:8470"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8470/readyz', timeout=5)"]
      interval: 10s
      start_period: 30s

  # Started with `--profile worker`, since it needs your workflows.
  worker:
    <<: *deedlog
    profiles: [worker]
    command: [deedlog, worker]
    working_dir: /app
    volumes: ["state:/state", "witness:/witness", "backups:/backups", "${DEEDLOG_APP_FOLDER:-./app}:/app:ro"]
    environment:
      <<: *store
      DEEDLOG_APP: ${DEEDLOG_APP:-workflows:app}
    stop_grace_period: 2m  # It finishes the runs that it has in hand. Killing it after that is safe too.
    depends_on:
      service: {condition: service_healthy}

  relay:
    <<: *deedlog
    command: [deedlog, relay]
    networks: [default, topic]
    environment:
      <<: *store
      DEEDLOG_TOPIC: kafka://kafka:9092/deedlog
      DEEDLOG_KEYRING: /backups/keyring
    depends_on:
      service: {condition: service_healthy}  # It makes the store.
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, deedlog, relay, --status]
      interval: 30s
      start_period: 1m

  backup:
    <<: *deedlog
    # A backup is verified before it replaces the last. If one fails, the container ends and is started again.
    command: [sh, -c, "while deedlog backup /backups/store; do sleep ${BACKUP_EVERY_SECONDS:-3600}; done; exit 1"]
    environment: *store
    depends_on:
      service: {condition: service_healthy}
    healthcheck:
      # An engine may wait a whole interval before its first check, and `up --wait` waits with it. So the interval is
      # short, and a verification that has passed counts for 15 minutes.
      test:
        - CMD
        - sh
        - -c
        - >-
          find /tmp/verified -mmin -15 2>/dev/null | grep -q . ||
          { deedlog verify /backups/store --max-age ${BACKUP_MAX_AGE:-3h} && touch /tmp/verified; }
      interval: 10s
      timeout: 15m
      retries: 3
      start_period: 15m

networks:
  topic:
    internal: true  # The broker asks for no login, so only the relay can reach it.

volumes:
  postgres:
  kafka:
  state:
  witness:
  backups:
