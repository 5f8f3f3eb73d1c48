package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"headgate/protocol"
)

const (
	// firstAdmission is the most that a sender is given on its word, before any byte has come.
	firstAdmission = 4 << 10
	// maxPooledBytes and maxPooledEvents keep a rare large request from pinning its memory.
	maxPooledBytes  = 4 << 20
	maxPooledEvents = 16 << 10
	// zstdWindow is the largest window that RFC 9659 lets an HTTP sender use.
	zstdWindow = 8 << 20
)

// Body is one request's bytes, and its permit to be in flight.
type Body struct {
	// Bytes is valid until Release.
	Bytes []byte

	door     *Door
	buffer   []byte
	spare    []byte // the compressed form, and then the reply
	events   []protocol.Event
	admitted int64
	retained bool
	pace     pace
}

func newBody(d *Door) *Body {
	b := &Body{door: d}
	b.pace.patience = time.Duration(d.limits.ReadTimeout)
	return b
}

// ReadBody admits a request and reads its whole body, within the limits on size and slowness. It
// checks the signature if the caller's token needs one, and decompresses. The body may be empty.
func (d *Door) ReadBody(c *gin.Context, caller *Caller) (*Body, *Refusal) {
	b, refusal := d.readBody(c, caller)
	if refusal != nil {
		SetStatus(c, refusal.Status)
	}
	return b, refusal
}

func (d *Door) readBody(c *gin.Context, caller *Caller) (*Body, *Refusal) {
	r := c.Request
	encoding, refusal := contentEncoding(r)
	if refusal != nil {
		return nil, refusal
	}
	if r.ContentLength > int64(d.limits.MaxBody) {
		return nil, d.tooLarge()
	}
	b, refusal := d.admit(min(max(r.ContentLength, 0), firstAdmission))
	if refusal != nil {
		return nil, refusal
	}
	b.pace.start(c.Writer)
	refusal = b.fill(r.Body, 0, "the body")
	if b.pace.stop() {
		refusal = refuse(codeSlowSender, "the body came too slowly: each %s may take %s, and all of it %s (limits.read_timeout)",
			protocol.Size(paceBytes), b.pace.patience, paceTotal*b.pace.patience)
	}
	if refusal == nil {
		bodyTaken(c)
		if signed := caller.token.HMAC; signed != nil {
			refusal = signed.verify(r.Header, b.Bytes)
		}
	}
	if refusal == nil && encoding != "" && len(b.Bytes) > 0 {
		refusal = b.decompress(encoding)
	}
	if refusal != nil {
		b.Release()
		return nil, refusal
	}
	return b, nil
}

// ReadMessage is [Door.ReadBody] for one message of a WebSocket or one record of a streamed
// upload. Each counts against the caller's rate. The caller bounds the time that r may take.
func (d *Door) ReadMessage(caller *Caller, r io.Reader) (*Body, *Refusal) {
	if refusal := caller.throttle(); refusal != nil {
		return nil, refusal
	}
	b, refusal := d.admit(0)
	if refusal != nil {
		return nil, refusal
	}
	if refusal := b.fill(r, 0, "the message"); refusal != nil {
		b.Release()
		return nil, refusal
	}
	return b, nil
}

// OpenBody returns the decompressed body of an upload that has no end in sight, and lets the
// handler reply while it reads. Nothing is admitted or limited yet: the handler cuts it into
// records of at most MaxBody bytes for [Door.ReadMessage]. A read fails after idle without a byte.
func (d *Door) OpenBody(c *gin.Context, caller *Caller, idle time.Duration) (io.ReadCloser, *Refusal) {
	if caller.token.HMAC != nil {
		return nil, refuse(codeForbidden, "the token %q needs a signed body, which a streamed upload does not have", caller.Name())
	}
	encoding, refusal := contentEncoding(c.Request)
	if refusal != nil {
		return nil, refusal
	}
	_ = http.NewResponseController(c.Writer).EnableFullDuplex() // fails only on a writer that has no connection
	if c.Request.ProtoMajor == 1 {
		c.Header("Connection", "close") // the handler may stop in the middle of the body
	}
	source := idleReader{c.Request.Body, c.Writer, idle}
	if encoding == "" {
		return io.NopCloser(source), nil
	}
	r, err := decompressor(encoding, source)
	if err != nil {
		return nil, refuse(codeBadBody, "the body is not %s: %v", encoding, err)
	}
	return r, nil
}

