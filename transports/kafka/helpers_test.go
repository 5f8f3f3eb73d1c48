package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"headgate/protocol"
	"headgate/transports/transporttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience, tick = time.Minute, 10 * time.Millisecond

type object = map[string]any

var quietEnv = protocol.Env{Logger: slog.New(slog.DiscardHandler)}

// newTransport waits so long for Kafka that a busy machine does not pass for an outage.
func newTransport(brokers []string, more object) (protocol.Transport, error) {
	all := object{"brokers": brokers}
	maps.Copy(all, more)
	text, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	patient := limits{heartbeat: patience, silence: patience, query: patience, check: patience, readAttempts: int(patience / readPause)}
	made, err := newWithin(patient, quietEnv, text)
	if err != nil {
		return nil, err
	}
	config := made.(*transport).cluster.config
	config.Net.DialTimeout, config.Net.ReadTimeout, config.Net.WriteTimeout, config.Admin.Timeout = patience, patience, patience, patience
	return made, nil
}

// client is a transport and its sink for one topic, as the journal would hold them.
type client struct {
	*transport

	t       testing.TB
	ctx     context.Context
	brokers []string
	more    object
	topic   string
	sink    protocol.Sink
}

func connect(t testing.TB, brokers []string, topic string, more object) *client {
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience) // for a whole test, which may restart a broker
	c := &client{t: t, ctx: ctx, brokers: brokers, more: more, topic: topic}
	c.start()
	t.Cleanup(func() {
		cancel()
		c.stop()
	})
	return c
}

func (c *client) start() {
	made, err := newTransport(c.brokers, c.more)
	require.NoError(c.t, err)
	c.transport, c.sink = made.(*transport), made.Open(c.topic)
}

func (c *client) stop() {
	require.NoError(c.t, c.sink.Close())
	require.NoError(c.t, c.Close())
}

// crash leaves nothing of a round but its records and its note.
func (c *client) crash(round *protocol.Round) *protocol.Round {
	c.stop()
	c.start()
	return &protocol.Round{Records: round.Records, Note: round.Note, Results: make([]protocol.Result, len(round.Records))}
}

func (c *client) eventually(try func() error) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) { assert.NoError(t, try()) }, patience, tick)
}

func (c *client) plan(records []protocol.Record) (round *protocol.Round) {
	c.t.Helper()
	c.eventually(func() error {
		n, note, err := c.sink.Plan(c.ctx, records)
		round = &protocol.Round{Records: records[:n], Note: note, Results: make([]protocol.Result, n)}
		return err
	})
	return round
}

// settle sends a round until it is decided.
func (c *client) settle(round *protocol.Round) {
	c.t.Helper()
	c.eventually(func() error {
		if err := c.sink.Send(c.ctx, round); slices.Contains(fates(round), protocol.Undecided) {
			return fmt.Errorf("undecided: %w", err)
		}
		return nil
	})
}

// write sends records in as many rounds as that takes, and returns the last. A real broker hands
// a batch back while its partition is short of replicas.
func (c *client) write(records []protocol.Record) (round *protocol.Round) {
	c.t.Helper()
	for len(records) > 0 {
		round = c.plan(records)
		c.settle(round)
		var again []protocol.Record
		for i, result := range round.Results {
			if result.Fate != protocol.Written {
				require.Equal(c.t, protocol.Unwritten, result.Fate, result.Err)
				again = append(again, records[i])
			}
		}
		records = append(again, records[len(round.Records):]...)
	}
	return round
}

func (c *client) deliver(records []protocol.Record) []protocol.Result {
	c.t.Helper()
	results, err := transporttest.Deliver(c.ctx, c.sink, records)
	require.NoError(c.t, err)
	return results
}

func (c *client) check(records ...protocol.Record) (codes []string) {
	c.t.Helper()
	problems, err := c.Check(c.ctx, c.topic, records)
	require.NoError(c.t, err)
	for _, p := range problems {
		codes = append(codes, p.Code)
	}
	return codes
}

func (c *client) read(options protocol.ReadOptions) (all []protocol.Stored) {
	c.t.Helper()
	require.NoError(c.t, c.Read(c.ctx, c.topic, options, func(stored []protocol.Stored) error {
		all = append(all, stored...)
		return nil
	}))
	return all
}

// values returns the topic's values, partition by partition.
func (c *client) values() []string {
	c.t.Helper()
	return valuesOf(c.read(protocol.ReadOptions{}))
}

func valuesOf(stored []protocol.Stored) (values []string) {
	slices.SortStableFunc(stored, func(a, b protocol.Stored) int { return int(a.Partition - b.Partition) })
	for _, s := range stored {
		values = append(values, string(s.Value))
	}
	return values
}

// fates returns a round's fates, with runs of the same one folded.
func fates(round *protocol.Round) (all []protocol.Fate) {
	for _, result := range round.Results {
		all = append(all, result.Fate)
	}
	return slices.Compact(all)
}

func only(fate protocol.Fate) []protocol.Fate { return []protocol.Fate{fate} }

var plain, creating = &protocol.Origin{Format: protocol.Text}, &protocol.Origin{Format: protocol.Text, Create: true}

// record has no key if key is empty.
func record(key, value string) protocol.Record {
	r := protocol.Record{Origin: plain, ID: protocol.DeriveID(key, value), Value: []byte(value), Time: time.Now().UnixMilli(), Partition: -1}
	if key != "" {
		r.Key = []byte(key)
	}
	return r
}

// series returns records with one key and the given values.
func series(values ...string) (records []protocol.Record) {
	for i, value := range values {
		records = append(records, record("k", value))
		records[i].Index = int32(i)
	}
	return records
}

// numbered returns records whose values count from first, spread over twenty keys.
func numbered(first, n int) (records []protocol.Record) {
	for i := first; i < first+n; i++ {
		records = append(records, record("key-"+strconv.Itoa(i%20), strconv.Itoa(i)))
	}
	return records
}

// requireNumbered checks that the topic holds numbered(0, n) once, each key in order.
func (c *client) requireNumbered(n int) {
	c.t.Helper()
	want, got := map[string][]string{}, map[string][]string{}
	for _, r := range numbered(0, n) {
		want[string(r.Key)] = append(want[string(r.Key)], string(r.Value))
	}
	for _, s := range c.read(protocol.ReadOptions{}) {
		got[string(s.Key)] = append(got[string(s.Key)], string(s.Value))
	}
	require.Equal(c.t, want, got)
}

// fake starts an in-process cluster, and a client of its topic "t".
func fake(t testing.TB, partitions int32, options ...kfake.Opt) (*kfake.Cluster, *client) {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(partitions, "t")}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, connect(t, cluster.ListenAddrs(), "t", nil)
}

// failOnce answers the next request of a kind with an error. After REQUEST_TIMED_OUT the fake
// has still written the records.
func failOnce(cluster *kfake.Cluster, key kmsg.Key, err *kerr.Error) {
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err})
}

// sentBatch is a record batch as it came over the wire.
type sentBatch struct {
	kmsg.RecordBatch

	wire []byte
}

// observe returns a channel of the batches that the cluster is sent.
func observe(cluster *kfake.Cluster) <-chan sentBatch {
	batches := make(chan sentBatch, 1000)
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, p := range request.(*kmsg.ProduceRequest).Topics[0].Partitions {
			if batch := (sentBatch{wire: slices.Clone(p.Records)}); batch.ReadFrom(batch.wire) == nil {
				batches <- batch
			}
		}
		return nil, nil, false
	})
	return batches
}
