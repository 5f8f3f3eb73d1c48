package restproxy

import (
	"time"

	"headgate/internal/jsonscan"
)

// place returns the members that all of a call's reports share.
func (c *call) place() []byte {
	start := len(c.decoded)
	c.decoded = jsonscan.AppendString(append(c.decoded, `"cluster_id":`...), c.http.Param("cluster"))
	c.decoded = jsonscan.AppendString(append(c.decoded, `,"topic_name":`...), c.topic)
	return c.since(start)
}

// appendStored appends the members that describe a record which has been written.
func (c *call) appendStored(dst, place []byte, n *entry) []byte {
	dst = appendInt(append(dst, place...), `,"partition_id":`, n.position.Partition)
	dst = appendInt(dst, `,"offset":`, n.position.Offset)
	dst = c.clock.appendTime(append(dst, `,"timestamp":`...), n.time)
	if n.given[keySide] {
		dst = n.forms[keySide].appendReport(append(dst, `,"key":`...), int(n.keySize))
	}
	if n.given[valueSide] {
		dst = n.forms[valueSide].appendReport(append(dst, `,"value":`...), int(n.position.Size))
	}
	return dst
}

func (f form) appendReport(dst []byte, size int) []byte {
	if f.schema != nil {
		dst = append(append(dst, `{"type":"AVRO"`...), f.schema.members...)
	} else {
		dst = append(append(append(dst, `{"type":"`...), typeNames[f.format]...), '"')
	}
	return append(appendInt(dst, `,"size":`, size), '}')
}

// clock writes times, and remembers the last: most records of a body have the same.
type clock struct {
	millis int64
	text   []byte
}

func (c *clock) appendTime(dst []byte, millis int64) []byte {
	if c.text == nil || c.millis != millis {
		layout := `"2006-01-02T15:04:05.000Z"`
		if millis%1000 == 0 {
			layout = `"2006-01-02T15:04:05Z"`
		}
		c.millis, c.text = millis, time.UnixMilli(millis).UTC().AppendFormat(c.text[:0], layout)
	}
	return append(dst, c.text...)
}
