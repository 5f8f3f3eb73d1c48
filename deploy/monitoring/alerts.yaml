# docs/operations.md says what to do about each.
groups:
  - name: headgate
    rules:
      - alert: HeadgateDown
        expr: up{job="headgate"} == 0 or absent(up{job="headgate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Headgate {{ $labels.instance }} cannot be scraped; its journal waits until it is back.
      - alert: HeadgateNotReady
        expr: headgate_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no requests: its journal or disk is full, or a drain is stuck."
      - alert: HeadgateDestinationPaused
        expr: headgate_destination_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to {{ $labels.transport }}/{{ $labels.destination }}; `headgate status` says why."
      - alert: HeadgateBacklogOld
        expr: headgate_backlog_age_seconds > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Records for {{ $labels.transport }}/{{ $labels.destination }} have waited {{ $value | humanizeDuration }} on {{ $labels.instance }}.
      # The limits are the defaults of journal.max_destination_bytes and journal.max_bytes.
      - alert: HeadgateJournalFilling
        expr: |
          predict_linear(headgate_backlog_bytes[15m], 3600) > 5 * 2^30
          or sum without (transport, destination) (predict_linear(headgate_backlog_bytes[15m], 3600)) > 10 * 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: At this rate the journal of {{ $labels.instance }} refuses records within an hour.
      - alert: HeadgateRequestsFailing
        expr: |
          sum by (job, stream) (rate(headgate_requests_total{outcome=~"not_produced|unknown"}[5m]))
          / sum by (job, stream) (rate(headgate_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.stream }} are not written, or time out."
      - alert: HeadgateRequestsInvalid
        expr: |
          sum by (job, stream) (rate(headgate_requests_total{outcome=~"invalid|ignored"}[5m]))
          / sum by (job, stream) (rate(headgate_requests_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.stream }} fit no schema or ingestor."
      - alert: HeadgateOverloaded
        expr: rate(headgate_refusals_total{code="overloaded"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns requests away, with too many in flight."
      - alert: HeadgateDeadLetters
        expr: increase(headgate_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has new dead letters; `headgate dead-letters list` shows them."
      - alert: HeadgateGatewayPaused
        expr: headgate_gateway_state{state="paused"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The gateway {{ $labels.gateway }} is paused on {{ $labels.instance }}; `headgate status` says why.
      - alert: HeadgateActorPanicked
        expr: increase(headgate_actor_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An actor on {{ $labels.instance }} panicked and failed a request; the log has the stack.
