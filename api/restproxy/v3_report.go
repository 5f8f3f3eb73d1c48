package restproxy

import (
	"time"

	"headgate/internal/jsonscan"
)

// reporter describes the records of a call that have been written. Most reports differ from the
// one before only in their numbers, so it keeps the text that lies between those.
type reporter struct {
	place []byte // the members that name the cluster and the topic

	// These are of the last record.
	partition int32
	head      []byte // up to the offset's number
	time      int64
	layout    *layout
	timestamp []byte
	leads     [2][]byte // of the sides, up to their sizes
}

// begin starts on the reports of another call.
func (r *reporter) begin(cluster, topic string) {
	r.place = jsonscan.AppendString(append(r.place[:0], `"cluster_id":`...), cluster)
	r.place = jsonscan.AppendString(append(r.place, `,"topic_name":`...), topic)
	r.head = r.head[:0]
}

// appendStored appends the members of a record's report.
func (r *reporter) appendStored(dst []byte, n *entry) []byte {
	if len(r.head) == 0 || r.partition != n.position.Partition {
		r.partition = n.position.Partition
		r.head = append(appendInt(append(r.head[:0], r.place...), `,"partition_id":`, r.partition), `,"offset":`...)
	}
	if r.timestamp == nil || r.time != n.time {
		r.time, r.timestamp = n.time, appendTimestamp(r.timestamp[:0], n.time)
	}
	if r.layout != n.layout {
		r.layout = n.layout
		for s, f := range n.forms {
			r.leads[s] = f.appendLead(r.leads[s][:0], side(s))
		}
	}
	dst = append(appendDigits(append(dst, r.head...), n.position.Offset), r.timestamp...)
	if n.given[keySide] {
		dst = append(appendDigits(append(dst, r.leads[keySide]...), int64(n.keySize)), '}')
	}
	if n.given[valueSide] {
		dst = append(appendDigits(append(dst, r.leads[valueSide]...), int64(n.position.Size)), '}')
	}
	return dst
}

func (f form) appendLead(dst []byte, s side) []byte {
	dst = jsonscan.AppendString(append(dst, ','), s.String())
	dst = jsonscan.AppendString(append(dst, `:{"type":`...), typeNames[f.format])
	if f.schema != nil {
		dst = append(dst, f.schema.members...)
	}
	return append(dst, `,"size":`...)
}

func appendTimestamp(dst []byte, millis int64) []byte {
	format := `"2006-01-02T15:04:05.000Z"`
	if millis%1000 == 0 {
		format = `"2006-01-02T15:04:05Z"`
	}
	return time.UnixMilli(millis).UTC().AppendFormat(append(dst, `,"timestamp":`...), format)
}
