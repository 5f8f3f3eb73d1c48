package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"headgate/protocol"
	"headgate/transports/transporttest"
)

// manyTopics starts a cluster with n topics besides "t", and returns a client of each. They all
// have one transport.
func manyTopics(t *testing.T, n int) (*kfake.Cluster, []*client) {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("t", i)
	}
	cluster, first := fake(t, 1, kfake.SeedTopics(2, names...))
	clients := make([]*client, n)
	for i, name := range names {
		c := *first
		c.topic, c.sink = name, first.Open(name)
		t.Cleanup(func() { require.NoError(t, c.sink.Close()) })
		clients[i] = &c
	}
	return cluster, clients
}

func TestBusyTopicsShareRequests(t *testing.T) {
	const rounds, each = 20, 3
	cluster, clients := manyTopics(t, 40)
	var shared atomic.Int32
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if produce := request.(*kmsg.ProduceRequest); len(produce.Topics) > 1 {
			shared.Add(1)
			assert.EqualValues(t, sharedTimeout.Milliseconds(), produce.TimeoutMillis, "a stuck partition must not hold the others for long")
		}
		return nil, nil, false
	})
	var senders sync.WaitGroup
	sent := make([]int, len(clients))
	for i, c := range clients {
		senders.Go(func() {
			for round := 0; round < rounds || shared.Load() == 0; round++ {
				if i == 0 {
					failOnce(cluster, kmsg.Produce, kerr.RequestTimedOut)
				}
				_, err := transporttest.Deliver(c.ctx, c.sink, numbered(round*each, each))
				if sent[i] += each; !assert.NoError(t, err, "after %d shared requests", shared.Load()) {
					return
				}
			}
		})
	}
	senders.Wait()
	require.Positive(t, shared.Load())
	for i, c := range clients {
		c.requireNumbered(sent[i])
	}
}

func TestStuckTopicsDoNotFillTheLane(t *testing.T) {
	cluster, clients := manyTopics(t, laneWidth+1)
	healthy, stuck := clients[0], clients[1:]
	held, released := make(chan struct{}, len(stuck)), make(chan struct{})
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.ProduceRequest).Topics[0].Topic != healthy.topic {
			held <- struct{}{}
			cluster.SleepControl(func() { <-released })
		}
		return nil, nil, false
	})
	ctx, cancel := context.WithCancel(healthy.ctx)
	var senders sync.WaitGroup
	defer close(released)
	defer senders.Wait()
	defer cancel()
	for _, c := range stuck {
		round := c.plan(series("a"))
		senders.Go(func() { assert.ErrorIs(t, c.sink.Send(ctx, round), context.Canceled) })
		<-held
	}

	round := healthy.plan(series("a"))
	require.NoError(t, healthy.sink.Send(ctx, round))
	require.Equal(t, only(protocol.Written), fates(round))
	l := healthy.cluster.lane(healthy.sink.(*sink).round.batches[0].leader)
	require.Zero(t, l.underWay, "the next request need not wait")
}

func TestALoadTakesEachTopicOnce(t *testing.T) {
	shared := load{parcels: []*parcel{{topic: "a"}}}
	require.True(t, shared.takes(&parcel{topic: "b"}))
	require.False(t, shared.takes(&parcel{topic: "a"}), "its batch would replace the first")
}
