node: headgate
schemas: {dir: schemas}
transports:
  kafka: {kind: kafka, brokers: ["kafka:19092"]}
tokens:
  - {name: admin, token: "${HEADGATE_TOKEN}", can: [admin]}
