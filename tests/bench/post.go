//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	partitions = 3
	warmUp     = 400 * time.Millisecond
	turn       = 250 * time.Millisecond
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

// drain measures one load of the trial's length.
func (t *trial) drain(ctx context.Context, s *server, requests []request, count counter) (sample, error) {
	f, err := t.warm(ctx, s, requests, count)
	if err != nil {
		return sample{}, err
	}
	rate, err := t.rate()
	if err == nil {
		err = f.run(ctx, t.length, rate)
	}
	if err != nil {
		return sample{}, err
	}
	return f.sample()
}

// postInTurns measures a dialect beside /v1. The two take short turns at one server, and so meet
// the same machine, whose speed may change within seconds.
func (t *trial) postInTurns(ctx context.Context) (sample, error) {
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	var feeds []*feed
	same := &scenario{shape: t.shape, batch: t.batch, connections: t.connections}
	same.fillIn()
	for _, scenario := range []*scenario{t.scenario, same} {
		through := *t
		through.scenario = scenario
		requests, err := through.requests(s)
		if err != nil {
			return sample{}, err
		}
		f, err := through.warm(ctx, s, requests, count)
		if err != nil {
			return sample{}, err
		}
		feeds = append(feeds, f)
	}
	for spent := time.Duration(0); spent < t.length; spent += turn {
		for _, f := range feeds {
			if err := f.run(ctx, turn, 0); err != nil {
				return sample{}, err
			}
		}
	}
	got, err := feeds[1].sample()
	if err != nil {
		return sample{}, err
	}
	t.results.add(t.name, native, got)
	return feeds[0].sample()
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
