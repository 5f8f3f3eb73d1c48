# Every field is in /usr/share/doc/headgate/docs/configuration.md.
# Variables such as the tokens below come from /etc/headgate/environment.
listen: 127.0.0.1:8080
data_dir: /var/lib/headgate
schemas: {dir: schemas}

# Without Kafka, streams are kept in the data directory.
#transports:
#  kafka: {kind: kafka, brokers: [localhost:9092]}

# Listening beyond loopback needs tokens.
#tokens:
#  - {name: admin, token: "${ADMIN_TOKEN}", can: [admin]}
#  - {name: senders, token: "${INGEST_TOKEN}", can: [ingest]}
