# python3 service.py &
# headgate serve --config headgate.yaml &
# curl localhost:8080/v1/ingest/orders -d '{"id": 1, "total": 9.5}'
transports:
  service:
    kind: http
    url: http://127.0.0.1:9000/records
    validate_url: http://127.0.0.1:9000/validate
ingestors:
  - name: orders
    match: {stream: orders}
    format: json
    key: [id]
    transport: service
