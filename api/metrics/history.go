package metrics

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"headgate/protocol"
)

const (
	// keptSamples is the length of the history: five minutes, at one sample a second.
	keptSamples = 300
	// summedSamples is how many of the newest make a stream's summary.
	summedSamples = 60
)

// tally is a stream's counts since the start, or over some time.
type tally struct {
	requests [len(outcomes)]uint64
	records  uint64
	latency  buckets
}

func (s *streamCounts) tally() (t tally) {
	for _, ack := range acks {
		for i := range outcomes {
			t.requests[i] += s.by[ack][i].requests.Load()
			t.records += s.by[ack][i].records.Load()
		}
	}
	t.latency = s.latency.buckets()
	return t
}

func (t *tally) add(u *tally) {
	t.records += u.records
	for i := range t.requests {
		t.requests[i] += u.requests[i]
	}
	for i := range t.latency {
		t.latency[i] += u.latency[i]
	}
}

func (t tally) since(before tally) *tally {
	t.records -= before.records
	for i := range t.requests {
		t.requests[i] -= before.requests[i]
	}
	for i := range t.latency {
		t.latency[i] -= before.latency[i]
	}
	return &t
}

// sample is what happened in about a second. It never changes.
type sample struct {
	end     time.Time
	length  time.Duration
	streams map[string]*tally // those that had requests
}

type history struct {
	totals map[string]tally // at the last sample; only the sampler touches it

	mu      sync.Mutex
	samples []*sample // oldest first
}

func (m *Metrics) keepHistory(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			now := time.Now()
			m.takeSample(now, now.Sub(last))
			last = now
		}
	}
}

func (m *Metrics) takeSample(end time.Time, length time.Duration) {
	h, s := &m.history, &sample{end, length, map[string]*tally{}}
	if h.totals == nil {
		h.totals = map[string]tally{}
	}
	for stream, counts := range m.streams.all() {
		if before, now := h.totals[stream], counts.tally(); now != before {
			h.totals[stream], s.streams[stream] = now, now.since(before)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)+1-keptSamples):], s)
}

// span is the JSON form of a tally over some time.
type span struct {
	Stream   string                      `json:"stream,omitempty"`
	End      int64                       `json:"end"` // Unix milliseconds
	Seconds  float64                     `json:"seconds"`
	Requests map[protocol.Outcome]uint64 `json:"requests"`
	Records  uint64                      `json:"records"`
	P50      *float64                    `json:"p50_ms,omitempty"`
	P99      *float64                    `json:"p99_ms,omitempty"`
}

func (t *tally) span(stream string, end time.Time, length time.Duration) span {
	s := span{
		Stream: stream, End: end.UnixMilli(), Seconds: length.Round(time.Microsecond).Seconds(), Records: t.records,
		Requests: map[protocol.Outcome]uint64{}, P50: t.latency.millis(0.5), P99: t.latency.millis(0.99),
	}
	for i, n := range t.requests {
		if n > 0 {
			s.Requests[outcomes[i]] = n
		}
	}
	return s
}

// recent is the reply to GET /metrics/recent.
type recent struct {
	Points  []span `json:"points"`  // a second each, of the chosen stream or of all
	Minute  span   `json:"minute"`  // the last minute of those points
	Streams []span `json:"streams"` // the last minute of each stream that is in the history
}

// recent sums the history of the visible streams. If chosen is set, the points are that one's.
func (h *history) recent(chosen string, visible func(stream string) bool) recent {
	h.mu.Lock()
	samples := h.samples // later samples go beyond its length
	h.mu.Unlock()

	reply := recent{Points: []span{}, Streams: []span{}}
	var minute tally
	var length time.Duration
	end, streams := time.Now(), map[string]*tally{}
	for i, s := range samples {
		var point tally
		summed := i >= len(samples)-summedSamples
		for stream, t := range s.streams {
			if streams[stream] == nil {
				if !visible(stream) {
					continue
				}
				streams[stream] = new(tally)
			}
			if summed {
				streams[stream].add(t)
			}
			if chosen == "" || stream == chosen {
				point.add(t)
			}
		}
		if summed {
			minute.add(&point)
			end, length = s.end, length+s.length
		}
		reply.Points = append(reply.Points, point.span("", s.end, s.length))
	}
	reply.Minute = minute.span(chosen, end, length)
	for _, stream := range slices.Sorted(maps.Keys(streams)) {
		reply.Streams = append(reply.Streams, streams[stream].span(stream, end, length))
	}
	return reply
}
