package faults

import (
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

var killMix = mix{acks: allAcks, most: 40, pad: 50, crashes: true}

// killOften kills a server under load, sometimes again while it resends what the last kill left.
func killOften(t *testing.T, s *server, kills int, ledgers, quieter []*ledger) {
	stop, stopQuieter, random := load(t, s.post, 6, ledgers...), load(t, s.post, 1, quieter...), newRandom()
	for range kills {
		if random.IntN(5) > 0 {
			ledgers[random.IntN(len(ledgers))].advance(t, 1+random.IntN(150))
		}
		s.Restart()
	}
	for _, l := range ledgers {
		l.advance(t, 50)
		await(t, func() error { return unless(l.repeats.Load() > 0, "no request to %s was repeated", l.stream) })
		require.Positive(t, l.Counts().Unknown)
	}
	for _, l := range quieter {
		await(t, func() error { return unless(l.Counts().Acked > 0, "%s acks nothing", l.stream) })
	}
	stop()
	stopQuieter()
	s.finish(t)
	t.Logf("%d kills", kills)
}

func TestKillsWithLocalStreams(t *testing.T) {
	t.Parallel()
	s := serve(t, "", "a", "b")
	ledgers := []*ledger{newLedger("a", killMix), newLedger("b", killMix)}
	killOften(t, s, size(8, 200), ledgers, nil)
	s.Start()
	for _, l := range ledgers {
		l.verify(t, s.stored(t, l.stream))
	}
}

func killsWithKafka(t *testing.T, cluster *rig.Cluster) {
	ledgers := []*ledger{newLedger("killed-a", killMix), newLedger("killed-b", killMix)}
	cluster.CreateTopic(t, "killed-a", 6)
	cluster.CreateTopic(t, "killed-b", 1)
	topics, others := crowd(t, cluster, "killed", killMix)
	s := serve(t, kafkaAt(cluster.Brokers(), "kills"), append(topics, "killed-a", "killed-b")...)
	killOften(t, s, size(8, 200), ledgers, others)
	for _, l := range append(ledgers, others...) {
		l.verify(t, inTopic(t, cluster, l.stream))
	}
}

func TestConcurrentRepeatsWriteOnce(t *testing.T) {
	t.Parallel()
	s, l := serve(t, "", "a"), newLedger("a", mix{})
	for i, ack := range []protocol.Ack{protocol.Replicated, protocol.Persisted, protocol.NoAck} {
		p := l.pack(ack, "x", "x", "x")
		p.idempotency = ack.String()
		statuses := make([]int, 16)
		var senders sync.WaitGroup
		for n := range statuses {
			senders.Go(func() {
				r, _ := s.deliver(t.Context(), p, "")
				statuses[n] = r.status
			})
		}
		senders.Wait()
		require.Subset(t, []int{http.StatusOK, http.StatusAccepted}, statuses, "round %d", i)
		p.batch.Ack()
	}
	s.awaitDrained(t, "a")
	l.verify(t, s.stored(t, "a"))
}

func TestSecondServerIsRefused(t *testing.T) {
	t.Parallel()
	s, l := serve(t, "", "a"), newLedger("a", mix{})
	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"repair"}} {
		output, err := s.command(t, args...)
		require.Error(t, err)
		require.Contains(t, output, "is in use by another server")
	}
	require.True(t, l.send(t.Context(), s.postPatiently, l.pack(protocol.Persisted, "x")))
	s.awaitDrained(t, "a")
	l.verify(t, s.stored(t, "a"))
}
