rule_files: [../../../deploy/monitoring/alerts.yaml]
tests:
  - name: a node with passing troubles raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="headgate"}', values: 1x40}
      - {series: 'headgate_ready', values: 1x10 0 0 1x28}
      - {series: 'headgate_destination_paused{transport="kafka", destination="orders"}', values: 0x10 1 1 0x28}
      - {series: 'headgate_backlog_age_seconds{transport="kafka", destination="orders"}', values: 2x40}
      - {series: 'headgate_backlog_bytes{transport="kafka", destination="orders"}', values: 0+1000000x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="produced"}', values: 0+1000x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="unknown"}', values: 0+1x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="invalid"}', values: 0+10x40}
      - {series: 'headgate_refusals_total{code="overloaded"}', values: 0+1x40}
      - {series: 'headgate_dead_letters_total', values: 7x40}
      - {series: 'headgate_gateway_state{gateway="clicks", state="paused"}', values: 0x40}
      - {series: 'headgate_actor_restarts_total', values: 0x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: a node with every trouble raises every alert
    interval: 1m
    input_series:
      - {series: 'up{job="headgate"}', values: 0x40}
      - {series: 'headgate_ready', values: 0x40}
      - {series: 'headgate_destination_paused{transport="kafka", destination="orders"}', values: 1x40}
      - {series: 'headgate_backlog_age_seconds{transport="kafka", destination="orders"}', values: 0+60x40}
      - {series: 'headgate_backlog_bytes{transport="kafka", destination="orders"}', values: 0+80000000x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="produced"}', values: 0+1000x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="unknown"}', values: 0+20x40}
      - {series: 'headgate_requests_total{stream="orders", outcome="invalid"}', values: 0+100x40}
      - {series: 'headgate_refusals_total{code="overloaded"}', values: 0+600x40}
      - {series: 'headgate_dead_letters_total', values: 0x25 1x14}
      - {series: 'headgate_gateway_state{gateway="clicks", state="paused"}', values: 1x40}
      - {series: 'headgate_actor_restarts_total', values: 0x25 1x14}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HeadgateDown"}', value: 1}
          - {labels: '{alertname="HeadgateNotReady"}', value: 1}
          - {labels: '{alertname="HeadgateDestinationPaused"}', value: 1}
          - {labels: '{alertname="HeadgateBacklogOld"}', value: 1}
          - {labels: '{alertname="HeadgateJournalFilling"}', value: 1}
          - {labels: '{alertname="HeadgateRequestsFailing"}', value: 1}
          - {labels: '{alertname="HeadgateRequestsInvalid"}', value: 1}
          - {labels: '{alertname="HeadgateOverloaded"}', value: 1}
          - {labels: '{alertname="HeadgateDeadLetters"}', value: 1}
          - {labels: '{alertname="HeadgateGatewayPaused"}', value: 1}
          - {labels: '{alertname="HeadgateActorPanicked"}', value: 1}
