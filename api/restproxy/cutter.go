package restproxy

import (
	"context"
	"io"
	"time"

	"headgate/api"
	"headgate/internal/jsonscan"
)

// cutter divides an upload into messages that end where a record does. After await, it is a reader
// of one message: the whole records that have arrived, or else the one that has begun.
type cutter struct {
	ctx    context.Context
	in     *inflow
	limits api.Limits

	buffer  []byte
	rest    []byte // the part of buffer that no message has had
	ready   int    // how much of rest belongs to the message
	open    nesting
	begun   bool      // some of the message has been read
	started time.Time // when the message began, if its record is unfinished
}

func newCutter(ctx context.Context, in *inflow, limits api.Limits) *cutter {
	return &cutter{ctx: ctx, in: in, limits: limits}
}

// await waits for the first byte of a record, and begins a message.
func (c *cutter) await() (err error) {
	for err = c.ctx.Err(); err == nil; err = c.refill(nil) {
		if c.rest = c.rest[jsonscan.Space(c.rest, 0):]; len(c.rest) == 0 {
			continue
		}
		c.begun, c.open = false, nesting{}
		if c.ready = c.wholeRecords(); c.ready == 0 && c.in.waiting() && len(c.rest) < maxAhead {
			continue // the record's end, and others after it, may have arrived since
		}
		if c.ready == 0 {
			c.ready, c.started = c.open.advance(c.rest), time.Now()
		}
		break
	}
	return err
}

// refill adds what has arrived to the rest.
func (c *cutter) refill(late <-chan time.Time) (err error) {
	c.buffer, err = c.in.take(c.ctx, append(c.buffer[:0], c.rest...), late)
	c.rest = c.buffer
	return err
}

// wholeRecords returns the end of the last whole record that a message has room for, or 0.
func (c *cutter) wholeRecords() (end int) {
	text := c.rest[:min(len(c.rest), int(c.limits.MaxBody))]
	for range c.limits.MaxRecords {
		start := jsonscan.Space(text, end)
		if jsonscan.At(text, start) != '{' {
			break
		}
		next := jsonscan.Skip(text, start)
		if next < 0 {
			break
		}
		end = next
	}
	return end
}

func (c *cutter) Read(p []byte) (int, error) {
	c.begun = true
	if c.ready == 0 {
		if c.open.closed() {
			return 0, io.EOF
		}
		// The record holds a permit now, so it gets the patience that a body does.
		patience := time.Duration(c.limits.ReadTimeout)
		if err := c.refill(time.After(min(patience, 30*patience-time.Since(c.started)))); err != nil {
			return 0, err
		}
		c.ready = c.open.advance(c.rest)
	}
	n := copy(p, c.rest[:c.ready])
	c.rest, c.ready = c.rest[n:], c.ready-n
	return n, nil
}

// nesting follows a value that comes in pieces, looking at each byte once.
type nesting struct {
	depth           int
	quoted, escaped bool
	inside          bool // the value has begun and not ended
}

func (n *nesting) closed() bool { return !n.inside }

// advance returns how much of text belongs to the value. What is not an object, an array or a
// string ends at the next space or bracket, for the scanner to refuse.
func (n *nesting) advance(text []byte) int {
	for i, b := range text {
		bare := n.inside && n.depth == 0 && !n.quoted
		if bare && (b <= ' ' || b == '{' || b == '[' || b == '"') {
			n.inside = false
			return i
		}
		n.inside = true
		switch {
		case n.escaped:
			n.escaped = false
			continue
		case n.quoted && b == '\\':
			n.escaped = true
			continue
		case b == '"':
			n.quoted = !n.quoted
		case n.quoted:
			continue
		case b == '{' || b == '[':
			n.depth++
		case b == '}' || b == ']':
			n.depth--
		default:
			continue
		}
		if n.depth <= 0 && !n.quoted {
			n.inside = false
			return i + 1
		}
	}
	return len(text)
}
