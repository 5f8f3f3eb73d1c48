//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// A request is made ahead of time, so that sending it costs one write.
type request struct {
	*http.Request
	body, wire []byte
}

func newRequest(method, url string, header http.Header, body []byte) (request, error) {
	r, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return request{}, err
	}
	r.Header = header
	var wire bytes.Buffer
	err = r.Write(&wire)
	return request{r, body, wire.Bytes()}, err
}

// A caller sends one request at a time.
type caller func(request) (*http.Response, error)

// A load is a set of callers that take their requests from one list, in turn.
type load struct {
	callers  []caller
	requests []request
	status   int // of a reply that counts
	next     atomic.Int64
}

// dial opens HTTP/1.1 connections that last until ctx ends.
func dial(ctx context.Context, addr string, n int) (callers []caller, err error) {
	for range n {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		replies := bufio.NewReader(conn)
		callers = append(callers, func(r request) (*http.Response, error) {
			if _, err := conn.Write(r.wire); err != nil {
				return nil, err
			}
			return http.ReadResponse(replies, r.Request)
		})
	}
	return callers, nil
}

// multiplex returns callers that share an HTTP/2 connection without TLS.
func multiplex(ctx context.Context, addr string, n int) (callers []caller, err error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetUnencryptedHTTP2(true)
	conn, err := transport.NewClientConn(ctx, "http", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	for range n {
		callers = append(callers, func(r request) (*http.Response, error) {
			again := *r.Request
			again.Body = io.NopCloser(bytes.NewReader(r.body))
			return conn.RoundTrip(&again)
		})
	}
	return callers, nil
}

// A tally is what came of a load.
type tally struct {
	latencies []time.Duration // of the replies that count
	refused   int
	refusal   string // one of them
}

func (t *tally) add(other tally) {
	t.latencies = append(t.latencies, other.latencies...)
	t.refused += other.refused
	t.refusal = cmp.Or(t.refusal, other.refusal)
}

// run sends for a time, and waits for the last reply. With a rate of 0, each caller sends as soon
// as it has its reply. Otherwise requests fall due at that rate a second, and latency runs from
// then, so that a stall counts against every request that it holds up.
func (l *load) run(length time.Duration, rate float64) (total tally, err error) {
	end := time.Now().Add(length)
	due := func() (time.Time, bool) {
		now := time.Now()
		return now, now.Before(end)
	}
	if rate > 0 {
		// The pacer sleeps in the kernel, and must not take the only scheduler slot there.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1))
		schedule := pace(length, rate)
		due = func() (time.Time, bool) {
			at, ok := <-schedule
			return at, ok
		}
	}
	tallies := make([]tally, len(l.callers))
	var group errgroup.Group
	for i, call := range l.callers {
		group.Go(func() error {
			for at, ok := due(); ok; at, ok = due() {
				if err := l.exchange(call, at, &tallies[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	for _, t := range tallies {
		total.add(t)
	}
	if err == nil && len(total.latencies) == 0 {
		err = fmt.Errorf("no reply had the status %d: %s", l.status, total.refusal)
	}
	return total, err
}

func (l *load) exchange(call caller, due time.Time, t *tally) error {
	reply, err := call(l.requests[l.next.Add(1)%int64(len(l.requests))])
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != l.status {
		text, err := io.ReadAll(reply.Body)
		t.refused++
		t.refusal = fmt.Sprintf("%s %.400s", reply.Status, text)
		return err
	}
	_, err = io.Copy(io.Discard, reply.Body)
	t.latencies = append(t.latencies, time.Since(due))
	return err
}

// pace gives out evenly spaced times as each arrives, whether or not the last was taken.
func pace(length time.Duration, rate float64) <-chan time.Time {
	schedule := make(chan time.Time, int(length.Seconds()*rate)+1)
	go func() {
		defer close(schedule)
		start := time.Now()
		for i := range cap(schedule) {
			at := start.Add(time.Duration(float64(i) / rate * float64(time.Second)))
			// Go's own timers may be a millisecond late, which is more than a request takes.
			for wait := time.Until(at); wait > 0; wait = time.Until(at) {
				span := syscall.NsecToTimespec(int64(wait))
				_ = syscall.Nanosleep(&span, nil)
			}
			schedule <- at
		}
	}()
	return schedule
}
