package restproxy

import (
	"net/http"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// produceV3 takes records in a row, and reports on each. A body of known and modest length is read
// whole, which keeps its connection and lets its signature be checked.
func (c *call) produceV3() *failure {
	if f := c.checkCluster(); f != nil {
		return f
	}
	if length := c.http.Request.ContentLength; length < 0 || length > int64(c.door.Limits().MaxBody) {
		return c.produceStream()
	}
	body, f := c.readBody()
	if f != nil {
		return f
	}
	defer body.Release()
	if f := c.produceRecords(body, nil); f != nil {
		if len(c.reply) == 0 {
			return f
		}
		c.appendFailedReport(f)
	}
	if len(c.reply) == 0 {
		return c.record(emptyBody())
	}
	c.answer(http.StatusOK)
	return nil
}

func emptyBody() *failure {
	return failf(invalidPayload, "empty_body", `the body is empty: send {"value":{"data":...}}`)
}

// checkCluster bounds a name that each report repeats. Like the REST Proxy, it takes any cluster.
func (c *call) checkCluster() *failure {
	if id := c.http.Param("cluster"); len(jsonscan.AppendString(make([]byte, 0, 64), id)) > len(`""`)+255 { // escapes count
		return failf(notFound, protocol.CodeNotFound, "no cluster has an id of more than 255 bytes")
	}
	return nil
}

// produceRecords sends the records that lie in a row in a body, and appends their reports to the
// reply. It returns a failure after which no more records can be found.
//
// If the body is part of an upload, a record after the first that cannot be read, or finds no room,
// goes back to it: the record may only be unfinished, and is judged when it comes first.
func (c *call) produceRecords(body *api.Body, upload *cutter) (fatal *failure) {
	var events []protocol.Event
	s := c.newV3Scanner(body.Bytes, v3RecordMembers)
	for s.next() {
		grown, full := s.appendRecord(body)
		doubtful := full != nil || s.broken() || s.at == len(s.text) && s.text[s.start] != '{'
		if doubtful && upload != nil && len(events) > 0 && upload.unread(len(s.text)-s.start) {
			break
		}
		if full != nil {
			return c.record(full)
		}
		n := &c.entries[len(events)]
		if s.broken() {
			fatal = c.record(n.failure)
			break
		}
		if events = grown; n.failure == nil {
			n.failure = c.translateV3(&events[len(events)-1], n, &s)
		}
	}
	c.sendEntries(body, events)
	c.beginReply()
	c.reporter.begin(c.http.Param("cluster"), c.topic)
	for i := range events {
		if n := &c.entries[i]; n.failure != nil {
			c.appendFailedReport(n.failure)
		} else {
			c.reply = append(c.reply, `{"error_code":200,`...)
			c.reply = append(c.reporter.appendStored(c.reply, n), "}\r\n"...)
		}
	}
	return fatal
}

func (c *call) appendFailedReport(f *failure) {
	c.reply = append(f.inV3().appendFields(append(c.reply, '{')), "}\r\n"...)
}
