package faults

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"headgate/protocol"
)

// churn makes connections that end badly, until ctx ends, and returns how many.
func churn(ctx context.Context, address string) (count int) {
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
	for pace := rate.NewLimiter(50, 1); pace.Wait(ctx) == nil; count++ {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			break
		}
		_, _ = io.WriteString(conn, openings[count%len(openings)])
		if held = append(held, conn); len(held) > 20 {
			_ = held[0].Close()
			held = held[1:]
		}
	}
	for _, conn := range held {
		_ = conn.Close()
	}
	return count
}

func TestSoak(t *testing.T) {
	t.Parallel()
	const samples = 40
	length := size(4*time.Second, 10*time.Minute)
	s, l := serve(t, "", "a"), newLedger("a", mix{acks: allAcks, most: 20, pad: 100})
	require.True(t, l.send(t.Context(), s.post, l.pack(protocol.Replicated, "x")))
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
	var broken int
	churning.Go(func() { broken = churn(ctx, s.Addr) })
	defer churning.Wait()
	defer cancel()

	var resident []float64
	tick := time.NewTicker(length / samples)
	defer tick.Stop()
	for range samples {
		<-tick.C
		resident = append(resident, s.metric(t, "process_resident_memory_bytes")/1e6)
	}
	stop()
	cancel()
	churning.Wait()
	s.client.CloseIdleConnections()

	// A few more may be idle in pools, or be the store's new files.
	const slack = 8
	var goroutinesNow, filesNow float64
	await(t, func() error {
		goroutinesNow, filesNow = s.metric(t, "go_goroutines"), s.metric(t, "process_open_fds")
		return unless(goroutinesNow <= goroutines+slack && filesNow <= files+slack+float64(diskUse(t, s.DataDir)>>20),
			"%v goroutines and %v files, from %v and %v", goroutinesNow, filesNow, goroutines, files)
	})
	var peaks []float64
	for quarter := range slices.Chunk(resident, samples/4) {
		peaks = append(peaks, slices.Max(quarter))
	}
	t.Logf("%v, %d requests, %d broken connections; most MB resident in each quarter %.0f; goroutines %v then %v; files %v then %v",
		length, l.answered.Load(), broken, peaks, goroutines, goroutinesNow, files, filesNow)
	require.Positive(t, broken)
	if *full { // caches fill during the first half
		require.Less(t, peaks[3], 1.15*max(peaks[1], peaks[2]))
	}
	s.awaitDrained(t, "a")
	l.verify(t, s.stored(t, "a"))
}