func (d *Door) admit(size int64) (*Body, *Refusal) {
	if err := d.engine.Admit(1, size); err != nil {
		return nil, refusalOf(err)
	}
	b := d.bodies.Get().(*Body)
	b.admitted = size
	return b, nil
}

func (d *Door) tooLarge() *Refusal {
	return refuse(codeBodyTooLarge, "the body is larger than %s (limits.max_body_bytes): send it in smaller batches", d.limits.MaxBody)
}

// admitUpTo makes sure that the permit covers size bytes.
func (b *Body) admitUpTo(size int64) *Refusal {
	if size <= b.admitted {
		return nil
	}
	if err := b.door.engine.Admit(0, size-b.admitted); err != nil {
		return refusalOf(err)
	}
	b.admitted = size
	return nil
}

// fill reads r to its end, admitting bytes as they come, on top of held bytes admitted before.
// The buffer grows with what has come, and never with what a sender has announced.
func (b *Body) fill(r io.Reader, held int64, what string) *Refusal {
	limit := int(b.door.limits.MaxBody)
	b.buffer = b.buffer[:0]
	for {
		size := len(b.buffer)
		if size == cap(b.buffer) {
			b.buffer = slices.Grow(b.buffer, min(max(size, firstAdmission), limit+1-size))
		}
		n, err := r.Read(b.buffer[size:cap(b.buffer)])
		b.buffer = b.buffer[:size+n]
		if size+n > limit {
			return b.door.tooLarge()
		}
		if refusal := b.admitUpTo(held + int64(size+n)); refusal != nil {
			return refusal
		}
		switch {
		case err == nil:
			b.pace.advance(size, n)
		case errors.Is(err, io.EOF):
			b.Bytes = b.buffer
			return nil
		default:
			return refuse(codeBadBody, "%s could not be read after %d bytes: %v", what, size+n, err)
		}
	}
}

func (b *Body) decompress(encoding string) *Refusal {
	b.buffer, b.spare = b.spare, b.buffer
	r, err := decompressor(encoding, bytes.NewReader(b.spare))
	if err != nil {
		return refuse(codeBadBody, "the body is not %s: %v", encoding, err)
	}
	defer r.Close()
	return b.fill(r, b.admitted, "the "+encoding+" body")
}

// Release gives back the permit and the memory. It is called once, when the reply is made.
func (b *Body) Release() {
	b.door.engine.Release(1, b.admitted)
	if b.retained || cap(b.buffer) > maxPooledBytes {
		b.buffer = nil
	}
	if b.retained || cap(b.events) > maxPooledEvents {
		b.events = nil
	}
	if cap(b.spare) > maxPooledBytes {
		b.spare = nil
	}
	clear(b.events)
	b.Bytes, b.events, b.retained = nil, b.events[:0], false
	b.door.bodies.Put(b)
}

// contentEncoding returns "gzip", "zstd" or, for a body that is not compressed, "".
func contentEncoding(r *http.Request) (string, *Refusal) {
	switch encoding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ", ")); encoding {
	case "", "identity":
		return "", nil
	case "gzip", "x-gzip":
		return "gzip", nil
	case "zstd":
		return encoding, nil
	default:
		return "", refuse(codeUnsupportedEncoding, "the Content-Encoding %.40q is not gzip or zstd", encoding)
	}
}

// resetReader is a decompressor that can be used again.
type resetReader interface {
	io.Reader
	Reset(io.Reader) error
}

var decompressors = map[string]*sync.Pool{
	"gzip": {New: func() any { return new(gzip.Reader) }},
	"zstd": {New: func() any {
		// It fails only on bad options. With no concurrency it starts no goroutine to close.
		r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow), zstd.WithDecodeBuffersBelow(0))
		return r
	}},
}

type pooledReader struct {
	resetReader
	pool *sync.Pool
}

func (r pooledReader) Close() error {
	r.pool.Put(r.resetReader)
	return nil
}

func decompressor(encoding string, source io.Reader) (io.ReadCloser, error) {
	pool := decompressors[encoding]
	r := pool.Get().(resetReader)
	if err := r.Reset(source); err != nil {
		return nil, err
	}
	return pooledReader{r, pool}, nil
}
