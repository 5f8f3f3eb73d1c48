package kafka

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"headgate/protocol"
)

// The codes of the problems that Check finds.
const (
	codeInvalidTopic     = "invalid_destination"
	codeUnknownTopic     = "unknown_topic"
	codeUnsupportedOp    = "unsupported_operation"
	codeTooLarge         = "record_too_large"
	codeKeyRequired      = "key_required"
	codeInvalidPartition = "invalid_partition"
	codeInvalidTimestamp = "invalid_timestamp"
)

const (
	// largestRecord stays under the size of request at which a broker hangs up with no answer.
	largestRecord = 64 << 20
	// latestTime is the last millisecond that sarama can write, in the year 2262.
	latestTime = math.MaxInt64 / int64(time.Millisecond)
)

// Check refuses what the topic is known not to take. It asks Kafka only at a topic's first use
// and before a refusal, and during an outage goes by what it knew.
func (t *transport) Check(ctx context.Context, topic string, records []protocol.Record) ([]protocol.Problem, error) {
	if problem := t.checkName(topic); problem != nil {
		return []protocol.Problem{*problem}, nil
	}
	if len(records) == 0 {
		return nil, nil
	}
	create := records[0].Create
	f := t.cluster.known(topic)
	if f != nil && (!f.missing || create && f.previewed && f.clash == nil) && checkRecords(topic, f, records) == nil {
		return nil, nil
	}
	if t.cluster.down() == nil {
		ctx, cancel := context.WithTimeout(ctx, t.cluster.limits.check)
		defer cancel()
		if fresh, err := t.cluster.refresh(ctx, topic, create); err == nil {
			if f = fresh; f.missing && !create {
				return []protocol.Problem{*protocol.Problemf(codeUnknownTopic,
					"topic %s does not exist; create it, give the stream a schema, or name it exactly in an ingestor", topic)}, nil
			}
		}
	}
	if f == nil {
		f = &facts{settings: unknownSettings}
	}
	if f.clash != nil {
		return []protocol.Problem{*protocol.Problemf(codeInvalidTopic, "Kafka will not create the topic %s: %v", topic, f.clash)}, nil
	}
	return checkRecords(topic, f, records), nil
}

func (t *transport) checkName(topic string) *protocol.Problem {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if topic == "" || topic == "." || topic == ".." || len(topic) > 249 || strings.ContainsFunc(topic, illegal) {
		return protocol.Problemf(codeInvalidTopic, "%.300q is not a topic name: use up to 249 letters, digits, '.', '_' and '-'", topic)
	}
	_, reserved := t.reserved.Load(topic)
	if reserved || strings.HasPrefix(topic, "_headgate") || strings.HasPrefix(topic, "__") || topic == "_schemas" {
		return protocol.Problemf(codeInvalidTopic, "topic %s is reserved for Headgate, Kafka or a schema registry", topic)
	}
	return nil
}

func checkRecords(topic string, f *facts, records []protocol.Record) (problems []protocol.Problem) {
	now := time.Now().UnixMilli()
	for i := range records {
		r := &records[i]
		size := recordSize(r)
		problem := unsendable(r, size, len(f.leaders))
		if problem == nil {
			problem = f.refuses(r, size, now)
		}
		if problem != nil {
			problem.Record, problem.Message = new(int(r.Index)), fmt.Sprintf("topic %s: %s", topic, problem.Message)
			problems = append(problems, *problem)
		}
	}
	return problems
}

// unsendable says why a record cannot be put in a batch at all. Zero partitions means unknown.
func unsendable(r *protocol.Record, size, partitions int) *protocol.Problem {
	switch {
	case r.Op == protocol.Update:
		return protocol.Problemf(codeUnsupportedOp, "Kafka cannot update some fields of a record; send the whole record")
	case partitions > 0 && int(r.Partition) >= partitions:
		return protocol.Problemf(codeInvalidPartition, "there is no partition %d, only 0 to %d", r.Partition, partitions-1)
	case r.Time < 0 || r.Time > latestTime:
		return protocol.Problemf(codeInvalidTimestamp, "the record's time, %d ms, is not between the years 1970 and 2262", r.Time)
	case size > largestRecord:
		return protocol.Problemf(codeTooLarge, "the record takes %d bytes, and the limit is %d", size, largestRecord)
	}
	return nil
}

// refuses says why the broker would turn a record down.
func (s *settings) refuses(r *protocol.Record, size int, now int64) *protocol.Problem {
	switch {
	case s.maxBytes > 0 && batchOverhead+size > s.maxBytes:
		return protocol.Problemf(codeTooLarge, "the record takes %d bytes, and max.message.bytes is %d", batchOverhead+size, s.maxBytes)
	case s.compacted && r.Key == nil:
		return protocol.Problemf(codeKeyRequired, "it is compacted, so each record needs a key")
	case s.appendTime:
	case r.Time-now > s.maxAhead:
		return protocol.Problemf(codeInvalidTimestamp,
			"the record's time is %d ms from now, and message.timestamp.after.max.ms is %d", r.Time-now, s.maxAhead)
	case now-r.Time > s.maxBehind:
		return protocol.Problemf(codeInvalidTimestamp,
			"the record's time is %d ms ago, and message.timestamp.before.max.ms is %d", now-r.Time, s.maxBehind)
	}
	return nil
}
