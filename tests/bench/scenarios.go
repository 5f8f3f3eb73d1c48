//go:build linux

package main

import (
	"fmt"
	"net/http"
	"slices"
)

func timesBento(m metric, bound float64) target { return target{m, bound, key{side: bento}} }

func timesOwn(scenario string, bound float64) target {
	return target{perCPU, bound, key{scenario, headgate}}
}

var smallMemory = target{metric: memory, bound: 150e6}

const byLine = "unarchive: {format: lines}"

// bentoSingle gathers single records into batches of count; with 0 it sends each at once.
func bentoSingle(count int) *tuning {
	return &tuning{GOGC: 400, Threads: 1, InFlight: 256, Count: count, Period: "1ms"}
}

// bentoBatched passes on each request's records, which the processors make, as one batch.
func bentoBatched(processors ...string) *tuning {
	return &tuning{GOGC: 400, Threads: 1, InFlight: 8, Period: "1ms", Chunk: 100, Processors: processors}
}

func (t *tuning) buffered() *tuning {
	t.Buffer = true
	return t
}

func (t *tuning) keyed(key string) *tuning {
	t.Key = key
	return t
}

// scenarios returns every scenario, in the order in which they run.
func scenarios() []*scenario {
	all := slices.Concat(
		in(core, coreScenarios()), in(latency, latencyScenarios()), in(pipelines, pipelineScenarios()),
		in(dialects, dialectScenarios()), in(interfaces, interfaceScenarios()),
		in(wide, wideScenarios()), in(scale, scaleScenarios()), in(extra, extraScenarios()),
	)
	for _, s := range all {
		s.fillIn()
	}
	return all
}

func in(group string, list []*scenario) []*scenario {
	for _, s := range list {
		s.group = group
	}
	return list
}

func coreScenarios() []*scenario {
	persisted := map[string]string{"Headgate-Ack": "persisted"}
	return []*scenario{{
		name: "single", what: "1 record a request, 64 connections", batch: 1, connections: 64, withCeiling: true,
		peer: bentoSingle(32), targets: []target{timesBento(perCPU, 2), smallMemory},
	}, {
		name: "batched", what: "500 a request, 16 connections",
		peer: bentoBatched(byLine), targets: []target{timesBento(perCPU, 10), smallMemory},
	}, {
		name: "batched-lz4", what: "`batched` with lz4, Headgate's default", codec: "lz4",
		peer: bentoBatched(byLine), targets: []target{timesBento(perCPU, 10), smallMemory},
	}, {
		name: "persisted-single", what: "as `single`, acked from disk", batch: 1, connections: 64, headers: persisted,
		peer: bentoSingle(32).buffered(), targets: []target{timesBento(perCPU, 10), smallMemory},
	}, {
		name: "persisted-batched", what: "as `batched`, acked from disk", headers: persisted,
		peer: bentoBatched(byLine).buffered(), targets: []target{timesBento(perCPU, 30), smallMemory},
	}}
}

func latencyScenarios() []*scenario {
	return []*scenario{{
		name: "paced-single", what: "`single` at half of Bento's top rate", batch: 1, connections: 64, pacedBy: "single",
		peer: bentoSingle(32), targets: []target{timesBento(p99, 1)},
	}, {
		name: "paced-batched", what: "`batched` at half of Bento's top rate", pacedBy: "batched",
		peer: bentoBatched(byLine), targets: []target{timesBento(p99, 1)},
	}, {
		name: "lone", what: "1 record a request, 1 connection", batch: 1, connections: 1,
		peer: bentoSingle(0), targets: []target{timesBento(p50, 1), timesBento(p99, 1)},
	}}
}

func pipelineScenarios() []*scenario {
	const steps = `ingestors:
  - name: shaped
    match: {stream: "bench*"}
    transport: kafka
    steps:
      - filter: data.logged_in
      - set: {path: data.duration_ms, expr: data.duration_ms + 1}
      - set: {path: data.props.source, value: web}
`
	const mutation = `mutation: "if this.logged_in {\n root.duration_ms = this.duration_ms + 1\n root.props.source = \"web\"\n} else {\n root = deleted()\n}"`
	return []*scenario{{
		name: "file", what: "a file of JSON lines to Kafka", drive: (*trial).fromFile,
		peer: bentoBatched(), targets: []target{timesBento(perCPU, 10)},
	}, {
		name: "kafka", what: "a topic of JSON to a topic of Avro", drive: (*trial).fromTopic,
		peer: bentoBatched(), targets: []target{timesBento(perCPU, 5)},
	}, {
		name: "postgres", what: "upserts, 500 a request, 4 connections", drive: (*trial).upsert, connections: 4,
		config: "ingestors: [{name: rows, match: {stream: \"bench*\"}, key: [member_id], transport: db}]\n",
		peer:   bentoBatched(byLine), targets: []target{timesBento(perCPU, 2)},
	}, {
		name: "steps", what: "`batched`, filtering out 20% and setting two fields", config: steps, dropped: 100,
		peer: bentoBatched(byLine, mutation), targets: []target{timesBento(perCPU, 3)},
	}}
}

