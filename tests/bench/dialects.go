//go:build linux

package main

import (
	"fmt"
	"net/http"
	"regexp"
)

func dialectScenarios() []*scenario {
	const v3 = "/v3/clusters/bench/topics/{stream}/records"
	list := []*scenario{{
		name: "hydra", what: "`single` through Hydra's `/ingest`", batch: 1, connections: 64,
		path: "/ingest", contentType: "application/json", headers: map[string]string{"hydra-kafka-topic": "{stream}"},
	}, {
		name: "rest-v2-single", what: "`single` through the REST Proxy's v2", batch: 1, connections: 64,
		path: "/topics/{stream}", contentType: "application/vnd.kafka.avro.v2+json", body: restV2,
	}, {
		name: "rest-v2-batched", what: "`batched` through v2",
		path: "/topics/{stream}", contentType: "application/vnd.kafka.avro.v2+json", body: restV2,
	}, {
		name: "rest-v3-single", what: "`single` through v3", batch: 1, connections: 64,
		path: v3, contentType: "application/json", body: restV3,
	}, {
		name: "rest-v3-batched", what: "`batched` through v3's `records:batch`",
		path: v3 + ":batch", contentType: "application/json", body: restV3Batch, status: http.StatusMultiStatus,
	}}
	for _, s := range list {
		s.inTurns, s.targets = true, []target{{perCPU, 0.8, key{side: native}}}
	}
	return list
}

var unionValue = regexp.MustCompile(`("(?:referrer|city)":)("[^"]*")`)

// tagged returns a page view in Avro's JSON encoding, which the REST Proxy takes.
func tagged(record []byte) []byte { return unionValue.ReplaceAll(record, []byte(`$1{"string":$2}`)) }

// restV2 names the schema by its id, which is the first in a new catalog.
func restV2(records [][]byte) []byte {
	entries := make([][]byte, len(records))
	for i, record := range records {
		entries[i] = fmt.Appendf(nil, `{"value":%s}`, tagged(record))
	}
	return fmt.Appendf(nil, `{"value_schema_id":1,"records":%s}`, array(entries))
}

func restV3(records [][]byte) []byte {
	return fmt.Appendf(nil, `{"value":{"data":%s}}`, tagged(records[0]))
}

func restV3Batch(records [][]byte) []byte {
	entries := make([][]byte, len(records))
	for i, record := range records {
		entries[i] = fmt.Appendf(nil, `{"id":"%d","value":{"data":%s}}`, i, tagged(record))
	}
	return fmt.Appendf(nil, `{"entries":%s}`, array(entries))
}
