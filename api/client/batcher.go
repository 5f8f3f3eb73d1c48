package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"headgate/protocol"
)

// BatchOptions configures a [Batcher].
type BatchOptions struct {
	// SendOptions applies to every batch, but for IdempotencyKey: each batch gets its own.
	SendOptions
	MaxRecords int           // 10,000 unless set
	MaxBytes   int           // 1 MiB unless set
	Linger     time.Duration // the longest that a record waits for others; 100 ms unless set
	// OnReport, if set, is given the report of each batch that the server took, in order. It
	// must not call the batcher.
	OnReport func(*protocol.Report)
}

// BatchError is a batch that failed. It holds what is needed to send the batch again.
type BatchError struct {
	Records        []byte // one on each line
	IdempotencyKey string
	Report         *protocol.Report // may be nil
	Err            error
}

func (e *BatchError) Error() string { return e.Err.Error() }
func (e *BatchError) Unwrap() error { return e.Err }

// Batcher gathers records for one stream, and sends one batch at a time, so that they arrive in
// order. It is safe for use by many goroutines. A record is safe only once Flush has returned nil.
type Batcher struct {
	ctx     context.Context
	client  *Client
	stream  string
	options BatchOptions

	mu      sync.Mutex
	records []byte
	count   int
	timer   *time.Timer
	failure error // of a batch that no call has reported yet
}

// NewBatcher returns a batcher whose sends end when ctx does.
func (c *Client) NewBatcher(ctx context.Context, stream string, options BatchOptions) *Batcher {
	options.MaxRecords = cmp.Or(options.MaxRecords, 10_000)
	options.MaxBytes = cmp.Or(options.MaxBytes, 1<<20)
	options.Linger = cmp.Or(options.Linger, 100*time.Millisecond)
	return &Batcher{ctx: ctx, client: c, stream: stream, options: options}
}

// Add encodes a record as encoding/json does, and queues it; pass JSON text as a
// [json.RawMessage]. It waits while a batch is being sent. After an error the record is not
// queued: either it cannot be encoded, or the batch before it failed with a [*BatchError].
func (b *Batcher) Add(record any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		return fmt.Errorf("encoding the record: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.count >= b.options.MaxRecords || len(b.records)+line.Len() > b.options.MaxBytes {
		b.send()
	}
	if err := b.takeFailure(); err != nil {
		return err
	}
	b.records = append(b.records, line.Bytes()...)
	if b.count++; b.count == 1 {
		b.timer = time.AfterFunc(b.options.Linger, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.send()
		})
	}
	return nil
}

// Flush sends what is queued. It returns a [*BatchError] for a failed batch that Add has not
// reported. A flushed batcher holds nothing that needs closing.
func (b *Batcher) Flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.send()
	return b.takeFailure()
}

func (b *Batcher) takeFailure() error {
	err := b.failure
	b.failure = nil
	return err
}

// send never replaces a failure, since nothing is queued until that has been reported.
func (b *Batcher) send() {
	if b.count == 0 {
		return
	}
	b.timer.Stop()
	records, options := b.records, b.options.SendOptions
	b.records, b.count = nil, 0
	options.IdempotencyKey = rand.Text()
	report, err := b.client.Send(b.ctx, b.stream, records, options)
	if err != nil {
		b.failure = &BatchError{records, options.IdempotencyKey, report, err}
	} else if b.options.OnReport != nil {
		b.options.OnReport(report)
	}
}
