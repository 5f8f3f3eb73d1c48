package hydra

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"

	"headgate/api"
	"headgate/protocol"
)

// ingest serves POST and DELETE /ingest.
func (c *call) ingest() error {
	from := c.gin.Request
	var m metadata
	m.readHeaders(from.Header)
	base := c.caller.NewRequest("")
	base.Stream = m[topicHeader]
	api.PassTrace(from.Header, base)
	event, need := protocol.Event{}, api.CanIngest
	if from.Method == http.MethodDelete {
		event.Op, need = protocol.Delete, api.CanDelete
	}
	if refusal := m.apply(base); refusal != nil {
		return c.turnAway(base, refusal)
	}
	body, refusal := c.receive(base, need)
	if refusal != nil {
		return refusal
	}
	defer body.Release()
	switch event.Data = body.Bytes; {
	case event.Op == protocol.Add && len(event.Data) == 0:
		writeText(c.gin, c.turnAway(base, badRequest("Request entity expected but not supplied")))
		return nil
	case event.Op == protocol.Delete && m[keyHeader] == "":
		writeText(c.gin, c.turnAway(base, badRequest("Request is missing required HTTP header 'hydra-record-key'")))
		return nil
	}

	var room [1]target
	result := c.send(from.Context(), c.targets(from.Context(), room[:0], &m, base), base, body, event)
	h := c.gin.Writer.Header()
	h[requestHeader] = result.requests
	if result.status == http.StatusNotFound {
		h.Set("Headgate-Error", result.ignored) // Hydra's report has no place for it
	}
	write(c.gin, result.status, jsonType, result.appendJSON(make([]byte, 0, 128), c.correlationID()))
	return nil
}

// requestHeader gives the ID under which /v1/requests has a request.
const requestHeader = "Headgate-Request-Id"

// turnAway records a refusal in the outcome log, and returns it.
func (c *call) turnAway(r *protocol.Request, refusal *api.Refusal) *api.Refusal {
	c.door.Refuse(r, refusal)
	return refusal
}

// receive reads the body of a caller who may send it.
func (c *call) receive(r *protocol.Request, need api.Scope) (*api.Body, *api.Refusal) {
	if refusal := c.caller.May(need, r.Stream); refusal != nil {
		return nil, c.turnAway(r, refusal)
	}
	body, refusal := c.door.ReadBody(c.gin, c.caller)
	if refusal != nil {
		return nil, c.turnAway(r, refusal)
	}
	return body, nil
}

// correlationID returns the caller's, or else a random 63-bit number in base 62.
func (c *call) correlationID() string {
	if c.gin.Request.URL.RawQuery != "" {
		if id, given := c.gin.GetQuery("correlationId"); given {
			return id
		}
	}
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var id [11]byte
	n := rand.Int64()
	for i := range slices.Backward(id[:]) {
		id[i], n = digits[n%62], n/62
	}
	return string(id[:])
}

// send gives one event to every target.
func (c *call) send(ctx context.Context, targets []target, base *protocol.Request, body *api.Body, event protocol.Event) (r result) {
	if len(targets) == 0 {
		problem := protocol.Problemf(protocol.CodeNoIngestor, "no ingestor joined: hydra-kafka-topic must name a topic, and hydra-ingestor agree with the other headers")
		r.add(c.dialect, &target{}, c.door.Refuse(base, &api.Refusal{Status: http.StatusNotFound, Problem: *problem}), 0)
		return r
	}
	if len(targets) > 1 {
		return c.sendToSeveral(context.WithoutCancel(ctx), targets, body, event) // a caller that leaves must not split it
	}
	r.add(c.dialect, &targets[0], c.submit(ctx, &targets[0], body, event, false), 0)
	return r
}

// sendToSeveral makes a request for each target, which is not atomic. So all pass a dry run
// first, and none is written after one has failed.
func (c *call) sendToSeveral(ctx context.Context, targets []target, body *api.Body, event protocol.Event) (r result) {
	for i := range targets {
		r.add(c.dialect, &targets[i], c.submit(ctx, &targets[i], body, event, true), 0)
	}
	if r.status != http.StatusOK {
		return r
	}
	r = result{}
	failed := false
	for i := range targets {
		t := &targets[i]
		if failed {
			r.put(entry{t.store.name, http.StatusFailedDependency, heldBack})
			continue
		}
		var one result
		one.add(c.dialect, t, c.submit(ctx, t, body, event, false), 0)
		if one.status == http.StatusNotFound { // its ingestor has gone since the dry run
			one.put(entry{t.store.name, http.StatusNotFound, one.ignored})
		}
		r.requests, r.ignored = append(r.requests, one.requests...), one.ignored
		for _, e := range one.entries {
			r.put(e)
		}
		failed = one.status != http.StatusOK && one.status != http.StatusRequestTimeout
		if failed && i > 0 && r.status != http.StatusRequestTimeout {
			r.status = http.StatusServiceUnavailable // a 4xx would say that nothing was written
		}
	}
	return r
}

func (c *call) submit(ctx context.Context, t *target, body *api.Body, event protocol.Event, dryRun bool) *protocol.Report {
	r, refusal := t.request, t.refusal
	if dryRun {
		r = new(*r)
		r.DryRun = true
	}
	if refusal == nil && t.keyed {
		event, refusal = c.openPair(ctx, r, event)
	} else if refusal == nil && event.Op == protocol.Delete {
		if r.Key != nil {
			event.Data = nil
		}
		c.allowBareDelete(ctx, r)
	}
	if refusal != nil {
		return c.door.Refuse(r, refusal)
	}
	r.Events = []protocol.Event{event}
	return c.door.Submit(ctx, c.caller, body, r)
}
