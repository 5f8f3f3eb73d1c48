# The alerts and the dashboard look for the job "headgate". Scrape each node, never the balancer.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: headgate
    # A token that can read, with no `streams`. Leave this out for a server without tokens.
    authorization: {credentials_file: headgate.token}
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # In Kubernetes, instead:
    # dns_sd_configs:
    #   - {names: [headgate-peers.default.svc.cluster.local], type: A, port: 8080}
