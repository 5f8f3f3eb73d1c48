package stored

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"headgate/actors/gateways/internal/stamp"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// A pull ends once it has so many bytes or events: enough to spread the cost of a commit, and few
// enough to stay in the processor's cache.
const (
	BatchBytes  = 1 << 20
	BatchEvents = 4096
)

// KeepsKeys reports whether events keep the keys that they have in the source. They do unless the
// spec takes keys from their data.
func KeepsKeys(spec protocol.GatewaySpec) bool {
	return len(spec.Key) == 0 && spec.Envelope != protocol.DataEvent
}

// Batch gathers the events made from the records of a partitioned log.
type Batch struct {
	Events []protocol.Event

	values    Values
	source    string
	keepsKeys bool
	stampers  map[int32]*stamp.Stamper
	probes    map[string]bool // IDs of a few events that were made here
}

// maxProbes is how many batches each lend an ID to the search for a loop.
const maxProbes = 8

// NewBatch returns an empty batch for the log named source. It serves all of a gateway's runs.
func NewBatch(env protocol.Env, spec protocol.GatewaySpec, source string) *Batch {
	return &Batch{
		values: Values{Env: env}, source: source, keepsKeys: KeepsKeys(spec),
		stampers: map[int32]*stamp.Stamper{}, probes: map[string]bool{},
	}
}

// Reset empties the batch.
func (b *Batch) Reset() {
	if len(b.Events) > 0 && len(b.probes) < maxProbes {
		b.probes[b.Events[0].ID.String()] = true
	}
	clear(b.Events)
	b.Events = b.Events[:0]
	b.values.Reset()
}

// Add appends a record's event, which points into the record and awaits [Batch.Decode]. An error
// is not the record's fault.
func (b *Batch) Add(r *protocol.Stored) error {
	e := b.next(r.Partition, r.Offset, r.Time)
	e.Time, e.HasTime = r.Time, r.Time > 0
	if b.keepsKeys || r.Value == nil {
		e.Key = r.Key
	}
	e.Headers = r.Headers
	// The new record gets an ID of its own.
	if i := slices.IndexFunc(r.Headers, func(h protocol.Header) bool { return h.Name == protocol.IDHeader }); i >= 0 {
		if b.probes[r.Headers[i].Value] {
			return fmt.Errorf("the gateway is reading its own output, and would for ever: its stream must not be written to %q", b.source)
		}
		if e.Headers = r.Headers[:i]; i < len(r.Headers)-1 {
			e.Headers = slices.Concat(r.Headers[:i], r.Headers[i+1:])
		}
	}
	switch e.Data = r.Value; {
	case r.Value == nil:
		e.Op = protocol.Delete
	case r.Text && utf8.Valid(r.Value) && !isAvro(r.Value):
		e.Data = jsonscan.AppendString(nil, r.Value)
	}
	return nil
}

// Decode turns the values that are Avro into JSON. It is a pass of its own so that the processor
// fetches many values from memory at once. An error is not a record's fault.
func (b *Batch) Decode(ctx context.Context) error {
	for i := range b.Events {
		if e := &b.Events[i]; isAvro(e.Data) {
			if err := b.values.Set(ctx, e, e.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Reuses reports whether some events' bytes are the batch's own, which [Batch.Reset] takes back.
func (b *Batch) Reuses() bool { return len(b.values.buf) > 0 }

// AddFailure appends an event with no data, whose dead letter tells of a problem at an offset.
func (b *Batch) AddFailure(partition int32, offset int64, p *protocol.Problem) {
	b.next(partition, offset, -1).Fail(b.values.Env.Name, *p)
}

func (b *Batch) next(partition int32, offset, time int64) *protocol.Event {
	stamper := b.stampers[partition]
	if stamper == nil {
		name := strconv.Itoa(int(partition))
		stamper = stamp.New(name+":", "log", b.values.Env.Name, b.source, name)
		b.stampers[partition] = stamper
	}
	b.Events = append(b.Events, protocol.Event{Version: stamper.Version(offset), ID: stamper.ID(offset, uint64(time)<<16)})
	return &b.Events[len(b.Events)-1]
}

// Version lists the last offset taken from each partition, as in "0:41,1:17".
func Version(last map[int32]int64) string {
	var parts []string
	for _, partition := range slices.Sorted(maps.Keys(last)) {
		parts = append(parts, strconv.Itoa(int(partition))+":"+strconv.FormatInt(last[partition], 10))
	}
	return strings.Join(parts, ",")
}
