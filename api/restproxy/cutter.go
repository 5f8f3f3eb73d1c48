package restproxy

import (
	"context"
	"io"
	"time"

	"headgate/api"
	"headgate/internal/jsonscan"
)

// cutter divides an upload into messages. After await, it is a reader of one: all that has
// arrived, if that starts with a whole record, and otherwise the value that has begun. The end of a
// message may be an unfinished record, which whoever scans it gives back with unread.
type cutter struct {
	ctx    context.Context
	in     *inflow
	limits api.Limits

	buffer  []byte
	rest    []byte // the end of buffer, which no message has had
	ready   int    // how much of rest belongs to the message
	open    nesting
	whole   bool      // the message starts with a whole record, and all of it lies in buffer
	begun   bool      // some of the message has been read
	started time.Time // when the message began, if its value is unfinished
}

func newCutter(ctx context.Context, in *inflow, limits api.Limits) *cutter {
	return &cutter{ctx: ctx, in: in, limits: limits}
}

// await waits for the first byte of a record, and begins a message.
func (c *cutter) await() error {
	for err := c.ctx.Err(); ; err = c.refill(nil) {
		if err != nil {
			return err
		}
		if c.rest = c.rest[jsonscan.Space(c.rest, 0):]; len(c.rest) > 0 {
			break
		}
	}
	if len(c.rest) < maxAhead/4 && c.in.waiting() {
		_ = c.refill(nil) // it cannot fail while bytes are waiting
	}
	c.begun, c.open, c.ready = false, nesting{}, min(len(c.rest), int(c.limits.MaxBody))
	if c.whole = c.rest[0] == '{' && jsonscan.Skip(c.rest[:c.ready], 0) > 0; !c.whole {
		c.ready, c.started = c.open.advance(c.rest), time.Now()
	}
	return nil
}

// unread gives back the end of a message, and reports whether it could: a message of one value has
// no end that could become a record.
func (c *cutter) unread(n int) bool {
	if c.whole {
		c.rest = c.buffer[len(c.buffer)-len(c.rest)-n:]
	}
	return c.whole
}

// refill adds what has arrived to the rest.
func (c *cutter) refill(late <-chan time.Time) (err error) {
	c.buffer, err = c.in.take(c.ctx, append(c.buffer[:0], c.rest...), late)
	c.rest = c.buffer
	return err
}

func (c *cutter) Read(p []byte) (int, error) {
	c.begun = true
	if c.ready == 0 {
		if !c.open.inside {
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

// nesting follows a value that comes in pieces, looking at each byte once. Like [jsonscan.Skip],
// it counts only brackets of the kind that opened the value.
type nesting struct {
	depth           int
	opener          byte
	quoted, escaped bool
	inside          bool // the value has begun and not ended
}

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
		case n.depth == 0 && (b == '{' || b == '['):
			n.depth, n.opener = 1, b
		case n.depth == 0 && (b == '}' || b == ']'):
		case n.depth > 0 && b == n.opener:
			n.depth++
		case n.depth > 0 && b == n.opener+2: // [ ] and { }
			n.depth--
		default:
			continue
		}
		if n.depth == 0 && !n.quoted {
			n.inside = false
			return i + 1
		}
	}
	return len(text)
}
