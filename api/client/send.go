package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"headgate/internal/pause"
	"headgate/protocol"
)

// ErrUnknown is in the error of a send whose records may have been written. Sending the same
// bytes again under the same idempotency key finds out, and writes nothing twice.
var ErrUnknown = errors.New("the records may have been written")

// replyGrace is how long after its own timeout the server has to answer.
const replyGrace = 30 * time.Second

// SendOptions is a request's metadata. What is not set takes the token's or the server's default.
type SendOptions struct {
	Ack           *protocol.Ack
	Validation    *protocol.Validation
	Encoding      *protocol.Encoding
	OnInvalid     *protocol.OnInvalid
	Envelope      *protocol.Envelope
	Key           string
	KeyPaths      []string
	TimestampPath string
	Schema        string
	Meta          map[string]string
	Timeout       time.Duration

	// IdempotencyKey is a new random one unless set.
	IdempotencyKey string

	Delete  bool // send tombstones for Key, or for the keys of the records
	DryRun  bool // validate, and write nothing
	Preview bool // with DryRun: show the records as they would be written
}

func (o *SendOptions) path(stream string) string {
	q := query{}.text("key", o.Key).text("key_path", strings.Join(o.KeyPaths, ",")).
		text("timestamp_path", o.TimestampPath).text("schema", o.Schema).
		duration("timeout", o.Timeout).flag("preview", o.Preview)
	q.text("ack", nameOf(o.Ack)).text("validation", nameOf(o.Validation)).text("encoding", nameOf(o.Encoding)).
		text("on_invalid", nameOf(o.OnInvalid)).text("envelope", nameOf(o.Envelope))
	for name, value := range o.Meta {
		q["meta."+name] = []string{value}
	}
	path := "/v1/validate"
	if !o.DryRun {
		// Not the header: net/http would then resend by itself, and hide that a first try was made.
		path = "/v1/ingest"
		q.text("idempotency_key", cmp.Or(o.IdempotencyKey, rand.Text()))
	}
	if stream != "" {
		path += "/" + url.PathEscape(stream)
	}
	return path + q.String()
}

func nameOf[T fmt.Stringer](value *T) string {
	if value == nil {
		return ""
	}
	return (*value).String()
}

// Send sends records, one JSON value on each line. It retries while the server is out of reach,
// overloaded or unsure. The report is nil only if the last attempt brought none. A status other
// than 2xx is an [*Error]; a 207 is not, so look at the report's Skipped under [protocol.Skip].
func (c *Client) Send(ctx context.Context, stream string, records []byte, options SendOptions) (*protocol.Report, error) {
	path := options.path(stream)
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = 50*time.Millisecond, 5*time.Second, 2
	giveUp := time.Now().Add(c.options.RetryFor)
	unknown := false
	for {
		report, err := c.attempt(ctx, path, records, &options)
		if err == nil {
			return report, nil
		}
		retry, unsure, wait := judge(report, err)
		unknown = (unknown || unsure) && !options.DryRun && (report == nil || !report.Repeat || unsure)
		wait = max(wait, pauses.NextBackOff())
		if retry && ctx.Err() == nil && time.Until(giveUp) > wait {
			if c.options.OnRetry != nil {
				c.options.OnRetry(err, wait)
			}
			if pause.For(ctx, wait) == nil {
				continue
			}
			err = fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
		if unknown {
			err = fmt.Errorf("%w; %w", err, ErrUnknown)
		}
		return report, err
	}
}

func (c *Client) attempt(ctx context.Context, path string, records []byte, o *SendOptions) (*protocol.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.Timeout, protocol.DefaultTimeout)+replyGrace)
	defer cancel()
	method := http.MethodPost
	if o.Delete {
		method = http.MethodDelete
	}
	response, err := c.roundTrip(ctx, method, path, http.Header{"Content-Type": {"application/x-ndjson"}}, records)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL, _, _ = strings.Cut(failed.URL, "?") // the query holds users' keys and metadata
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	report := new(protocol.Report)
	if json.Unmarshal(text, report) != nil || report.Outcome == "" {
		return nil, errorOf(response, text) // even a 200, since it is not a Headgate server's
	}
	if response.StatusCode/100 != 2 {
		return report, errorOf(response, text)
	}
	return report, nil
}

// judge says whether a failed attempt is worth another, whether it may have written the records,
// and the least time to wait.
func judge(report *protocol.Report, err error) (retry, unsure bool, wait time.Duration) {
	answer, ok := errors.AsType[*Error](err)
	if !ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
			return false, false, 0
		}
		failed, ok := errors.AsType[*net.OpError](err)
		return true, !ok || failed.Op != "dial", 0
	}
	switch {
	case answer.Status == http.StatusTooManyRequests, answer.Status == http.StatusRequestTimeout:
		return true, false, answer.RetryAfter
	case report == nil: // from a proxy, which cannot know
		return answer.Status >= 500, answer.Status >= 500, answer.RetryAfter
	}
	unsure = report.Outcome == protocol.Unknown
	return unsure || answer.Status == http.StatusServiceUnavailable, unsure, answer.RetryAfter
}
