openapi: 3.0.3
info:
  title: Headgate
  version: "1"
  description: >-
    Takes JSON, checks it against Avro schemas, writes it to Kafka or another store, and says what
    became of each request. Every header of a send is also a query parameter. Free metadata is sent
    as Headgate-Meta-NAME headers or meta.NAME parameters. With peers, a call that has the parameter
    local covers all nodes without it, and the header Headgate-Unanswered names any that did not answer.
security: [{bearer: []}, {basic: []}, {query: []}, {}]
tags: [{name: sending}, {name: watching}, {name: dead letters}, {name: ingestors}, {name: operating}]
paths:
  /v1/ingest:
    parameters: &metadata
      - {name: Headgate-Stream, in: header, schema: {$ref: "#/components/schemas/Name"}}
      - {name: stream, in: query, schema: {$ref: "#/components/schemas/Name"}}
      - {name: Headgate-Ack, in: header, schema: {$ref: "#/components/schemas/Ack"}}
      - {name: ack, in: query, schema: {$ref: "#/components/schemas/Ack"}}
      - {name: Headgate-Key, in: header, schema: &key {type: string, description: A literal key for every record}}
      - {name: key, in: query, schema: *key}
      - {name: Headgate-Key-Path, in: header, schema: &keyPath {type: string, description: "Dotted paths into each record, joined by commas"}}
      - {name: key_path, in: query, schema: *keyPath}
      - {name: Headgate-Timestamp-Path, in: header, schema: &timePath {type: string, description: A dotted path to each record's time}}
      - {name: timestamp_path, in: query, schema: *timePath}
      - {name: Headgate-Schema, in: header, schema: &subject {type: string, description: subject or subject@version}}
      - {name: schema, in: query, schema: *subject}
      - {name: Headgate-Validation, in: header, schema: &validation {type: string, enum: [strict, relaxed]}}
      - {name: validation, in: query, schema: *validation}
      - {name: Headgate-Encoding, in: header, schema: &encoding {type: string, enum: [json, avro-json, loose-json]}}
      - {name: encoding, in: query, schema: *encoding}
      - {name: Headgate-On-Invalid, in: header, schema: &onInvalid {type: string, enum: [reject, skip]}}
      - {name: on_invalid, in: query, schema: *onInvalid}
      - {name: Headgate-Envelope, in: header, schema: &envelope {type: string, enum: [none, data-event, event]}}
      - {name: envelope, in: query, schema: *envelope}
      - {name: Headgate-Timeout, in: header, schema: &duration {type: string, example: 10s}}
      - {name: timeout, in: query, schema: *duration}
      - {name: Idempotency-Key, in: header, schema: &idempotency {type: string, description: A repeat with this key writes nothing}}
      - {name: idempotency_key, in: query, schema: *idempotency}
      - {name: Headgate-Preview, in: header, schema: &preview {type: boolean, description: "Under /v1/validate, show each record as it would be written"}}
      - {name: preview, in: query, schema: *preview}
    post:
      {tags: [sending], operationId: ingestNamed, summary: Send records to the stream that the metadata names, requestBody: &records {$ref: "#/components/requestBodies/Records"}, responses: &sent {
        "200": {$ref: "#/components/responses/Report"},
        "202": {$ref: "#/components/responses/Report"},
        "207": {$ref: "#/components/responses/Report"},
        "401": {$ref: "#/components/responses/Unwritten"},
        "404": {$ref: "#/components/responses/Unwritten"},
        "422": {$ref: "#/components/responses/Unwritten"},
        "429": {$ref: "#/components/responses/Later"},
        "4XX": {$ref: "#/components/responses/Unwritten"},
        "502": {$ref: "#/components/responses/RefusedByStore"},
        "503": {$ref: "#/components/responses/Later"},
        "504": {$ref: "#/components/responses/Unknown"}}}
    delete: {tags: [sending], operationId: deleteNamed, summary: Send tombstones to the stream that the metadata names, responses: *sent}
  /v1/ingest/{stream}:
    parameters: *metadata
    post: {tags: [sending], operationId: ingest, summary: Send records, parameters: [&stream {$ref: "#/components/parameters/stream"}], requestBody: *records, responses: *sent}
    delete:
      tags: [sending]
      operationId: delete
      summary: Send tombstones
      description: The key is a literal one, or is taken from each record of an optional body.
      parameters: [*stream]
      responses: *sent
  /v1/validate:
    parameters: *metadata
    post: {tags: [sending], operationId: validateNamed, summary: Check records for the stream that the metadata names, requestBody: *records, responses: *sent}
    delete: {tags: [sending], operationId: validateDeleteNamed, summary: Check tombstones for the stream that the metadata names, responses: *sent}
  /v1/validate/{stream}:
    parameters: *metadata
    post: {tags: [sending], operationId: validate, summary: Check records and write nothing, parameters: [*stream], requestBody: *records, responses: *sent}
    delete: {tags: [sending], operationId: validateDelete, summary: Check tombstones and write nothing, parameters: [*stream], responses: *sent}

  /v1/requests:
    get:
      tags: [watching]
      operationId: listRequests
      summary: Recent requests, newest first
      parameters:
        - &streamPattern {name: stream, in: query, description: "A name, or a pattern with * and ?", schema: {type: string}}
        - &outcomes {name: outcome, in: query, description: Outcomes joined by commas, schema: {type: string}}
        - {name: limit, in: query, description: Up to 10000 are given, schema: {type: integer, minimum: 0, default: 100}}
        - &local {name: local, in: query, description: "Cover only the node that is called, and not its peers", schema: {type: boolean}}
      responses:
        "200": {description: The requests, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Report"}}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/requests/{id}:
    get:
      tags: [watching]
      operationId: getRequest
      summary: A request as it stands now, with its timeline
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
        - {name: wait, in: query, description: How long to wait for pending deliveries, schema: *duration}
        - *local
      responses:
        "200": {description: The request, content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: *error
  /v1/watch:
    get:
      tags: [watching]
      operationId: watch
      summary: Requests as they are answered and delivered
      parameters: [*streamPattern, *outcomes, *local]
      responses:
        "200":
          description: >-
            Server-sent events. An unnamed one is a Report; one named missed counts the requests that the reader
            was too slow for; one named unanswered lists the nodes that are not heard, whenever they change.
          content: {text/event-stream: {schema: {type: string}}}
        default: *error
  /v1/streams:
    get:
      tags: [watching]
      operationId: listStreams
      summary: Streams that have a schema or stored records
      responses:
        "200": {description: The streams, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Stream"}}}}}
        default: *error
  /v1/streams/{stream}/records:
    get:
      tags: [watching]
      operationId: readRecords
      summary: A stream's stored records
      parameters:
        - *stream
        - {name: from, in: query, description: The first offset in each partition, schema: {type: integer, format: int64, minimum: 0}}
        - {name: partition, in: query, description: Read only this one, schema: {type: integer, format: int32, minimum: 0}}
        - {name: last, in: query, description: Start no more than so many offsets before the end. Needs partition, schema: {type: integer, format: int64, minimum: 0}}
        - &limit {name: limit, in: query, description: All unless set, schema: {type: integer, format: int64, minimum: 0}}
        - {name: follow, in: query, description: Wait for more, schema: {type: boolean}}
        - {name: raw, in: query, description: Give values as base64 of the stored bytes, schema: {type: boolean}}
        - {name: transport, in: query, schema: {type: string}}
      responses:
        "200":
          description: One record on each line. After a failure the connection is cut, and not ended.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}}
        default: *error

  /v1/dead-letters:
    parameters: &deadLetterFilter
      - {name: stream, in: query, schema: {type: string}}
      - {name: id, in: query, description: A request's or an event's, schema: {type: string, format: uuid}}
      - {name: code, in: query, schema: {type: string}}
      - {name: ingestor, in: query, schema: {type: string}}
      - {name: since, in: query, description: An RFC 3339 time or an age such as 2h, schema: {type: string}}
      - {name: all, in: query, description: Lets a change go ahead with no other filter, schema: {type: boolean}}
      - *local
    get:
      tags: [dead letters]
      operationId: listDeadLetters
      summary: Dead letters, oldest first
      parameters: [*limit]
      responses:
        "200": {description: One dumped event on each line, content: {application/x-ndjson: {schema: {type: object}}}}
        default: *error
    delete:
      tags: [dead letters]
      operationId: dropDeadLetters
      summary: Drop dead letters for good
      parameters: [&dryRun {name: dry_run, in: query, description: Only count, schema: {type: boolean}}]
      responses: &changed
        "200": {description: What was done, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterResult"}}}}
        default: *error
  /v1/dead-letters/replay:
    parameters: *deadLetterFilter
    post: {tags: [dead letters], operationId: replayDeadLetters, summary: Send dead letters again, parameters: [*dryRun], responses: *changed}

  /v1/ingestors:
    get:
      tags: [ingestors]
      operationId: listIngestors
      summary: The running ingestors
      responses:
        "200": {description: The ingestors, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Ingestor"}}}}}
        default: *error
  /v1/ingestors/{name}:
    parameters: [&name {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}]
    get:
      tags: [ingestors]
      operationId: getIngestor
      summary: One ingestor
      responses:
        "200": {description: The ingestor, content: &ingestor {application/json: {schema: {$ref: "#/components/schemas/Ingestor"}}}}
        default: *error
    put:
      tags: [ingestors]
      operationId: putIngestor
      summary: Register or replace an ingestor
      requestBody: {required: true, content: *ingestor}
      responses:
        "200": {description: Replaced, content: *ingestor}
        "201": {description: Created, content: *ingestor}
        default: *error
    delete:
      tags: [ingestors]
      operationId: deleteIngestor
      summary: Remove an ingestor that was registered here
      responses:
        "200": {description: Removed, content: {application/json: {schema: {type: object, required: [deleted], properties: {deleted: {type: string}}}}}}
        default: *error

  /v1/status:
    get:
      tags: [operating]
      operationId: status
      summary: This node's readiness, and the destinations and gateways of all nodes
      parameters: [*local]
      responses:
        "200": {description: The node, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error
  /v1/transports:
    get:
      tags: [operating]
      operationId: listDestinations
      summary: Each destination's backlog and last error
      parameters: [*local]
      responses:
        "200": {description: The destinations, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Destination"}}}}}
        default: *error
  /v1/gateways:
    get:
      tags: [operating]
      operationId: listGateways
      summary: Each gateway's state, version and lag
      parameters: [*local]
      responses:
        "200": {description: The gateways, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Gateway"}}}}}
        default: *error
  /v1/gateways/{name}/pause:
    post:
      tags: [operating]
      operationId: pauseGateway
      summary: Stop a gateway from pulling, wherever it runs
      parameters: [*name, *local]
      responses: &gateway
        "200": {description: The gateway, content: {application/json: {schema: {$ref: "#/components/schemas/Gateway"}}}}
        default: *error
  /v1/gateways/{name}/resume:
    post: {tags: [operating], operationId: resumeGateway, summary: Let a paused gateway go on, parameters: [*name, *local], responses: *gateway}
  /v1/drain:
    post:
      tags: [operating]
      operationId: drain
      summary: Make this node take nothing new, and exit when the journal is empty
      responses:
        "202": {description: Draining, content: &state {application/json: {schema: {type: object, required: [status], properties: {status: {type: string}}}}}}
        default: *error
  /healthz:
    get: {tags: [operating], operationId: alive, summary: Whether the process answers, security: [], responses: {"200": {description: Alive, content: *state}, default: *error}}
  /readyz:
    get: {tags: [operating], operationId: ready, summary: Whether requests can be taken, security: [], responses: {"200": {description: Ready, content: *state}, default: *error}}
  /openapi.json:
    get: {tags: [operating], operationId: describe, summary: This document, security: [], responses: {"200": {description: The document, content: {application/json: {schema: {type: object}}}}, default: *error}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The token is the password}
    query: {type: apiKey, in: query, name: token}
  parameters:
    stream: {name: stream, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
  requestBodies:
    Records:
      required: true
      description: May be compressed with gzip or zstd.
      content:
        application/json: {schema: {description: "One value, several in a row, or an array of records"}}
        application/x-ndjson: {schema: {description: One record on each line}}
  responses:
    Report:
      description: "200: produced or valid. 202: accepted under noack. 207: some records became dead letters."
      content: &report {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
    Unwritten:
      description: "Nothing was written. 404: ignored. 422: invalid. Any other: refused."
      content: &unwritten {application/json: {schema: {anyOf: [{$ref: "#/components/schemas/Report"}, {$ref: "#/components/schemas/Error"}]}}}
    Later:
      description: Nothing was written, nor will be. Send it again.
      headers: {Retry-After: {required: true, description: Seconds, schema: {type: integer}}}
      content: *unwritten
    RefusedByStore: {description: The store refused some records or all for good, content: *report}
    Unknown: {description: The time ran out and delivery goes on. The request's id will tell., content: *report}
    Error: {description: The call failed, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,248}$"}
    Ack: {type: string, enum: [replicated, persisted, noack]}
    Outcome: {type: string, enum: [produced, accepted, valid, partial, ignored, invalid, not_produced, unknown, refused]}
    Problem:
      type: object
      required: [code, message]
      properties:
        record: {type: integer, description: Counts from 0}
        ingestor: {type: string}
        path: {type: string}
        code: {type: string}
        message: {type: string}
    Error:
      type: object
      required: [errors]
      properties:
        outcome: {$ref: "#/components/schemas/Outcome"}
        errors: &problems {type: array, items: {$ref: "#/components/schemas/Problem"}}
    Report:
      type: object
      required: [ack, outcome, records]
      properties:
        id: {type: string, format: uuid}
        stream: {type: string}
        ack: {$ref: "#/components/schemas/Ack"}
        outcome: {$ref: "#/components/schemas/Outcome"}
        records: {type: integer}
        repeat: {type: boolean, description: The idempotency key had been seen}
        ingestors: {type: object, additionalProperties: {$ref: "#/components/schemas/IngestorReport"}}
        errors: *problems
        skipped: {type: integer, description: Invalid records that became dead letters}
        filtered: {type: integer, description: Records left out on purpose}
        dropped_fields: &strings {type: array, items: {type: string}}
        preview: {type: array, items: {$ref: "#/components/schemas/Previewed"}}
        unanswered: &unanswered {type: array, items: {type: string}, description: The nodes that did not answer}
        at: &time {type: string, format: date-time}
        duration_ms: {type: number}
        node: {type: string}
        timeline: {type: array, items: {$ref: "#/components/schemas/Moment"}}
    IngestorReport:
      type: object
      required: [outcome]
      properties:
        outcome: {$ref: "#/components/schemas/Outcome"}
        delivery: {type: string, enum: [pending, delivered, dead_lettered, failed]}
        offsets: {type: array, items: {$ref: "#/components/schemas/Range"}}
        schemas: {type: array, items: {$ref: "#/components/schemas/SchemaRef"}}
    Range:
      type: object
      required: [partition, first, count]
      properties: {partition: {type: integer}, first: &long {type: integer, format: int64}, count: {type: integer}}
    SchemaRef:
      type: object
      required: [id]
      properties: {subject: {type: string}, version: {type: integer}, id: {type: integer}}
    Moment:
      type: object
      required: [message, at]
      properties: {message: {type: string}, ingestor: {type: string}, at: *time}
    Previewed:
      type: object
      required: [record, ingestor, stream, op, key, value]
      properties:
        record: {type: integer}
        ingestor: {type: string}
        stream: {type: string}
        op: {type: string, enum: [add, delete, update]}
        key: {type: string, nullable: true}
        value: {nullable: true}
    Stream:
      type: object
      required: [name]
      properties: {name: {type: string}, transport: {type: string}, schema: {$ref: "#/components/schemas/SchemaRef"}}
    Record:
      type: object
      required: [partition, offset, timestamp, key, headers, value]
      properties:
        partition: {type: integer}
        offset: *long
        timestamp: {type: integer, format: int64, description: Unix milliseconds}
        key: {type: string, nullable: true}
        headers: {type: object, additionalProperties: {type: string}}
        value: {nullable: true, description: "Plain JSON, or null for a tombstone"}
        base64: {type: array, items: {type: string}, description: "The parts that are not text: key, value, headers.NAME"}
        error: {type: string, description: Why a value framed as Avro could not be decoded}
    DeadLetterResult:
      type: object
      required: [matched, replayed, dropped, failed]
      properties:
        matched: {type: integer}
        replayed: {type: integer}
        dropped: {type: integer}
        failed: {type: integer, description: Replayed in vain and kept}
        dry_run: {type: boolean}
        unanswered: *unanswered
        errors: *problems
    Ingestor:
      type: object
      properties:
        name: {type: string}
        kind: {type: string, description: For an ingestor written in Go}
        options: {description: For the kind}
        match: {$ref: "#/components/schemas/Match"}
        required: {type: boolean, default: true}
        format: {type: string, enum: [avro, json, text, binary]}
        allow_unchecked: {type: boolean}
        schema: {type: string}
        key: {oneOf: [{type: string}, *strings]}
        transport: {type: string}
        destination: {type: string}
        steps: {type: array, items: {type: object}}
        source: {type: string, enum: [built-in, config, catalog], readOnly: true}
        created: {type: boolean, readOnly: true}
        taken_over: {type: array, items: {type: string}, readOnly: true, description: Streams that the default ingestor no longer takes}
    Match:
      type: object
      properties: {stream: {type: string}, meta: {type: object, additionalProperties: {type: string}}}
    Destination:
      type: object
      required: [transport, destination, state, backlog]
      properties:
        transport: {type: string}
        destination: {type: string}
        node: {type: string}
        state: {type: string, enum: [ok, paused]}
        backlog: *long
        backlog_bytes: *long
        backlog_age_seconds: {type: number}
        delivered: *long
        dead_lettered: *long
        last_error: {type: string}
        warnings: *strings
    Gateway:
      type: object
      required: [name, state, version, lag]
      properties:
        name: {type: string}
        kind: {type: string}
        stream: {type: string}
        node: {type: string}
        state: {type: string, enum: [running, paused, finished]}
        version: {type: string}
        lag: {type: integer, format: int64, description: "In the source's own unit, or -1 if it cannot tell"}
        events: *long
        dead_letters: *long
        unanswered: *unanswered
        last_error: {type: string}
    Node:
      type: object
      required: [node, ready]
      properties:
        node: {type: string}
        version: {type: string}
        started_at: *time
        ready: {type: boolean}
        cause: {$ref: "#/components/schemas/Problem"}
    Status:
      type: object
      required: [node, version, ready, destinations, gateways]
      properties:
        node: {type: string}
        version: {type: string}
        started_at: *time
        ready: {type: boolean}
        cause: {$ref: "#/components/schemas/Problem"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}, description: Only with peers}
        unanswered: *unanswered
        destinations: {type: array, items: {$ref: "#/components/schemas/Destination"}}
        gateways: {type: array, items: {$ref: "#/components/schemas/Gateway"}}
