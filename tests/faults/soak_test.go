package faults

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"headgate/protocol"
)

// churn makes connections that end badly, until ctx ends, and counts them.
func churn(ctx context.Context, address string, count *atomic.Int64) {
	openings := []string{
		"",
		"POST /v1/ingest/a HTTP/1.1\r\nHost: local",
		"POST /v1/ingest/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n{\"n\":",
		"POST /v1/ingest/a HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n2\r\n\x1f\x8b\r\n",
		"POST /v1/ingest/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}",
		"GET /v1/watch HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"GET /v1/streams/a/records?follow=true&from=1000000000 HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	}
	var held []net.Conn // each stays open, unread, while the next few are made
	for pace := rate.NewLimiter(50, 1); pace.Wait(ctx) == nil; count.Add(1) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			break
		}
		_, _ = io.WriteString(conn, openings[int(count.Load())%len(openings)])
		if held = append(held, conn); len(held) > 20 {
			_ = held[0].Close()
			held = held[1:]
		}
	}
	for _, conn := range held {
		_ = conn.Close()
	}
}

// countWorkers ends the server, and returns how many of its goroutines were in the engine's pool.
func (s *server) countWorkers() float64 {
	s.Signal(syscall.SIGQUIT) // which prints every stack
	s.Wait()
	return float64(strings.Count(s.Log(), "actors.(*workers).work("))
}

func TestSoak(t *testing.T) {
	t.Parallel()
	const samples = 40
	length := size(4*time.Second, 10*time.Minute)
	s, l := serve(t, "", "a"), newLedger("a", mix{acks: allAcks, most: 20, pad: 100})
	require.True(t, l.send(t.Context(), s.postPatiently, l.pack(protocol.Replicated, "x")))
	goroutines, files := s.metric(t, "go_goroutines"), s.metric(t, "process_open_fds")

	// Half of the requests come on a connection of their own.
	oneShot := &server{Server: s.Server, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	pace := rate.NewLimiter(400, 10)
	stop := load(t, func(ctx context.Context, p *parcel) protocol.Outcome {
		_ = pace.Wait(ctx)
		return []*server{s, oneShot}[p.batch.ID(0)%2].post(ctx, p)
	}, 8, l)
	ctx, cancel := context.WithCancel(t.Context())
	var churning sync.WaitGroup
	var broken atomic.Int64
	churning.Go(func() { churn(ctx, s.Addr, &broken) })
	defer churning.Wait()
	defer cancel()

	var resident []float64
	tick := time.NewTicker(length / samples)
	defer tick.Stop()
	for range samples {
		<-tick.C
		resident = append(resident, s.metric(t, "process_resident_memory_bytes")/1e6)
	}
	await(t, func() error { return unless(broken.Load() >= 100, "only %d connections were broken", broken.Load()) })
	stop()
	cancel()
	churning.Wait()
	s.client.CloseIdleConnections()

	// A few more may be idle in pools, or be the store's new files. The engine also keeps the
	// workers of its busiest moment, up to a bound.
	const slack, mostWorkers = 8, 128
	var goroutinesNow, filesNow float64
	await(t, func() error {
		goroutinesNow, filesNow = s.metric(t, "go_goroutines"), s.metric(t, "process_open_fds")
		return unless(goroutinesNow <= goroutines+slack+mostWorkers && filesNow <= files+slack+float64(diskUse(t, s.DataDir)>>20),
			"%v goroutines and %v files, from %v and %v", goroutinesNow, filesNow, goroutines, files)
	})
	s.awaitDrained(t, "a")
	l.verify(t, s.stored(t, "a"))
	goroutinesNow = min(goroutinesNow, s.metric(t, "go_goroutines"))
	workers := s.countWorkers()

	var peaks []float64
	for quarter := range slices.Chunk(resident, samples/4) {
		peaks = append(peaks, slices.Max(quarter))
	}
	t.Logf("%v, %d requests, %d broken connections; most MB resident in each quarter %.0f; goroutines %v then %v, %v of them workers; files %v then %v",
		length, l.answered.Load(), broken.Load(), peaks, goroutines, goroutinesNow, workers, files, filesNow)
	require.Less(t, goroutinesNow-workers, goroutines+slack)
	if *full { // caches fill during the first half
		require.Less(t, peaks[3], 1.15*max(peaks[1], peaks[2]))
	}
}
