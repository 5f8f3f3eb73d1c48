// Package stream is the gateway that reads one of Headgate's own streams, from the local store or
// from Kafka. It is how a stateful step comes to see events that arrived over HTTP.
package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/cespare/xxhash/v2"

	"headgate/actors/gateways/internal/stored"
	"headgate/protocol"
)

type options struct {
	Source string `json:"source"`
	// Transport is where to read; that of the ingestor which takes the source, unless set.
	Transport string `json:"transport"`
	Follow    bool   `json:"follow"`
}

type gateway struct {
	options
	env   protocol.Env
	batch *stored.Batch
}

// New is the [protocol.GatewayKind] "stream".
func New(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	g := &gateway{options: options{Follow: true}, env: env}
	if err := spec.Options.Decode(&g.options); err != nil {
		return nil, err
	}
	switch err := protocol.CheckStream(g.Source); {
	case g.Source == "":
		return nil, protocol.OptionError("source", "name the stream to read")
	case err != nil:
		return nil, protocol.OptionError("source", "%v", err)
	case g.Source == spec.Stream && g.Transport == "":
		return nil, protocol.OptionError("source", "the gateway would read its own output for ever: feed another stream")
	}
	g.batch = stored.NewBatch(env, spec, g.Source)
	return g, nil
}

func (g *gateway) Shared() bool { return false }

// position is the last record taken from each partition. Its mark shows, on resuming, whether
// the offset still means that record: the stream may have moved to another transport, or its
// topic been made again.
type position struct {
	Source string           `json:"source"`
	Last   map[int32]int64  `json:"last"`
	Marks  map[int32]uint64 `json:"marks"`
}

func markOf(r *protocol.Stored) uint64 { return xxhash.Sum64(r.Value) ^ uint64(r.Time) }

// errReplaced stops a read that began at an offset of some other log.
var errReplaced = errors.New("the partition was replaced")

// reading is one run of the gateway.
type reading struct {
	*gateway
	emit      func(protocol.Pull) error
	at        position
	unchecked map[int32]bool // partitions whose last record has not been seen again
	warned    map[int32]bool // of a gap
	lag       int64
}

func (g *gateway) Run(ctx context.Context, saved []byte, emit func(protocol.Pull) error) error {
	r := &reading{gateway: g, emit: emit, warned: map[int32]bool{}}
	if saved != nil {
		if err := json.Unmarshal(saved, &r.at); err != nil {
			return fmt.Errorf("read the saved position: %w", err)
		}
	}
	if r.at.Source != g.Source {
		if saved != nil {
			g.env.Logger.Warn("the gateway's source has changed, so it is read from the start", "was", r.at.Source, "source", g.Source)
		}
		r.at = position{g.Source, map[int32]int64{}, map[int32]uint64{}}
	}
	if err := r.catchUp(ctx); err != nil || !g.Follow {
		return err
	}
	if err := emit(protocol.Pull{}); err != nil {
		return err
	}
	if err := r.read(ctx, true); err != nil {
		return err
	}
	return errors.New("the stream's transport ended the read")
}

// catchUp reads what is stored so far, and on the way checks each saved offset.
func (r *reading) catchUp(ctx context.Context) error {
	for {
		r.unchecked = map[int32]bool{}
		for partition := range r.at.Last {
			r.unchecked[partition] = true
		}
		switch err := r.read(ctx, false); {
		case errors.Is(err, errReplaced):
			continue
		case err == nil, r.Follow && protocol.AsProblem(err, "").Code == protocol.CodeNotFound:
		default:
			return err
		}
		if len(r.unchecked) == 0 {
			return nil
		}
		for partition := range r.unchecked {
			r.startOver(partition)
		}
	}
}

func (r *reading) startOver(partition int32) {
	r.env.Logger.Warn("the last record taken is no longer in the source, so its partition is read from the oldest record",
		"source", r.Source, "partition", partition, "offset", r.at.Last[partition])
	delete(r.at.Last, partition)
	delete(r.at.Marks, partition)
}

func (r *reading) read(ctx context.Context, follow bool) error {
	offsets := maps.Clone(r.at.Last)
	for partition := range offsets {
		if !r.unchecked[partition] {
			offsets[partition]++
		}
	}
	r.lag = -1
	options := protocol.ReadOptions{Offsets: offsets, Follow: follow, Lag: func(n int64) { r.lag = n }}
	return r.env.Streams.Read(ctx, r.Source, r.Transport, options, func(records []protocol.Stored) error {
		return r.take(ctx, records)
	})
}

func (r *reading) take(ctx context.Context, records []protocol.Stored) error {
	r.batch.Reset()
	var stop error
	newest := map[int32]*protocol.Stored{}
	for i := range records {
		record := &records[i]
		last, known := r.at.Last[record.Partition]
		if r.unchecked[record.Partition] {
			delete(r.unchecked, record.Partition)
			if record.Offset < last || record.Offset == last && markOf(record) != r.at.Marks[record.Partition] {
				r.startOver(record.Partition)
				stop = errReplaced
				break
			}
			if record.Offset == last {
				continue
			}
		}
		if known && record.Offset > last+1 && !r.warned[record.Partition] {
			r.warned[record.Partition] = true
			r.env.Logger.Warn("records were removed by retention or compaction before the gateway read them",
				"source", r.Source, "partition", record.Partition, "first", last+1, "last", record.Offset-1)
		}
		if err := r.batch.Add(record); err != nil {
			return err
		}
		r.at.Last[record.Partition], newest[record.Partition] = record.Offset, record
	}
	if err := r.batch.Decode(ctx); err != nil {
		return err
	}
	for partition, record := range newest {
		r.at.Marks[partition] = markOf(record)
	}
	saved, err := json.Marshal(r.at)
	if err == nil {
		err = r.emit(protocol.Pull{Events: r.batch.Events, Position: saved, Version: stored.Version(r.at.Last), Lag: r.lag})
	}
	if err != nil {
		return err
	}
	return stop
}
