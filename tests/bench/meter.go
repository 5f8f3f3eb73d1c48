//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

// A meter sums what a server spends on pieces of work.
type meter struct {
	server    *server
	records   int
	wall, cpu time.Duration
}

// add measures work, which returns how many records it did.
func (m *meter) add(work func() (int, error)) error {
	before, beforeErr := cpuTime(m.server.Pid())
	start := time.Now()
	records, err := work()
	if err != nil {
		return err
	}
	after, afterErr := cpuTime(m.server.Pid())
	m.records, m.wall, m.cpu = m.records+records, m.wall+time.Since(start), m.cpu+after-before
	return errors.Join(beforeErr, afterErr)
}

func (m *meter) sample() (result sample, err error) {
	result = speeds(m.records, m.wall, m.cpu)
	result[memory], err = peakMemory(m.server.Pid())
	return result, err
}

// measureOnce measures a server while work runs.
func measureOnce(s *server, work func() (int, error)) (sample, error) {
	m := meter{server: s}
	if err := m.add(work); err != nil {
		return sample{}, err
	}
	return m.sample()
}

func speeds(records int, wall, cpu time.Duration) sample {
	return sample{perSecond: float64(records) / wall.Seconds(), perCPU: float64(records) / cpu.Seconds()}
}

// A feed is a load on a server, and the sum of its runs so far.
type feed struct {
	meter
	load        *load
	count       counter
	batch, kept int // the records in a request, and those of them that are stored
	total       tally
}

// warm returns a feed of the trial's requests, once the server has had some of them.
func (t *trial) warm(ctx context.Context, s *server, requests []request, count counter) (*feed, error) {
	callers, err := t.connect(ctx, s.addr, t.connections)
	if err != nil {
		return nil, err
	}
	f := feed{meter: meter{server: s}, count: count, batch: t.batch, kept: t.batch - t.dropped}
	f.load = &load{callers: callers, requests: requests, status: t.status}
	if t.side == ceiling {
		f.kept = 0
	}
	// The first request to a stream opens its destination.
	for warm := false; !warm; warm = f.load.next.Load() >= int64(len(t.streams)) {
		if err := new(f).run(ctx, warmUp, 0); err != nil {
			return nil, err
		}
	}
	return &f, nil
}

// run measures from the first request until the store has every record that was acknowledged.
func (f *feed) run(ctx context.Context, length time.Duration, rate float64) error {
	before, err := f.count()
	if err != nil {
		return err
	}
	var got tally
	err = f.add(func() (int, error) {
		if got, err = f.load.run(length, rate); err != nil {
			return 0, err
		}
		acked := len(got.latencies)
		return acked * f.batch, arrive(ctx, f.server, f.count, before+int64(acked*f.kept), got.refused == 0)
	})
	if got.refused > 0 {
		log.Printf("%d requests were refused, such as: %s", got.refused, got.refusal)
	}
	f.total.add(got)
	return err
}

func (f *feed) sample() (sample, error) {
	result, err := f.meter.sample()
	latencies := slices.Sorted(slices.Values(f.total.latencies))
	result[p50], result[p99] = latencies[len(latencies)/2].Seconds(), latencies[len(latencies)*99/100].Seconds()
	result[refused] = float64(f.total.refused)
	return result, err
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
