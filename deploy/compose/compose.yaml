# Headgate and a one-node Kafka, to try them on one machine:
#   export HEADGATE_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose/compose.yaml up --build
name: headgate

services:
  headgate:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      HEADGATE_CONFIG: /etc/headgate/headgate.yaml
      HEADGATE_TOKEN: ${HEADGATE_TOKEN:?set it to a secret of your choice}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./headgate.yaml:/etc/headgate/headgate.yaml:ro
      - ../../examples/schemas:/etc/headgate/schemas:ro
      - journal:/var/lib/headgate
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, headgate, status]
      interval: 10s
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      # Containers reach it at kafka:19092, and the host at localhost:9092.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      timeout: 20s
      start_period: 60s
    restart: unless-stopped

# Keep or delete these together: the journal remembers the catalog that is in Kafka.
volumes:
  journal:
  kafka:
