# Clicks arrive over HTTP on the stream `clicks`. A gateway reads that stream, gives each click a
# session, and feeds three SQLite tables.
schemas: {dir: ./schemas}

transports:
  sqlite: {kind: sql, url: "sqlite:clickstream.db"}

ingestors:
  - name: clicks
    match: {stream: clicks}
    steps:
      - filter: not (lower(data.user_agent ?? "") contains "bot")
      - delete: data.user_agent

  # One row for each click. A delete names a member, so it is not for this table.
  - name: visits
    match: {stream: visits}
    transport: sqlite
    key: [click_id]
    steps:
      - filter: op != "delete"

  # One row for each member: the latest click. A delete removes the row.
  - name: members
    match: {stream: visits}
    transport: sqlite
    destination: members
    key: [member_id]

  # One row for each session that has closed.
  - name: sessions
    match: {stream: sessions}
    transport: sqlite
    key: [session_id]

gateways:
  - name: sessionizer
    kind: stream
    source: clicks
    stream: visits
    steps:
      - sessionize:
          key: data.member_id
          time: data.ts
          timeout: 30m
          lateness: 5m
          idle: 1s
          summary: sessions
      - render: {path: data.label, template: "member {{ data.member_id }} saw {{ data.url }}"}
