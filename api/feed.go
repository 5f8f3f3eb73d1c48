package api

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
)

// feedChunk is how much of a feed is gathered before it is written.
const feedChunk = 64 << 10

// errEnough ends a feed that has reached its limit.
var errEnough = errors.New("the limit is reached")

// holdReader takes one of the places for calls that stay open.
func (d *Door) holdReader() (release func(), err error) {
	select {
	case d.readers <- struct{}{}:
		return func() { <-d.readers }, nil
	default:
		return nil, refuse(protocol.CodeOverloaded, "%d watches, waits and reads are open already (limits.max_readers)", cap(d.readers))
	}
}

// feed is a reply that is written as it is made. Until its first write, it can still be an error.
type feed struct {
	door        *Door
	c           *gin.Context
	contentType string
	pending     []byte // belongs to the producer

	mu     sync.Mutex // orders the producer's writes and the heartbeat's
	broken bool       // a write failed, so the reader has gone or is too slow
}

// serveFeed answers with what produce appends to the feed. If produce fails once the reply has
// begun, the connection is cut, so that no reader takes a part for the whole.
func (d *Door) serveFeed(c *gin.Context, contentType string, produce func(context.Context, *feed) error) error {
	release, err := d.holdReader()
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := d.Context(c)
	defer cancel()
	f := &feed{door: d, c: c, contentType: contentType}
	if err = produce(ctx, f); err == nil || errors.Is(err, errEnough) {
		err = f.flush()
	}
	switch {
	case err == nil:
		return nil
	case !c.Writer.Written() && d.open.Err() != nil:
		return refuse(protocol.CodeDraining, "the server is stopping")
	case !c.Writer.Written():
		return err
	case !f.broken && ctx.Err() == nil:
		d.log.Warn("a reply was cut short", "route", c.FullPath(), "error", err)
	}
	panic(http.ErrAbortHandler)
}

// spill writes what is pending if that is much.
func (f *feed) spill() error {
	if len(f.pending) < feedChunk {
		return nil
	}
	return f.flush()
}

func (f *feed) flush() error {
	err := f.write(f.pending)
	f.pending = f.pending[:0]
	return err
}

func (f *feed) write(text []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.c.Writer
	if !w.Written() {
		w.Header().Set("Content-Type", f.contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the lines back
	}
	f.door.limitWrite(w)
	cut := make(chan struct{})
	stop := context.AfterFunc(f.door.open, func() { // a stuck reader must not hold up a shutdown
		setWriteDeadline(w, time.Now().Add(time.Second))
		close(cut)
	})
	_, err := w.Write(text)
	w.Flush()
	if !stop() {
		<-cut
	}
	setWriteDeadline(w, time.Time{})
	f.broken = f.broken || err != nil
	return err
}

// beat writes text at every interval, until stop returns.
func (f *feed) beat(interval time.Duration, text []byte) (stop func()) {
	var beating sync.WaitGroup
	done := make(chan struct{})
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			// A failed write ends the call's context. With no text, only the headers were wanted.
			if f.write(text) != nil || len(text) == 0 {
				return
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
	}
}
