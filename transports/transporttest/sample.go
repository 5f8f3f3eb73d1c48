package transporttest

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"
	"uuid"

	"github.com/hamba/avro/v2"

	"headgate/protocol"
)

const (
	sampleSchemaID = 1
	sampleSchema   = `{"type":"record","name":"Sample","fields":[` +
		`{"name":"id","type":"string"},{"name":"n","type":"long"},{"name":"text","type":"string"}]}`
	framingBytes = 5
)

var sampleType = avro.MustParse(sampleSchema)

// sample is the value of every record that the suite sends.
type sample struct {
	ID   string `json:"id" avro:"id"`
	N    int64  `json:"n" avro:"n"`
	Text string `json:"text" avro:"text"`
}

// series returns n samples, numbered from 0, that take turns among the given number of ids.
func series(n, ids int) []sample {
	all := make([]sample, n)
	for i := range all {
		all[i] = sample{ID: "k" + strconv.Itoa(i%ids), N: int64(i), Text: "plain"}
	}
	return all
}

func sorted(samples []sample) []sample {
	return slices.SortedFunc(slices.Values(samples), func(a, b sample) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.N, b.N), cmp.Compare(a.Text, b.Text))
	})
}

func (s sample) encode(format protocol.Format) ([]byte, error) {
	if format == protocol.JSON {
		return json.Marshal(s)
	}
	body, err := avro.Marshal(sampleType, s)
	return append(binary.BigEndian.AppendUint32([]byte{0}, sampleSchemaID), body...), err
}

func decodeSample(value []byte) (s sample, err error) {
	if len(value) > framingBytes && value[0] == 0 {
		err = avro.Unmarshal(sampleType, value[framingBytes:], &s)
	} else {
		err = json.Unmarshal(value, &s)
	}
	return s, err
}

func newID() (id [16]byte) { return uuid.New() }

// keyed makes one request's records, keyed by their field "id".
func (tr *trial) keyed(format protocol.Format, samples []sample) []protocol.Record {
	records := tr.keyless(format, samples)
	records[0].KeyPaths = []string{"id"}
	for i := range records {
		records[i].Key = []byte(samples[i].ID)
	}
	return records
}

// keyless makes one request's records.
func (tr *trial) keyless(format protocol.Format, samples []sample) []protocol.Record {
	origin := &protocol.Origin{
		Request: newID(), Stream: "samples", Ingestor: protocol.DefaultIngestor, Format: format, Create: true,
		Meta: []protocol.Header{{Name: "region", Value: "eu"}},
	}
	if format == protocol.Avro {
		origin.SchemaID = sampleSchemaID
	}
	records := make([]protocol.Record, len(samples))
	for i, s := range samples {
		value, err := s.encode(format)
		if err != nil {
			tr.Fatal(err)
		}
		records[i] = protocol.Record{
			Origin: origin, ID: origin.Request.Child(i), Value: value, Time: time.Now().UnixMilli(),
			Partition: -1, Index: int32(i),
		}
	}
	return records
}

// sampleSchemas is a registry that has only the samples' schema.
type sampleSchemas struct{}

func (sampleSchemas) AppendJSON(_ context.Context, dst, framed []byte) ([]byte, error) {
	s, err := decodeSample(framed)
	if err != nil {
		return dst, fmt.Errorf("not a sample: %w", err)
	}
	text, err := json.Marshal(s)
	return append(dst, text...), err
}

func (sampleSchemas) Text(_ context.Context, id int) (string, error) {
	if id != sampleSchemaID {
		return "", protocol.Problemf(protocol.CodeNoSchema, "no schema has the id %d", id)
	}
	return sampleSchema, nil
}

func (sampleSchemas) Resolve(_ context.Context, name string) (protocol.SchemaRef, error) {
	return protocol.SchemaRef{Subject: name, Version: 1, ID: sampleSchemaID}, nil
}
