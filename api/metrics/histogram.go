package metrics

import (
	"sync/atomic"
	"time"
)

// bounds are the upper ends of the buckets. One more bucket takes what is longer.
var bounds = [...]time.Duration{
	25 * time.Microsecond, 50 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute, 10 * time.Minute,
}

type histogram struct {
	counts [len(bounds) + 1]atomic.Uint64
	micros atomic.Uint64 // in nanoseconds, a long outage's deliveries could overflow the sum
}

func (h *histogram) observe(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.micros.Add(uint64(max(d+time.Microsecond/2, 0) / time.Microsecond))
}

func (h *histogram) buckets() (b buckets) {
	for i := range b {
		b[i] = h.counts[i].Load()
	}
	return b
}

// buckets is a histogram's counts at one moment, or over some time.
type buckets [len(bounds) + 1]uint64

// millis estimates a quantile as Prometheus does, by a straight line within its bucket. It
// returns nil if nothing was counted.
func (b *buckets) millis(quantile float64) *float64 {
	var total uint64
	for _, n := range b {
		total += n
	}
	if total == 0 {
		return nil
	}
	rank, estimate := quantile*float64(total), time.Duration(0)
	for i, bound := range bounds {
		n := float64(b[i])
		if rank <= n {
			estimate += time.Duration(float64(bound-estimate) * rank / n)
			break
		}
		rank, estimate = rank-n, bound
	}
	return new(float64(estimate.Microseconds()) / 1000)
}