func interfaceScenarios() []*scenario {
	return []*scenario{
		{name: "convert", what: "conversion alone", drive: (*trial).convert, targets: []target{{metric: perCPU, bound: 1 / 0.8e-6}}},
		{
			name: "convert-shuffled", what: "the same, each record's fields in another order", drive: (*trial).convert, shape: shuffledViews,
			targets: []target{timesOwn("convert", 0.667)},
		},
		{name: "local", what: "`batched` into the `local` transport", local: true, targets: []target{timesOwn("batched", 1)}},
		{
			name: "send", what: "`headgate send` of JSON lines", drive: (*trial).send,
			targets: []target{{perSecond, 0.7, key{"batched", headgate}}},
		},
		{name: "read", what: "reading a topic back as JSON", drive: (*trial).read},
		{name: "read-local", what: "the same from `local`", drive: (*trial).read, local: true},
		{name: "watch", what: "`single` with 4 clients of `/v1/watch`", drive: (*trial).watch, batch: 1, connections: 64},
		{name: "registry", what: "schema lookups, 64 connections", drive: (*trial).lookUp, batch: 1, dropped: 1, connections: 64},
	}
}

func extraScenarios() []*scenario {
	return []*scenario{
		{name: "huge-file", what: "`file` with 5 GB", drive: (*trial).fromFile, fileBytes: 5e9, targets: []target{smallMemory}},
	}
}

func wideScenarios() []*scenario {
	return []*scenario{
		{name: "small", what: "100-byte records", shape: readings, peer: bentoBatched(byLine)},
		{name: "large", what: "50 KB records, 10 a request", shape: articles, batch: 10, peer: bentoBatched(byLine)},
		{name: "sparse", what: "200 fields, 90% null, 100 a request", shape: profiles, batch: 100, peer: bentoBatched(byLine)},
		{name: "logical", what: "decimals, ISO times and a UUID", shape: payments},
		{name: "unicode", what: "non-ASCII text, some of it escaped", shape: messages, peer: bentoBatched(byLine)},
		{name: "shuffled", what: "each record's fields in another order", shape: shuffledViews},
		{
			name: "keyed", what: "keys by path", headers: map[string]string{"Headgate-Key-Path": "member_id"},
			peer: bentoBatched(byLine, `mapping: 'meta key = this.member_id.string()'`).keyed(`${! @key }`),
		},
		{
			name: "pretty", what: "indented JSON arrays", body: prettyArray, contentType: "application/json",
			peer: bentoBatched("unarchive: {format: json_array}"),
		},
		{
			name: "gzip", what: "gzip bodies", body: gzipLines, headers: map[string]string{"Content-Encoding": "gzip"},
			peer: bentoBatched("decompress: {algorithm: gzip}", byLine),
		},
		{name: "http2-single", what: "`single` as 64 streams of one HTTP/2 connection", batch: 1, connections: 64, connect: multiplex},
		{name: "http2-batched", what: "`batched` as 16 streams of one HTTP/2 connection", connect: multiplex},
		{name: "invalid-reject", what: "90% invalid, refused whole", shape: brokenViews, dropped: 500, status: http.StatusUnprocessableEntity},
		{
			name: "invalid-skip", what: "90% invalid, kept as dead letters", shape: brokenViews, dropped: 450, status: http.StatusMultiStatus,
			headers: map[string]string{"Headgate-On-Invalid": "skip"},
		},
	}
}

func scaleScenarios() []*scenario {
	crowd := "ingestors:\n  - {name: wanted, match: {stream: \"bench*\"}, transport: kafka}\n"
	for i := range 99 {
		crowd += fmt.Sprintf("  - {name: other%d, match: {stream: \"other%[1]d.*\"}, transport: kafka}\n", i)
	}
	return []*scenario{
		{name: "tenfold", what: "5,000 a request", batch: 5000, targets: []target{timesOwn("batched", 0.8)}},
		{
			name: "ingestors", what: "`single` with 100 ingestors, 99 ignoring", batch: 1, connections: 64, config: crowd,
			targets: []target{timesOwn("single", 0.5)},
		},
		{
			name: "streams-single", what: "`single` over 1,000 streams", batch: 1, connections: 64, fanOut: 1000,
			targets: []target{timesOwn("single", 0.5)},
		},
		{name: "streams-batched", what: "`batched` over 1,000 streams", fanOut: 1000, targets: []target{timesOwn("batched", 0.5)}},
	}
}
