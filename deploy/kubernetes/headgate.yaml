node: ${POD_NAME}
peers: ["headgate-peers.${POD_NAMESPACE}.svc"]
peer_token: ${PEER_TOKEN}
log: {format: json}
# Half the volume: the store needs room to compact, and for dead letters and idempotency keys.
journal: {max_bytes: 10GiB}
transports:
  kafka:
    kind: kafka
    brokers: ["kafka:9092"]
    replication_factor: 3
    topic_config: {min.insync.replicas: "2"}
tokens:
  - {name: admin, token: "${HEADGATE_TOKEN}", can: [admin]}
  - {name: senders, token: "${INGEST_TOKEN}", can: [ingest]}
  - {name: prometheus, token: "${METRICS_TOKEN}", can: [read]}
