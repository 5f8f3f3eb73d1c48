package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"headgate/api/peers"
	"headgate/protocol"
)

const (
	// placePause is the time between tries to find a node for an idempotency key.
	placePause = 100 * time.Millisecond
	// forwardSlack is how long after a request's timeout its report may take to come back.
	forwardSlack = time.Second
)

// submitToOwner runs a request on the node that its idempotency key belongs to.
func (d *Door) submitToOwner(ctx context.Context, caller *Caller, body *Body, r *protocol.Request) *protocol.Report {
	if r.Envelope == protocol.NoEnvelope { // what envelopes hold is checked where they are opened
		if refusal := d.check(caller, r); refusal != nil {
			return d.Refuse(r, refusal)
		}
	}
	deadline := time.Now().Add(cmp.Or(r.Timeout, protocol.DefaultTimeout))
	placing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for key := r.KeyID(); ; {
		here, err := d.standing(key)
		if err != nil {
			return cannotTell(r, nil, "cannot look up the idempotency key: %v", err)
		}
		place := d.config.Peers.Place(placing, key, here)
		r.Timeout = time.Until(deadline)
		var report *protocol.Report
		switch cause := place.Absent; {
		case cause != nil:
			err = cause
		case r.Timeout <= 0 || ctx.Err() != nil:
			err = errors.New("the time ran out while the other nodes were asked about the idempotency key")
		case place.Peer == nil:
			report = d.submitHere(ctx, caller, body, r, d.submitOrRepeat)
		default:
			report, err = d.forward(ctx, place.Peer, caller, r)
		}
		if report != nil {
			if !report.Repeat && len(place.Unanswered) > 0 {
				report.Unanswered = place.Unanswered
			}
			return report
		}
		select {
		case <-time.After(placePause):
		case <-placing.Done():
		}
		if placing.Err() != nil || d.open.Err() != nil { // a wait must not hold up a shutdown
			return cannotTell(r, place.Unanswered, "%v", err)
		}
	}
}

// cannotTell is the reply to a request that another node may have written, now or before. It has
// no id, since only that node knows it.
func cannotTell(r *protocol.Request, silent []string, format string, args ...any) *protocol.Report {
	return &protocol.Report{
		Stream: r.Stream, Ack: r.Ack, Outcome: protocol.Unknown, Records: len(r.Events), Principal: r.Principal, Unanswered: silent,
		Errors: []protocol.Problem{{
			Code: protocol.CodeUnavailable, Message: fmt.Sprintf(format, args...) + ": send the request again with the same key",
		}},
	}
}

// forward returns an error only if the node has certainly not taken the request.
func (d *Door) forward(ctx context.Context, p *peers.Peer, caller *Caller, r *protocol.Request) (*protocol.Report, error) {
	encoded := peers.EncodeRequest(r)
	if err := d.engine.Admit(0, int64(len(encoded))); err != nil {
		return d.Refuse(r, refusalOf(err)), nil
	}
	defer d.engine.Release(0, int64(len(encoded)))
	ctx, cancel := context.WithTimeout(ctx, r.Timeout+forwardSlack)
	defer cancel()
	lost := func(err error) (*protocol.Report, error) {
		return cannotTell(r, []string{p.Name()}, "the request went to the node %s, which has not said what became of it (%v)", p.Name(), err), nil
	}

	response, err := p.Call(ctx, peers.Call{Method: http.MethodPost, Path: peers.SubmitPath, Caller: caller.bounds(), Body: encoded})
	if peers.Unsent(err) {
		return nil, fmt.Errorf("the node %s does not answer (%w)", p.Name(), err)
	} else if err != nil {
		return lost(err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusTooManyRequests:
		return d.Refuse(r, refuse(protocol.CodeOverloaded, "on the node %s, %s", p.Name(), refusalIn(response).Message)), nil
	case status == http.StatusBadRequest:
		return d.Refuse(r, refuse(protocol.CodeUnavailable, "the node %s cannot read the request: %s", p.Name(), refusalIn(response).Message)), nil
	case status != http.StatusOK:
		return lost(refusalIn(response))
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return lost(err)
	}
	report, err := peers.DecodeReport(text)
	if err != nil {
		return lost(err)
	}
	if report.Outcome == protocol.NotProduced && slices.ContainsFunc(report.Errors, isDraining) {
		return nil, fmt.Errorf("the node %s is stopping", p.Name())
	}
	report.Node = p.Name()
	return report, nil
}

func isDraining(p protocol.Problem) bool { return p.Code == protocol.CodeDraining }

// submitOrRepeat goes on answering repeats while the node drains, since no other can.
func (d *Door) submitOrRepeat(ctx context.Context, r *protocol.Request) *protocol.Report {
	if err := d.engine.Ready(); err != nil && isDraining(refusalOf(err).Problem) {
		if report := d.config.Keys.Repeat(ctx, r); report != nil {
			return report
		}
	}
	return d.engine.Submit(ctx, r)
}

func (d *Door) standing(key protocol.ID) (peers.Standing, error) {
	switch held, err := d.config.Keys.Holds(key); {
	case held || err != nil:
		return peers.Holding, err
	case d.engine.Ready() == nil:
		return peers.Willing, nil
	}
	return peers.Busy, nil
}

func (d *Door) answerKeys(c *call) error {
	setReadDeadline(c.gin.Writer, time.Now().Add(time.Duration(d.limits.ReadTimeout)))
	reply, err := peers.AnswerKeys(c.gin.Request.Body, d.standing)
	if err != nil {
		return err
	}
	bodyTaken(c.gin)
	c.gin.Data(http.StatusOK, "application/octet-stream", reply)
	return nil
}

// takeForwarded runs a request here, whoever owns its key. It admits bytes and no request: the
// first node has counted that, and a draining one admits none.
func (d *Door) takeForwarded(c *call) error {
	var admitted int64
	defer func() { d.engine.Release(0, admitted) }()
	admit := func(size int64) error {
		err := d.engine.Admit(0, size)
		if err == nil {
			admitted += size
		}
		return err
	}
	size := max(c.gin.Request.ContentLength, 0)
	if err := admit(size); err != nil {
		return err
	}
	setReadDeadline(c.gin.Writer, time.Now().Add(paceTotal*time.Duration(d.limits.ReadTimeout)))
	encoded := make([]byte, size)
	if _, err := io.ReadFull(c.gin.Request.Body, encoded); err != nil {
		return refuse(codeBadBody, "%v", err)
	}
	bodyTaken(c.gin)
	setReadDeadline(c.gin.Writer, time.Time{})
	r, err := peers.DecodeRequest(encoded, func(events int) error { return admit(int64(events) * eventSize) })
	if err != nil {
		return new(protocol.AsProblem(err, codeBadBody))
	}
	reply, err := peers.EncodeReport(d.submitHere(c.gin.Request.Context(), c.caller, new(Body), r, d.submitOrRepeat))
	if err != nil {
		return err
	}
	d.limitWrite(c.gin.Writer)
	writeText(c.gin, http.StatusOK, reply)
	return nil
}
