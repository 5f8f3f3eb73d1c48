package restproxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"headgate/api"
	"headgate/internal/pause"
	"headgate/protocol"
)

const (
	// streamIdle is how long an upload may be silent between records.
	streamIdle = 5 * time.Minute
	// admissionPause is the wait before a stream asks again for room, or for its token's rate.
	admissionPause = 10 * time.Millisecond
)

var errStopping = errors.New("the server is stopping; the records that have no report were not written")

// produceStream answers records while their upload goes on. Those that have arrived by the time
// the last were answered are sent together, so no record waits for a later one.
func (c *call) produceStream() *failure {
	if f := c.mayProduce(); f != nil {
		return c.record(f)
	}
	source, refusal := c.door.OpenBody(c.http, c.caller, streamIdle)
	if refusal != nil {
		return c.record(refused(refusal))
	}
	defer source.Close()
	ctx, cancel := c.door.Context(c.http)
	defer cancel()
	in := readAhead(source)
	defer in.stop(func() {
		_ = http.NewResponseController(c.http.Writer).SetReadDeadline(time.Now()) // fails only if the read has too
	})

	records := newCutter(ctx, in, c.door.Limits())
	for {
		more, fatal := c.produceArrived(ctx, records)
		if !c.http.Writer.Written() && len(c.reply) == 0 && (fatal != nil || !more) {
			if fatal == nil {
				fatal = c.record(emptyBody())
			}
			return fatal
		}
		if fatal != nil {
			c.appendFailedReport(fatal)
		}
		if !c.flushReports(in) || !more || fatal != nil {
			return nil
		}
		c.reset()
	}
}

// produceArrived waits for records and sends them. It reports whether the upload goes on.
func (c *call) produceArrived(ctx context.Context, records *cutter) (more bool, fatal *failure) {
	if err := records.await(); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, c.uploadFailure(ctx, malformedf(badRequest, "the upload broke off: %v", err))
	}
	body, refusal := c.admit(ctx, records)
	if refusal != nil {
		return false, c.uploadFailure(ctx, refused(refusal))
	}
	defer body.Release()
	return true, c.produceRecords(body, records)
}

func (c *call) uploadFailure(ctx context.Context, f *failure) *failure {
	if ctx.Err() != nil && c.http.Request.Context().Err() == nil {
		f = unavailable(errStopping)
	}
	return c.record(f)
}

// admit holds an upload back for a while, where a single request would be told to come again.
func (c *call) admit(ctx context.Context, records *cutter) (*api.Body, *api.Refusal) {
	for waited := time.Duration(0); ; waited += admissionPause {
		body, refusal := c.door.ReadMessage(c.caller, records)
		if refusal == nil || refusal.Status != http.StatusTooManyRequests || records.begun || waited >= protocol.DefaultTimeout {
			return body, refusal
		}
		if pause.For(ctx, admissionPause) != nil {
			return nil, refusal
		}
	}
}

// flushReports reports whether the sender is still there.
func (c *call) flushReports(in *inflow) bool {
	if len(c.reply) == 0 {
		return true
	}
	w := c.http.Writer
	if !w.Written() {
		if w.Header()["Content-Type"] = c.mediaType; in.complete() {
			w.Header().Del("Connection") // many clients send even one record in chunks
		}
	}
	c.limitWrite()
	_, err := w.Write(c.reply)
	w.Flush()
	// Under HTTP/2 a deadline would end the stream even while nothing is being written.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // the next write would fail too
	return err == nil
}
