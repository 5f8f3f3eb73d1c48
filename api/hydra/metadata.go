package hydra

import (
	"net/http"
	"strconv"
	"strings"

	"headgate/api"
	"headgate/protocol"
)

// header is one of the pieces of metadata that mean something to Hydra.
type header int

const (
	ackHeader header = iota
	validationHeader
	ingestorHeader
	topicHeader
	schemaHeader
	formatHeader
	keyHeader
	profileHeader
	tableHeader
	primaryKeyHeader
	exchangeHeader
	queueHeader
	fileHeader
	headerCount
)

var headerNames = [headerCount]string{
	"hydra-ack", "hydra-validation", "hydra-ingestor", "hydra-kafka-topic", "hydra-schema", "hydra-record-format",
	"hydra-record-key", "hydra-db-profile", "hydra-dtable", "hydra-db-primary-key", "hydra-rabbit-exchange",
	"hydra-rabbit-queue", "hydra-file-stream",
}

// headerByName is keyed by the canonical form that net/http gives a name.
var headerByName = func() map[string]header {
	byName := map[string]header{}
	for h, name := range headerNames {
		byName[http.CanonicalHeaderKey(name)] = header(h)
	}
	return byName
}()

// maxPathBytes bounds a schema's name and a key's paths, as under /v1.
const maxPathBytes = 1024

// metadata holds each header's value, which is empty if it is not given.
type metadata [headerCount]string

// readHeaders takes the first ack and validation, and the last of any other repeated header.
func (m *metadata) readHeaders(from http.Header) {
	for name, values := range from {
		if !strings.HasPrefix(name, "Hydra-") {
			continue
		}
		if h, known := headerByName[name]; known && h <= validationHeader {
			m[h] = values[0]
		} else if known {
			m[h] = values[len(values)-1]
		}
	}
}

// apply lays over a request's defaults what holds for every store.
func (m *metadata) apply(r *protocol.Request) *api.Refusal {
	// Hydra's report cannot say that a record was set aside, and its payloads have no envelope.
	r.OnInvalid, r.Envelope, r.Encoding = protocol.Reject, protocol.NoEnvelope, protocol.LooseJSON
	if ack := m[ackHeader]; ack != "" && r.Ack.UnmarshalText([]byte(ack)) != nil {
		return badRequest("%.64s is not a valid ack strategy.", strings.ToLower(ack))
	}
	if validation := m[validationHeader]; validation != "" && r.Validation.UnmarshalText([]byte(validation)) != nil {
		r.Validation = protocol.Strict
	}
	return nil
}

// applySchema turns "subject#version" into the registry's "subject-value@version".
func (m *metadata) applySchema(r *protocol.Request) *api.Refusal {
	if m[schemaHeader] == "" {
		return nil
	}
	name, version, pinned := strings.Cut(m[schemaHeader], "#")
	if len(name) > maxPathBytes {
		return badRequest("hydra-schema is longer than %d bytes", maxPathBytes)
	}
	if r.Schema = valueSubject(name); !pinned {
		return nil
	}
	n, refusal := parseVersion(version)
	r.Schema += "@" + strconv.Itoa(n)
	return refusal
}

func valueSubject(name string) string { return strings.TrimSuffix(name, "-value") + "-value" }

func parseVersion(text string) (int, *api.Refusal) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, badRequest("%.40q is not a schema version: use a number from 1", text)
	}
	return int(n), nil
}

// applyKey reads a literal key, or a path written as {$.a.b}.
func (m *metadata) applyKey(r *protocol.Request) *api.Refusal {
	key := m[keyHeader]
	if key == "" {
		return nil
	}
	path, isPath := strings.CutPrefix(key, "{$.")
	if !isPath {
		r.Key, r.KeyPaths = []byte(key), nil
		return nil
	}
	path, closed := strings.CutSuffix(path, "}")
	if !closed || path == "" || len(path) > maxPathBytes || path[0] == '.' || strings.ContainsAny(path, "*?(") || strings.Contains(path, "..") {
		return badRequest("hydra-record-key %.64q is not a path to one value, such as {$.customer.id} or {$.items[0].sku}", key)
	}
	r.KeyPaths = []string{path}
	return nil
}

// applyFormat reports whether a payload holds both a key and a value.
func (m *metadata) applyFormat(r *protocol.Request) (keyed bool, _ *api.Refusal) {
	switch format := strings.ToLower(m[formatHeader]); format {
	case "", "avro":
	case "avro-key":
		return true, nil
	case "json":
		r.Format = new(protocol.JSON)
	case "string":
		r.Format = new(protocol.Binary)
	default:
		return false, badRequest("'%.64s' is not a valid format.", m[formatHeader])
	}
	return false, nil
}
