package kafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	// laneWidth is how many small requests a broker may have under way before more topics share one.
	laneWidth = 2
	// smallShare is the most that one topic adds to a shared request, and largestShared the size at
	// which that takes no more.
	smallShare, largestShared = 32 << 10, 1 << 20
	// gatherPatience is how long a request waits for those before it, which may be stuck.
	gatherPatience = 10 * time.Millisecond
	// sharedTimeout is when the broker answers a shared request with what it has replicated by then.
	// So a stuck partition holds up other topics for about that long. A silent broker holds up all.
	sharedTimeout = 500 * time.Millisecond
)

// parcel is one topic's batches for one leader, and what came of sending them.
type parcel struct {
	leader  *conn
	topic   string
	batches []placed
	size    int

	response *sarama.ProduceResponse // may answer for other topics too
	err      error
}

type placed struct {
	partition int32
	batch     *sarama.RecordBatch
}

// post sends parcels of different topics as one request, on the first one's connection.
func post(ctx context.Context, timeout time.Duration, parcels ...*parcel) {
	request := &sarama.ProduceRequest{Version: 8, RequiredAcks: sarama.WaitForAll, Timeout: int32(timeout.Milliseconds())}
	for _, p := range parcels {
		for _, b := range p.batches {
			request.AddBatch(p.topic, b.partition, b.batch)
		}
	}
	var response *sarama.ProduceResponse
	err := parcels[0].leader.call(ctx, func(b *sarama.Broker) (err error) {
		response, err = b.Produce(request)
		return err
	})
	for _, p := range parcels {
		p.response, p.err = response, err
	}
}

// lane carries small parcels to one broker. A request costs both ends far more than a small batch
// does, so while many topics are busy, those that come together share one.
type lane struct {
	mu        sync.Mutex
	underWay  int
	era       int // changes when the requests under way stop counting
	gathering *load
}

// load is the parcels of one request. The first one's sender posts it.
type load struct {
	parcels     []*parcel
	size        int
	ready, done chan struct{}
}

func (l *load) takes(p *parcel) bool {
	return l.size < largestShared && !slices.ContainsFunc(l.parcels, func(q *parcel) bool { return q.topic == p.topic })
}

// carry returns when the parcel has its response or error.
func (l *lane) carry(ctx context.Context, timeout time.Duration, p *parcel) {
	l.mu.Lock()
	if shared := l.gathering; shared != nil && shared.takes(p) {
		shared.parcels, shared.size = append(shared.parcels, p), shared.size+p.size
		first := shared.parcels[0].leader
		l.mu.Unlock()
		select {
		case <-shared.done:
		case <-ctx.Done():
			first.close() // the request reads this parcel until it has ended
			<-shared.done
		}
		return
	}
	parcels := []*parcel{p}
	if l.underWay >= laneWidth && l.gathering == nil {
		shared := &load{parcels, p.size, make(chan struct{}), make(chan struct{})}
		defer close(shared.done)
		l.gather(shared)
		if parcels = shared.parcels; len(parcels) > 1 {
			timeout = min(timeout, sharedTimeout)
		}
	} else {
		l.underWay++
	}
	era := l.era
	l.mu.Unlock()

	defer l.leave(era)
	post(ctx, timeout, parcels...)
}

// gather lets go of the lock, for others to join the load, until it has a place in the lane.
func (l *lane) gather(shared *load) {
	l.gathering = shared
	l.mu.Unlock()
	timer := time.NewTimer(gatherPatience)
	select {
	case <-shared.ready:
	case <-timer.C:
	}
	timer.Stop()
	l.mu.Lock()
	if l.gathering == shared {
		l.gathering, l.underWay = nil, 1
		l.era++
	}
}

// leave gives a finished request's place to the load that is waiting, if there is one.
func (l *lane) leave(era int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case era != l.era:
	case l.gathering != nil:
		close(l.gathering.ready)
		l.gathering = nil
	default:
		l.underWay--
	}
}

// lane returns the lane to a broker.
func (c *cluster) lane(to *conn) *lane {
	l, ok := c.lanes.Load(to.broker.Addr())
	if !ok {
		l, _ = c.lanes.LoadOrStore(to.broker.Addr(), new(lane))
	}
	return l.(*lane)
}
