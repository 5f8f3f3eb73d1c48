package hydra

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"headgate/api"
	"headgate/protocol"
)

// store is one of Hydra's ingestors: a kind of place that a request asks for with a header.
type store struct {
	name   string
	chosen []header // any one of these makes it join
	noun   string   // what that header names; empty for Kafka, which needs no opening
}

var stores = [...]store{
	{"kafka_ingestor", []header{topicHeader}, ""},
	{"jdbc_ingestor", []header{profileHeader}, "db profile"},
	{"rabbit_ingestor", []header{exchangeHeader, queueHeader}, "exchange or queue"},
	{"file_ingestor", []header{fileHeader}, "file stream"},
}

var kafkaStore, databaseStore, queueStore = &stores[0], &stores[1], &stores[2]

// target is one store's part of a Hydra request.
type target struct {
	store   *store
	request *protocol.Request
	keyed   bool         // each payload is {"key":...,"value":...}
	refusal *api.Refusal // why the request cannot be sent as it stands
}

// targets returns a target for each store that the metadata asks for, in the room of the empty dst.
// Each has a copy of base.
func (c *call) targets(ctx context.Context, dst []target, m *metadata, base *protocol.Request) []target {
	only := m[ingestorHeader]
	byStore := only != "" && slices.ContainsFunc(stores[:], func(s store) bool { return s.name == only })
	for i := range stores {
		s := &stores[i]
		at := slices.IndexFunc(s.chosen, func(h header) bool { return m[h] != "" })
		if at < 0 || byStore && only != s.name {
			continue
		}
		t := target{store: s, request: new(*base)}
		t.request.Stream = m[s.chosen[at]]
		if !byStore {
			t.request.Ingestor = only
		}
		if t.refusal = c.prepare(ctx, &t, m); t.refusal == nil && s != kafkaStore {
			t.refusal = c.pickIngestor(&t, headerNames[s.chosen[at]], m[s.chosen[at]])
		}
		if only != "" && !byStore && len(dst) > 0 { // an ingestor that is named takes one target
			if t.refusal == nil {
				dst[0] = t
			}
			continue
		}
		dst = append(dst, t)
	}
	return dst
}

// prepare applies the headers that a target's store reads.
func (c *call) prepare(ctx context.Context, t *target, m *metadata) (refusal *api.Refusal) {
	r := t.request
	switch {
	case t.store == kafkaStore:
		t.keyed, refusal = m.applyFormat(r)
		return cmp.Or(refusal, m.applySchema(r), m.applyKey(r))
	case t.store == databaseStore:
		return c.prepareTable(ctx, m, r)
	case t.store == queueStore && m[exchangeHeader] != "" && m[queueHeader] != "":
		return badRequest("give hydra-rabbit-exchange or hydra-rabbit-queue, not both")
	}
	r.Format, r.KeyPaths = new(protocol.Binary), nil
	return nil
}

// prepareTable makes the table's name the stream's.
func (c *call) prepareTable(ctx context.Context, m *metadata, r *protocol.Request) *api.Refusal {
	r.Stream = snakeCase(m[tableHeader])
	if m[schemaHeader] == "" {
		return badRequest("hydra-db-profile needs hydra-schema, which names the schema of the table's rows")
	}
	if len(m[primaryKeyHeader]) > maxPathBytes {
		return badRequest("hydra-db-primary-key is longer than %d bytes", maxPathBytes)
	}
	refusal := m.applySchema(r)
	if c.gin.Request.Method == http.MethodDelete { // otherwise the record's key is Kafka's alone
		refusal = cmp.Or(refusal, m.applyKey(r))
	}
	if refusal != nil {
		return refusal
	}
	if columns := strings.Fields(strings.ReplaceAll(m[primaryKeyHeader], ",", " ")); len(columns) > 0 {
		r.KeyPaths = columns
	}
	if r.Stream != "" {
		return nil
	}
	if refusal := c.door.MayUseSchema(c.caller, r); refusal != nil {
		return refusal
	}
	versions, err := c.Registry.Candidates(ctx, r.Schema, 0)
	if err != nil {
		return schemaRefusal(err)
	}
	r.Stream = snakeCase(versions[0].Schema.Root().ShortName())
	return nil
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// snakeCase starts a word at every capital: PageView is page_view.
func snakeCase(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "_$0")) }

// pickIngestor sends a target to the ingestor whose match rule names its header, and to no other:
// left to itself, the default one would take a table's rows for a topic's records.
func (c *call) pickIngestor(t *target, name, value string) *api.Refusal {
	r := t.request
	r.Meta = append(slices.Clip(r.Meta), protocol.Header{Name: name, Value: value})
	for _, in := range c.door.Engine().Ingestors() {
		_, opened := in.Match.Meta[name]
		if opened && in.IsRequired() && in.Match.Matches(&r.Metadata) && (r.Ingestor == "" || r.Ingestor == in.Name) {
			r.Ingestor = in.Name
			return nil
		}
	}
	return badRequest("No %s named '%.64s' found. No ingestor has %s in its match rule and takes the stream %.249q.", t.store.noun, value, name, r.Stream)
}

// allowBareDelete lets a tombstone through to a topic that has no schema, since it needs none.
func (c *call) allowBareDelete(ctx context.Context, r *protocol.Request) {
	if r.Format != nil || r.Schema != "" {
		return
	}
	if has, err := c.Registry.Has(ctx, r.Stream+"-value"); has || err != nil { // Validate reports an outage
		return
	}
	if !slices.ContainsFunc(c.door.Engine().Ingestors(), func(in protocol.IngestorInfo) bool {
		return in.Schema != "" && in.Match.Matches(&r.Metadata)
	}) {
		r.Format = new(protocol.JSON)
	}
}
