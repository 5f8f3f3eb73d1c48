//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	partitions = 3
	warmUp     = 400 * time.Millisecond
	// corpus is about how many bytes of different records a load cycles through: too many for
	// the compressor to meet one twice in a batch.
	corpus = 4 << 20
)

// A counter tells how many records have reached the store.
type counter func() (int64, error)

// topics makes the topics of the trial's streams.
func (t *trial) topics(ctx context.Context) (counter, error) {
	count := func() (int64, error) { return t.kafka.count(t.streams...) }
	if t.fanOut > 0 { // these take long to make, so all rounds share them
		t.streams = nil
		for i := range t.fanOut {
			t.streams = append(t.streams, fmt.Sprint("stream", i))
		}
		return count, t.kafka.create(ctx, 1, t.streams...)
	}
	t.atEnd(func() { t.kafka.remove(t.streams[0]) })
	return count, t.kafka.create(ctx, partitions, t.streams...)
}

// serve starts a server that takes requests, and writes to Kafka or to its own store.
func (t *trial) serve(ctx context.Context) (s *server, count counter, err error) {
	if t.local {
		count = func() (int64, error) { return delivered(ctx, s) }
	} else if count, err = t.topics(ctx); err != nil {
		return nil, nil, err
	}
	s, err = t.start(ctx, ends{})
	return s, count, err
}

// post measures requests that write records.
func (t *trial) post(ctx context.Context) (sample, error) {
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	return t.apply(ctx, s, count)
}

// requests makes the scenario's requests, at least one for each stream and connection.
func (t *trial) requests(s *server) (list []request, err error) {
	next := t.shape.records()
	for size := 0; size < corpus || len(list) < max(len(t.streams), t.connections); {
		records := make([][]byte, t.batch)
		for i := range records {
			records[i] = next()
			size += len(records[i])
		}
		fill := strings.NewReplacer("{stream}", t.streams[len(list)%len(t.streams)]).Replace
		header := http.Header{"Content-Type": {cmp.Or(t.contentType, "application/x-ndjson")}}
		for name, value := range t.headers {
			header.Set(name, fill(value))
		}
		r, err := newRequest(http.MethodPost, s.url()+fill(t.path), header, t.body(records))
		if err != nil {
			return nil, err
		}
		list = append(list, r)
	}
	return list, nil
}

// apply puts the scenario's load on a server.
func (t *trial) apply(ctx context.Context, s *server, count counter) (sample, error) {
	requests, err := t.requests(s)
	if err != nil {
		return sample{}, err
	}
	return t.drain(ctx, s, requests, count)
}

// drain measures from the first request until the store has every record that was acknowledged.
func (t *trial) drain(ctx context.Context, s *server, requests []request, count counter) (sample, error) {
	callers, err := t.connect(ctx, s.addr, t.connections)
	if err != nil {
		return sample{}, err
	}
	l := &load{callers: callers, requests: requests, status: t.status}
	kept := t.batch - t.dropped
	if t.side == ceiling {
		kept = 0
	}
	phase := func(length time.Duration, rate float64) (sample, error) {
		before, err := count()
		if err != nil {
			return sample{}, err
		}
		var got tally
		result, err := meter(s, func() (int, error) {
			if got, err = l.run(length, rate); err != nil {
				return 0, err
			}
			acked := len(got.latencies)
			return acked * t.batch, arrive(ctx, s, count, before+int64(acked*kept), got.refused == 0)
		})
		if err != nil {
			return sample{}, err
		}
		if got.refused > 0 {
			log.Printf("%d requests were refused, such as: %s", got.refused, got.refusal)
		}
		acked := len(got.latencies)
		slices.Sort(got.latencies)
		result[p50], result[p99] = got.latencies[acked/2].Seconds(), got.latencies[acked*99/100].Seconds()
		result[refused] = float64(got.refused)
		return result, nil
	}
	// The first request to a stream opens its destination.
	for warm := false; !warm; warm = l.next.Load() >= int64(len(t.streams)) {
		if _, err := phase(warmUp, 0); err != nil {
			return sample{}, err
		}
	}
	rate, err := t.rate()
	if err != nil {
		return sample{}, err
	}
	return phase(t.length, rate)
}

// rate returns the requests a second of a paced scenario: half of Bento's most in this round, or
// without Bento a quarter of Headgate's.
func (t *trial) rate() (float64, error) {
	if t.pacedBy == "" {
		return 0, nil
	}
	most, share := t.results[key{t.pacedBy, bento}], 0.5
	if t.bento == "" {
		most, share = t.results[key{t.pacedBy, headgate}], 0.25
	}
	if len(most) == 0 {
		return 0, fmt.Errorf("%s gave no rate to go by", t.pacedBy)
	}
	return most[len(most)-1][perSecond] * share / float64(t.batch), nil
}

// arrive waits until the store has so many records. If exact, more than that is an error.
func arrive(ctx context.Context, s *server, count counter, want int64, exact bool) error {
	var last int64
	moved := time.Now()
	return poll(ctx, func() (bool, error) {
		have, err := count()
		if have != last {
			last, moved = have, time.Now()
		}
		if err == nil && (exact && have > want || time.Since(moved) > 30*time.Second) {
			err = fmt.Errorf("the store has %d records, not %d\n%.2000s", have, want, s.Log())
		}
		return have >= want, err
	})
}

// meter measures a server while work runs, which returns how many records it did.
func meter(s *server, work func() (int, error)) (sample, error) {
	before, beforeErr := cpuTime(s.Pid())
	start := time.Now()
	records, err := work()
	if err != nil {
		return sample{}, err
	}
	after, afterErr := cpuTime(s.Pid())
	result := speeds(records, time.Since(start), after-before)
	result[memory], err = peakMemory(s.Pid())
	return result, errors.Join(beforeErr, afterErr, err)
}

func speeds(records int, wall, cpu time.Duration) sample {
	return sample{perSecond: float64(records) / wall.Seconds(), perCPU: float64(records) / cpu.Seconds()}
}
