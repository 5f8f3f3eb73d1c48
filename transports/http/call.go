package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"headgate/protocol"
)

const (
	maxReplyBytes = 1 << 20
	maxRetryAfter = time.Hour
)

// reply is what the service answered.
type reply struct {
	host       string
	status     int
	retryAfter time.Duration
	body       []byte
}

// call makes one request. Its errors name the host alone: the rest of a URL may be a secret.
func (t *transport) call(ctx context.Context, method, address string, header http.Header, body []byte) (*reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(t.Timeout), fmt.Errorf("no answer within %s", time.Duration(t.Timeout)))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header = header
	request.Header.Set("User-Agent", "headgate")
	for name, value := range t.Headers {
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := t.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("calling %s: %w", request.URL.Host, withoutURL(err))
	}
	defer response.Body.Close()
	// The status decides, so a body that breaks off only costs its explanation.
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	return &reply{request.URL.Host, response.StatusCode, retryAfter(response.Header.Get("Retry-After")), text}, nil
}

func batchHeader(destination string) http.Header {
	return http.Header{"Content-Type": {"application/x-ndjson"}, "Headgate-Destination": {destination}}
}

// reach sends a HEAD request. Few services know the method, so any answer will do but one that
// says to stay away.
func (t *transport) reach(ctx context.Context, address string) (*reply, error) {
	reply, err := t.call(ctx, http.MethodHead, address, http.Header{}, nil)
	if err != nil {
		return nil, err
	}
	switch reply.status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return nil, reply.err()
	}
	return reply, nil
}

func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(time.Until(at), maxRetryAfter)
	}
	return 0
}

// err describes the reply without its body, which may echo records.
func (r *reply) err() error {
	err := fmt.Errorf("%s answered %d %s", r.host, r.status, http.StatusText(r.status))
	if r.status/100 == 3 {
		err = fmt.Errorf("%w; redirects are not followed, so configure the final URL", err)
	}
	if r.retryAfter > 0 {
		return &protocol.RetryAfterError{Err: err, Wait: r.retryAfter}
	}
	return err
}

// refusal describes a 422 with the start of its body, for the sender or a dead letter.
func (r *reply) refusal() string {
	return fmt.Sprintf("%s answered 422: %.500s", r.host, bytes.ToValidUTF8(bytes.TrimSpace(r.body), []byte("?")))
}
